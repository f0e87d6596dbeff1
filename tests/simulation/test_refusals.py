import tracemalloc

import numpy as np
import pytest

from qmlcp.errors import InputError
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve
from tests.simulation.support import long_range, neighbours, paper_noise


@pytest.mark.parametrize(
    ("chain", "options", "message"),
    [
        (neighbours(21), {"engine": "exact"}, "20 qubits without noise; use engine='mps'"),
        (neighbours(18), {"engine": "qutip"}, "use engine='exact'"),
        (long_range(11), {"engine": "qutip", "noise": paper_noise()}, "use engine='exact'"),
        (long_range(6), {"engine": "mps"}, "between neighbours; use engine='exact'"),
        (neighbours(6), {"engine": "mps", "noise": paper_noise()}, "no noise.*engine='exact'"),
        (long_range(13), {"noise": paper_noise()}, "no engine fits.*12 qubits with noise"),
        (long_range(21), {}, "no engine fits"),
        (neighbours(101), {}, "100 qubits"),
        (long_range(12), {"noise": paper_noise(), "times": np.arange(500) / 1e5}, "fewer times"),
    ],
)
def test_too_large_a_system_is_refused_before_any_allocation(chain, options, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            evolve(chain, **{"times": [0.001]} | options)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": []}, "times must"),
        ({"times": [-1]}, "times must"),
        ({"times": [np.nan]}, "finite"),
        ({"times": [1e5]}, "times are in seconds"),
        ({"engine": "fast"}, "engine must"),
        ({"tolerance": 0}, "tolerance must"),
        ({"initial": "01"}, "initial must"),
        ({"initial": "01x0"}, "initial must"),
        ({"noise": 0.1}, "noise must"),
        ({"noise": Noise(flip_rate=[1, 2])}, "flip_rate.*4 qubits"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        evolve(long_range(4), **{"times": [0.001]} | options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: XYChain([[0, 1], [2, 0]]), "symmetric"),
        (lambda: XYChain(np.eye(2)), "zero diagonal"),
        (lambda: XYChain([1j]), "real"),
        (lambda: XYChain([1, 1], [1, 1]), "fields"),
        (lambda: XYChain.power_law(10**6, 1, 1), "at most 1000"),
        (lambda: HeisenbergChain([1], anisotropy=[1, 2]), "one number"),
        (lambda: Noise(preparation_error=2), "between 0 and 1"),
        (lambda: Noise(decay_rate=-1), "at least 0"),
    ],
)
def test_bad_chains_and_noise(make, message):
    with pytest.raises(InputError, match=message):
        make()
