"""A model's scores as text, and a certifier's as the figures of Xiao et al. (2022)."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qmlcp.models.scores import write_figures
from qmlcp.report.document import Document

_HEADS = {"entropy": "S2", "max_fidelity": "F_max"}
_STYLES = {"LTL": "o-", "textbook": "s--", "ridge": "^:", "mean": "x:"}


def summary(name: str, scores: Document) -> str:
    """The main scores of one certifier, a line each."""
    lines = [f"{name}: {scores['family']}, on {scores['test states']:,} test states"]
    for case in scores["cases"]:
        lines.append(f"{_title(case)}, {case['records']:,} records")
        lines.append(f"  half-chain S2 MAE: {_listed(case['entropy']['half-chain MAE'])}")
        for head, symbol in _HEADS.items():
            if head in case:
                overall, bands = case[head]["coverage"].values()
                lines.append(f"  {symbol} RMSE: {_listed(case[head]['RMSE'])}")
                lines.append(
                    f"  {symbol} 95% intervals cover {overall:.1%}, and {min(bands):.1%} in the "
                    "worst third of noise"
                )
        for answer, values in case["questions"].items():
            shares = {key: value for key, value in values.items() if isinstance(value, float)}
            lines.append(f"  {answer}? {_listed(shares, '.1%')}")
    guard = scores["guard"]
    lines.append(f"Withheld at {guard['settings']} settings: {guard['in family']:.1%} in family")
    for kinds in ("seen in training", "never seen"):
        lines.append(f"  {kinds}: {_listed(guard[kinds], '.0%') or 'none'}")
    return "\n".join(lines)


def generator_summary(name: str, scores: Document) -> str:
    """The main scores of one circuit generator."""
    lines = [f"{name}: a generator of shadow circuits"]
    for sizes in ("trained", "unseen"):
        if table := scores.get(sizes):
            lines.append(f"{sizes.capitalize()} sizes, {table['supports']} supports")
            methods = {key: row for key, row in table.items() if isinstance(row, Mapping)}
            for score in ("mean_norm", "mean_alpha"):
                values = {key: row[score] for key, row in methods.items()}
                lines.append(f"  {score}: {_listed(values)}".replace("_", " "))
    return "\n".join(lines)


def save_figures(models: Mapping[str, Document], folder: Path) -> None:
    """Write the figures of each model, and one that lays their training curves over each other."""
    figures = {"training": _training(models)} if models else {}
    for name, scores in models.items():
        figures |= {
            f"{name}-sweeps": _sweeps(scores),
            f"{name}-prefixes": _prefixes(scores),
            f"{name}-examples": _examples(scores),
            f"{name}-times": _times(scores),
        }
    write_figures(figures, folder)


def _training(models: Mapping[str, Document]) -> Figure:
    """Fig. 2a, b, d, e; with two models, pre-training against training from scratch."""
    keys = dict.fromkeys(key for scores in models.values() for key in scores["history"][0])
    del keys["step"]
    figure, axes = _panels(len(keys))
    for key, ax in zip(keys, axes, strict=False):
        for name, scores in models.items():
            rows = [row for row in scores["history"] if key in row]
            ax.plot([row["step"] for row in rows], [row[key] for row in rows], ".-", label=name)
        _label(ax, "step", key)
    return figure


def _sweeps(scores: Document) -> Figure:
    """Fig. 2c, f."""
    answers = list(scores["cases"][0]["questions"])
    figure, axes = _panels(4 if answers else 2)
    for name, rows in scores["sweeps"].items():
        sizes = [row[name] for row in rows]
        ax = next(axes)
        ax.semilogx(sizes, [row["S2 RMSE"] for row in rows], "o-", label="LTL")
        _label(ax, name, "S2 RMSE (bits)")
        if answers:
            ax = next(axes)
            for answer in answers:
                for score, style in (("micro-F1", "o-"), ("weighted F1", "x--")):
                    values = [row[answer][score] for row in rows]
                    ax.semilogx(sizes, values, style, label=f"{answer}, {score}")
            _label(ax, name, "F1")
    return figure


def _prefixes(scores: Document) -> Figure:
    """Figs. 3 and 4."""
    case = scores["cases"][0]
    tables = {
        f"{symbol} RMSE, {subset}": errors
        for head, symbol in _HEADS.items()
        for subset, errors in case.get(head, {}).get("RMSE by prefix", {}).items()
    }
    figure, axes = _panels(len(tables), _title(case))
    for (name, errors), ax in zip(tables.items(), axes, strict=False):
        for method, values in errors.items():
            ax.plot(range(1, len(values) + 1), values, _STYLES[method], label=method)
        _label(ax, "first k qubits", name)
    return figure


def _examples(scores: Document) -> Figure:
    """Fig. 5."""
    heads = [head for head in _HEADS if head in scores["examples"][0]]
    figure, axes = _panels(len(heads), "LTL (points) and truth (lines)")
    for head, ax in zip(heads, axes, strict=False):
        for example in scores["examples"]:
            sizes = range(1, len(example[head]["truth"]) + 1)
            (line,) = ax.plot(sizes, example[head]["truth"], label=f"t = {example['time']:.2g} s")
            ax.plot(sizes, example[head]["LTL"], "o", color=line.get_color())
        _label(ax, "first k qubits", _HEADS[head])
    return figure


def _times(scores: Document) -> Figure:
    """Fig. 6."""
    figure, axes = _panels(len(scores["cases"]))
    for case, ax in zip(scores["cases"], axes, strict=False):
        columns = dict(case["entropy"]["half-chain MAE by time"])
        times = columns.pop("time")
        for method, values in columns.items():
            ax.semilogy(times, values, _STYLES[method], label=method)
        ax.set_title(_title(case), fontsize="medium")
        _label(ax, "time (s)", "half-chain S2 MAE (bits)")
    return figure


def _panels(count: int, title: str = "") -> tuple[Figure, Iterator[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(4.2 * columns, 3.3 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, (figure.add_subplot(rows, columns, index + 1) for index in range(count))


def _label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x)
    ax.set_ylabel(y, parse_math=False)
    for text in ax.legend(frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)


def _title(case: Document) -> str:
    kind = "with" if case["unitaries"] else "without"
    return f"{case['settings']} x {case['shots']} {kind} unitaries"


def _listed(values: Mapping[str, float], style: str = ".3f") -> str:
    return ", ".join(f"{name} {value:{style}}" for name, value in values.items())
