"""What a report says and in which order, whether it goes to a terminal or a page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qmlcp.report import notation
from qmlcp.report.document import Document, best, chosen_row, judged_fidelity, plotted_row
from qmlcp.report.notation import concise, printable, qubit_ranges

Table = list[list[str]]
"""A header and its rows."""

_VARIANTS = {
    "": "raw",
    "_with_theory": "with theory",
    "_corrected": "corrected",
    "_learned": "learned",
    "_target": "target",
}

# More columns than this may not fit a terminal of 80 characters.
_MAX_COLUMNS = 5

_BRACKETS = "In brackets is the standard error of the last digits."
_NO_VERDICT = "A learned number never decides a verdict, and is not corrected for readout errors."


@dataclass(frozen=True)
class Section:
    """A heading with plots, tables and notes.

    ``plots`` gives the captions of functions in ``report.plots``. A terminal leaves them out.
    """

    title: str
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """A whole report. ``outcome`` is the verdict's, or None if no question was asked."""

    title: str
    subtitle: str
    outcome: str | None
    summary: str
    warnings: list[str]
    sections: list[Section]
    provenance: list[tuple[str, str]]


def arrange(document: Document) -> Layout:
    """The layout of a certificate, a comparison or a series."""
    kinds = {"certificate": _certificate, "comparison": _comparison, "series": _series}
    title, subtitle, summary, sections, records = kinds[document["format"].split(".")[1]](document)
    verdict = document["verdict"] or {"outcome": None, "summary": summary}
    provenance = [
        (f"{printable(label)}: {name}" if len(records) > 1 else name, value)
        for label, record in records
        for name, value in _provenance(record)
    ]
    return Layout(
        title,
        subtitle,
        verdict["outcome"],
        verdict["summary"],
        [printable(warning) for warning in document["warnings"]],
        [section for section in sections if section],
        [*provenance, ("certified by", f"qmlcp {document['qmlcp_version']}")],
    )


_Parts = tuple[str, str, str, list[Section | None], list[tuple[str, Document]]]
"""The title, subtitle, summary for want of a verdict, sections, and records by label."""


def _certificate(document: Document) -> _Parts:
    row, label = chosen_row(document), document["label"]
    purity = best(row, "purity")
    summary = (
        f"The purity of {notation.named_qubits(row['qubits'])} is {concise(purity)}, and the "
        f"Renyi-2 entropy in bits is {concise(best(row, 'entropy'))} ({purity['method']})."
    )
    known = [each for each in document["subsystems"] if best(each, "entropy")["resolved"]]
    if known and not purity["resolved"]:
        widest = max(known, key=lambda each: len(each["qubits"]))
        summary += (
            f" The widest resolved is {notation.named_qubits(widest['qubits'])}, with an entropy "
            f"of {concise(best(widest, 'entropy'))}."
        )
    if document["target"]:
        name = "The fidelity" if document["target"]["pure"] else "F_max"
        summary += f" {name} to the target is {concise(judged_fidelity(document))}."
    return (
        "Certificate" + ("" if label is None else f": {printable(label)}"),
        notation.size(document["record"]),
        summary,
        [_subsystems(document), _fidelity(document), _model(document), _checks(document)],
        [(label, document["record"])],
    )


def _subsystems(document: Document) -> Section:
    rows, pairs = document["subsystems"], document["mutual_information"]
    names = [[qubit_ranges(row["qubits"])] for row in rows]
    entropy = _variant_table(["Qubits"], names, rows, "entropy", "S2")
    both = _variant_table(entropy[0], entropy[1:], rows, "purity", "Purity")
    tables = [both]
    if len(both[0]) > _MAX_COLUMNS:
        tables = [entropy, _variant_table(["Qubits"], names, rows, "purity", "Purity")]
    notes = [f"S2 is the Renyi-2 entropy in bits. {_BRACKETS}", *_methods(rows, "entropy")]
    notes += _unresolved(
        (f"S2 of {notation.named_qubits(row['qubits'])}", best(row, "entropy")) for row in rows
    )
    plots = {"entropy_profile": f"Entropy along the chain. {_bars(document)}"}
    if pairs:
        plots["mutual_information"] = _map_caption(pairs, document["record"]["num_qubits"])
    return Section("Entropy and purity", [*map(_without_long_runs, tables)], notes, plots)


def _fidelity(document: Document) -> Section | None:
    target = document["target"]
    if not target:
        return None
    key, title = ("fidelity", "Fidelity") if target["pure"] else ("max_fidelity", "F_max")
    entries = {name: target[key + end] for end, name in _VARIANTS.items() if key + end in target}
    table = [["", title, f"{notation.percent(document['confidence'])} interval"]]
    table += [[name, concise(entry), notation.interval(entry)] for name, entry in entries.items()]
    notes = _methods([target], key) + _unresolved([(title, judged_fidelity(document))])
    if not target["pure"]:
        overlaps = [target.get("fidelity" + end) for end in _VARIANTS if key + end in target]
        table = _with_column(table, "Tr(rho sigma)", [e and concise(e) for e in overlaps])
        notes.append("The target is mixed, so only F_max is 1 for a perfect copy.")
    return Section(
        f"Against the target, on {notation.named_qubits(document['qubits'])}", [table], notes
    )


def _model(document: Document) -> Section | None:
    model = document["model"]
    if not model:
        return None
    if not model["in_domain"]:
        return Section("Learned model", notes=[_withheld(model)])
    chances = ", ".join(
        f"{printable(name)} {notation.chance(p)}" for name, p in model["probabilities"].items()
    )
    note = f"{printable(model['name'])} gives these probabilities for the chain: {chances}."
    return Section("Learned model", notes=[note] * bool(chances) + [_NO_VERDICT])


def _checks(document: Document) -> Section:
    drift = document["drift"]
    captions = {
        "convergence": f"The estimates from the first so many settings. {_bars(document)}",
        "drift": "The second half of the run against the first, on each qubit and its neighbour.",
    }
    plots = {name: caption for name, caption in captions.items() if document[name]}
    note = "The settings are too few to check for drift."
    if drift:
        note = (
            f"{'The device drifted' if drift['detected'] else 'No drift was found'} between the "
            f"halves of the run (permutation test, p = {drift['p_value']:.2g}). Of "
            f"{len(drift['scores'])} quantities, {drift['quantity']} changed the most clearly, by "
            f"{concise(drift['change'])}."
        )
    return Section("Checks on the run", notes=[note], plots=plots)


def _comparison(document: Document) -> _Parts:
    records, pairs = document["records"], document["pairs"]
    labels = [printable(record["label"]) for record in records]
    names = [" and ".join(labels[i] for i in pair["records"]) for pair in pairs]
    judged = [best(pair, "max_fidelity") for pair in pairs]
    table = _variant_table(["Records"], [[name] for name in names], pairs, "max_fidelity", "F_max")
    kind = "Corrected " if "max_fidelity_corrected" in pairs[0] else "Raw "
    level = f"{kind}{notation.percent(document['confidence'])} interval"
    table = _with_column(table, level, [notation.interval(entry) for entry in judged])
    table = _with_column(table, "Verdict", [pair["outcome"] for pair in pairs])
    notes = [f"F_max is 1 for equal states and 0 for orthogonal ones. {_BRACKETS}"]
    notes += _methods(pairs, "max_fidelity") + _unresolved(zip(names, judged, strict=True))
    notes += _withheld_of(zip(names, pairs, strict=True))
    purities = [["Record", "Purity", "Size"]] + [
        [label, concise(record["purity"]), notation.size(record)]
        for label, record in zip(labels, records, strict=True)
    ]
    methods = [record["purity"]["method"] for record in records]
    said = [f"Purity: {methods[0]}."]
    if len(set(methods)) > 1:
        said = [f"Purity of {label}: {m}." for label, m in zip(labels, methods, strict=True)]
    caption = f"{kind}F_max of each pair. Unresolved pairs are grey."
    known = [i for i, entry in enumerate(judged) if entry["resolved"]]
    lowest = min(known, key=lambda i: judged[i]["value"], default=0)
    return (
        f"Comparison of {len(records)} records",
        notation.named_qubits(document["qubits"]),
        f"F_max between {names[lowest]} is {concise(judged[lowest])} ({judged[lowest]['method']})."
        + " That is the lowest resolved." * (len(known) > 1),
        [
            Section("Cross-platform fidelity", [table], notes, {"fidelity_matrix": caption}),
            Section("Records", [purities], said),
        ],
        [(record["label"], record) for record in records],
    )


def _series(document: Document) -> _Parts:
    certificates, times = document["certificates"], document["times"]
    labels = [printable(certificate["label"]) for certificate in certificates]
    rows = [plotted_row(certificate) for certificate in certificates]
    names = _with_column(
        [["Record"], *([label] for label in labels)],
        "Time (s)",
        [f"{time:g}" for time in times or []],
    )
    part, whole = (notation.named_qubits(d["qubits"]) for d in (rows[0], certificates[0]))
    notes = [f"S2 is the Renyi-2 entropy in bits. {_BRACKETS}", *_methods(rows, "entropy")]
    entropies = [best(row, "entropy") for row in rows]
    notes += _unresolved(zip(labels, entropies, strict=True))
    notes += _withheld_of(zip(labels, certificates, strict=True))
    entropy = _variant_table(names[0], names[1:], rows, "entropy", "S2")

    purities = [best(chosen_row(certificate), "purity") for certificate in certificates]
    fidelities = [judged_fidelity(certificate) for certificate in certificates]
    outcomes = [c["verdict"] and c["verdict"]["outcome"] for c in certificates]
    table = _with_column(names, "Purity", [concise(entry) for entry in purities])
    table = _with_column(table, "Fidelity", [entry and concise(entry) for entry in fidelities])
    level = f"{notation.percent(document['confidence'])} interval"
    table = _with_column(table, level, [entry and notation.interval(entry) for entry in fidelities])
    methods = [f"Purity: {entry['method']}." for entry in purities]
    methods += [f"Fidelity: {entry['method']}." for entry in fidelities if entry]
    if any(c["target"] and not c["target"]["pure"] for c in certificates):
        methods.append("Where the target is mixed, the fidelity is F_max.")
    entropy_plots = {
        "entropy_series": f"Entropy of {part}. {_bars(document)}",
        "entropy_profiles": "Entropy along the chain in each record, with every correction.",
    }
    plots = {"purity_series": f"Purity of {whole}. {_bars(document)}"}
    if any(fidelities):
        plots["fidelity_series"] = "Fidelity to each record's target."
    return (
        f"Series of {notation.count(len(certificates), 'record')}",
        "; ".join(dict.fromkeys(notation.size(c["record"]) for c in certificates)),
        f"The Renyi-2 entropy of {part}, in bits, is {concise(entropies[0])} in the first record "
        f"and {concise(entropies[-1])} in the last.",
        [
            Section(f"Entropy of {part}", [entropy], notes, entropy_plots),
            Section(
                f"Purity{' and fidelity' * any(fidelities)} of {whole}",
                [_with_column(table, "Verdict", outcomes)],
                list(dict.fromkeys(methods)),
                plots,
            ),
        ],
        [(certificate["label"], certificate["record"]) for certificate in certificates],
    )


def _variant_table(
    heading: list[str], names: list[list[str]], rows: list[Document], key: str, title: str
) -> Table:
    """A column for each variant of ``key`` that any row has."""
    table = [heading, *names]
    for suffix, name in _VARIANTS.items():
        cells = [concise(row[key + suffix]) if key + suffix in row else None for row in rows]
        table = _with_column(table, name if suffix else f"{title}, {name}", cells)
    return table


def _with_column(table: Table, title: str, cells: list) -> Table:
    """The table with one more column, unless every cell of that is missing."""
    if not any(cells):
        return table
    return [[*row, cell or ""] for row, cell in zip(table, [title, *cells], strict=True)]


def _without_long_runs(table: Table) -> Table:
    """A wide record ends in a long run of unresolved rows; its first and last will do."""
    said = [[cell for cell in row[1:] if "(" in cell] for row in table[1:]]
    kept = table[:1]
    for index, row in enumerate(table[1:]):
        if index in (0, len(said) - 1) or any(said[index - 1 : index + 2]):
            kept.append(row)
        elif kept[-1][0] != "...":
            kept.append(["...", *[""] * (len(row) - 1)])
    return kept


def _bars(document: Document) -> str:
    level = notation.percent(document["confidence"])
    return f"Bars and bands are {level} intervals; unresolved values are left out."


def _map_caption(pairs: list[Document], num_qubits: int) -> str:
    mapped = 1 + pairs[-1]["qubits"][1]
    errors = [pair["stderr"] for pair in pairs if pair["resolved"]]
    return (
        "Renyi-2 mutual information of each pair"
        + f" among the first {mapped} qubits" * (mapped < num_qubits)
        + f" ({pairs[0]['method']})."
        + f" Standard errors are at most {max(errors, default=0):.2g}." * bool(errors)
        + " Unresolved pairs are grey." * (len(errors) < len(pairs))
    )


def _methods(rows: list[Document], key: str) -> list[str]:
    notes = [
        f"{name.capitalize()}: {printable(row[key + suffix]['method']).removesuffix(f', {name}')}."
        for suffix, name in _VARIANTS.items()
        for row in rows
        if isinstance(row.get(key + suffix), dict)
    ]
    return list(dict.fromkeys(notes))


def _unresolved(entries: Iterable[tuple[str, Document]]) -> list[str]:
    """Why the first unresolved entry is so."""
    notes = [f"{name} is unresolved: {e['reason']}." for name, e in entries if not e["resolved"]]
    return notes[:1]


def _withheld(model: Document, subject: str = "") -> str:
    return printable(f"{model['name']} withholds its predictions{subject}: {model['reason']}.")


def _withheld_of(parts: Iterable[tuple[str, Document]]) -> list[str]:
    models = [(name, part["model"]) for name, part in parts if part["model"]]
    notes = [_withheld(model, f" for {name}") for name, model in models if not model["in_domain"]]
    return notes + [_NO_VERDICT] * (len(notes) < len(models))


def _provenance(record: Document) -> Iterator[tuple[str, str]]:
    for name, value in record["provenance"].items():
        if value is not None:
            yield printable(name).replace("_", " "), printable(value)
    if record["calibration_settings"]:
        yield "calibration", notation.count(record["calibration_settings"], "setting")
    yield "SHA-256 of the shots", record["sha256"]
