"""What a fit can change: the numbers of a model, and the named ways in which they move."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from qmlcp.errors import InputError
from qmlcp.simulation import Chain, Hamiltonian, IsingChain, Noise
from qmlcp.simulation.hamiltonians import Term, parsed_terms
from qmlcp.simulation.quench import Quench

NOISE = {
    "preparation": "preparation_error",
    "readout": "measurement_shrink",
    "dephasing": "dephasing_rate",
    "decay": "decay_rate",
    "flips": "flip_rate",
}
"""The groups of noise, and their fields in ``Noise``. Readout is the chance of a misread bit."""

PROBABILITIES = ("preparation", "readout")
MIXING = tuple(name for name in NOISE if name != "readout")
RATES = tuple(name for name in NOISE if name not in PROBABILITIES)

# At one half a bit says nothing, and the likelihood has no slope.
_MAX_PROBABILITY = 0.49


@dataclass(frozen=True)
class Entry:
    """One number of a model: the coefficient of some ``terms``, or one qubit's noise."""

    name: str
    group: str
    qubits: tuple[int, ...]
    nominal: float
    terms: tuple[Term, ...] = ()


@dataclass(frozen=True, eq=False)
class Parameter:
    """A way to move the entries: add ``vector`` to them or, if ``relative``, to their logarithms.

    Attributes:
        origin: its value in the nominal model.
    """

    name: str
    group: str
    vector: np.ndarray
    origin: float
    relative: bool = False

    def reading(self, shift: float) -> tuple[float, float]:
        """Its value after a shift from the nominal model, and the slope of that."""
        return (np.exp(shift),) * 2 if self.name == "scale" else (self.origin + shift, 1.0)


class QuenchModel:
    """A quench as a vector of entries.

    Args:
        duration: the longest time, which sets the natural unit of a rate.
        names: parameters that will be asked for. Pauli terms among them are added as entries.

    Attributes:
        units: the change of each entry that turns a spin by about a radian, or spoils it.
        collective: the parameters that move a whole group together.
        blind: whether a uniform field has no effect, as the magnetisation is definite.
    """

    def __init__(self, quench: Quench, duration: float, names: Iterable[str] = ()) -> None:
        self.nominal_quench, self.num_qubits = quench, quench.num_qubits
        chain = quench.chain
        entries = _chain_entries(chain) if isinstance(chain, Chain) else _term_entries(chain)
        self._aliases: dict[str, str] = {}
        for name in names:
            if name[:1] in ("I", "X", "Y", "Z"):
                added = _added_entry(name, chain)
                same = next((e for e in entries if set(e.terms) == set(added.terms)), None)
                entries += [] if same else [added]
                self._aliases[name] = (same or added).name
        self.entries = entries + _noise_entries(quench)
        self.groups = np.array([entry.group for entry in self.entries])
        self.nominal = np.array([entry.nominal for entry in self.entries])
        self.is_noise = np.isin(self.groups, list(NOISE))
        probability = np.isin(self.groups, PROBABILITIES)
        self.units = np.where(probability, 1.0, 1 / (duration or 1.0))
        self.lowest = np.where(self.is_noise, 0.0, -np.inf)
        self.highest = np.where(probability, _MAX_PROBABILITY, np.inf)
        if (self.nominal > self.highest).any():
            raise InputError("a fit needs chances of preparation and readout errors below 0.49")
        generic = np.where(self.is_noise, 0, np.sqrt(np.arange(len(self.entries)) + 2))
        self.blind = self.quench(generic, range(self.num_qubits)).classical
        self.collective = {parameter.name: parameter for parameter in self._collective()}
        self._places = {entry.name: index for index, entry in enumerate(self.entries)}

    @property
    def group_names(self) -> list[str]:
        """The groups that this model has, apart from added terms."""
        return [name for name in dict.fromkeys(self.groups.tolist()) if name != "added"]

    def is_noisy(self, name: str) -> bool:
        """Whether a name is that of noise, and not of a part of the Hamiltonian."""
        return _group_of(name) in NOISE

    def about(self, values: np.ndarray) -> QuenchModel:
        """The same model with other nominal values."""
        model = copy.copy(self)
        model.nominal = values
        return model

    def place(self, name: str) -> int | None:
        """The index of the entry with this name, if there is one."""
        known = self._aliases.get(name, name)
        return self._places.get(known, self._places.get(known.replace(" ", "")))

    def layout(self, names: Iterable[str]) -> dict[str, np.ndarray | int]:
        """The entries of each group, and of those ``names`` that are single entries.

        A chain's couplings form a matrix, with -1 for a pair that is not coupled. Any other
        Hamiltonian has its "terms" in their own order, and each by its label too.
        """
        chain = self.nominal_quench.chain
        places: dict[str, np.ndarray | int] = {
            group: np.flatnonzero(self.groups == group) for group in self.group_names
        }
        if isinstance(chain, Chain):
            places["couplings"] = self._pair_places
        else:
            owners = {
                term.label: i
                for i, e in enumerate(self.entries)
                for term in e.terms
                if e.group != "added"
            }
            places |= owners
            places["terms"] = np.array([owners[term.label] for term in chain.terms], int)
        return places | {name: at for name in names if (at := self.place(name)) is not None}

    def unit_of(self, name: str) -> str:
        """The unit in which a parameter is given."""
        group = _group_of(name)
        if group in ("scale", "exponent", *PROBABILITIES):
            return ""
        return "1/s" if group in NOISE else "rad/s per site" if group == "gradient" else "rad/s"

    def single(self, index: int) -> Parameter:
        """The parameter that moves one entry."""
        entry = self.entries[index]
        return Parameter(
            entry.name, entry.group, np.eye(1, len(self.entries), index)[0], entry.nominal
        )

    def _collective(self) -> Iterable[Parameter]:
        spans = np.array([entry.qubits[-1] - entry.qubits[0] for entry in self.entries])
        for group in self.group_names:
            inside = self.groups == group
            values = self.nominal[inside]
            letters = {t.paulis for e in self.entries if e.group == group for t in e.terms}
            if group == "couplings":
                yield Parameter("scale", group, 1.0 * inside, 1.0, relative=True)
                if np.ptp(spans[inside]):
                    logs = -np.log(np.where(inside, spans, 1))
                    alpha = np.polyfit(logs[inside], np.log(abs(values)), 1, w=abs(values))[0]
                    yield Parameter("exponent", group, logs, alpha, relative=True)
            elif len(letters) < 2:
                yield Parameter(f"uniform {group}", group, 1.0 * inside, values.mean())
                if group == "fields" and len(values) > 2:
                    sites = np.array([entry.qubits[0] for entry in self.entries])
                    slope = np.polyfit(sites[inside], values, 1)[0]
                    yield Parameter(
                        "gradient", group, inside * (sites - sites[inside].mean()), slope
                    )

    def quench(self, values: np.ndarray, region: range) -> Quench:
        """The quench of the qubits in ``region`` alone."""
        terms = [
            (paulis, [qubit - region.start for qubit in qubits], value * coefficient)
            for entry, value in zip(self.entries, values.tolist(), strict=True)
            for paulis, qubits, coefficient in entry.terms
            if qubits[0] in region and qubits[-1] in region
        ]
        amplitudes = self.nominal_quench.amplitudes[region]
        return Quench(Hamiltonian(len(region), terms), self.noise(values, region), amplitudes)

    def noise(self, values: np.ndarray, region: range | slice = slice(None)) -> Noise:
        """The noise with these values."""
        parts = {group: values[self.groups == group][region] for group in NOISE}
        parts["readout"] = 1 - 2 * parts["readout"]
        return Noise(**{NOISE[group]: part for group, part in parts.items()})

    def chain(self, values: np.ndarray) -> Hamiltonian:
        """The Hamiltonian with these values: the nominal kind of chain, unless it gained terms."""
        nominal = self.nominal_quench.chain
        if not isinstance(nominal, Chain) or "added" in self.groups:
            return self.quench(values, range(self.num_qubits)).chain
        couplings = np.append(values, 0.0)[self._pair_places]
        fields = values[self.groups == "fields"]
        if isinstance(nominal, IsingChain):
            return IsingChain(couplings, fields, longitudinal=values[self.groups == "longitudinal"])
        return nominal.replace(couplings, fields)

    @property
    def _pair_places(self) -> np.ndarray:
        places = np.full((self.num_qubits,) * 2, -1)
        for index, entry in enumerate(self.entries):
            if entry.group == "couplings":
                places[entry.qubits] = places[entry.qubits[::-1]] = index
        return places


class Freedom:
    """The models that some parameters reach from the nominal one.

    Their ``shifts`` are in natural units, in which 1 moves no entry by more than its unit.

    Attributes:
        whole: the groups in which every entry is free.
        moves: whether each entry can change.
    """

    def __init__(self, model: QuenchModel, names: Iterable[str]) -> None:
        self.model, self.names = model, tuple(dict.fromkeys(names))
        asked = {*self.names, *(("couplings", "fields") if "terms" in self.names else ())}
        self.whole = [group for group in model.group_names if group in asked]
        places = {name: model.place(name) for name in self.names}
        for name, place in places.items():
            if place is None and name not in (*model.collective, *model.group_names, "terms"):
                known = ", ".join(map(repr, [*model.group_names, *model.collective]))
                raise InputError(
                    f"this model has no parameter {name!r}; free takes {known}, one entry such as "
                    f"{model.entries[0].name!r}, or a Pauli term such as 'X0 Z1'"
                )
        alone = np.isin(model.groups, self.whole)
        alone[[place for place in places.values() if place is not None]] = True
        self.singles = np.flatnonzero(alone)
        self.parameters = [
            parameter
            for name, parameter in model.collective.items()
            if name in asked and parameter.vector[~alone].any()
        ] + [model.single(index) for index in self.singles.tolist()]
        vectors = np.array([p.vector for p in self.parameters]).reshape(-1, len(alone)).T
        self._relative = np.array([p.relative for p in self.parameters], bool)
        # An entry that is free on its own takes no part in its group's uniform noise.
        vectors[alone & model.is_noise, : len(self.parameters) - len(self.singles)] = 0
        if model.blind and "fields" in self.whole:
            fields = model.groups == "fields"
            vectors[fields] -= vectors[fields].mean(axis=0)
        slopes = vectors * np.where(self._relative, model.nominal[:, None], 1)
        self.units = 1 / abs(slopes / model.units[:, None]).max(axis=0)
        self._vectors = vectors * self.units
        self.moves = self._vectors.any(axis=1)

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def mixes(self) -> bool:
        """Whether any of these models is mixed before it is measured."""
        mixing = np.isin(self.model.groups, MIXING)
        return bool(self.moves[mixing].any() or self.model.nominal[mixing].any())

    def bounds(self) -> np.ndarray:
        """(2, parameters), the lowest and the highest shifts."""
        model = self.model
        room = np.array([model.nominal - model.lowest, model.highest - model.nominal])[..., None]
        reach = np.full((2, *self._vectors.shape), np.inf)
        np.divide(room, self._vectors, out=reach, where=self._vectors > 0)
        return reach.min(axis=1) * [[-1], [1]]

    def values(self, shifts: np.ndarray) -> np.ndarray:
        """The entries."""
        added = self.model.nominal + self._vectors @ (shifts * ~self._relative)
        return (added * self._factors(shifts)).clip(self.model.lowest, self.model.highest)

    def slopes(self, shifts: np.ndarray) -> np.ndarray:
        """(entries, parameters), the derivatives of ``values``."""
        values, factors = self.values(shifts)[:, None], self._factors(shifts)[:, None]
        return self._vectors * np.where(self._relative, values, factors)

    def basis(self, shifts: np.ndarray) -> np.ndarray:
        """Directions that span the ``slopes``, each on as few qubits as it can be."""
        shared = self.slopes(shifts)[:, : len(self) - len(self.singles)]
        return np.hstack([shared, np.diag(self.model.units)[:, self.singles]])

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The shifts that come closest to ``values``, by Gauss-Newton steps."""
        shifts, units = np.zeros(len(self)), self.model.units
        for _ in range(8 if self._relative.any() else 1):
            gap = (values - self.values(shifts)) / units
            shifts += np.linalg.lstsq(self.slopes(shifts) / units[:, None], gap, 1e-9)[0]
        return shifts.clip(*self.bounds())

    def _factors(self, shifts: np.ndarray) -> np.ndarray:
        return np.exp((self._vectors @ (shifts * self._relative)).clip(-20, 20))


def _chain_entries(chain: Chain) -> list[Entry]:
    pattern = chain.replace(chain.couplings != 0, 0).terms
    pairs = groupby((term for term in pattern if term.qubits[1:]), lambda term: term.qubits)
    entries = [
        Entry(
            "couplings[{},{}]".format(*pair), "couplings", pair, chain.couplings[pair], tuple(terms)
        )
        for pair, terms in pairs
    ]
    if not isinstance(chain, IsingChain):
        return entries + _qubit_entries("fields", chain.fields, "Z")
    entries += _qubit_entries("fields", chain.fields, "X")
    return entries + _qubit_entries("longitudinal", chain.longitudinal, "Z")


def _term_entries(chain: Hamiltonian) -> list[Entry]:
    """An entry for each term. Where the magnetisation is conserved, XX and YY stay equal."""
    exchange, entries = chain.exchange, []
    for term in chain.terms:
        strings = [term._replace(coefficient=1.0)]
        if exchange and term.paulis in ("YY", "Z"):
            continue
        if exchange and term.paulis == "XX":
            strings.append(Term("YY", term.qubits, 1.0))
        group = "couplings" if term.qubits[1:] else "fields"
        entries.append(Entry(_sum(strings), group, term.qubits, term.coefficient, tuple(strings)))
    return entries + (_qubit_entries("fields", exchange.fields, "Z") if exchange else [])


def _added_entry(name: str, chain: Hamiltonian) -> Entry:
    """A coefficient that a sum of Pauli strings gets, on top of what the chain has."""
    strings = tuple(parsed_terms({name: 1.0}, chain.num_qubits))
    qubits = tuple(sorted({qubit for string in strings for qubit in string.qubits}))
    return Entry(_sum(strings), "added", qubits, 0.0, strings)


def _noise_entries(quench: Quench) -> list[Entry]:
    values = quench.noise.on(quench.num_qubits)
    values["measurement_shrink"] = (1 - values["measurement_shrink"]) / 2
    return [entry for group, name in NOISE.items() for entry in _qubit_entries(group, values[name])]


def _qubit_entries(group: str, values: np.ndarray, pauli: str = "") -> list[Entry]:
    return [
        Entry(f"{group}[{q}]", group, (q,), value, (Term(pauli, (q,), 1.0),) if pauli else ())
        for q, value in enumerate(values.tolist())
    ]


def _group_of(name: str) -> str:
    return name.removeprefix("uniform ").partition("[")[0]


def _sum(strings: Sequence[Term]) -> str:
    return " + ".join(string.label for string in strings)
