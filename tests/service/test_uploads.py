import json
import re

import numpy as np
import pytest

from tests.service.running import assert_refused, compressed

CSV = {"bit_order": "q0-left", "num_qubits": 3}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("kind", ["json", "html"])
@pytest.mark.parametrize(
    ("records", "fields"),
    [
        (["a.npz"], {}),
        (["a.npz"], {"target": "state.npy", "min_fidelity": 0.7, "subsystem": "0-1"}),
        (["a.npz"], {"target": "ones.qasm", "min_fidelity": 0.7, "confidence": 0.9}),
        (["a.npz"], {"target": "state.npy", "min_fidelity": 0.7, "assume": "calibration"}),
        (["shots.csv"], {"settings_file": "unitaries.npy", "target": "state.npy", **CSV}),
        (["a.npz", "b.npz"], {"min_fidelity": 0.7}),
    ],
)
def test_the_answer_is_the_command_lines(service, samples, cli, records, fields, kind):
    records = [samples / name for name in records]
    fields = {k: samples / v if k in ("target", "settings_file") else v for k, v in fields.items()}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    expected = cli("compare" if records[1:] else "certify", *records, *options, f"--{kind}=-")
    reply = service.certify(*records, format=kind, **fields)
    assert reply.status_code == 200
    assert kind in reply.headers["content-type"]
    assert reply.text == expected.out
    assert list(service.scratch.iterdir()) == []


@pytest.mark.parametrize(("target", "outcome"), [("state.npy", "pass"), ("ones.qasm", "fail")])
def test_a_verdict(service, samples, target, outcome):
    reply = service.certify(samples / "a.npz", target=samples / target, min_fidelity=0.7)
    assert reply.json()["verdict"]["outcome"] == outcome


def test_names_stay_text(service, samples):
    shots = (samples / "shots.csv").read_bytes()
    a, b = ((MARKUP + name, (samples / name).read_bytes()) for name in ("a.npz", "b.npz"))
    for reply in (
        service.certify((MARKUP, shots), format="html", **CSV),
        service.certify(samples / "a.npz", label=MARKUP, format="html"),
        service.certify(a, b, format="html"),
        service.certify((MARKUP, shots), headers={"accept": "text/html"}),
    ):
        assert "&lt;img src=x" in reply.text
        assert "<img" not in reply.text
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_nothing_in_a_request_is_a_path(service, samples, tmp_path):
    record, outside = samples / "a.npz", tmp_path / "written.npz"
    for name in (str(outside), f"../../../../../../..{outside}"):
        assert service.certify((name, record.read_bytes())).json()["label"] == name
    assert not outside.exists()
    for field in ("target", "settings_file", "record"):
        assert_refused(service.certify(record, **{field: str(samples / "state.npy")}), 422, field)
    assert_refused(service.certify(record, model=str(record)), 422, "no model", "auto, none")

    library = tmp_path / "gates.inc"
    library.write_text("gate mine a { U(0, 0, 0) a; }")
    for gap in ("", " ", '// "qelib1.inc"\n'):
        circuit = f'OPENQASM 2.0; include{gap}"{library}"; qreg q[3]; mine q[0];'
        reply = service.certify(record, target=("c.qasm", circuit.encode()))
        assert_refused(reply, 422, "c.qasm", "may include only")


def test_unusable_input_is_refused_by_its_own_name(service, samples):
    record = samples / "a.npz"
    for reply, *words in [
        (service.certify(samples / "shots.csv"), "shots.csv: ", "bit_order"),
        (service.certify(("cut.npz", record.read_bytes()[:999])), "cut.npz: ", "damaged"),
        (service.certify(("empty.csv", b"")), "empty.csv: ", "empty"),
        (service.certify(("p.npz", compressed(bits=np.array([{}])))), "pickled"),
        (service.certify(record, target=("c.qpy", b"QISKIT\x12")), "c.qpy: QPY"),
        (service.certify(record, target=("c.qasm", b"h q;;")), "c.qasm: ", "OpenQASM"),
        (service.certify(record, settings_file=("u.txt", b"?")), "u.txt: ", "no settings"),
        (service.certify(record, min_fidelity=0.9), "needs a target"),
        (service.certify(record, confidence="nan"), "confidence"),
        (service.certify(record, subsystem="0-9"), "out of range"),
        (service.certify(record, min_fidelty=0.9), "min_fidelty"),
        (service.certify(record, record), "identical"),
        (service.certify(record, record, target=samples / "state.npy"), "leave out target"),
        (service.certify(record, record, record), "record", "at most 2"),
        (service.certify(target=samples / "state.npy"), "record"),
        (service.client.post("/certify", json={"record": 1}), "record"),
        (service.client.post("/certify"), "record"),
    ]:
        assert_refused(reply, 422, *words)
        assert str(service.scratch) not in reply.text
    assert list(service.scratch.iterdir()) == []


@pytest.mark.parametrize(
    "circuit",
    ["qreg q[99999999999999999999999];", "gate g(a) b { U(1 / a, 0, 0) b; } qreg q[3]; g(0) q[0];"],
)
def test_a_circuit_that_trips_qiskit_is_refused(service, samples, circuit):
    target = ("c.qasm", f"OPENQASM 2.0; {circuit}".encode())
    assert_refused(service.certify(samples / "a.npz", target=target), 422, "c.qasm: not a valid")


def test_sizes_past_the_limits_are_refused(service):
    assert_refused(service.certify(("big.csv", bytes(2**20))), 413, "1 MiB")
    form = {"content-type": "multipart/form-data; boundary=b"}
    start = b'--b\r\nContent-Disposition: form-data; name="record"; filename="a"\r\n\r\n'
    chunks = iter([start, *[bytes(2**18)] * 5])
    assert_refused(service.client.post("/certify", content=chunks, headers=form), 413, "1 MiB")
    inflating = compressed(bits=np.zeros((1000, 1000, 10), np.uint8))
    assert_refused(service.certify(("a.npz", inflating)), 413, "inflated")
    for shots, word in ((10**9, "the shots"), (10**6, "2,000,000 measured bits")):
        counts = json.dumps([{"01": shots}]).encode()
        assert_refused(service.certify(("a.json", counts)), 413, word)


def test_only_this_machines_own_pages_and_names_are_served(service, samples):
    assert service.client.get("/", headers={"host": "localhost:1"}).status_code == 200
    assert service.client.get("/", headers={"host": "[::1]:1"}).status_code == 200
    assert_refused(service.client.get("/", headers={"host": "rebound.invalid"}), 403, "localhost")
    foreign = {"sec-fetch-site": "cross-site"}
    assert_refused(service.certify(samples / "a.npz", headers=foreign), 403, "another site")


def test_the_page_offers_every_field_of_the_schema_and_states_the_limits(service):
    schema = service.client.get("/openapi.json").json()
    body = schema["paths"]["/certify"]["post"]["requestBody"]["content"]["multipart/form-data"]
    fields = schema["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["properties"]
    page = service.client.get("/").text
    assert set(re.findall(r'<(?:input|select|button)[^>]* name="(\w+)"', page)) == set(fields)
    assert "1,000,000 measured bits" in page
    status = service.client.get("/status").json()
    assert (status["models"], status["limits"]["upload_mib"]) == ({}, 1)
