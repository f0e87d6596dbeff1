"""Sampler results in JSON, as IBM's service and RuntimeEncoder write them.

They are read as plain data. RuntimeDecoder would build the objects that a file names, and would
inflate its arrays without a limit.
"""

import base64
import io
import math
import zlib
from collections.abc import Iterator

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import Json, check_size, reporting_damage
from qmlcp.records import arrays
from qmlcp.records.counts import pack_outcomes
from qmlcp.records.formats.found import Found, register_bits
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.outcomes import RIGHT
from qmlcp.records.record import Record

_SAMPLED = ("PrimitiveResult", "SamplerPubResult", "PubResult", "DataBin", "BitArray")
_FLIPS = "measurement_flips."

_Registers = dict[str, np.ndarray]
"""The bits of each register in one PUB, shaped (..., shots, bits)."""


def read_ibm(content: Json, options: LoadOptions) -> Found | None:
    """Each parameter row of each PUB as a setting; None if this is no sampler's result."""
    jobs = content if isinstance(content, list) else [content]
    if not jobs or not _is_job(jobs[0]):
        return None
    options.expect_order(RIGHT)
    words, shots, layouts = [], [], set()
    with reporting_damage("a sampler's result"):
        for pub in (pub for job in jobs for pub in _pubs(job, options)):
            sizes = {name: bits.shape[-1] for name, bits in pub.items()}
            layouts.add(tuple(sizes.items()))
            bits = np.concatenate(list(pub.values()), axis=-1)
            words.append(arrays.pack(bits.reshape(-1, bits.shape[-1])))
            shots += [bits.shape[-2]] * math.prod(bits.shape[:-2])
            arrays.check_shots(sum(shots), bits.shape[-1], options.max_bytes)
    if len(layouts) != 1:
        raise InputError("the file must hold results, all with the same classical registers")
    record = Record.from_words(np.concatenate(words), shots, sum(sizes.values()))
    found = Found(record, registers=register_bits(sizes))
    if len(sizes) > 1 and options.clbits is None and "__type__" not in jobs[0]:
        raise InputError(f"{found.contents}, in no stated order; list them in {named('clbits')}")
    return found


def _is_job(job: Json) -> bool:
    match job:
        case {"__type__": str(kind)}:
            return kind in _SAMPLED
        case {"results": [{"data": dict(data)}, *_]}:
            return any(isinstance(item, dict) and "samples" in item for item in data.values())
        case {"schema_version": _, "data": [{"results": dict()}, *_]}:
            return True
    return False


def _pubs(job: Json, options: LoadOptions) -> Iterator[_Registers]:
    match job:
        case {"__type__": "PrimitiveResult", "__value__": {"pub_results": pubs}}:
            for pub in pubs:
                yield from _pubs(pub, options)
        case {"__type__": "SamplerPubResult" | "PubResult", "__value__": {"data": data}}:
            yield from _pubs(data, options)
        case {"__type__": "DataBin", "__value__": {"field_names": names, "fields": fields}}:
            yield {name: _bit_array(fields[name], options.max_bytes) for name in names}
        case {"__type__": "BitArray"}:
            yield {"bits": _bit_array(job, options.max_bytes)}
        case {"results": pubs}:
            for pub in pubs:
                yield {name: _samples(item, options) for name, item in pub["data"].items()}
        case _:
            yield from _executor_pubs(job, options.max_bytes)


def _inflated(text: str, max_bytes: int) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(text), max_bytes + 1)
    check_size(len(data), "the start of an inflated array", max_bytes)
    if not inflater.eof:
        raise ValueError("an array ends before its checksum")
    return data


def _bit_array(field: Json, max_bytes: int) -> np.ndarray:
    if not isinstance(field, dict) or field.get("__type__") != "BitArray":
        raise InputError("the result holds no measured bits; it must come from a Sampler")
    stream = io.BytesIO(_inflated(field["__value__"]["array"]["__value__"], max_bytes))
    packed, width = np.load(stream, allow_pickle=False), field["__value__"]["num_bits"]
    if not 0 <= 8 * packed.shape[-1] - width < 8:
        raise ValueError("an array does not fit its number of bits")
    check_size(8 * packed.size, "the unpacked shots", max_bytes)
    return np.unpackbits(packed[..., ::-1], axis=-1, count=width, bitorder="little")


def _samples(register: Json, options: LoadOptions) -> np.ndarray:
    """A hexadecimal string for each shot, in a list for each axis of parameters."""
    samples = np.array(register["samples"], object)
    stated = register.get("num_bits", options.num_qubits)
    words, width = pack_outcomes(samples.ravel().tolist(), stated, options.width)
    check_size(samples.size * width, "the unpacked shots", options.max_bytes)
    return arrays.unpack(words, width).reshape(*samples.shape, width)


def _executor_pubs(job: Json, max_bytes: int) -> Iterator[_Registers]:
    """The current Sampler's jobs come back raw: its client undoes the twirling."""
    twirled = (job.get("passthrough_data") or {}).get("post_processor", {}).get("twirling")
    compressed = not job["schema_version"].startswith(("v0", "v1"))
    for item in job["data"]:
        tensors = {
            name: _tensor(tensor, compressed, max_bytes) for name, tensor in item["results"].items()
        }
        pub = {}
        for name in tensors:
            if "." not in name and name != "pauli_signs":
                bits = tensors[name] ^ tensors.get(_FLIPS + name, np.uint8(0))
                # The randomizations come first, and each is more shots of the same settings.
                pub[name] = np.concatenate(bits, axis=-2) if twirled else bits
        yield pub


def _tensor(tensor: Json, compressed: bool, max_bytes: int) -> np.ndarray:
    if tensor["dtype"] != "bool":
        raise InputError("the result holds readout signals; run it for classified bits")
    check_size(size := math.prod(tensor["shape"]), "the unpacked shots", max_bytes)
    data = _inflated(tensor["data"], max_bytes) if compressed else base64.b64decode(tensor["data"])
    if len(data) != -(-size // 8):
        raise ValueError("an array does not fit its shape")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=size, bitorder="little")
    return bits.reshape(tensor["shape"])
