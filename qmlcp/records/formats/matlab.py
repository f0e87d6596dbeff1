"""The .mat layout of the Innsbruck ion-trap experiments."""

from pathlib import Path

import numpy as np

from qmlcp.records.record import Record


def read_matlab(path: Path) -> Record:
    """Read ``qstates*`` (settings x shots integers, qubit 0 highest) and ``unitaries``."""
    from scipy.io import loadmat

    variables = loadmat(path)
    unitaries = np.array(variables["unitaries"].tolist())
    (outcomes,) = (value for name, value in variables.items() if name.startswith("qstates"))
    bits = outcomes[..., None] >> np.arange(unitaries.shape[1])[::-1] & 1
    return Record(bits, unitaries, provenance={"file": path.name})
