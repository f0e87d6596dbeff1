"""Model-free estimates from randomized measurements, each with an error and an interval."""

from qmlcp.estimators.entropies import (
    entropy_of,
    mutual_information,
    mutual_information_matrix,
    purities,
    purity,
    renyi_entropies,
    renyi_entropy,
)
from qmlcp.estimators.error_maps import local_errors
from qmlcp.estimators.fidelities import fidelity
from qmlcp.estimators.observables import expectation
from qmlcp.estimators.overlaps import max_fidelity, max_fidelity_matrix, overlap
from qmlcp.estimators.planning import Plan, plan
from qmlcp.estimators.tomography import MatrixEstimate, density_matrix, ppt_violation
from qmlcp.records.subsystems import subsystem_list
from qmlcp.states.state import State
from qmlcp.states.targets import as_target

__all__ = [
    "MatrixEstimate",
    "Plan",
    "State",
    "as_target",
    "density_matrix",
    "entropy_of",
    "expectation",
    "fidelity",
    "local_errors",
    "max_fidelity",
    "max_fidelity_matrix",
    "mutual_information",
    "mutual_information_matrix",
    "overlap",
    "plan",
    "ppt_violation",
    "purities",
    "purity",
    "renyi_entropies",
    "renyi_entropy",
    "subsystem_list",
]
