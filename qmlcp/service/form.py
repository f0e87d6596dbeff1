"""The fields of an upload, and the job that it becomes."""

import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints
from starlette.datastructures import UploadFile

from qmlcp.schema import Table

_MAX_TEXT = 200

_Text = Annotated[str, StringConstraints(max_length=_MAX_TEXT)]

# Much of the world writes 0,9. No fraction has a separator of thousands to confuse it with.
_Fraction = Annotated[float, BeforeValidator(lambda text: str(text).replace(",", "."))]


class FileOptions(Table):
    """The options of ``qmlcp.load``, for files that do not tell how to read them."""

    bit_order: Literal["q0-left", "q0-right"] | None = Field(
        None, description="Whether qubit 0 is the leftmost bit or, as in Qiskit, the rightmost"
    )
    num_qubits: int | None = Field(
        None, ge=1, le=10**6, description="The number of qubits, if the file does not tell"
    )
    cells: Literal["integers", "bits"] | None = Field(
        None, description="For CSV: what the cells are, if they could be either"
    )
    header: bool | None = Field(
        None, description="For CSV: whether a first row of 0, 1, 2, ... only numbers the columns"
    )
    index_column: bool | None = Field(
        None, description="For CSV: whether the first column only labels the rows"
    )
    variable: _Text | None = Field(
        None, description="For .mat: the variable with the shots, if there are several"
    )
    clbits: _Text | None = Field(
        None, description="The bits that hold the qubits, such as 1-2, or their registers"
    )


class FormFields(FileOptions):
    """Every field that is not a file."""

    min_fidelity: _Fraction | None = Field(
        None, description="Ask for a verdict: the least fidelity, or F_max, that passes"
    )
    confidence: _Fraction = Field(
        0.95, description="The level of every interval, and of the verdict"
    )
    subsystem: _Text | None = Field(
        None, description="The qubits to judge, such as 0-3,7; by default all"
    )
    assume: list[_Text] = Field([], description="What the verdict may take for granted")
    raw: bool = Field(False, description="Ignore the record's readout calibration")
    model: _Text = Field("auto", description="The learned model: auto, none, or a loaded one")
    label: _Text | None = Field(None, description="The title, by default the file's name")
    format: Literal["json", "html", "both"] = Field(
        "json", description="The form of the answer. Both is a JSON object with the two texts"
    )


@dataclass(frozen=True)
class Stored:
    """An uploaded file. Its ``name`` is the sender's, and is only ever shown."""

    name: str
    path: Path

    @classmethod
    def of(cls, upload: UploadFile, folder: Path) -> "Stored":
        """Copy an upload into ``folder``, under a name of our own."""
        name = upload.filename or "upload"
        suffix = "".join(re.findall(r"\.[a-z]{1,4}\Z", name.lower()))
        path = folder / (secrets.token_hex(8) + suffix)
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
        return cls(name[-_MAX_TEXT:], path)


@dataclass(frozen=True)
class Job:
    """One request, as a worker gets it."""

    records: list[Stored]
    target: Stored | None
    settings_file: Stored | None
    options: FormFields
