"""Files of named arrays (npz, .mat and JSON objects), whose names tell their layout."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.records import arrays, randommeas
from qmlcp.records.formats.count_layouts import read_strings
from qmlcp.records.formats.found import Found, unknown_layout
from qmlcp.records.formats.innsbruck import PREFIX, read_outcomes
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.formats.settings_files import BASES, settings_from_members
from qmlcp.records.outcomes import LEFT
from qmlcp.records.record import Record


def read_members(members: Mapping[str, Json], options: LoadOptions) -> Found:
    """Read the shots in whichever layout the names belong to."""
    bits = members.get("bits")
    bases = next((members[name] for name in BASES if name in members), None)
    if _are_strings(bits) and isinstance(bases, list | np.ndarray) and arrays.depth(bases):
        stated = members.get("bit_order", options.bit_order)
        options.expect_order(stated)
        order = stated or (LEFT if _are_strings(bases) else None)
        return read_strings(list(members["bits"]), list(bases), order, options)
    settings = settings_from_members(members)
    if "measurement_results" in members:
        if settings is None and options.settings is None:
            _refuse_unread_settings(members)
        return Found(Record(randommeas.bits_from_results(members["measurement_results"])), settings)
    if options.variable in members or any(name.startswith(PREFIX) for name in members):
        options = replace(options, settings=settings or options.settings)
        return Found(read_outcomes(members, options), settings)
    if bits is None:
        raise unknown_layout(
            f"found no shots among {', '.join(map(repr, members)) or 'nothing':.120}; expected "
            f"counts (a list with one dictionary per setting), bits, measurement_results, "
            f"{PREFIX}*, or a name in {named('variable')}",
            members,
        )
    if arrays.depth(bits) == 2 and bases is not None:
        bits = arrays.numeric_array(bits, "bits")[:, None]
    return Found(Record(bits), settings)


def _refuse_unread_settings(members: Mapping[str, Json]) -> None:
    for name, value in members.items():
        if isinstance(value, np.ndarray) and value.shape[2:] == (2, 2):
            raise InputError(f"{name!r:.40} is shaped like unitaries; name it measurement_settings")


def _are_strings(values: Json) -> bool:
    is_list = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 1)
    return is_list and len(values) > 0 and isinstance(values[0], str)
