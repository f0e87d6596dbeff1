from . import simulation as simulation
from .certify import Certificate as Certificate
from .certify import Comparison as Comparison
from .certify import Series as Series
from .certify import certify as certify
from .certify import certify_series as certify_series
from .certify import compare as compare
from .errors import InputError as InputError
from .estimators import density_matrix as density_matrix
from .estimators import expectation as expectation
from .estimators import fidelity as fidelity
from .estimators import max_fidelity as max_fidelity
from .estimators import max_fidelity_matrix as max_fidelity_matrix
from .estimators import mutual_information as mutual_information
from .estimators import mutual_information_matrix as mutual_information_matrix
from .estimators import overlap as overlap
from .estimators import plan as plan
from .estimators import ppt_violation as ppt_violation
from .estimators import purities as purities
from .estimators import purity as purity
from .estimators import renyi_entropies as renyi_entropies
from .estimators import renyi_entropy as renyi_entropy
from .hardware import measure as measure
from .records import Estimate as Estimate
from .records import Record as Record
from .records import load as load

__version__: str
