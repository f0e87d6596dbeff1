"""How often a learned interval misses on states just outside the model's family.

python -m benchmarks.neighbours MODEL... [--states 30] [--kinds WORD...] [--data FOLDER]

Each state is measured in 500 settings of 150 shots. That record is scored whole, and so are two
disjoint parts of 16 settings and two of 64. A withheld prediction shows no interval, so it is no
miss. The kinds marked * are in no training data, nor is the field gradient. The card of xy10 says
which of them helped to set its margins. A kind's name is its seed.
"""

import argparse
import zlib
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from scipy.linalg import hadamard

import qmlcp
from benchmarks.shallow_chains import measured
from qmlcp.models.certifier import sampling
from qmlcp.models.certifier.evaluation import as_record
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.state_sets import SplitData
from qmlcp.records import Settings
from qmlcp.simulation import Hamiltonian, HeisenbergChain, Noise, XYChain, evolve

SIZES, SHOTS, PARTS = (16, 64, 500), 150, 2
TIMES_PER_CHAIN = 8  # A long chain costs far more to evolve than to measure.
NOISE = Noise(preparation_error=0.005, flip_rate=0.7, decay_rate=0.67, measurement_shrink=0.98)
BITS = np.arange(2**10)[:, None] >> np.arange(10) & 1

# Decoherence is slow to simulate where a fault breaks the conservation of magnetisation.
COHERENT = {"preparation_error": 0, "flip_rate": 0, "decay_rate": 0}


def between(rng, low, high):
    """A log-uniform number."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def one_of(rng, size):
    return np.arange(size) == rng.integers(size)


def with_defect(rng, size):
    return ((np.arange(size) + 1) % 2 ^ one_of(rng, size)).tolist()


def mixture(states, weights, rng):
    """A record in which each shot comes from one of the states, and S2 of each prefix."""
    ensemble = str(rng.choice(["cue", "pauli"]))
    first = states[0].measure(num_settings=SIZES[-1], num_shots=SHOTS, ensemble=ensemble, seed=rng)
    others = [state.measure(num_shots=SHOTS, ensemble=first, seed=rng) for state in states[1:]]
    source = rng.choice(len(states), (SIZES[-1], SHOTS, 1), p=weights)
    bits = np.choose(source, [record.bits for record in (first, *others)])
    overlaps = np.array([[a.prefix_overlaps(b) for a in states] for b in states])
    purities = np.einsum("a,b,abk->k", weights, weights, overlaps)
    return qmlcp.Record(bits, first.unitaries), -np.log2(purities)


def with_wrong_pulses(state, factor, rng):
    """A record whose measuring pulses turn ``factor`` times as far as its unitaries say."""
    settings = Settings.draw(str(rng.choice(["cue", "pauli"])), SIZES[-1], 10, rng)
    record = measured(state, settings, SHOTS, rng, factor)
    return record, -np.log2(state.prefix_overlaps(state))


def misread(state, chances, rng):
    """A record in which bit q of the outcome x is flipped with the chance ``chances[x, q]``.

    No state gives such shots, so the truth is the limit of the model-free estimate. In Haar
    settings the correlators of different subsets are uncorrelated, and their squares add up.
    """
    record = state.measure(num_settings=SIZES[-1], num_shots=SHOTS, seed=rng)
    bits = record.bits ^ (rng.random(record.bits.shape) < chances[record.bits @ 2 ** np.arange(10)])
    products = np.ones((2**10, 1))
    for spin in ((1 - 2 * BITS) * (1 - 2 * chances)).T:
        products = np.hstack([products, products * spin[:, None]])
    mixing, thirds = hadamard(2**10) @ products / 2**10, 3.0 ** -BITS.sum(1)
    squares = reduce(np.kron, [np.array([[1, 0], [-1, 2]])] * 10) @ state.subset_purities * thirds
    sizes = 2 ** np.arange(1, 11)
    purities = np.cumsum(squares @ mixing**2 / thirds)[sizes - 1] / sizes
    return qmlcp.Record(bits, record.unitaries), -np.log2(purities)


def ions(
    rng,
    *,
    alpha=None,
    link=1,
    strengths=1,
    order=slice(None),
    fields=0,
    zz=0,
    terms=(),
    initial="neel",
    drift=0,
    junk=0,
    idle=0,
    flicker=0,
    pulses=1,
    chances=None,
    **noise,
):
    """Ten ions as in Brydges et al. (2019), with some faults. Energies are in units of J0."""
    coupling, time = rng.uniform(300, 500), rng.uniform(0.001, 0.008)
    couplings = XYChain.power_law(10, coupling, alpha or rng.uniform(0.9, 1.6)).couplings.copy()
    left = np.arange(10) < rng.integers(1, 10)
    couplings[left[:, None] != left] *= link
    couplings = (couplings * np.outer(strengths, strengths))[order][:, order]
    # Without its ZZ term, this chain is the XY chain of half its couplings.
    chain = HeisenbergChain(2 * couplings, fields * coupling, anisotropy=zz)
    if terms:
        chain = Hamiltonian(10, chain.terms + [(p, on, c * coupling) for p, on, c in terms])
    options = {"initial": initial, "noise": replace(NOISE, **noise), "tolerance": 0.01}
    if drift:  # Three Gauss-Hermite nodes; stronger couplings are a later time.
        times = time * (1 + drift * np.sqrt(3) * np.array([-1, 0, 1]))
        return mixture(evolve(chain, times, **options), [1 / 6, 2 / 3, 1 / 6], rng)
    if flicker:  # Eight patterns of fields stand for their distribution.
        patterns = flicker * coupling * rng.standard_normal((8, 10))
        states = [evolve(XYChain(couplings, h), [time], **options)[0] for h in patterns]
        return mixture(states, [1 / 8] * 8, rng)
    if idle:
        return mixture(evolve(chain, [0, time], **options), [idle, 1 - idle], rng)
    (state,) = evolve(chain, [time], **options)
    if junk:
        (random,) = evolve(chain, [0], noise=Noise(measurement_shrink=0))
        return mixture([state, random], [1 - junk, junk], rng)
    if chances is not None:
        return misread(state, chances, rng)
    return mixture([state], [1], rng) if pulses == 1 else with_wrong_pulses(state, pulses, rng)


def off_by(rng, low, high):
    """A factor that is too large or too small by a share in this range."""
    return 1 + rng.choice([-1, 1]) * rng.uniform(low, high)


def crosstalk(rng):
    """Each bright neighbour can make a dark ion look bright."""
    bright = BITS @ (np.eye(10, k=1) + np.eye(10, k=-1))
    return {"chances": rng.uniform(0.03, 0.1) * bright * (1 - BITS)}


def leaked_qubit(rng):
    """In some shots one ion has left the qubit's levels by the readout, and is dark."""
    return {"chances": rng.uniform(0.1, 0.4) * one_of(rng, 10) * BITS}


def transverse_field(rng):
    field = rng.uniform(0.1, 0.5)
    return COHERENT | {"terms": [("X", [q], field) for q in range(10)]}


def pair_creation(rng):
    half = rng.uniform(0.1, 0.4) / 2
    terms = [(p, [q, q + 1], c) for q in range(9) for p, c in (("XX", half), ("YY", -half))]
    return COHERENT | {"terms": terms}


def tilted_start(rng):
    half = np.pi / 2 * off_by(rng, 0.1, 0.3)
    return COHERENT | {"initial": [[np.cos(half), -1j * np.sin(half)], [1, 0]] * 5}


def exchanged_ions(rng):
    """Two neighbours have each other's channel, both for their pulses and for their readout."""
    order, first = np.arange(10), rng.integers(9)
    order[[first, first + 1]] = first + 1, first
    return {"order": order, "initial": (order + 1) % 2}


def noisy_qubit(rng):
    where = one_of(rng, 10)
    return {
        "dephasing_rate": where * between(rng, 100, 1000),
        "flip_rate": 0.7 + where * between(rng, 10, 100),
    }


ION_FAULTS = {
    "dephasing, 30 to 150/s": lambda rng: {"dephasing_rate": between(rng, 30, 150)},
    "decay, 15 to 100/s": lambda rng: {"decay_rate": between(rng, 15, 100)},
    "readout error, 7 to 12%": lambda rng: {"measurement_shrink": rng.uniform(0.76, 0.86)},
    "preparation error, 5 to 15%": lambda rng: {"preparation_error": rng.uniform(0.05, 0.15)},
    "a link at 0 to 50%": lambda rng: {"link": rng.uniform(0, 0.5)},
    "alpha from 0.1 to 0.4": lambda rng: {"alpha": rng.uniform(0.1, 0.4)},
    "a defect in the Neel state": lambda rng: {"initial": with_defect(rng, 10)},
    "disorder of 0.4 J0": lambda rng: {"fields": rng.uniform(-0.4, 0.4, 10)},
    "field gradient, 1 to 4 J0": lambda rng: {"fields": rng.uniform(1, 4) * np.linspace(0, 1, 10)},
    "junk shots, 10 to 30%": lambda rng: {"junk": rng.uniform(0.1, 0.3)},
    "one noisy qubit *": noisy_qubit,
    "couplings that drift by 10 to 25% *": lambda rng: {"drift": rng.uniform(0.1, 0.25)},
    "stray ZZ coupling, 10 to 50% *": lambda rng: {"zz": rng.uniform(0.1, 0.5)},
    "readout crosstalk, 3 to 10% *": crosstalk,
    "measuring pulses off by 5 to 20% *": lambda rng: {"pulses": off_by(rng, 0.05, 0.2)},
    "transverse field, 0.1 to 0.5 J0 *": transverse_field,
    "a qubit that leaks in 10 to 40% of shots *": leaked_qubit,
    "no quench in 10 to 30% of shots *": lambda rng: {"idle": rng.uniform(0.1, 0.3)},
    "pair creation, 0.1 to 0.4 J0 *": pair_creation,
    "preparing pulses off by 10 to 30% *": tilted_start,
    "two ions exchanged *": exchanged_ions,
    "a dim ion, at 0 to 60% *": lambda rng: {
        "strengths": 1 - rng.uniform(0.4, 1) * one_of(rng, 10)
    },
    "fields that flicker by 0.1 to 0.5 J0 *": lambda rng: (
        COHERENT | {"flicker": rng.uniform(0.1, 0.5)}
    ),
}


def spins(rng, size, *, factors=1, fields=0, anisotropy=1, initial="neel"):
    """A Heisenberg quench of the family of heisenberg20 or heisenberg30, with some faults."""
    couplings = np.ones(19) if size == 20 else rng.uniform(0, 1, size - 1)
    chain = HeisenbergChain(couplings * factors, fields, anisotropy=anisotropy)
    times = np.sort(rng.uniform(0.5, 2, TIMES_PER_CHAIN))
    states = evolve(chain, times, initial=initial, engine="mps", tolerance=0.01)
    return [mixture([state], [1], rng) for state in states]


# No Heisenberg model has seen any of these.
SPIN_FAULTS = {
    "the family": lambda rng, n: {},
    "a cut bond *": lambda rng, n: {"factors": ~one_of(rng, n - 1) + 1e-9},
    "a bond at 70% *": lambda rng, n: {"factors": 1 - 0.3 * one_of(rng, n - 1)},
    "bonds off by up to 20% *": lambda rng, n: {"factors": rng.uniform(0.8, 1.2, n - 1)},
    "every other bond at 70% *": lambda rng, n: {"factors": 1 - 0.3 * (np.arange(n - 1) % 2)},
    "disorder of 0.3 J *": lambda rng, n: {"fields": rng.uniform(-0.3, 0.3, n)},
    "field gradient of 0.2 J a site *": lambda rng, n: {"fields": 0.2 * np.arange(n)},
    "anisotropy from 0.5 to 1.5 *": lambda rng, n: {"anisotropy": rng.uniform(0.5, 1.5)},
    "a defect in the Neel state *": lambda rng, n: {"initial": with_defect(rng, n)},
}


def neighbours(kind, num_qubits, count):
    """Records of one kind, each of a new state, with their true entropies."""
    for index in range(count if num_qubits == 10 else -(-count // TIMES_PER_CHAIN)):
        rng = np.random.default_rng([zlib.crc32(kind.encode()), index])
        if num_qubits == 10:
            yield ions(rng, **ION_FAULTS[kind](rng))
        else:
            yield from spins(rng, num_qubits, **SPIN_FAULTS[kind](rng, num_qubits))


def family(model, count, data):
    """The same for a part of the model's own test instances."""
    table = model.header.recipe
    recipe = CertifierRecipe.checked(table | {"holdout": table["holdout"] | {"share": 0.02}})
    sets, rng = SplitData(recipe, "test", data, lambda *_: None).sets(), np.random.default_rng(0)
    for _ in range(count):
        batch, labels = sampling.draw(
            recipe, sets, 2, min(500, recipe.held_out_settings), SHOTS, rng
        )
        yield as_record(batch, 0, True), labels.entropy[0]


def parts(cases, size):
    """Up to ``PARTS`` disjoint records of ``size`` settings from each of the cases."""
    return [
        (record[start : start + size], truth)
        for record, truth in cases
        for start in range(0, max(len(record) - size, 0) + 1, size)[:PARTS]
    ]


def scores(model, cases, assume=()):
    """Shares of the records, and the median width of the half chain's interval."""
    misses, widths, sure = [], [], 0
    for record, truth in cases:
        prediction = model.predict(record, assume=assume)
        if prediction.in_domain:
            low, high = prediction.entropy.interval(0.95)
            misses.append((truth < low - 1e-3) | (high + 1e-3 < truth))
            widths.append((high - low)[len(truth) // 2 - 1])
            sure += prediction.probabilities.get("clean", 0) > 0.99
    return {
        "missed": np.max(np.sum(misses, 0)) / len(cases),
        "withheld": 1 - len(misses) / len(cases),
        "width": np.median(widths) if widths else np.nan,
        "clean above 99%": sure / len(cases),
    }


def row(model, kind, cases):
    by_size = [parts(cases, size) for size in SIZES]
    found, trusting = ([scores(model, each, a) for each in by_size] for a in ((), "family"))
    columns = [(found, "missed"), (found, "withheld"), (trusting, "missed")]
    cells = [" / ".join(f"{100 * each[key]:.0f}" for each in table) for table, key in columns]
    cells += [" / ".join(f"{each['width']:.2f}" for each in table) for table in (found, trusting)]
    cells += [" / ".join(f"{100 * each['clean above 99%']:.0f}" for each in found)]
    return f"| {model.name} | {kind} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="models of one width")
    parser.add_argument("--states", type=int, default=30, help="of each kind")
    parser.add_argument("--kinds", nargs="+", default=[""], help="only kinds with such a word")
    parser.add_argument("--data", type=Path, default=Path("data"), help="for the family's states")
    options = parser.parse_args()
    models = [qmlcp.load_model(name) for name in options.models]
    size = models[0].num_qubits
    print(
        f"Each cell is at {' / '.join(map(str, SIZES))} settings.\n\n"
        "| Model | Kind | Missed at the worst prefix, % | Withheld, % | Missed with the family "
        "assumed, % | Half chain's width, bits | With the family assumed | Clean above 99%, % |\n"
        + "| --- " * 8
        + "|"
    )
    for kind in ["the family", *ION_FAULTS] if size == 10 else SPIN_FAULTS:
        if not any(word in kind for word in options.kinds):
            continue
        own = size == 10 and kind == "the family"
        shared = [] if own else list(neighbours(kind, size, options.states))
        for model in models:
            cases = list(family(model, 4 * options.states, options.data)) if own else shared
            print(row(model, kind, cases), flush=True)


if __name__ == "__main__":
    main()
