"""Settings as a lab's own control system takes them: one pulse for each qubit, or circuits."""

import json

import numpy as np

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.circuits import ONE_QUBIT
from qmlcp.design.cliffords import FOLLOWED_BY, RANDOM, UNITARIES
from qmlcp.records.settings import LocalSettings, Settings


def entangles(settings: Settings) -> bool:
    """Whether they may apply a gate on two qubits, so that pulses cannot stand for them."""
    return isinstance(settings, CircuitSettings) and any(c.gates.any() for c in settings.circuits)


def pulse_table(settings: Settings) -> str:
    """CSV of the pulses exp(-i theta (X cos phi + Y sin phi) / 2) that turn each axis onto Z.

    >>> print(pulse_table(Settings.from_bases([["Z", "Y"]])), end="")
    setting,qubit,theta,phi
    0,0,0,0
    0,1,1.57079632679,0
    """
    # Adding zero turns -0.0 into 0.0, which gives a pulse of any phase the phase 0.
    x, y, z = _local(settings).axes.reshape(-1, 3).round(14).T + 0.0
    pulses = np.arctan2(np.hypot(x, y), z), np.arctan2(0.0 - x, y)
    rows = zip(np.ndindex(settings.shape), *pulses, strict=True)
    lines = [
        f"{setting},{qubit},{theta:.12g},{phi:.12g}\n" for (setting, qubit), theta, phi in rows
    ]
    return "setting,qubit,theta,phi\n" + "".join(lines)


def readout_programs(settings: Settings) -> str:
    """A JSON list with the circuit of each setting in OpenQASM 2, without its measurements."""
    from qiskit import qasm2

    from qmlcp.design.emission import drawn_circuit

    assert isinstance(settings, CircuitSettings)
    drawn = zip(settings.choices, settings.cliffords, strict=True)
    programs = [qasm2.dumps(drawn_circuit(settings.circuits[k], slots)) for k, slots in drawn]
    return json.dumps(programs, indent=0) + "\n"


def _local(settings: Settings) -> LocalSettings:
    if isinstance(settings, LocalSettings):
        return settings
    assert isinstance(settings, CircuitSettings)
    products = np.zeros(settings.shape, np.uint8)
    for index, circuit in enumerate(settings.circuits):
        rows = settings.choices == index
        for gate, qubit, clifford in circuit.steps.tolist():
            assert gate == ONE_QUBIT
            then = clifford if clifford < RANDOM else settings.cliffords[rows, clifford - RANDOM]
            products[rows, qubit] = FOLLOWED_BY[products[rows, qubit], then]
    return Settings.from_unitaries(UNITARIES[products])
