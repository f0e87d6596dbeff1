"""What the commands ``fit`` and ``certify`` share to fit a chain."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from qmlcp.cli.options import option
from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qmlcp.fitting import Fit
    from qmlcp.records import Record

Seconds = Annotated[str | None, option("SECONDS", "The time of each file, such as 0,1e-3,3e-3.")]
Free = Annotated[
    list[str] | None,
    option(
        "NAMES",
        "What to fit, such as scale,fields,readout, or none. By default, the groups that raise "
        "the likelihood of held-out settings.",
    ),
]


def parse_times(text: str | None) -> list[float] | None:
    """The value of ``--times``."""
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"--times must list seconds, as in 0,1e-3,3e-3, got {text!r}") from error


def fit_chain(
    records: Sequence["Record"], times: list[float] | None, chain: Path, free: list[str] | None
) -> "Fit":
    """Fit the chain in a file."""
    from qmlcp.fitting import fit
    from qmlcp.fitting.chain_file import read_chain

    nominal = read_chain(chain, records[0].num_qubits)
    # A comma within brackets belongs to a name such as couplings[2,3].
    names = [name.strip() for text in free or [] for name in re.split(r",(?![^\[]*\])", text)]
    return fit(
        records,
        times,
        nominal.chain,
        noise=nominal.noise,
        free=[name for name in names if name not in ("", "none")] if free else None,
        initial=nominal.initial,
    )
