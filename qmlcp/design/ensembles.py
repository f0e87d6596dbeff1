"""From what a user gives as the ensemble to the settings of one run."""

import numpy as np

from qmlcp.design.schedule import Schedule
from qmlcp.design.shadow import ShadowDesign
from qmlcp.errors import InputError, positive_integer
from qmlcp.records import Record, Seed, Settings
from qmlcp.records.seeds import settings_and_shots, split_seed

Ensemble = str | Schedule | ShadowDesign | Record | Settings


def run_settings(
    ensemble: Ensemble,
    num_settings: int | None,
    num_shots: int | None,
    total_shots: int | None,
    num_qubits: int,
    seed: Seed,
) -> tuple[Settings, int, np.random.Generator]:
    """The settings, the shots of each, and the generator for those shots."""
    if isinstance(ensemble, Schedule):
        if total_shots is None or num_settings is not None or num_shots is not None:
            raise InputError(
                "a schedule chooses the settings and their shots; give total_shots, and neither "
                "num_settings nor num_shots"
            )
        check_width(ensemble.num_qubits, num_qubits, "schedule")
        return *ensemble.draw(total_shots, seed), split_seed(seed, ensemble.to_json())[1]
    if total_shots is not None:
        raise InputError(
            "total_shots needs a Schedule or 'target' as the ensemble; for other settings give "
            "num_settings and num_shots"
        )
    num_shots = positive_integer(num_shots, "num_shots")
    settings, rng = unscheduled_settings(ensemble, num_settings, num_qubits, seed)
    return settings, num_shots, rng


def unscheduled_settings(
    ensemble: str | ShadowDesign | Record | Settings,
    num_settings: int | None,
    num_qubits: int,
    seed: Seed,
) -> tuple[Settings, np.random.Generator]:
    """``settings_and_shots``, for a design and for given settings too."""
    if isinstance(ensemble, ShadowDesign):
        check_width(ensemble.num_qubits, num_qubits)
        count = positive_integer(num_settings, "num_settings")
        return ensemble.draw(count, seed), split_seed(seed, ensemble.to_json())[1]
    if isinstance(ensemble, Settings):
        blank = np.zeros((len(ensemble), 1, ensemble.shape[1]), np.uint8)
        ensemble = Record(blank, ensemble)
    return settings_and_shots(ensemble, num_settings, num_qubits, seed)


def check_width(num_qubits: int, num_measured: int, what: str = "design") -> None:
    """Refuse a design or a schedule for another number of qubits."""
    if num_qubits != num_measured:
        raise InputError(
            f"the {what} is for {num_qubits} qubits, but {num_measured} are measured; "
            f"make it for {num_measured}, or choose the measured ones with qubits="
        )
