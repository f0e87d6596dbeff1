"""The recipe of a data set: classes of chains or circuits, and how each state is measured."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.models.datasets.circuit_recipe import CircuitClass
from qmlcp.models.datasets.distributions import (
    MAX_INSTANCES,
    Distribution,
    Fraction,
    NonNegative,
    Probability,
    Steps,
    Times,
    fixed,
)
from qmlcp.models.recipes import read_recipe
from qmlcp.schema import Table
from qmlcp.simulation import Hamiltonian, XYChain, engines
from qmlcp.simulation.chains import per_qubit
from qmlcp.simulation.hamiltonians import as_hamiltonian, parsed_terms
from qmlcp.simulation.quench import product_state
from qmlcp.states.limits import MAX_MATRIX_QUBITS

MAX_SHOTS_PER_STATE = 10**7

_Rate = NonNegative | tuple[Annotated[float, Field(ge=0)], ...]


class NoiseRecipe(Table):
    """The fields of ``simulation.Noise``. Each may be a list by qubit.

    Attributes:
        rate_scale: a factor on both ``flip_rate`` and ``decay_rate``.
        preparation_spread: each qubit's error is multiplied by a draw from 1 +- this.
        shrink_spread: the same for each qubit's 1 - ``measurement_shrink``.
    """

    preparation_error: Fraction | tuple[Probability, ...] = fixed(0)
    preparation_spread: Fraction = fixed(0)
    flip_rate: _Rate = fixed(0)
    decay_rate: _Rate = fixed(0)
    rate_scale: NonNegative = fixed(1)
    dephasing_rate: _Rate = fixed(0)
    measurement_shrink: Fraction | tuple[Probability, ...] = fixed(1)
    shrink_spread: Fraction = fixed(0)

    @property
    def mixes(self) -> bool:
        """Whether any instance is mixed before it is measured."""
        errors = (self.preparation_error, self.flip_rate, self.decay_rate, self.dephasing_rate)
        return any(max(_extremes(error)) for error in errors)

    @property
    def perfect(self) -> bool:
        """Whether no instance has any noise."""
        return not self.mixes and min(_extremes(self.measurement_shrink)) == 1


class PairRecipe(Table):
    """A second device for each instance, measured with the same settings at the same times.

    Its noise is drawn anew. Its chain is the first one with these errors, or, with
    ``independent_probability``, a new draw from the class.

    Attributes:
        coupling_scale: a factor on all couplings.
        coupling_jitter: each coupling is multiplied by a draw from 1 +- this.
        disorder: each field moves by a draw from +- this, in units of the coupling.
    """

    coupling_scale: Distribution = fixed(1)
    coupling_jitter: Fraction = fixed(0)
    disorder: NonNegative = fixed(0)
    independent_probability: Probability = 0.0


class TrotterRecipe(Table):
    """Reach each time with ``hardware.trotter_circuit`` rather than by analog evolution.

    Attributes:
        steps: rounded to a whole number; the same for all times, and for a partner of that chain.
        gate_error: the parameter of the depolarising channel after each two-qubit gate.
    """

    steps: Steps
    order: Literal[1, 2, 4] = 2
    gate_error: Fraction = fixed(0)


class ClassRecipe(Table):
    """A class of chains, of which ``num_instances`` are drawn.

    J_ij is ``coupling / d^alpha`` at distance d (neighbours only, without ``alpha``), or else
    the given ``couplings``. It is then multiplied by exp(-cutoff (d - 1)), by 1 - taper x^2 for
    each of its two qubits, with x from -1 to 1 along the chain, and by a draw from
    1 +- ``coupling_jitter``.

    Attributes:
        scale: a factor on all couplings, and on the ``terms`` that act on several qubits.
        field: the uniform field B, or a list by qubit. In an Ising chain it is the transverse one.
        terms: further Pauli terms with their coefficients, as {"X0 Z1": 0.5} or a SparsePauliOp.
            They may be the whole Hamiltonian.
        disorder: each field moves by a draw from +- this, in units of the coupling.
        weak_link: a factor on every coupling across one cut, which is taken at random.
        defects: the chance that a qubit starts in the orthogonal state, the same in every shot.
        noise: replaces the recipe's noise for this class.
    """

    name: str = Field(min_length=1)
    num_instances: int = Field(1, ge=1, le=MAX_INSTANCES)
    times: Times
    model: Literal["xy", "heisenberg", "ising"] = "xy"
    coupling: Distribution | None = None
    alpha: NonNegative | None = None
    couplings: tuple[tuple[float, ...], ...] | None = None
    terms: dict[str, Distribution] | None = None
    scale: Distribution | None = None
    cutoff: NonNegative = fixed(0)
    taper: Fraction = fixed(0)
    coupling_jitter: Fraction = fixed(0)
    anisotropy: Distribution = fixed(1)
    field: Distribution | tuple[float, ...] = fixed(0)
    longitudinal: Distribution | tuple[float, ...] | None = None
    disorder: NonNegative = fixed(0)
    weak_link: NonNegative | None = None
    initial: str | tuple[int, ...] = "neel"
    defects: Fraction | None = None
    noise: NoiseRecipe | None = None
    pair: PairRecipe | None = None
    trotter: TrotterRecipe | None = None

    @field_validator("terms", mode="before")
    @classmethod
    def _by_label(cls, terms: object) -> object:
        if terms is None or isinstance(terms, dict | list | str | float | int):
            return terms
        return {term.label: term.coefficient for term in as_hamiltonian(terms).terms}

    @model_validator(mode="after")
    def _one_chain(self) -> Self:
        shaped = (
            self.alpha or self.weak_link or (self.pair and self.pair.coupling_jitter != fixed(0))
        )
        if self.terms and self.coupling is None and self.couplings is None:
            if shaped or not self.cutoff == self.taper == self.coupling_jitter == fixed(0):
                raise ValueError(
                    "alpha, cutoff, taper, weak_link and coupling_jitter shape couplings, which "
                    "this class has none of; vary its terms with scale, or give each a distribution"
                )
        elif (self.coupling is None) == (self.couplings is None) or (self.couplings and self.alpha):
            raise ValueError("give either coupling (with alpha for a power law) or couplings")
        if self.model != "heisenberg" and self.anisotropy != fixed(1):
            raise ValueError("anisotropy needs model = 'heisenberg'")
        if self.model != "ising" and self.longitudinal is not None:
            raise ValueError("longitudinal needs model = 'ising'")
        return self

    @property
    def num_devices(self) -> int:
        """2 for a pair, else 1."""
        return 1 if self.pair is None else 2


def _kind(group: object) -> str:
    circuit = "circuit" in group if isinstance(group, dict) else isinstance(group, CircuitClass)
    return "circuit" if circuit else "chain"


_Class = Annotated[
    Annotated[ClassRecipe, Tag("chain")] | Annotated[CircuitClass, Tag("circuit")],
    Discriminator(_kind),
]


class DataRecipe(Table):
    """A data set. The same recipe always gives the same data.

    Attributes:
        ensemble: with "both", each instance is measured with one of the two at even odds.
        tolerance: the error allowed in the labels' S2, in bits.
        all_subsets: whether to label all 2^N subsets, besides the prefixes.
        labels: of the state as "measured", with the readout's shrink, or as "prepared", without.
        noise: of the chain classes.
    """

    kind: Literal["dataset"] = "dataset"
    seed: int = Field(0, ge=0)
    num_qubits: int = Field(ge=2, le=100)
    num_settings: int = Field(ge=1, le=10**5)
    num_shots: int = Field(ge=1)
    ensemble: Literal["cue", "pauli", "both"] = "cue"
    engine: Literal["auto", "exact", "mps", "qutip"] = "auto"
    tolerance: float = Field(1e-3, ge=1e-9, le=0.1)
    max_bond: int = Field(engines.MAX_BOND, ge=1)
    all_subsets: bool = False
    labels: Literal["measured", "prepared"] = "measured"
    noise: NoiseRecipe = NoiseRecipe()
    classes: tuple[_Class, ...] = Field(min_length=1)

    @classmethod
    def read(cls, name_or_path: files.PathLike) -> Self:
        """A TOML file, or a built-in recipe. The files that it names are relative to its folder."""
        table = read_recipe(name_or_path)
        with files.naming(name_or_path):
            if str(table.get("kind", "dataset")).lower() != "dataset":
                raise InputError(f"this is a {table['kind']!r} recipe, for `qmlcp train`, not data")
            return cls.checked(with_paths(table, Path(name_or_path).parent))

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        if self.num_settings * self.num_shots > MAX_SHOTS_PER_STATE:
            raise ValueError(f"num_settings x num_shots is limited to {MAX_SHOTS_PER_STATE:,}")
        if sum(group.num_instances for group in self.classes) > MAX_INSTANCES:
            raise ValueError(f"a data set is limited to {MAX_INSTANCES:,} instances")
        if self.all_subsets and self.num_qubits > MAX_MATRIX_QUBITS:
            raise ValueError(f"all_subsets is limited to {MAX_MATRIX_QUBITS} qubits")
        for group in self.classes:
            try:
                if isinstance(group, ClassRecipe):
                    self._check_sizes(group)
                if isinstance(group, CircuitClass) or group.trotter:
                    self._check_circuit(group)
                else:
                    self.engine_for(group)
            except ValueError as error:
                raise ValueError(f"class {group.name!r}: {error}") from error
        return self

    def noise_for(self, group: ClassRecipe) -> NoiseRecipe:
        """The noise of a class."""
        return group.noise or self.noise

    def engine_for(self, group: ClassRecipe) -> str:
        """The engine of a class."""
        matrix = group.couplings
        nearest = group.alpha is None if matrix is None else XYChain(matrix).nearest_neighbour
        nearest = nearest and self._terms(group).nearest_neighbour
        noisy = self.noise_for(group).mixes
        return engines.choose_engine(self.engine, self.num_qubits, noisy, nearest)

    def _terms(self, group: ClassRecipe) -> Hamiltonian:
        terms = parsed_terms(dict.fromkeys(group.terms or (), 1.0), self.num_qubits)
        return Hamiltonian(self.num_qubits, terms)

    def _check_circuit(self, group: ClassRecipe | CircuitClass) -> None:
        if self.num_qubits > MAX_MATRIX_QUBITS:
            raise ValueError(f"circuits are limited to {MAX_MATRIX_QUBITS} qubits")
        if isinstance(group, CircuitClass):
            return
        noise = self.noise_for(group)
        for name in ("flip_rate", "decay_rate", "dephasing_rate"):
            if max(_extremes(getattr(noise, name))):
                raise ValueError(
                    f"trotter takes a gate_error but no {name}; give the class its own noise"
                )

    def _check_sizes(self, group: ClassRecipe) -> None:
        product_state(group.initial, self.num_qubits)
        self._terms(group)
        shrunk = min(_extremes(self.noise_for(group).measurement_shrink)) < 1
        if shrunk and self.labels == "measured" and self.num_qubits > MAX_MATRIX_QUBITS:
            raise ValueError(
                f"labels with a measurement_shrink are limited to {MAX_MATRIX_QUBITS} "
                "qubits; set labels = 'prepared'"
            )
        if group.couplings is not None and len(group.couplings) != self.num_qubits:
            raise ValueError(f"couplings must have {self.num_qubits} rows, one for each qubit")
        fields = ("field", group.field), ("longitudinal", group.longitudinal)
        for name, value in (*self.noise_for(group), *fields):
            if isinstance(value, tuple):
                per_qubit(value, self.num_qubits, name)


def with_paths(value: object, folder: Path, key: str = "") -> object:
    """A recipe's table with the files that it names made relative to ``folder``."""
    if isinstance(value, dict):
        return {name: with_paths(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_paths(item, folder) for item in value]
    if not isinstance(value, str):
        return value
    is_file = (key == "circuit" and ";" not in value) or (
        key == "backend" and value.endswith(".toml")
    )
    return str(folder / value) if is_file else value


def _extremes(value: Distribution | tuple[float, ...]) -> tuple[float, ...]:
    return value.extremes if isinstance(value, Distribution) else value
