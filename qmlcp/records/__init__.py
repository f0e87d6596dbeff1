"""The data that every other part exchanges: settings, records of shots, and estimates."""

from qmlcp.records.estimate import Estimate
from qmlcp.records.formats import load
from qmlcp.records.record import Record
from qmlcp.records.settings import PAULIS, LocalSettings, Seed, Settings, settings_from_stored
from qmlcp.records.subsystems import Subsystem, subsystem_qubits

__all__ = [
    "PAULIS",
    "Estimate",
    "LocalSettings",
    "Record",
    "Seed",
    "Settings",
    "Subsystem",
    "load",
    "settings_from_stored",
    "subsystem_qubits",
]
