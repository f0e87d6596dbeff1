"""What the upload page calls its fields, and how it words a refusal beside them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from qmlcp.errors import InputError, TooLarge
from qmlcp.schema import describe_faults
from qmlcp.service.form import Job
from qmlcp.service.limits import Refusal

_LABELS = {
    "record": "Record",
    "second": "Second record",
    "min_fidelity": "Minimum fidelity",
    "num_qubits": "Number of qubits",
    "clbits": "Classical bits",
}

_QUESTIONS = {
    "bit_order": "Is qubit 0 the leftmost bit of each outcome, or the rightmost?",
    "num_qubits": "How many qubits were measured?",
    "cells": "Is each cell a whole number, or a string of bits?",
    "header": "Does the first row only number the columns?",
    "index_column": "Does the first column only label the rows?",
    "variable": "Which variable holds the shots?",
    "clbits": "Which bits or registers hold the qubits?",
    "settings_file": "Which file holds the settings?",
}

_EXPECTED = {
    "record": "Choose a file of measurements.",
    "min_fidelity": "Give a number between 0 and 1, such as 0.9.",
    "confidence": "Give a number from 0.5 to below 1, such as 0.95.",
    "num_qubits": "Give a whole number of at least 1.",
}

# An option of ``load``, as its messages name it.
_OPTION = re.compile(r"\b(\w+) \(--[a-z-]+\)")


def label(field: str) -> str:
    """The words beside a field."""
    return _LABELS.get(field, field.replace("_", " ").capitalize())


def invalid_form(faults: Sequence[Mapping]) -> Refusal:
    """The refusal of fields that pydantic finds fault with."""
    fields = {str(f["loc"][0]): f"{f['msg']}." for f in faults if f["loc"]}
    fields |= {field: _EXPECTED[field] for field in fields.keys() & _EXPECTED.keys()}
    return Refusal(422, describe_faults(faults), fields)


@contextmanager
def about(field: str, job: Job) -> Iterator[None]:
    """Turn bad input into a refusal that points at ``field``, and at the options that it names."""
    try:
        yield
    except InputError as error:
        reason = str(error)
        for upload in filter(None, (*job.records, job.target, job.settings_file)):
            if upload is job.settings_file and str(upload.path) in reason:
                field = "settings_file"
            reason = reason.replace(str(upload.path), upload.name)
        named = [option for option in _OPTION.findall(reason) if option in _QUESTIONS]
        worded = _OPTION.sub(lambda match: f"“{label(match[1])}”", reason)
        if ": " not in worded[:80]:
            worded = worded[0].upper() + worded[1:]
        fields = {field: f"{worded}."} | {
            option: f"{worded}." if _is_given(option, job) else _QUESTIONS[option]
            for option in named
        }
        raise Refusal(413 if isinstance(error, TooLarge) else 422, reason, fields) from None


def _is_given(option: str, job: Job) -> bool:
    return getattr(job if option == "settings_file" else job.options, option) is not None
