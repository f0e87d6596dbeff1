"""The sectors of fixed magnetisation, in which a chain's Hamiltonian is block-diagonal."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from qmlcp.jit import njit
from qmlcp.simulation.chains import Chain


@cache
def sectors(num_qubits: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The basis states with 0, 1, ..., N ones, and the place of each state within its sector."""
    ones = np.bitwise_count(np.arange(2**num_qubits))
    members = [np.flatnonzero(ones == k).astype(np.uint32) for k in range(num_qubits + 1)]
    places = np.empty(2**num_qubits, np.uint32)
    for states in members:
        places[states] = np.arange(len(states))
    return members, places


def sector_hamiltonian(chain: Chain, num_ones: int) -> csr_array:
    """The real, symmetric block of H on the basis states with ``num_ones`` ones."""
    members, places = sectors(chain.num_qubits)
    states = members[num_ones]
    first, second = np.nonzero(np.triu(chain.couplings))
    pairs = (1 << first | 1 << second).astype(np.uint32)
    per_row = 1 + min(len(pairs), num_ones * (chain.num_qubits - num_ones))
    hopping, zz = chain.hopping[first, second], chain.zz[first, second]
    parts = _entries(states, places, pairs, hopping, zz, chain.fields, per_row)
    return csr_array(parts, shape=(len(states),) * 2)


@njit(cache=True, nogil=True)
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
