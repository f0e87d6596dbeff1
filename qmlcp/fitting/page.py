"""What the report of a fit says."""

from dataclasses import replace

import numpy as np

from qmlcp.fitting.goodness import REJECTED
from qmlcp.fitting.uncertainty import HELD
from qmlcp.report import notation
from qmlcp.report.document import Document
from qmlcp.report.layout import (
    BRACKETS,
    Block,
    Layout,
    Rows,
    arranged,
    bars_note,
    unresolved_note,
    with_column,
)
from qmlcp.report.notation import concise
from qmlcp.wording import count

LEVEL = 0.95

_PLOTS = "qmlcp.report.fit_plots"
# A table lists this many couplings or terms, those furthest from nominal.
_NUM_LISTED = 12


def layout(document: Document) -> Layout:
    """The report of a fit on its own."""
    records = document["records"]
    return arranged(
        document,
        f"Fit to {count(len(records), 'record')}",
        "; ".join(dict.fromkeys(map(notation.size, records))),
        _summary(document),
        _blocks(document),
        [(f"{time:g} s", record) for time, record in zip(document["times"], records, strict=True)],
        [("Start", _start(document)), ("Free", ", ".join(document["free"]) or "nothing")],
    )


def included(document: Document) -> list[Block]:
    """The same report as a part of a series certificate."""
    notes = [_summary(document), *document["warnings"], "Fitted numbers decide no verdict."]
    return [replace(block, aside=True) for block in (Block("Fit", [], notes), *_blocks(document))]


def _start(document: Document) -> str:
    """The initial state that the model takes, which the shots alone do not tell."""
    populations = np.round(document["initial_populations"], 9)
    if not np.isin(populations, (0, 1)).all():
        return "The product state that was given."
    if not (ones := np.flatnonzero(populations).tolist()):
        return "Every qubit in |0>."
    return f"|1> on {notation.named_qubits(ones)}, and |0> on any other."


def _summary(document: Document) -> str:
    """The largest departure, and whether the fitted model explains the shots."""
    p_value = "p < 1e-6" if document["p_value"] < 1e-6 else f"p = {document['p_value']:.2g}"
    worst = document["misfits"][0]
    verdict = f"The fitted model agrees with the shots ({p_value})."
    if document["p_value"] < REJECTED:
        verdict = (
            f"The fitted model does not explain the shots in full ({p_value}); its worst "
            f"correlator is {worst['label']} at {worst['time']:g} s."
        )
        verdict += " If it is far off, check the initial state, the times and the bit order first."
    if document["missing_terms"]:
        verdict += f" The term that it most likely lacks is {document['missing_terms'][0]}."
    if not document["free"]:
        return verdict.replace("fitted", "nominal")
    if not document["departures"]:
        return f"No parameter is found to depart from the nominal model. {verdict}"
    first = document["departures"][0]
    value = f"{_number(first['value'])} {first['unit']}".strip()
    return (
        f"The clearest departure from the nominal model is {first['name']}: {value} in place of "
        f"{_number(first['nominal'])}. {verdict}"
    )


def _blocks(document: Document) -> list[Block]:
    parts = [_departures, _parameters, _against_time, _misfits]
    return [block for part in parts if (block := part(document))]


def _departures(document: Document) -> Block | None:
    rows = [
        [
            _titled(d["name"], d),
            _number(d["nominal"]),
            _number(d["value"]),
            f"{d['significance']:.1f}",
        ]
        for d in document["departures"]
    ]
    note = (
        "Each row is the parameter that explains most of what the rows above it leave. Its value "
        "is that in a model which frees only these rows."
    )
    table = [["Parameter", "Nominal", "Best value", "Standard errors away"], *rows]
    return Block("Departures from the nominal model", [table], [note]) if rows else None


def _parameters(document: Document) -> Block | None:
    parameters = {
        name: parameter
        for name, parameter in document["parameters"].items()
        if any(entry["method"] != HELD for entry in np.ravel(parameter["fitted"]))
    }
    if not parameters:
        return None
    size, any_terms = document["records"][0]["num_qubits"], "terms" in document["parameters"]
    single: list[tuple[str, float, Document]] = []
    strings: list[tuple[str, float, Document]] = []
    by_qubit = [["Qubit"], *([str(qubit)] for qubit in range(size))]
    for name, p in parameters.items():
        title, shape = _titled(name, p), np.shape(p["nominal"])
        if not shape:
            listed = strings if name[0] in "IXYZ" and name not in document["free"] else single
            listed.append((title, p["nominal"], p["fitted"]))
        elif len(shape) == 2 and {"couplings", "terms"} & {*document["free"]}:
            pairs = np.argwhere(np.triu(p["nominal"])).tolist()
            strings += [
                (_titled(f"{name}[{i},{j}]", p), p["nominal"][i][j], p["fitted"][i][j])
                for i, j in pairs
            ]
        elif (
            name in document["free"]
            and len(shape) == 1
            and not (any_terms and p["unit"] == "rad/s")
        ):
            cells = [
                f"{_number(n)} -> {_value(e)}"
                for n, e in zip(p["nominal"], p["fitted"], strict=True)
            ]
            by_qubit = with_column(by_qubit, title, cells)
    furthest = sorted(
        strings, key=lambda row: -abs(row[2]["value"] - row[1]) / (row[2]["stderr"] or np.inf)
    )
    tables = [_beside_nominal(single), _beside_nominal(furthest[:_NUM_LISTED])]
    notes = [f"{BRACKETS} Method: {document['method']}."]
    if by_qubit[0][1:]:
        tables.append(by_qubit)
        notes.append("Each qubit's cell holds the nominal value, then the fitted one.")
    if furthest[_NUM_LISTED:]:
        notes.append(
            f"Of {len(furthest)} coefficients, the {_NUM_LISTED} furthest from nominal are listed."
        )
    if document["relative_fields"]:
        notes.append(
            "A uniform field has no effect on this quench, so the fields keep their nominal mean."
        )
    notes += unresolved_note((title, entry) for title, _, entry in single + strings)
    plots = {}
    if "couplings" in parameters and not any_terms:
        plots[f"{_PLOTS}:coupling_matrix"] = (
            "The coupling of each pair of qubits: fitted above the diagonal, and nominal below it."
        )
        plots[f"{_PLOTS}:coupling_changes"] = (
            "The fitted coupling of each pair of qubits, less the nominal one."
        )
    return Block("Fitted parameters", [table for table in tables if table[1:]], notes, plots)


def _against_time(document: Document) -> Block:
    curves = document["curves"]
    table = [["Time (s)"], *([f"{time:g}"] for time in document["times"])]
    places = [curves["times"].index(time) for time in document["times"]]
    for key, title in (("entropy", "S2"), ("fidelity", "F")):
        cells = [entry and concise(entry[key]) for entry in curves["measured"]]
        table = with_column(table, f"{title} measured", cells)
        for name in ("nominal", "fitted"):
            table = with_column(table, name, [concise(curves[name][key][at]) for at in places])
    part, whole = (notation.named_qubits(curves["qubits"][key]) for key in ("entropy", "fidelity"))
    captions = {
        "entropy": f"S2 is the Renyi-2 entropy of {part}, in bits.",
        "fidelity": f"F is the overlap of {whole} with their nominal state without noise.",
    }
    if len(curves["qubits"]["fidelity"]) < document["records"][0]["num_qubits"]:
        captions["fidelity"] += " That state is mixed, so even a perfect copy falls below 1."
    plots = {
        f"{_PLOTS}:{key}_curves": f"{text} {bars_note(document)}" for key, text in captions.items()
    }
    notes = [" ".join([*captions.values(), "The measured values rest on no model."])]
    return Block("The models beside the shots", [table], notes, plots)


def _misfits(document: Document) -> Block:
    rows = [[m["label"], f"{m['time']:g}", concise(m["excess"])] for m in document["misfits"]]
    note = (
        "The p-value tests the correlators of one or two qubits, the likelihood, and added terms. "
        "Among hundreds of correlators, the worst lies three standard errors off by chance."
    )
    table = [["Correlator", "Time (s)", "Measured less fitted"], *rows]
    return Block("Correlators that fit worst", [table], [note])


def _beside_nominal(rows: list[tuple[str, float, Document]]) -> Rows:
    cells = [[title, _number(nominal), _value(entry)] for title, nominal, entry in rows]
    return [["Parameter", "Nominal", "Fitted"], *cells]


def _titled(name: str, parameter: Document) -> str:
    return f"{name} ({parameter['unit']})" if parameter["unit"] else name


def _value(entry: Document) -> str:
    return HELD if entry["method"] == HELD else concise(entry)


def _number(value: float) -> str:
    return f"{round(value, 9):z.4g}"
