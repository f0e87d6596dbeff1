from qiskit.circuit.random import random_circuit

from qmlcp.hardware.compilation import compile_preparation
from qmlcp.hardware.devices import resolve


def test_a_devices_earlier_circuits_do_not_change_how_the_next_is_compiled():
    used = resolve("fake_jakarta")
    for seed, layout in enumerate([None, [0, 2, 4, 6], None, [0, 2, 4, 6], [3, 1, 0, 5], None]):
        circuit = random_circuit(4, 4, max_operands=2, seed=seed)
        fresh = compile_preparation(circuit, resolve(used.backend), layout=layout)
        assert compile_preparation(circuit, used, layout=layout) == fresh
    assert len(used.transpilers) == 3
