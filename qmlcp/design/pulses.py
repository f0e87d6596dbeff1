"""Settings as a lab's own control system takes them: one pulse for each qubit, or circuits."""

import json

import numpy as np

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.records.settings import LocalSettings, Settings


def exported(settings: Settings) -> tuple[str, str]:
    """How the name of a file for these settings should end, and its text."""
    assert isinstance(settings, LocalSettings | CircuitSettings)
    if isinstance(settings, CircuitSettings) and settings.entangles:
        return "circuits.json", readout_programs(settings)
    return "angles.csv", pulse_table(settings.axes)


def pulse_table(axes: np.ndarray) -> str:
    """CSV of the pulses exp(-i theta (X cos phi + Y sin phi) / 2) that turn each axis onto Z.

    >>> print(pulse_table(Settings.from_bases([["Z", "Y"]]).axes), end="")
    setting,qubit,theta,phi
    0,0,0,0
    0,1,1.57079632679,0
    """
    # Adding zero turns -0.0 into 0.0, which gives a pulse of any phase the phase 0.
    x, y, z = axes.reshape(-1, 3).round(14).T + 0.0
    pulses = np.arctan2(np.hypot(x, y), z), np.arctan2(0.0 - x, y)
    rows = zip(np.ndindex(axes.shape[:2]), *pulses, strict=True)
    lines = [
        f"{setting},{qubit},{theta:.12g},{phi:.12g}\n" for (setting, qubit), theta, phi in rows
    ]
    return "setting,qubit,theta,phi\n" + "".join(lines)


def readout_programs(settings: CircuitSettings) -> str:
    """A JSON list with the circuit of each setting in OpenQASM 2, without its measurements."""
    from qiskit import qasm2

    from qmlcp.design.emission import drawn_circuit

    drawn = zip(settings.choices, settings.cliffords, strict=True)
    programs = [qasm2.dumps(drawn_circuit(settings.circuits[k], slots)) for k, slots in drawn]
    return json.dumps(programs, indent=0) + "\n"
