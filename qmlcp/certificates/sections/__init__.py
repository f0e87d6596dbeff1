"""The sections of a certificate. Each computes itself, writes its JSON, and lays that out."""

from qmlcp.certificates.sections.calibrated import Calibrated
from qmlcp.certificates.sections.checks import Checks
from qmlcp.certificates.sections.entanglement import Entanglement
from qmlcp.certificates.sections.entropies import Entropies
from qmlcp.certificates.sections.fidelities import Fidelities
from qmlcp.certificates.sections.learned import Learned
from qmlcp.certificates.sections.local_errors import LocalErrors
from qmlcp.certificates.sections.section import Section
from qmlcp.certificates.sections.short_range import ShortRange

SECTIONS: tuple[type[Section], ...] = (
    Fidelities,
    Entanglement,
    ShortRange,
    LocalErrors,
    Entropies,
    Checks,
    Calibrated,
    Learned,
)
"""Every kind of section, in the order of a report."""
