"""Every feature through Python, the command line and HTTP, at its usual size and ten times that.

    python benchmarks/interfaces.py [--cpu] [WORD ...]

It prints the table of docs/results.md. Each figure is one run on inputs that its process has not
seen. Python and the service are warm; a command includes its start. `--cpu` counts processor time
in place of the clock, for a busy machine. Words choose the features whose names hold them.
"""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.quantum_info import SparsePauliOp
from scipy.io import savemat
from timing import duration

import qmlcp
from qmlcp import hardware
from qmlcp.models import runs
from qmlcp.models.datasets import DataRecipe, generate
from qmlcp.simulation import Noise, XYChain, evolve

QMLCP = Path(sys.executable).with_name("qmlcp")
SCALES = (1, 10)
NUM_SETTINGS, NUM_SHOTS = 500, 150
SEEDS = itertools.count()

DATA = """num_qubits = 4
num_settings = 8
num_shots = 50
[[{prefix}classes]]
name = "chain"
num_instances = {count}
backend = "superconducting_chain"
parameters = {{ "*" = {{ uniform = [0, 1.6] }} }}
circuit = 'OPENQASM 3; include "stdgates.inc"; input float a; qubit[4] q; ry(a) q; cx q[1], q[2];'
"""
CERTIFIER = """kind = "certifier"
family = "a benchmark's circuits"
cases = [{{ settings = 4, shots = 50 }}]
sampling = {{ sizes = [{{ settings = [4, 4], shots = [50, 50] }}], unitaries = 1 }}
training = {{ steps = {steps}, batch_size = 16, seed = {seed} }}
[[data]]
"""


class Job(NamedTuple):
    """One piece of work, for each interface that offers it."""

    python: Callable[[], object] | None
    command: str = ""
    form: dict[str, Any] | None = None


Prepare = Callable[[float], Job]
FEATURES: dict[str, tuple[Prepare, Sequence[float], float]] = {}


def feature(
    name: str, scales: Sequence[float] = SCALES, warming: float = 0.1
) -> Callable[[Prepare], Prepare]:
    """Register a function that writes inputs of ``scale`` times the usual size.

    An untimed run at the scale ``warming`` loads the code.
    """
    return lambda prepare: FEATURES.setdefault(name, (prepare, scales, warming))[0]


def fresh_chain(num_qubits: int = 10) -> XYChain:
    return XYChain.power_law(num_qubits, 400 + next(SEEDS) % 40, 1.24)


def fresh_record(scale: float, name: str = "a.npz", ensemble: Any = "cue") -> qmlcp.Record:
    """A saved record of a ten-qubit quench. Its state is in target.npy."""
    (state,) = evolve(fresh_chain(), [2e-3])
    np.save("target.npy", state.to_qiskit().data)
    size = {"num_settings": round(NUM_SETTINGS * scale), "num_shots": NUM_SHOTS}
    record = state.measure(**size, ensemble=ensemble, seed=next(SEEDS))
    record.save(name)
    return record


def fresh_circuit(num_qubits: int) -> Any:
    circuit = hardware.trotter_circuit(fresh_chain(num_qubits), 2e-3, num_steps=2)
    Path("circuit.qasm").write_text(qasm3.dumps(circuit))
    return circuit


def certifying(name: str, kind: str = "json", **fields: Any) -> Job:
    """Certify a file with these options."""

    def python() -> str:
        options = dict(fields)
        target, model = options.pop("target", None), options.pop("model", "auto")
        target = target and (np.load if target.suffix == ".npy" else hardware.read_circuit)(target)
        assume = options.pop("assume", ())
        record = qmlcp.load(name, **options)
        certificate = qmlcp.certify(record, target=target, model=model, assume=assume)
        return getattr(certificate, f"to_{kind}")()

    options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in fields.items())
    form = {"record": [Path(name)], "format": kind, **fields}
    return Job(python, f"certify {name} {options} --{kind} -", form)


@feature("certify, 500 x 150")
def _(scale: float) -> Job:
    fresh_record(scale)
    return certifying("a.npz")


@feature("certify as a page, with a target")
def _(scale: float) -> Job:
    fresh_record(scale)
    return certifying("a.npz", "html", target=Path("target.npy"))


@feature("certify with a circuit and an assumed calibration, no model")
def _(scale: float) -> Job:
    record, settings = fresh_record(scale), round(NUM_SETTINGS * scale / 4)
    blank = fresh_circuit(10).copy_empty_like()
    zeros = qmlcp.measure(blank, num_settings=settings, num_shots=NUM_SHOTS, seed=next(SEEDS))
    record.replace(calibration=zeros).save("a.npz")
    return certifying("a.npz", target=Path("circuit.qasm"), model="none", assume="calibration")


@feature("certify a CSV file, no model")
def _(scale: float) -> Job:
    np.savetxt("a.csv", fresh_record(scale).words.reshape(-1, NUM_SHOTS), "%d", ",")
    return certifying("a.csv", bit_order="q0-right", num_qubits=10, model="none")


@feature("certify Qiskit counts, no model")
def _(scale: float) -> Job:
    rows = fresh_record(scale).words.reshape(-1, NUM_SHOTS).tolist()
    counts = [{f"{key:010b}": n for key, n in Counter(row).items()} for row in rows]
    Path("a.json").write_text(json.dumps(counts))
    return certifying("a.json", model="none")


@feature("certify 5,000 Pauli snapshots, no model")
def _(scale: float) -> Job:
    (state,) = evolve(fresh_chain(), [2e-3])
    record = state.measure(
        num_settings=round(5000 * scale), num_shots=1, ensemble="pauli", seed=next(SEEDS)
    )
    np.savez("snapshots.npz", bits=record.bits[:, 0], recipes=record.bases)
    return certifying("snapshots.npz", model="none")


@feature("compare two records")
def _(scale: float) -> Job:
    fresh_record(scale, "b.npz", fresh_record(scale))
    return Job(
        lambda: qmlcp.compare(qmlcp.load("a.npz"), qmlcp.load("b.npz")).to_json(),
        "compare a.npz b.npz --json -",
        {"record": [Path("a.npz"), Path("b.npz")]},
    )


@feature("compare records of different Pauli bases, no model")
def _(scale: float) -> Job:
    names = ["a.npz", "b.npz"]
    for name in names:
        fresh_record(scale, name, "pauli")
    return Job(
        lambda: qmlcp.compare(
            list(map(qmlcp.load, names)), subsystem=range(4), model=None
        ).to_json(),
        "compare a.npz b.npz --subsystem 0-3 --model none --json -",
        {"record": list(map(Path, names)), "subsystem": "0-3", "model": "none"},
    )


@feature("a series of three as a page, no model")
def _(scale: float) -> Job:
    names = ["a.npz", "b.npz", "c.npz"]
    for name in names:
        fresh_record(scale, name)
    return Job(
        lambda: qmlcp.certify_series(list(map(qmlcp.load, names)), model=None).to_html(),
        f"certify {' '.join(names)} --model none --html -",
    )


@feature("convert a .mat file")
def _(scale: float) -> Job:
    savemat("a.mat", {"qstates": fresh_record(scale).words.reshape(-1, NUM_SHOTS).astype(float)})
    return Job(
        lambda: qmlcp.load("a.mat", num_qubits=10).save("b.npz"),
        "convert a.mat b.npz --num-qubits 10",
    )


@feature("convert a Qiskit Result, and attach a calibration")
def _(scale: float) -> Job:
    rows = fresh_record(scale).words.reshape(-1, NUM_SHOTS).tolist()
    same = {"shots": NUM_SHOTS, "success": True, "header": {"memory_slots": 10}}
    results = [same | {"data": {"counts": Counter(map(hex, row))}} for row in rows]
    Path("a.json").write_text(json.dumps({"success": True, "results": results}))
    size = {"num_settings": len(rows) // 4, "num_shots": NUM_SHOTS}
    qmlcp.measure(QuantumCircuit(10), **size).save("zeros.npz")
    return Job(
        lambda: qmlcp.load("a.json").replace(calibration=qmlcp.load("zeros.npz")).save("b.npz"),
        "convert a.json b.npz --calibration zeros.npz",
    )


@feature("plan from a pilot")
def _(scale: float) -> Job:
    fresh_record(scale)
    return Job(
        lambda: qmlcp.plan(qmlcp.load("a.npz"), 0.02, subsystem=range(5)),
        "plan a.npz --stderr 0.02 --subsystem 0-4",
    )


@feature("all 1,023 purities")
def _(scale: float) -> Job:
    record = fresh_record(scale)
    return Job(lambda: qmlcp.purities(record, "all"))


@feature("1,000 Pauli strings")
def _(scale: float) -> Job:
    record, rng = fresh_record(scale), np.random.default_rng(next(SEEDS))
    labels = ["".join(rng.permutation([*rng.choice([*"XYZ"], 3), *"I" * 7])) for _ in range(1000)]
    return Job(lambda: qmlcp.expectation(record, labels))


@feature("a density matrix and its PPT test, 4 qubits")
def _(scale: float) -> Job:
    record = fresh_record(scale)
    return Job(
        lambda: (
            qmlcp.density_matrix(record, range(4)),
            qmlcp.ppt_violation(record, [0, 1], [2, 3]),
        )
    )


@feature("simulate a noisy quench, 8 qubits for 5 ms")
def _(scale: float) -> Job:
    chain, noise = fresh_chain(8), Noise(flip_rate=0.7, decay_rate=0.7)
    return Job(lambda: evolve(chain, [5e-3 * scale], noise=noise))


@feature("simulate a SparsePauliOp, 12 qubits for 10 time units")
def _(scale: float) -> Job:
    rng = np.random.default_rng(next(SEEDS))
    terms = [(p, [q, q + 1], rng.normal()) for q in range(11) for p in ("XX", "ZZ", "IY")]
    return Job(partial(evolve, SparsePauliOp.from_sparse_list(terms, 12), [10 * scale]))


@feature("measure 8 qubits on noisy Aer")
def _(scale: float) -> Job:
    circuit, count = fresh_circuit(8), round(NUM_SETTINGS * scale)
    return Job(
        lambda: qmlcp.measure(circuit, "ion_trap", num_settings=count, num_shots=NUM_SHOTS),
        f"measure circuit.qasm -b ion_trap --num-settings {count}",
    )


@feature("resume a run of 50 settings whose jobs have ended")
def _(scale: float) -> Job:
    size = {"num_settings": round(50 * scale), "num_shots": NUM_SHOTS}
    qmlcp.measure(fresh_circuit(3), **size, journal="run.journal")
    return Job(lambda: hardware.resume("run.journal"), "resume run.journal")


@feature("design for 10 supports on 30 qubits")
def _(scale: float) -> Job:
    rng = np.random.default_rng(next(SEEDS))
    starts = rng.integers(24, size=round(10 * scale))
    supports = {tuple(sorted((start + rng.choice(7, 4, False)).tolist())) for start in starts}
    texts = " ".join(",".join(map(str, support)) for support in supports)
    return Job(lambda: qmlcp.design_shadow(list(supports), 30), f"design {texts} --num-qubits 30")


def chain_circuit(num_qubits: int, clifford: bool) -> QuantumCircuit:
    """A cluster state, or one step of a kicked Ising chain. It is saved as circuit.qasm."""
    circuit = QuantumCircuit(num_qubits)
    circuit.ry(np.pi / 2 if clifford else 0.6 + next(SEEDS) % 40 / 100, circuit.qubits)
    for q in [*range(0, num_qubits - 1, 2), *range(1, num_qubits - 1, 2)]:
        circuit.cz(q, q + 1)
    Path("circuit.qasm").write_text(qasm2.dumps(circuit))
    return circuit


def wide_record(scale: float, clifford: bool) -> None:
    circuit = chain_circuit(round(10 * scale), clifford)
    random = {"num_settings": NUM_SETTINGS, "num_shots": NUM_SHOTS}
    size = {"ensemble": "target", "total_shots": 10_000} if clifford else random
    qmlcp.measure(circuit, "fake_fez", seed=next(SEEDS), **size).save("a.npz")


@feature("measure a 10-qubit cluster state on fake_fez, for its target", warming=0.4)
def _(scale: float) -> Job:
    circuit = chain_circuit(round(10 * scale), clifford=True)
    return Job(
        lambda: qmlcp.measure(circuit, "fake_fez", ensemble="target", total_shots=10_000),
        "measure circuit.qasm -b fake_fez --ensemble target --total-shots 10000",
    )


@feature("measure a shallow chain of 10 qubits on fake_fez, 500 x 150", warming=0.4)
def _(scale: float) -> Job:
    return measuring(chain_circuit(round(10 * scale), clifford=False))


@feature("measure 11 qubits after 40 CZ gates on fake_fez, 500 x 150", warming=1)
def _(scale: float) -> Job:
    circuit = chain_circuit(11, clifford=False).repeat(round(4 * scale)).decompose()
    Path("circuit.qasm").write_text(qasm2.dumps(circuit))
    return measuring(circuit)


def measuring(circuit: QuantumCircuit) -> Job:
    return Job(
        lambda: qmlcp.measure(circuit, "fake_fez", num_settings=NUM_SETTINGS, num_shots=NUM_SHOTS),
        "measure circuit.qasm -b fake_fez",
    )


@feature("schedule a 10-qubit cluster state", warming=0.4)
def _(scale: float) -> Job:
    circuit = chain_circuit(round(10 * scale), clifford=True)
    return Job(lambda: qmlcp.schedule(circuit).table(0.01), "schedule circuit.qasm")


@feature("certify a 10-qubit cluster state as a page", warming=0.4)
def _(scale: float) -> Job:
    wide_record(scale, clifford=True)
    return certifying("a.npz", "html", target=Path("circuit.qasm"), model="none")


@feature("certify a 10-qubit kicked Ising state as short-range, 500 x 150", warming=0.4)
def _(scale: float) -> Job:
    wide_record(scale, clifford=False)
    return certifying("a.npz", target=Path("circuit.qasm"), model="none", assume="short-range")


@feature("the local errors of that state", warming=0.4)
def _(scale: float) -> Job:
    wide_record(scale, clifford=False)
    return Job(
        partial(qmlcp.local_errors, qmlcp.load("a.npz"), hardware.read_circuit("circuit.qasm"))
    )


def fresh_operator(scale: float) -> SparsePauliOp:
    """Random terms on four of 12 qubits. It is saved as terms.json."""
    rng = np.random.default_rng(next(SEEDS))
    terms = {
        "".join(rng.permutation([*rng.choice([*"XYZ"], 4), *"I" * 8])): rng.normal()
        for _ in range(round(200 * scale))
    }
    Path("terms.json").write_text(json.dumps(terms))
    return SparsePauliOp.from_list(list(terms.items()))


@feature("schedule 200 terms")
def _(scale: float) -> Job:
    operator = fresh_operator(scale)
    return Job(lambda: qmlcp.schedule(operator), "schedule terms.json")


@feature("schedule 50 terms with a guess, two layers and noisy gates")
def _(scale: float) -> Job:
    operator, guess = fresh_operator(scale / 4), "01" * 6
    return Job(
        lambda: qmlcp.schedule(operator, guess=guess, depth=2, noise=0.003),
        f"schedule terms.json --guess {guess} --depth 2 --error-rate 0.003",
    )


@feature("the energy of 200 terms from 100,000 scheduled shots")
def _(scale: float) -> Job:
    operator = fresh_operator(scale)
    size = {"ensemble": qmlcp.schedule(operator), "total_shots": 100_000}
    qmlcp.measure(chain_circuit(12, clifford=False), **size).save("a.npz")
    return Job(
        lambda: qmlcp.expectation(qmlcp.load("a.npz"), operator), "expectation a.npz terms.json"
    )


@feature("an Estimator's first value of 200 terms, to 1% of their norm")
def _(scale: float) -> Job:
    pub = chain_circuit(12, clifford=False), fresh_operator(scale), None, 0.14 * scale**0.5
    return Job(lambda: hardware.Estimator("aer").run([pub]).result())


@feature("fit 6 ions at three times, 500 x 150")
def _(scale: float) -> Job:
    times, size = [1e-3, 3e-3, 5e-3], {"num_settings": round(NUM_SETTINGS * scale)}
    states = evolve(fresh_chain(6), times, noise=Noise(measurement_shrink=0.98))
    for name, state in zip("abc", states, strict=True):
        state.measure(**size, num_shots=NUM_SHOTS, seed=next(SEEDS)).save(f"{name}.npz")
    Path("chain.toml").write_text('model = "xy"\ncoupling = 420\nalpha = 1.24')
    nominal = XYChain.power_law(6, 420, 1.24)
    return Job(
        lambda: qmlcp.fit([qmlcp.load(f"{name}.npz") for name in "abc"], times, nominal).to_json(),
        "fit a.npz b.npz c.npz --times 1e-3,3e-3,5e-3 --chain chain.toml --json -",
    )


@feature("export 500 settings of 10 qubits")
def _(scale: float) -> Job:
    return Job(None, f"settings s.npz --num-qubits 10 --num-settings {round(NUM_SETTINGS * scale)}")


@feature("a data set of 50 circuits")
def _(scale: float) -> Job:
    recipe = DATA.format(prefix="", count=round(50 * scale))
    Path("data.toml").write_text(f"seed = {next(SEEDS)}\n{recipe}")
    return Job(
        lambda: generate(DataRecipe.read("data.toml"), "shards", num_workers=1),
        "dataset data.toml --workers 1",
    )


@feature("train for 10 steps")
def training(scale: float) -> Job:
    recipe = CERTIFIER.format(steps=round(10 * scale), seed=next(SEEDS))
    Path("mine.toml").write_text(recipe + DATA.format(prefix="data.", count=40))
    return Job(lambda: runs.train("mine.toml"), "train mine.toml")


@feature("evaluate that model", scales=[1], warming=1)
def _(scale: float) -> Job:
    weights = training(scale).python()
    return Job(lambda: runs.evaluate(weights), f"evaluate {weights}")


@feature("the demo", scales=[1])
def _(scale: float) -> Job:
    return Job(None, f"demo --seed {next(SEEDS)}")


@feature("`--help`", scales=[1])
def _(scale: float) -> Job:
    return Job(None, "--help")


@contextlib.contextmanager
def service() -> Iterator[httpx.Client]:
    with subprocess.Popen(
        [QMLCP, "serve", "--port=0", "--limit=workers=1"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def run_command(line: str) -> None:
    done = subprocess.run([QMLCP, *line.split()], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"qmlcp {line}: {done.stderr}")


def post(client: httpx.Client, form: dict[str, Any]) -> None:
    fields = [("record", path) for path in form.pop("record")] + list(form.items())
    parts = [
        (key, (value.name, value.read_bytes()) if isinstance(value, Path) else (None, str(value)))
        for key, value in fields
    ]
    client.post("/certify", files=parts).raise_for_status()


def processor_time() -> float:
    """Of this process, the commands that have ended, and the service."""
    living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(os.times()[2:4]) + living


def main(words: list[str], clock: Callable[[], float]) -> None:
    def timed(job: Job, interface: str) -> str:
        """In a copy of the inputs, so that no run finds another's results."""
        if not (work := getattr(job, interface)):
            return ""
        if interface == "command":
            work = partial(run_command, work)
        elif interface == "form":
            work = partial(post, connect(), work)
        timer = time.process_time if interface == "python" and clock is processor_time else clock
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(".", folder, dirs_exist_ok=True)
            with contextlib.chdir(folder):
                start = timer()
                work()
                return duration(timer() - start)

    def times(prepare: Prepare, scale: float, interfaces: Sequence[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            job = prepare(scale)
            return [timed(job, interface) for interface in interfaces]

    with contextlib.ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(service()))
        print("| Feature | Python | Command | HTTP |\n| --- | --- | --- | --- |")
        for name, (prepare, scales, warming) in FEATURES.items():
            if words and not any(word in name for word in words):
                continue
            times(prepare, warming, ["python", "form"])
            columns = zip(*(times(prepare, scale, Job._fields) for scale in scales), strict=True)
            cells = [" / ".join(filter(None, column)) for column in columns]
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    main(arguments.words, processor_time if arguments.cpu else time.perf_counter)
