"""A quench in a file: a few TOML keys, which are those of a class in a data recipe."""

from __future__ import annotations

from dataclasses import asdict
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from qmlcp import files
from qmlcp.models.recipes import read_recipe
from qmlcp.report.document import Document
from qmlcp.schema import Table
from qmlcp.simulation import Chain, Hamiltonian, HeisenbergChain, IsingChain, Noise
from qmlcp.simulation.chains import MODELS, named_chain, power_law_matrix
from qmlcp.simulation.hamiltonians import parsed_terms
from qmlcp.simulation.quench import product_label, product_state

_ByQubit = float | tuple[float, ...]


class NominalQuench(NamedTuple):
    """The arguments of ``fit`` that a chain's file gives."""

    chain: Hamiltonian
    noise: Noise
    initial: np.ndarray


class _NoiseTable(Table):
    preparation_error: _ByQubit = 0.0
    flip_rate: _ByQubit = 0.0
    decay_rate: _ByQubit = 0.0
    dephasing_rate: _ByQubit = 0.0
    measurement_shrink: _ByQubit = 1.0


class _ChainTable(Table):
    model: Literal["xy", "heisenberg", "ising"] = "xy"
    coupling: float | None = None
    alpha: float | None = None
    couplings: tuple[tuple[float, ...], ...] | tuple[float, ...] | None = None
    field: _ByQubit = 0.0
    anisotropy: float = 1.0
    longitudinal: _ByQubit = 0.0
    terms: dict[str, float] | None = None
    initial: str | tuple[int, ...] = "neel"
    noise: _NoiseTable = _NoiseTable()

    @model_validator(mode="after")
    def _one_chain(self) -> Self:
        if self.couplings is not None and (self.coupling, self.alpha) != (None, None):
            raise ValueError("give either coupling (with alpha for a power law) or couplings")
        if self.coupling is None and self.couplings is None and not self.terms:
            raise ValueError("give coupling (with alpha for a power law), couplings, or terms")
        return self


def read_chain(path: files.PathLike, num_qubits: int) -> NominalQuench:
    """The quench in a TOML file, or the fitted one in a fit's JSON."""
    keys = read_recipe(path)
    with files.naming(path):
        table = _ChainTable.checked(keys)
        shape = power_law_matrix(num_qubits, np.inf if table.alpha is None else table.alpha)
        couplings = table.couplings or (table.coupling or 0.0) * shape
        chain: Hamiltonian = named_chain(
            table.model, couplings, table.field, table.anisotropy, table.longitudinal
        )
        if table.terms:
            size = chain.num_qubits
            chain = Hamiltonian(size, chain.terms + parsed_terms(table.terms, size))
        initial = product_state(table.initial, chain.num_qubits)
        return NominalQuench(chain, Noise(**dict(table.noise)), initial)


def chain_table(chain: Hamiltonian, noise: Noise, amplitudes: np.ndarray) -> Document:
    """The keys from which ``read_chain`` and a data recipe build this quench."""
    table: Document
    if isinstance(chain, Chain):
        model = next(name for name, kind in MODELS.items() if isinstance(chain, kind))
        table = {
            "model": model,
            "couplings": chain.couplings.tolist(),
            "field": chain.fields.tolist(),
        }
    else:
        table = {"terms": {term.label: term.coefficient for term in chain.terms}}
    if isinstance(chain, HeisenbergChain):
        table["anisotropy"] = chain.anisotropy
    if isinstance(chain, IsingChain):
        table["longitudinal"] = chain.longitudinal.tolist()
    noises = {name: np.asarray(value).tolist() for name, value in asdict(noise).items()}
    return table | {"initial": product_label(amplitudes), "noise": noises}
