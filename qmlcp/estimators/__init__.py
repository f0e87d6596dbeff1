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
from qmlcp.estimators.fidelities.overlaps import max_fidelity, max_fidelity_matrix, overlap
from qmlcp.estimators.fidelities.to_target import fidelity
from qmlcp.estimators.observables.expectations import expectation
from qmlcp.estimators.planning.plans import Plan, plan
from qmlcp.estimators.tomography import MatrixEstimate, density_matrix, ppt_violation
from qmlcp.estimators.wide.error_maps import local_errors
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
