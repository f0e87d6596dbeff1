"""How well and how fast ``fit`` finds a simulator's parameters.

python benchmarks/fitting.py coverage [RUNS] [QUBITS]  # every group at once, against the truth
python benchmarks/fitting.py faults [RUNS] [QUBITS] [GROUP ...]  # a planted fault
python benchmarks/fitting.py goodness [RUNS] [QUBITS]  # p-values of a right and a lacking model
python benchmarks/fitting.py wrong [RUNS] [QUBITS]     # intervals under a model that is wrong
python benchmarks/fitting.py scale [RUNS]              # J0 from 16 settings at three times
python benchmarks/fitting.py identify [RUNS]           # J0 = 420 or 370, from one such record
python benchmarks/fitting.py ions FOLDER [MS]          # the ions of Brydges et al., Zenodo 2527010
python benchmarks/fitting.py timing                    # four 10-ion records
python benchmarks/fitting.py windows                   # a 50-site chain

Records have 500 settings of 150 shots at 1, 3 and 5 ms, unless stated. Run k has seed k.
"""

import json
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve
from qmlcp.simulation.hamiltonians import Term
from qmlcp.states.sampler import outcome_table

TIMES = [1e-3, 3e-3, 5e-3]
NOISE = Noise(preparation_error=0.005, flip_rate=0.7, decay_rate=1 / 1.5, measurement_shrink=0.981)
# Fitted as a pure state, which is quick: readout errors stand in for all of the noise.
PURE = ["scale", "exponent", "uniform readout"]


def ions_chain(num_qubits=10, coupling=420, alpha=1.24):
    return XYChain.power_law(num_qubits, coupling, alpha)


def measured(states, seed, num_settings=500, num_shots=150):
    return [s.measure(num_settings=num_settings, num_shots=num_shots, seed=seed) for s in states]


def covers(estimate, truth):
    low, high = estimate.interval(0.95)
    return (low <= truth) & (truth <= high) & estimate.resolved


def coverage(runs=200, size=10):
    """The usual number of shots, in 125 settings of 600. A fit takes about 20 s of one core."""
    rng, nominal, pairs = np.random.default_rng(0), ions_chain(size), np.triu_indices(size, 1)
    fields = rng.uniform(-60, 60, size)
    truth = {
        "couplings": np.triu(nominal.couplings * rng.uniform(0.95, 1.1, (size, size))),
        "fields": fields - fields.mean(),
        "preparation": rng.uniform(0.005, 0.015, size),
        "readout": rng.uniform(0.005, 0.015, size),
        "dephasing": rng.uniform(3, 9, size),
        "decay": rng.uniform(3, 9, size),
    }

    def states_of(values):
        noise = Noise(
            preparation_error=values["preparation"],
            measurement_shrink=1 - 2 * values["readout"],
            dephasing_rate=values["dephasing"],
            decay_rate=values["decay"],
        )
        chain = XYChain(values["couplings"], values["fields"])
        return evolve(chain, TIMES, noise=noise, tolerance=1e-4)

    states, hits, errors, widths = states_of(truth), {}, {}, {}
    bounds = cramer_rao(states_of, truth, pairs, measured(states, 0, 100)[0])
    for seed in range(runs):
        found = qmlcp.fit(measured(states, seed, 125, 600), TIMES, nominal, free=list(truth))
        for name, value in truth.items():
            at = pairs if name == "couplings" else slice(None)
            estimate = found.parameters[name][at]
            hits.setdefault(name, []).append(covers(estimate, value[at]))
            errors.setdefault(name, []).append((estimate.value - value[at]) / bounds[name])
            width = np.diff(estimate.interval(0.95), axis=0)[0] / 3.92
            widths.setdefault(name, []).append(width / bounds[name])
        if seed % 10 == 9 or seed + 1 == runs:
            print(f"\nAfter {seed + 1} fits, in units of the Cramer-Rao bound:")
            for name in truth:
                print(
                    f"{name:12} {np.mean(hits[name]):.1%} of {np.size(hits[name])} intervals "
                    f"cover; width {np.mean(widths[name]):.2f}, mean error "
                    f"{np.mean(errors[name]):+.2f}, RMS error "
                    f"{np.sqrt(np.mean(np.square(errors[name]))):.2f}",
                    flush=True,
                )


def cramer_rao(states_of, truth, pairs, record):
    """From the expected Fisher information of ``evolve``'s states, with nothing from the fit."""

    def chances(values):
        axes = record.settings.axes
        tensors = (state.pauli_tensor(range(record.num_qubits)) for state in states_of(values))
        return np.concatenate([outcome_table(tensor, axes).ravel() for tensor in tensors])

    centre, slopes, steps = chances(truth).astype(float), [], {}
    for name, value in truth.items():
        step = 1e-3 if name in ("preparation", "readout") else 1.0
        places = list(zip(*pairs, strict=True)) if name == "couplings" else range(len(value))
        steps[name] = np.full(len(places), step)
        for place in places:
            moved = value.copy()
            moved[place] += step
            slopes.append(((chances(truth | {name: moved}) - centre) / centre**0.5).astype("f4"))
    slopes = np.array(slopes)
    information = (slopes @ slopes.T).astype(float) * 150 * 500 / len(record)
    # A uniform field has no effect, so the bound is that of fields with a fixed mean.
    uniform = np.concatenate([np.full(len(s), name == "fields") for name, s in steps.items()])
    inverse = np.linalg.inv(information + 1e6 * np.outer(uniform, uniform))
    parts = np.split(np.sqrt(inverse.diagonal()), np.cumsum([len(s) for s in steps.values()]))
    return {name: part * step for (name, step), part in zip(steps.items(), parts, strict=False)}


def faults(runs=30, size=10, *kinds):
    """A bond 20% off, a field of 0.1 J0, or T_phi = 50 ms, each at a random place."""
    nominal = ions_chain(size)
    for kind in kinds or ("couplings", "fields", "dephasing"):
        named = freed = 0
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            site, sign = rng.integers(size - (kind == "couplings")), rng.choice([-1, 1])
            couplings, one = np.triu(nominal.couplings), np.arange(size) == site
            name = f"{kind}[{site},{site + 1}]" if kind == "couplings" else f"{kind}[{site}]"
            if kind == "couplings":
                couplings[site, site + 1] *= 1 + 0.2 * sign
            chain = XYChain(couplings, 42 * sign * one * (kind == "fields"))
            noise = replace(NOISE, dephasing_rate=20 * one * (kind == "dephasing"))
            records = measured(evolve(chain, TIMES, noise=noise), seed)
            found = qmlcp.fit(records, TIMES, nominal, noise=NOISE)
            named += [d.name for d in found.departures[:1]] == [name]
            freed += kind in found.free
        print(f"{kind:10} named first in {named} of {runs}, and freed in {freed}", flush=True)


def goodness(runs=100, size=10):
    """Each lacking term has 5% of J0, and the fit frees the scale and the exponent."""
    nominal, middle = ions_chain(size), size // 2
    extras = {
        "nothing": [],
        "ZZ on every bond": [("ZZ", [q, q + 1], 21) for q in range(size - 1)],
        "ZZ on one bond": [("ZZ", [middle - 1, middle], 21)],
        "X on every qubit": [("X", [q], 21) for q in range(size)],
        "X on one qubit": [("X", [middle], 21)],
    }
    noise = Noise(measurement_shrink=0.981)
    for name, terms in extras.items():
        operator = SparsePauliOp.from_sparse_list(nominal.terms + terms, size)
        states, count = evolve(operator, TIMES, noise=noise), runs // 5 if terms else runs
        records = (measured(states, seed) for seed in range(count))
        fits = [qmlcp.fit(own, TIMES, nominal, noise=noise, free=PURE[:2]) for own in records]
        label = " + ".join(Term(*term).label for term in terms)
        rejected = sum(found.p_value < 0.01 for found in fits)
        named = sum(found.missing_terms[:1] == [label] for found in fits)
        print(f"lacking {name}: p < 0.01 in {rejected} of {count}, named in {named}", flush=True)


def wrong(runs=200, size=6):
    """A noisy, disordered chain, fitted as a pure and clean one from 100 settings."""
    chain = XYChain.power_law(size, 420, 1.24, disorder=0.1, seed=0)
    states = evolve(chain, TIMES, noise=replace(NOISE, dephasing_rate=10))
    fits = [
        qmlcp.fit(measured(states, k, 100), TIMES, ions_chain(size), free=PURE) for k in range(runs)
    ]
    for name in PURE:
        estimates = qmlcp.Estimate.joined([found.parameters[name] for found in fits])
        print(
            f"{name:16} {covers(estimates, estimates.value.mean()).mean():.1%} of {runs} intervals "
            f"cover the mean of all fits; "
            f"error over scatter {estimates.stderr.mean() / estimates.value.std(ddof=1):.2f}"
        )


def scale(runs=200):
    """The nominal J0 is 400 and alpha 1.1; the noise is known, as after a calibration."""
    states, nominal = evolve(ions_chain(), TIMES, noise=NOISE), ions_chain(10, 400, 1.1)
    fits = [
        qmlcp.fit(measured(states, k, 16), TIMES, nominal, noise=NOISE, free=PURE[:2])
        for k in range(runs)
    ]
    for name, truth in (("scale", 420 / 400), ("exponent", 1.24)):
        estimates = qmlcp.Estimate.joined([found.parameters[name] for found in fits])
        error = np.sqrt(np.mean((estimates.value / truth - 1) ** 2))
        print(
            f"{name:9} RMS error {error:.2%}; {covers(estimates, truth).mean():.1%} of {runs} cover"
        )


def identify(runs=10):
    """The two clean chains of Xiao et al., at 1 to 10 ms. The likelier nominal model wins."""
    chains, times = [ions_chain(), ions_chain(10, 370, 1.01)], np.arange(1, 11) * 1e-3
    right = np.zeros(len(times), int)
    noise = Noise(measurement_shrink=0.96)
    for truth, chain in enumerate(chains):
        states = evolve(chain, times, noise=NOISE)
        for (step, state), seed in product(enumerate(states), range(runs)):
            record = measured([state], seed, 16)
            fits = [qmlcp.fit(record, [state.time], c, noise=noise, free=[]) for c in chains]
            right[step] += np.argmax([found.log_likelihood for found in fits]) == truth
    print(f"right in {right.sum()} of {20 * runs} records; by time, of {2 * runs}: {right}")


def ions(folder, unseen=3):
    """Predict one of 1, 3 and 5 ms from the other times. The published model is the nominal one."""
    theory = json.loads((Path(folder) / "theory.json").read_text())
    chain = XYChain(theory["couplings"])
    noise = replace(NOISE, preparation_error=theory["clean"]["preparation_error"])
    records = {t: qmlcp.load(Path(folder) / f"unitaries_10_T_{t}_flr_1.mat") for t in (0, 1, 3, 5)}
    left, at = records.pop(unseen), unseen / 1e3
    found = qmlcp.fit([*records.values()], [t / 1e3 for t in records], chain, noise=noise)
    print(found)
    for name, (own, noisy) in {
        "published": (chain, noise),
        "fitted": (found.chain, found.noise),
    }.items():
        score = qmlcp.fit(left, at, own, noise=noisy, free=[]).log_likelihood / left.total_shots
        pure = qmlcp.fidelity(left, evolve(own, [at])[0])
        (state,) = evolve(own, [at], noise=noisy)
        mixed, overlap = qmlcp.max_fidelity(left, state), qmlcp.fidelity(left, state).value
        geometric = overlap / np.sqrt(state.purity() * qmlcp.purity(left).value)
        print(
            f"{name:9} at {unseen} ms: log-likelihood {score:.4f} a shot; fidelity to its "
            f"noiseless state {pure.value:.3f} +/- {pure.stderr:.3f}; with its noise, purity "
            f"{state.purity():.3f}, F_GM {geometric:.3f}, F_max {mixed.value:.3f} +/- "
            f"{mixed.stderr:.3f}"
        )


def timed(*arguments, **options):
    start, cpu = time.perf_counter(), time.process_time()
    found = qmlcp.fit(*arguments, **options)
    print(
        f"{time.perf_counter() - start:.1f} s, {time.process_time() - cpu:.1f} CPU-s: {found.free}"
    )
    return found


def timing():
    """The default fit, to couplings 4% too strong and a gradient of the field."""
    chain, times = XYChain(1.04 * ions_chain().couplings, np.linspace(-40, 40, 10)), [0, *TIMES]
    timed(measured(evolve(chain, times, noise=NOISE), 0), times, ions_chain(), noise=NOISE)


def windows():
    """The default fit of a Heisenberg chain whose couplings and fields are all a little off."""
    rng, times = np.random.default_rng(0), [0.5, 1.0, 1.5]
    couplings, fields = rng.uniform(0.85, 1.15, 49), rng.uniform(-0.1, 0.1, 50)
    noise = Noise(measurement_shrink=0.98)
    states = evolve(HeisenbergChain(couplings, fields), times, noise=noise, tolerance=1e-3)
    found = timed(measured(states, 0), times, HeisenbergChain([1.0] * 49))
    bonds = found.parameters["couplings"][np.arange(49), np.arange(1, 50)]
    for name, estimate, truth in (
        ("couplings", bonds, couplings),
        ("fields", found.parameters["fields"], fields - fields.mean()),
    ):
        error = np.sqrt(np.mean((estimate.value - truth) ** 2))
        print(
            f"{name:9} RMS error {error:.4f}; {covers(estimate, truth).sum()} of {len(truth)} cover"
        )
    print(f"p = {found.p_value:.2g}")


if __name__ == "__main__":
    studies = (coverage, faults, goodness, wrong, scale, identify, ions, timing, windows)
    name, *arguments = sys.argv[1:] or [""]
    study = {study.__name__: study for study in studies}.get(name) or sys.exit(__doc__)
    study(*(int(text) if text.isdecimal() else text for text in arguments))
    print(f"{time.process_time():.0f} CPU-s in all")
