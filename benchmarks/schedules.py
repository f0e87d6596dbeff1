"""How many shots schedules for observables save, whether their errors are true, and their speed.

    python benchmarks/schedules.py [molecules encodings qiskit lattices coverage noise timing]

The molecules are those of Hadfield et al. (arXiv:2006.15788), as Gresch and Kliesch distribute
them with ShadowGrouping (arXiv:2301.03385). QMLCP_REFERENCE_DATA names the folder above them.
"""

import json
import os
import resource
import sys
import time
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import PauliList, SparsePauliOp, Statevector
from qiskit.synthesis import synth_circuit_from_stabilizers
from scipy.sparse.linalg import eigsh

import qmlcp
from qmlcp.design.observables.guesses import second_moments
from qmlcp.estimators.observables.pilots import continued
from qmlcp.records.pauli_strings import Strings

# The RMSE in mHa at 1,000 shots of ShadowGrouping's own code, on the exact ground states.
SHADOW_GROUPING = {"h2": 50.1, "lih": 33.4, "beh2": 64.6, "h2o": 144.5}
SHOTS = 100_000


@cache
def molecule(name):
    """The Hamiltonian, the Hartree-Fock label and the ground state."""
    folder = Path(os.environ["QMLCP_REFERENCE_DATA"]) / "molecules"
    data = json.loads((folder / f"{name}.json").read_text())
    operator = SparsePauliOp.from_list(data["terms"])
    return operator, data["hartree_fock"], ground_state(operator)


def ground_state(operator):
    matrix = operator.to_matrix(sparse=True).real
    start = np.random.default_rng(0).random(matrix.shape[0])
    return Statevector(eigsh(matrix, 1, which="SA", v0=start, tol=1e-9)[1][:, 0])


class IdealDevice:
    """Runs a schedule on a state vector, which it rotates once for each distinct setting."""

    def __init__(self, schedule, state):
        self.schedule, table = schedule, schedule.setting_table
        self.totals = {
            (choice, turns.tobytes()): state.evolve(circuit).probabilities().cumsum()
            for choice, turns, circuit in zip(
                table.choices, table.turns, schedule.circuits, strict=True
            )
        }

    def record(self, total_shots, rng):
        """As ``measure`` would take it."""
        settings, shots = self.schedule.draw(total_shots, rng)
        settings, first = self.schedule.with_pilot(settings, rng)
        if not first:
            return self.sample(settings, shots, rng)
        early = self.sample(settings[:first], shots, rng)
        settings = continued(early, len(settings), rng)
        words = np.concatenate([early.words, self.sample(settings[first:], shots, rng).words])
        return qmlcp.Record.from_words(words, [shots] * len(settings), early.num_qubits, settings)

    def sample(self, settings, shots, rng):
        rows = zip(settings.choices, settings.turns, strict=True)
        totals = (self.totals[choice, turns.tobytes()] for choice, turns in rows)
        outcomes = np.array([each.searchsorted(each[-1] * rng.random(shots)) for each in totals])
        words = (outcomes.astype(np.uint64) ^ settings.flips).reshape(-1, 1)
        return qmlcp.Record.from_words(words, [shots] * len(settings), settings.shape[1], settings)


def cost(operator, state, runs=5, **options):
    """Shots per unit variance, from the standard errors, which `coverage` checks."""
    device, rng = IdealDevice(qmlcp.schedule(operator, **options), state), np.random.default_rng(1)
    estimates = [qmlcp.expectation(device.record(SHOTS, rng), operator) for _ in range(runs)]
    errors = np.array([e.value for e in estimates]) - state.expectation_value(operator).real
    variance = np.mean([e.stderr**2 for e in estimates])
    assert abs(errors.mean()) < 5 * np.sqrt(variance / runs)
    return SHOTS * variance


def mean_ratio(theirs, ours):
    return np.exp(np.mean(np.log(np.divide(theirs, ours))))


def molecules():
    print("RMSE in mHa at 100,000 shots, scaled to 1,000:", *SHADOW_GROUPING, sep="  ")
    theirs = np.square([*SHADOW_GROUPING.values()]) / 1e3
    for guessed, depth in (False, 0), (True, 0), (True, 1), (True, None):
        costs = [
            cost(operator, state, guess=label if guessed else None, depth=depth)
            for operator, label, state in map(molecule, SHADOW_GROUPING)
        ]
        print(
            f"{'Hartree-Fock' if guessed else 'no'} guess, depth {depth}:",
            *np.sqrt(1e3 * np.array(costs)).round(1),
            f"- {mean_ratio(theirs, costs):.2f} times fewer shots than ShadowGrouping",
        )


def group_deviations(groups, state):
    vectors = [group.to_matrix(sparse=True) @ state.data for group in groups]
    squares = [np.vdot(v, v).real - np.vdot(state.data, v).real ** 2 for v in vectors]
    return np.sqrt(np.maximum(squares, 0))


def shadow_grouping(operator, state, power=0.25, num_settings=1000):
    """Shots per unit squared error of ShadowGrouping, by exact variances.

    A term with n shots gains (sqrt(n + 1) - sqrt(n)) / (n (n + 1))^power from another. A power of
    1/4 gives the figures of the authors' code, and 1/2 is the true fall of 1 / sqrt(n).
    """
    strings = Strings.of([operator], operator.num_qubits)
    letters, weights = strings.letters(operator.num_qubits), strings.coefficients
    hits, counts = np.zeros((num_settings, len(weights))), np.zeros(len(weights))
    for row in hits:
        # Terms not yet measured come first, and then those that gain most.
        gains = (np.sqrt(counts + 1) - np.sqrt(counts)) / (counts**2 + counts + 1e-99) ** power
        left, basis = np.argsort(-abs(weights) * gains, kind="stable"), 0 * letters[0]
        while len(widening := left[((letters[left] > 0) & (basis == 0)).any(axis=1)]):
            basis = np.maximum(basis, letters[widening[0]])
            left = left[((letters[left] == basis) | (letters[left] * basis == 0)).all(axis=1)]
        row[left] = 1
        counts += row
    moments = second_moments(state, letters).astype(float)
    means, splits = moments[-1, :-1], hits * weights / counts.clip(1)
    variance = (splits @ (moments[:-1, :-1] - np.outer(means, means)) * splits).sum()
    return num_settings * (variance + (weights @ (means * (counts == 0))) ** 2)


def encoded(encoding, operator, label, state):
    """Other encodings keep sums of occupations, so CNOTs lead to them from Jordan and Wigner's."""
    circuit = QuantumCircuit(width := operator.num_qubits)
    for q in range(width):
        if (above := {"parity": q + 1, "Bravyi-Kitaev": q | (q + 1)}[encoding]) < width:
            circuit.cx(q, above)
    (label,) = Statevector.from_label(label).evolve(circuit).to_dict()
    paulis = operator.paulis.evolve(circuit, frame="s")
    return SparsePauliOp(paulis, operator.coeffs), str(label), state.evolve(circuit)


def beside_peers(name, operator, label, state):
    theirs = shadow_grouping(operator, state)
    groups = group_deviations(operator.group_commuting(qubit_wise=True), state).sum() ** 2
    ways = (None, 0), (label, 0), (label, 1), (label, None)
    ours = [cost(operator, state, 2, guess=guess, depth=depth) for guess, depth in ways]
    savings = theirs / np.array([groups, shadow_grouping(operator, state, 0.5), *ours])
    print(f"{name}: {np.sqrt(1e3 * theirs):.1f} mHa;", *savings.round(2), flush=True)
    return savings


def encodings():
    print("ShadowGrouping's RMSE in mHa at 1,000 shots: its own code, then powers 1/4 and 1/2")
    for name, theirs in SHADOW_GROUPING.items():
        costs = [shadow_grouping(*molecule(name)[::2], power) for power in (0.25, 0.5)]
        print(f"{name}: {theirs},", *np.sqrt(1e3 * np.array(costs)).round(1))
    print("Its RMSE; the saving of best-shared groups, power 1/2, no guess, and depths 0, 1, any")
    for encoding in "Bravyi-Kitaev", "parity":
        rows = [beside_peers(name, *encoded(encoding, *molecule(name))) for name in SHADOW_GROUPING]
        print(f"{encoding}, geometric means:", *np.exp(np.log(rows).mean(axis=0)).round(2))


QISKIT_RUNS = {"h2": 200, "lih": 12, "beh2": 4, "h2o": 4}


def qiskit():
    """BackendEstimatorV2 runs on Aer. Its error is that of the groups which it was seen to form."""
    from qiskit.primitives import BackendEstimatorV2
    from qiskit_aer import AerSimulator

    class Watched(BackendEstimatorV2):
        def _create_measurement_circuits(self, *arguments):
            circuits = super()._create_measurement_circuits(*arguments)
            self.groups = [circuit.metadata["orig_paulis"] for circuit in circuits]
            return circuits

    theirs, ours = [], []
    for name, runs in QISKIT_RUNS.items():
        (operator, label, state), rng = molecule(name), np.random.default_rng(5)
        circuit, misses = QuantumCircuit(operator.num_qubits), []
        circuit.initialize(state)
        estimator, exact = Watched(backend=AerSimulator()), state.expectation_value(operator).real
        for _ in range(runs):
            estimator.options.seed_simulator = int(rng.integers(2**31))
            result = estimator.run([(circuit, operator)], precision=0.1).result()[0]
            misses.append(result.data.evs - exact)
        weights = dict(operator.to_list())
        groups = [SparsePauliOp(g, [weights[p] for p in g.to_labels()]) for g in estimator.groups]
        theirs.append(len(groups) * (group_deviations(groups, state) ** 2).sum())
        ours.append(cost(operator, state, guess=label))
        shots = len(groups) * result.metadata["shots"]
        print(
            f"{name}: Qiskit's RMSE in mHa at 1,000 shots is {np.sqrt(1e3 * theirs[-1]):.1f} by "
            f"exact variances, and {np.sqrt(1e3 * shots * np.mean(np.square(misses))):.1f} in "
            f"{len(misses)} x {shots:,} shots. Ours is {np.sqrt(1e3 * ours[-1]):.1f}.",
            flush=True,
        )
    print(f"Depth 0 takes {mean_ratio(theirs, ours):.1f} times fewer shots than BackendEstimatorV2")


def hubbard(sites, repulsion=4.0):
    """A chain at half filling, with all the spins up before all the spins down."""
    hops = [q for q in range(2 * sites - 1) if q != sites - 1]
    terms = [(2 * p, [q, q + 1], -0.5) for q in hops for p in "XY"]
    terms += [("ZZ", [q, q + sites], repulsion / 4) for q in range(sites)]
    return SparsePauliOp.from_sparse_list(terms, 2 * sites)


def schwinger(sites, mass=0.5, coupling=1.0):
    """The staggered lattice model, with its gauge field integrated out."""
    terms = [(2 * p, [q, q + 1], 0.5) for q in range(sites - 1) for p in "XY"]
    terms += [("Z", [q], mass / 2 * (-1) ** q) for q in range(sites)]
    operator, field = SparsePauliOp.from_sparse_list(terms, sites), 0
    for q in range(sites - 1):
        field += SparsePauliOp.from_sparse_list([("Z", [q], 0.5), ("", [], (-1) ** q / 2)], sites)
        operator += coupling * field @ field
    return operator.simplify()


def heisenberg(sites):
    terms = [(2 * p, [q, q + 1], 1.0) for q in range(sites - 1) for p in "XYZ"]
    return SparsePauliOp.from_sparse_list(terms, sites)


def unguessed_costs(operator, circuit, shots, expected, runs=12):
    """Shots per unit variance of ``measure`` without and with its pilot, and of a new Estimator."""
    options, costs = {"ensemble": qmlcp.schedule(operator), "total_shots": shots}, []
    for seed in range(runs):
        records = (qmlcp.measure(circuit, **options, seed=seed, pilot=p) for p in (False, True))
        found = [shots * qmlcp.expectation(record, operator).stderr ** 2 for record in records]
        pub = circuit, operator, None, np.sqrt(expected / shots)
        result = qmlcp.hardware.Estimator(seed=seed).run([pub]).result()[0]
        costs.append([*found, result.metadata["shots"] * result.data.stds**2])
    return np.mean(costs, axis=0)


def lattices():
    print("Shots over those of Qiskit's qubit-wise groups with the best shares for the true state")
    for name, operator, label in [
        ("Hubbard", hubbard(5), "0101010101"),
        ("Schwinger", schwinger(10), "0101010101"),
        ("Heisenberg", heisenberg(10), "0101010101"),
    ]:
        state = ground_state(operator)
        best = group_deviations(operator.group_commuting(qubit_wise=True), state).sum() ** 2
        for kind, guess, depth in ("exact", state, 0), ("exact", state, 1), (label, label, 0):
            ratio = cost(operator, state, 10, guess=guess, depth=depth) / best
            print(f"{name}, guess {kind}, depth {depth}: {ratio:.3f}")
        circuit = QuantumCircuit(operator.num_qubits)
        circuit.initialize(state)
        for shots in SHOTS, 10_000, 2000:
            ratios = (unguessed_costs(operator, circuit, shots, best) / best).round(3)
            print(f"{name}, no guess, {shots:,} shots; no pilot, measure, Estimator:", *ratios)
    # In 50 singlets, each of the 49 bonds between them has variance 1, and no covariance.
    operator, singlets = heisenberg(100), QuantumCircuit(100)
    singlets.x(range(100))
    singlets.h(range(0, 100, 2))
    singlets.cx(range(0, 100, 2), range(1, 100, 2))
    for depth in 0, 1:
        for guess in None, singlets:
            schedule = qmlcp.schedule(operator, guess=guess, depth=depth)
            record = qmlcp.measure(singlets, ensemble=schedule, total_shots=SHOTS, seed=1)
            ratio = SHOTS * qmlcp.expectation(record, operator).stderr ** 2 / (9 * 49)
            name = "no" if guess is None else "exact"
            print(f"Heisenberg, 100 qubits, {name} guess, depth {depth}: {ratio:.3f}")


CELLS = [
    ("h2", "ground", True, 0, 2000),
    ("h2", "ground", False, 0, 2000),
    ("h2", "ground", False, 0, 20_000),
    ("h2", "far", False, 0, 2000),
    ("h2", "nearly fixed", False, None, 2000),
    ("schwinger", "ground", False, 0, 2000),
    ("schwinger", "nearly fixed", False, 0, 2000),
    ("schwinger", "nearly fixed", True, 0, 2000),
    ("h2", "ground", True, None, 2000),
    ("h2", "far", True, 0, 2000),
    ("h2", "far", True, 1, 20_000),
    ("h2", "nearly fixed", True, None, 2000),
    ("lih", "ground", True, 0, 2000),
    ("h2o", "ground", True, 0, 2000),
]


def coverage(runs=500, cells=CELLS):
    print(
        f"Over {runs} runs: the mean error in its standard errors, scatter / stderr, and coverage"
    )
    rng = np.random.default_rng(2)
    for name, kind, guessed, depth, shots in cells:
        if name == "schwinger":
            operator, label, state = schwinger(10), "01" * 5, ground_state(schwinger(10))
        else:
            operator, label, state = molecule(name)
        if kind == "far":
            state = Statevector(rng.normal(size=(state.dim, 2)) @ [1, 1j])
        elif kind == "nearly fixed":
            state = Statevector.from_label(label) + 0.04 * Statevector.from_label("0" * len(label))
        state /= np.linalg.norm(state.data)
        schedule = qmlcp.schedule(operator, guess=label if guessed else None, depth=depth)
        device, exact = IdealDevice(schedule, state), state.expectation_value(operator).real
        found = [qmlcp.expectation(device.record(shots, rng), operator) for _ in range(runs)]
        errors = np.array([e.value for e in found]) - exact
        covered = np.mean([low <= exact <= high for low, high in (e.interval() for e in found)])
        print(
            f"{name}, {kind} state, {'a' if guessed else 'no'} guess, depth {depth}, {shots:,} "
            f"shots: {errors.mean() / errors.std() * np.sqrt(runs):+.1f}, "
            f"{errors.std() / np.sqrt(np.mean([e.stderr**2 for e in found])):.2f}, {covered:.1%}",
            flush=True,
        )


def steane():
    rows = ["IIIXXXX", "IXXIIXX", "XIXIXIX"]
    labels = rows + [row.replace("X", "Z") for row in rows]
    circuit = synth_circuit_from_stabilizers([*labels, "ZZZZZZZ"])
    return [SparsePauliOp(label) for label in labels], circuit


def measured_cost(circuit, backend, observables, runs, **options):
    """Shots per unit variance, with the calibration's, and the values."""
    records = [qmlcp.measure(circuit, backend, seed=seed, **options) for seed in range(runs)]
    found = [qmlcp.expectation(record, observables, calibration=True) for record in records]
    shots = np.mean([record.total_shots + record.calibration.total_shots for record in records])
    return shots * np.mean([e.stderr**2 for e in found], axis=0), np.mean(
        [e.value for e in found], axis=0
    )


def noise(runs=12):
    print("On fake_fez, shots per unit variance with the calibration's: predicted, then measured")
    backend = qmlcp.hardware.get_backend("fake_fez")
    stabilizers, code = steane()
    pairs = QuantumCircuit(8)
    pairs.x([3, 7])
    pairs.ry(0.3, 2)
    pairs.cx(2, 3)
    layers = efficient_su2(6, reps=1, entanglement="linear")
    layers = layers.assign_parameters(np.random.default_rng(4).normal(size=layers.num_parameters))
    cases = {
        "h2": ([molecule("h2")[0]], pairs),
        "Heisenberg": ([heisenberg(6)], layers),
        "Steane": (stabilizers, code),
    }
    for name, (observables, circuit) in cases.items():
        for depth, planned in (0, None), (0, backend), (None, backend):
            schedule = qmlcp.schedule(observables, guess=circuit, depth=depth, noise=planned)
            options = {"ensemble": schedule, "total_shots": SHOTS}
            found = measured_cost(circuit, backend, observables, runs, **options)[0]
            predicted = f"{schedule.own_cost:.3g}" if planned else "no noise planned"
            print(
                f"{name}, depth {depth} ({schedule.depth} used): {predicted}, "
                f"{found.max():.3g} for the dearest observable and {found.mean():.3g} on average",
                flush=True,
            )
    design = qmlcp.design_shadow(stabilizers, 7, noise=backend)
    for name, ensemble in ("design", design), ("Pauli", "pauli"):
        options = {"ensemble": ensemble, "num_settings": 8000, "num_shots": 1}
        found, values = measured_cost(code, backend, stabilizers, runs, **options)
        predicted = design.costs(design.supports, values.mean())[name].mean()
        print(f"Steane, {name} of value {values.mean():.2f}: {predicted:.3g}, {found.mean():.3g}")


def random_molecule(num_terms, num_qubits, rng):
    """Jordan-Wigner strings of one- and two-body terms, with coefficients over four decades."""
    labels = {"I" * num_qubits}
    sets = [*combinations(range(num_qubits), 2), *combinations(range(num_qubits), 4)]
    for i in rng.permutation(len(sets)):
        for ends in ["XX", "YY", "ZZ"] if len(sets[i]) == 2 else ["XXYY", "YYXX", "XYYX", "YXXY"]:
            letters = np.full(num_qubits, "I")
            for low, high in np.reshape(sets[i], (-1, 2)):
                letters[low:high] = "I" if ends == "ZZ" else "Z"
            letters[list(sets[i])] = list(ends)
            labels.add("".join(letters))
    chosen = sorted(
        labels, key=lambda label: (label.count("X") + label.count("Y"), label.replace("Y", "X"))
    )
    weights = rng.normal(size=num_terms) * 10 ** rng.uniform(-4, 0, num_terms)
    return SparsePauliOp(PauliList(chosen[:num_terms]), weights)


def timing():
    rng = np.random.default_rng(3)
    qmlcp.schedule(heisenberg(4), guess="0101", depth=1)
    for count, width, depths in (1000, 14, (0, 1, None)), (10_000, 20, (0, None)):
        operator, guess = random_molecule(count, width, rng), "0011".ljust(width, "0")
        start = time.process_time()
        if count == 1000:
            operator.group_commuting(qubit_wise=True)
            print(f"Qiskit's grouping of 1,000 terms: {time.process_time() - start:.2f} s")
        for depth in depths:
            start = time.process_time()
            qmlcp.schedule(operator, guess=guess, depth=depth)
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            seconds = time.process_time() - start
            print(f"{count:,} terms, depth {depth}: {seconds:.1f} s, peak memory {memory:.2f} GB")


if __name__ == "__main__":
    parts = {
        f.__name__: f for f in (molecules, encodings, qiskit, lattices, coverage, noise, timing)
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
