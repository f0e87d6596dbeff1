"""The ways in which tools lay out counts, or strings of bits, in JSON."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import Json, reporting_damage
from qmlcp.records import arrays
from qmlcp.records.counts import PackedShots, expand_counts, pack_outcomes
from qmlcp.records.formats.found import (
    COUNTS_LAYOUT,
    Found,
    ordered_shots,
    register_bits,
    unknown_layout,
)
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.formats.settings_files import BASES, UNITARIES, settings_from_members
from qmlcp.records.outcomes import LEFT, RIGHT
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

_MEMBERS = ("bit_order", "num_qubits", *BASES, *UNITARIES)
# These cannot change what an outcome means, as an unknown member such as "endian" could.
_NOTES = {
    *("metadata", "comment", "description", "name", "note", "notes", "title", "version"),
    *("backend", "backend_name", "device", "job_id", "job_ids", "date", "timestamp", "seed"),
    *("shots", "num_shots", "num_settings"),
}
_LABEL = re.compile("[XYZxyz]+")


def read_counts(content: Json, options: LoadOptions) -> Found | None:
    """Read whichever layout fits; None if none does."""
    match content:
        case {"__type__": "Result", "__value__": result}:
            return read_counts(result, options)
        case {"results": [{"data": dict()}, *_]}:
            return _backend_results([content], options)
        case [{"results": [{"data": dict()}, *_]} | {"__type__": "Result"}, *_]:
            return _backend_results(content, options)
        case [{"metadata": {"m_idx": _}}, *_]:
            return _tomography(content, options)
        case [{"measurements": _, "measuredQubits": _}, *_]:
            return _braket_tasks(content, options)
        case [[str(), *_] as bits, [str(label), *_] as labels] if _LABEL.fullmatch(label):
            return read_strings(bits, labels, options.bit_order or LEFT, options)
        case list():
            return _counts_object({"counts": content}, "counts", options)
        case {"counts": list() | dict()}:
            return _counts_object(content, "counts", options)
        case {"results": [dict() | [dict(), _] | [_, dict()], *_]}:
            return _counts_object(content, "results", options)
        case dict() if content and all(map(_LABEL.fullmatch, content)):
            return _counts_object({"counts": content}, "counts", options)
    return None


def read_strings(bits: Json, bases: Json, bit_order: str | None, options: LoadOptions) -> Found:
    """A bit string and its bases for each shot. Joined labels run the same way as the strings."""
    if bit_order is None:
        options.require_layout(len(bits[0]))
    labels = _letters(bases)
    if labels is not bases and bit_order == RIGHT:
        labels = [label[::-1] for label in labels]
    packed = _listed_shots([[shot] for shot in bits], options)
    return Found(ordered_shots(packed, bit_order), Settings.from_bases(labels))


def _counts_object(members: Mapping[str, Json], name: str, options: LoadOptions) -> Found:
    """Counts for each setting, with the bases in a member of their own or beside each."""
    _refuse_unknown(members, name)
    order = members.get("bit_order", options.bit_order)
    entries, own = members[name], {key: members[key] for key in members.keys() & _MEMBERS}
    if isinstance(entries, dict) and entries and all(map(_LABEL.fullmatch, entries)):
        entries = [[counts, label] for label, counts in entries.items()]
    if isinstance(entries, list) and (split := [_split_entry(entry) for entry in entries]):
        entries = [counts for counts, _ in split]
        for key in {key for _, beside in split for key in beside}:
            if key in own:
                raise InputError(f"{key} is given both for the file and for a setting; keep one")
            own[key] = [beside.get(key) for _, beside in split]
    for key in own.keys() & BASES:
        letters = _letters(own[key])
        if letters is not own[key] and order != LEFT and len(letters[0]) > 1:
            raise InputError(
                f"a joined label such as {own[key][0]!r:.40} does not tell its qubit order; if "
                f"qubit 0 is leftmost in labels and keys alike, set {named('bit_order')} to "
                f"{LEFT}, and otherwise write {COUNTS_LAYOUT}"
            )
        own[key] = letters
    settings = settings_from_members(own)
    num_qubits = members.get("num_qubits", options.num_qubits)
    options = replace(options, num_qubits=num_qubits, settings=settings or options.settings)
    shots = ordered_shots(_outcomes(entries, options), order)
    options.expect_order(order)
    return Found(shots, settings)


def _split_entry(entry: Json) -> tuple[Json, dict[str, Json]]:
    """One setting's counts, and the members that stand beside them."""
    match entry:
        case [dict(counts), list() | str() as beside] | [list() | str() as beside, dict(counts)]:
            return counts, {"unitaries" if arrays.depth(beside) > 1 else "bases": beside}
        case {"counts": dict(counts)}:
            _refuse_unknown(entry, "counts")
            if stated := entry.keys() & {"bit_order", "num_qubits"}:
                raise InputError(f"state {stated.pop()} once for the file, not for each setting")
            return counts, {key: entry[key] for key in entry.keys() & _MEMBERS}
        case dict() if {dict, list}.isdisjoint(map(type, entry.values())):
            return entry, {}
        case [str(), *_]:
            return entry, {}
    raise unknown_layout(f"a setting such as {entry!r:.60} holds no counts", entry)


def _refuse_unknown(members: Mapping[str, Json], name: str) -> None:
    if unknown := members.keys() - {name, *_MEMBERS, *_NOTES}:
        raise InputError(
            f"the member {min(unknown)!r:.40} is unknown; correct it to one of bases, unitaries, "
            "bit_order or num_qubits, or move it into a member named metadata; counts are read "
            f"from {COUNTS_LAYOUT}"
        )


def _letters(bases: Json) -> Json:
    """Labels such as "XZ" as lists of letters; anything else as it is."""
    is_joined = isinstance(bases, list) and bases and all(isinstance(b, str) for b in bases)
    return list(map(list, bases)) if is_joined else bases


def _outcomes(entries: Json, options: LoadOptions) -> PackedShots:
    """Each setting has a dictionary of counts, or else a list with each shot in its order."""
    if isinstance(entries, list) and entries and all(isinstance(e, list) for e in entries):
        return _listed_shots(entries, options)
    return expand_counts(entries, options.num_qubits, options.width, options.max_bytes)


def _listed_shots(entries: list[list[str]], options: LoadOptions) -> PackedShots:
    shots = [shot for entry in entries for shot in entry]
    arrays.check_shots(len(shots), options.width or 1, options.max_bytes)
    with reporting_damage("a list of bit strings"):
        words, width = pack_outcomes(shots, options.num_qubits, options.width)
    return PackedShots(words, np.array(list(map(len, entries))), width)


def _backend_results(results: list[Json], options: LoadOptions) -> Found:
    """``Result.to_dict()`` of one job or more. Each circuit is a setting."""
    options.expect_order(RIGHT)
    with reporting_damage("a backend's result"):
        runs = [run for result in results for run in result.get("__value__", result)["results"]]
        for index, run in enumerate(runs):
            if not run.get("success", True) or not run["data"].get("counts"):
                raise InputError(f"result {index} failed or has no counts; leave it out")
        headers = [run.get("header") or {} for run in runs]
        if len(widths := {header.get("memory_slots") for header in headers}) > 1:
            raise InputError("the circuits differ in their classical bits; all must be equal")
        options = replace(options, num_qubits=widths.pop() or options.num_qubits)
        data = [run["data"] for run in runs]
        whole = all(len(d.get("memory") or ()) == sum(d["counts"].values()) for d in data)
        entries = [d["memory" if whole else "counts"] for d in data]
        registers = register_bits(dict(headers[0].get("creg_sizes") or ()))
        found = Found(ordered_shots(_outcomes(entries, options), RIGHT), registers=registers)
        metadata = [header.get("metadata") or {} for header in headers]
        return _in_tomography_bases(found, metadata, options) if "m_idx" in metadata[0] else found


def _tomography(data: list[Json], options: LoadOptions) -> Found:
    """``ExperimentData.data()`` of a state tomography in qiskit-experiments."""
    options.expect_order(RIGHT)
    with reporting_damage("tomography data"):
        metadata = [datum["metadata"] for datum in data]
        # The tomography's register is the last, so it tells the width of hexadecimal keys.
        width = max(metadata[0].get("clbits") or [len(metadata[0]["m_idx"]) - 1]) + 1
        counts = [datum["counts"] for datum in data]
        packed = expand_counts(counts, options.num_qubits, width, options.max_bytes)
        return _in_tomography_bases(Found(ordered_shots(packed, RIGHT)), metadata, options)


def _in_tomography_bases(found: Found, metadata: list[Json], options: LoadOptions) -> Found:
    if any("p_idx" in item for item in metadata):
        raise InputError("this is process tomography, of many states; keep one p_idx and delete it")
    if options.clbits is None:
        if metadata[0].get("cond_clbits"):
            raise InputError(
                "this tomography is conditional on other bits; to average over them, set "
                f"{named('clbits')} to {metadata[0]['clbits']}"
            )
        found = Found(found.chosen(metadata[0].get("clbits")))
    indices = arrays.numeric_array([item["m_idx"] for item in metadata], "m_idx")
    zxy = arrays.small_integers(indices, 2, "m_idx must be 0, 1 or 2 for Z, X or Y")
    return replace(found, settings=Settings.from_bases((zxy + 2) % 3))


def _braket_tasks(tasks: list[Json], options: LoadOptions) -> Found:
    """A Braket task's result for each setting. The lowest measured qubit becomes qubit 0."""
    options.expect_order(LEFT)
    with reporting_damage("a list of Braket results"):
        if len({frozenset(task["measuredQubits"]) for task in tasks}) > 1:
            raise InputError("the tasks measured different qubits; all must measure the same")
        bits = [np.array(t["measurements"])[:, np.argsort(t["measuredQubits"])] for t in tasks]
    return Found(Record(bits))
