"""The sectors of fixed magnetisation, in which a chain's Hamiltonian is block-diagonal."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from qmlcp.jit import njit
from qmlcp.simulation.quench import Quench


@cache
def sectors(num_qubits: int, conserved: bool = True) -> tuple[list[np.ndarray], np.ndarray]:
    """The basis states with 0, 1, ..., N ones, and the place of each state within its sector.

    Where the magnetisation is not ``conserved``, all states make one sector.
    """
    ones = np.bitwise_count(np.arange(2**num_qubits)) * conserved
    members = [np.flatnonzero(ones == k).astype(np.uint32) for k in range(ones[-1] + 1)]
    places = np.empty(2**num_qubits, np.uint32)
    for states in members:
        places[states] = np.arange(len(states))
    return members, places


def sector_hamiltonian(quench: Quench, sector: int) -> csr_array:
    """The block of H in one of its ``sectors``. It is real wherever it can be."""
    if quench.exchange is None:
        matrix = csr_array(quench.chain.to_qiskit().to_matrix(sparse=True, force_serial=True))
        return matrix if matrix.data.imag.any() else matrix.real.copy()
    members, places = sectors(quench.num_qubits)
    states = members[sector]
    hopping, zz, fields = quench.exchange
    first, second = np.nonzero(np.triu(abs(hopping) + abs(zz)))
    pairs = (1 << first | 1 << second).astype(np.uint32)
    per_row = 1 + min(len(pairs), sector * (quench.num_qubits - sector))
    strengths = hopping[first, second], zz[first, second]
    parts = _entries(states, places, pairs, *strengths, fields, per_row)
    return csr_array(parts, shape=(len(states),) * 2)


@njit(cache=True)
def _entries(
    states: np.ndarray,
    places: np.ndarray,
    pairs: np.ndarray,
    hopping: np.ndarray,
    zz: np.ndarray,
    fields: np.ndarray,
    per_row: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = np.empty(len(states) * per_row)
    columns = np.empty(len(values), np.int32)
    starts = np.zeros(len(states) + 1, np.int32)
    count = 0
    for row, state in enumerate(states):
        energy = 0.0
        for qubit in range(len(fields)):
            energy += fields[qubit] * (1 - 2 * (np.int64(state) >> qubit & 1))
        for k, pair in enumerate(pairs):
            if state & pair == 0 or state & pair == pair:
                energy += zz[k]
            else:
                energy -= zz[k]
                values[count], columns[count] = hopping[k], places[state ^ pair]
                count += 1
        values[count], columns[count] = energy, row
        count += 1
        starts[row + 1] = count
    return values[:count], columns[:count], starts
