"""Score a certifier on test instances, beside its baselines on the same shots."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from qmlcp.models.certifier import baselines, sampling, scoring
from qmlcp.models.certifier.calibration import Widths, interpolate
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.foreign import Foreigners, possible_kinds
from qmlcp.models.certifier.model import Model
from qmlcp.models.certifier.recipe import CertifierRecipe, ForeignKind
from qmlcp.models.certifier.sampling import Labels
from qmlcp.models.certifier.scope import Case
from qmlcp.models.certifier.scoring import Guesses, Results, rms
from qmlcp.models.certifier.state_sets import SplitData, StateSet
from qmlcp.models.scores import Scores
from qmlcp.progress import StagedProgress
from qmlcp.records import Record
from qmlcp.states.readout import rotations

# A case is scored on about this many qubits times settings; a point of a sweep on a tenth.
_SITES = 3 * 10**6
_GUARD_SETTINGS = 32
_TIME_BINS = 12


def evaluate(model: Model, data: Path, progress: StagedProgress) -> Scores:
    """Every score of the model, as a table that JSON can hold. See docs/models.md."""
    recipe = CertifierRecipe.checked(model.header.recipe)
    test, validation, training = (
        SplitData(recipe, split, data, progress).sets()
        for split in ("test", "validation", "training")
    )
    cases: list[Scores] = []
    total = len(recipe.cases) + 2
    for case in recipe.cases:
        progress(len(cases), total, "Scoring")
        ridge = _ridge(recipe, model, case, training, validation)
        cases.append(_case(recipe, model, case, test, ridge))
    progress(total - 2, total, "Sweeping")
    sweeps = _sweeps(recipe, model, test)
    progress(total - 1, total, "Testing the guard")
    guard = _guard(recipe, model, test)
    progress(total, total, "Testing the guard")
    return {
        "model": model.name,
        "family": recipe.family,
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "test states": sum(len(states.rows) for states in test),
        "cases": cases,
        "sweeps": sweeps,
        "guard": guard,
        "examples": _examples(recipe, model, test),
        "history": list(model.header.history),
    }


def _draw(
    recipe: CertifierRecipe, sets: Sequence[StateSet], case: Case, sites: int
) -> Iterator[tuple[Batch, Labels]]:
    count = sampling.case_count(recipe, sets, case, sites, per_state=sites // 50_000)
    return sampling.draw_case(recipe, sets, case, count, seed=1)


def _ridge(
    recipe: CertifierRecipe,
    model: Model,
    case: Case,
    training: Sequence[StateSet],
    validation: Sequence[StateSet],
) -> baselines.Ridge:
    case = case.model_copy(update={"settings": min(case.settings, recipe.sampling.max_settings)})
    return baselines.fit_ridge(
        _draw(recipe, training, case, min(_SITES, 40_000 * case.settings * recipe.num_qubits)),
        _draw(recipe, validation, case, _SITES // 20),
        model.network.window,
    )


def _case(
    recipe: CertifierRecipe,
    model: Model,
    case: Case,
    sets: Sequence[StateSet],
    ridge: baselines.Ridge,
) -> Scores:
    window, rng = model.network.window, np.random.default_rng(2)
    size = recipe.num_qubits
    # The textbook estimator takes long over the wide prefixes of a long chain, and resolves none.
    scored, half = size if window == size else size // 2, size // 2 - 1
    textbook, linear = [], []

    def examples() -> Iterator[tuple[Batch, Labels]]:
        for batch, labels in _draw(recipe, sets, case, _SITES):
            linear.append(ridge(baselines.simple_features(batch, window)))
            if case.shots > 1:
                textbook.append(baselines.textbook(batch, scored, recipe.paired))
            yield batch, labels

    results = scoring.run(model.network, examples(), recipe.paired)
    mixed = ((baselines.scrambled(b, rng), y) for b, y in _draw(recipe, sets, case, _SITES // 30))
    control = scoring.run(model.network, mixed, False)
    truth, fitted = results.labels.entropy[:, :scored], np.concatenate(linear)
    errors = {"LTL": results.entropy.errors[:, :scored]}
    if textbook:
        errors["textbook"] = np.concatenate([entropy for entropy, _ in textbook]) - truth
    errors |= {"ridge": fitted[:, :scored] - truth, "mean": ridge.means[:scored] - truth}
    subsets = _subsets(recipe, results.labels)
    calibration = interpolate(model.header.calibration, case)

    scores: Scores = case.model_dump() | {"records": len(truth)}
    entropy = _rmse_table(errors, subsets, scrambled=rms(control.entropy.errors[:, :scored]))
    scores["entropy"] = entropy | {
        "half-chain MAE": {name: float(abs(e[:, half]).mean()) for name, e in errors.items()},
        "half-chain MAE by time": _by_time(errors, half, results.labels.time),
        "coverage": _coverage(results.entropy, calibration.entropy, results),
    }
    if results.max_fidelity is not None and calibration.max_fidelity is not None:
        truth = results.labels.max_fidelity[:, :scored]
        errors = {"LTL": results.max_fidelity.errors[:, :scored], "mean": truth.mean(0) - truth}
        if textbook:
            errors["textbook"] = np.concatenate([pair for _, pair in textbook]) - truth
        scores["max_fidelity"] = _rmse_table(errors, subsets) | {
            "coverage": _coverage(results.max_fidelity, calibration.max_fidelity, results)
        }
    by_ridge = results._replace(log_odds=fitted[:, size:])
    by_mean = results._replace(log_odds=0 * by_ridge.log_odds + ridge.means[size:])
    scores["questions"] = {
        question.yes: _identification(results, index)
        | {"ridge": by_ridge.accuracy(index), "majority": by_mean.accuracy(index)}
        | {"scrambled": control.accuracy(index)}
        | {"by subset": {name: results.accuracy(index, rows) for name, rows in subsets.items()}}
        for index, question in enumerate(recipe.questions)
    }
    return scores


def _subsets(recipe: CertifierRecipe, labels: Labels) -> dict[str, np.ndarray]:
    """All records, and those of each answer to the first question, with and without t = 0."""
    subsets = {"all": np.ones(len(labels.time), bool)}
    for question in recipe.questions[:1]:
        for value, name in enumerate((question.no, question.yes)):
            subsets[name] = labels.answers[:, 0] == value
            subsets[f"{name}, t > 0"] = subsets[name] & (labels.time > 0)
    return {name: rows for name, rows in subsets.items() if rows.any()}


def _rmse_table(
    errors: dict[str, np.ndarray], subsets: dict[str, np.ndarray], **more: float
) -> Scores:
    by_prefix = {
        subset: {name: [rms(column) for column in e[rows].T] for name, e in errors.items()}
        for subset, rows in subsets.items()
        if not subset.endswith("t > 0")
    }
    return {
        "RMSE": {name: rms(e) for name, e in errors.items()} | more,
        "RMSE by prefix": by_prefix,
    }


def _by_time(errors: dict[str, np.ndarray], prefix: int, times: np.ndarray) -> Scores:
    bins = np.digitize(times, np.linspace(times.min(), times.max(), _TIME_BINS + 1)[1:-1])
    groups = [bins == index for index in np.unique(bins)]
    columns = {"time": times} | {name: abs(e[:, prefix]) for name, e in errors.items()}
    return {name: [float(c[rows].mean()) for rows in groups] for name, c in columns.items()}


def _coverage(guesses: Guesses, widths: Widths, results: Results) -> Scores:
    low, high = widths.estimate(guesses.mean, guesses.spread, "").interval(0.95)
    inside = (low <= guesses.truth) & (guesses.truth <= high)
    bands = [float(inside[band].mean()) for band in scoring.noise_bands(results.labels.entropy)]
    return {"overall": float(inside.mean()), "by third of noise": bands}


def _identification(results: Results, index: int) -> Scores:
    """Accuracy, and the paper's two F1 scores. With one answer a record, micro-F1 is accuracy."""
    truth, said = results.labels.answers[:, index], results.log_odds[:, index] > 0
    counts = np.array([[np.sum((truth == a) & (said == b)) for b in (0, 1)] for a in (0, 1)])
    right, actual, predicted = counts.diagonal(), counts.sum(1), counts.sum(0)
    total = max(counts.sum(), 1)
    return {
        "accuracy": results.accuracy(index),
        "micro-F1": float(2 * right.sum() / max((actual + predicted).sum(), 1)),
        "weighted F1": float(actual @ (2 * right / np.maximum(actual + predicted, 1)) / total),
    }


def _sweeps(recipe: CertifierRecipe, model: Model, sets: Sequence[StateSet]) -> Scores:
    """The first case again, with other numbers of settings and of shots."""
    ranges = {"settings": (1, recipe.held_out_settings), "shots": recipe.sampling.shots}
    sweeps: dict[str, list[Scores]] = {}
    for name, ends in ranges.items():
        sweeps[name] = []
        for value in np.unique(np.geomspace(*ends, 6).round().astype(int)).tolist():
            case = recipe.cases[0].model_copy(update={name: value})
            results = scoring.run(model.network, _draw(recipe, sets, case, _SITES // 10), False)
            questions = {q.yes: _identification(results, i) for i, q in enumerate(recipe.questions)}
            sweeps[name].append({name: value, "S2 RMSE": rms(results.entropy.errors)} | questions)
    return dict(sweeps)


def _guard(recipe: CertifierRecipe, model: Model, sets: Sequence[StateSet]) -> Scores:
    """The share of records that are withheld even with the family assumed, by kind."""
    rng = np.random.default_rng(3)
    settings = min(_GUARD_SETTINGS, recipe.held_out_settings)
    case = recipe.cases[0].model_copy(update={"settings": settings})
    unitaries = recipe.unitaries[0]
    count = min(100, 2 * sum(len(states.rows) for states in sets))
    kinds = possible_kinds(get_args(ForeignKind), recipe.num_qubits)
    kinds = [kind for kind in kinds if unitaries or kind != "wrong unitaries"]
    foreigners = Foreigners(kinds, recipe.num_qubits, (settings, case.shots), count, 10**9)

    def withheld(number: int, kind: ForeignKind | None = None) -> float:
        batch, _ = sampling.draw(recipe, sets, number, settings, case.shots, rng)
        batch = batch if kind is None else foreigners.like(batch, kind, rng)
        records = (as_record(batch, row, unitaries) for row in range(number))
        return float(
            np.mean([not model.predict(record, assume="family").in_domain for record in records])
        )

    rates = {kind: withheld(count, kind) for kind in kinds}
    return {"settings": settings, "shots": case.shots, "in family": withheld(4 * count)} | {
        "seen in training": {k: v for k, v in rates.items() if k in recipe.sampling.foreign},
        "never seen": {k: v for k, v in rates.items() if k not in recipe.sampling.foreign},
    }


def as_record(batch: Batch, row: int, unitaries: bool) -> Record:
    """One record of a batch."""
    words, axes = batch.outcomes[row].reshape(-1, 1), batch.axes[row]
    matrices = rotations(axes) if unitaries else None
    return Record.from_words(words, batch.shots[row], axes.shape[1], matrices)


def _examples(recipe: CertifierRecipe, model: Model, sets: Sequence[StateSet]) -> list[Scores]:
    """Three test states of the first data set, early to late, each read from all its settings."""
    sizes = {"settings": recipe.held_out_settings, "shots": recipe.sampling.shots[1]}
    case = recipe.cases[0].model_copy(update=sizes)
    examples = sampling.draw_case(recipe, sets[:1], case, 64, seed=4)
    results = scoring.run(model.network, examples, recipe.paired)
    times, heads = results.labels.time, {"entropy": results.entropy}
    heads |= {} if results.max_fidelity is None else {"max_fidelity": results.max_fidelity}

    def example(row: int) -> Scores:
        return {"time": float(times[row])} | {
            name: {"LTL": head.mean[row].tolist(), "truth": head.truth[row].tolist()}
            for name, head in heads.items()
        }

    rows = [int(abs(times - part * times.max()).argmin()) for part in (0, 0.3, 0.5)]
    return [example(row) for row in dict.fromkeys(rows)]
