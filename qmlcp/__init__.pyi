from . import simulation as simulation
from .errors import InputError as InputError
from .estimators import expectation as expectation
from .estimators import fidelity as fidelity
from .estimators import max_fidelity as max_fidelity
from .estimators import overlap as overlap
from .estimators import purities as purities
from .estimators import purity as purity
from .estimators import renyi_entropy as renyi_entropy
from .hardware import measure as measure
from .records import Estimate as Estimate
from .records import Record as Record
from .records import load as load

__version__: str
