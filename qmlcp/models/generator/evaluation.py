"""Scoring a generator by exact shadow norms, beside the direct search and random Cliffords."""

from pathlib import Path

import numpy as np

from qmlcp import files
from qmlcp.design.gates import pruned
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import clifford_alpha, shadow_norms
from qmlcp.models.generator import figures
from qmlcp.models.generator.figures import LogicalOperator
from qmlcp.models.generator.model import Generator, load_generator
from qmlcp.models.generator.recipe import scored_supports
from qmlcp.models.scores import Scores, write_figures
from qmlcp.progress import StagedProgress

COLOUR_CODE = {
    "X1": (0, 1, 2, 3),
    "X2": (0, 1, 4, 5),
    "X3": (0, 2, 4, 6),
    "Z1": (0, 4),
    "Z2": (0, 2),
    "Z3": (0, 1),
}
"""The logical operators of the [[8,3,2]] code. A qubit's bits give its corner of a cube."""

_BEST_OF = 64
_CODE_BEST_OF = 4096


def evaluate(name_or_path: files.PathLike, folder: Path, progress: StagedProgress) -> Scores:
    """A generator's scores, as JSON can hold them. The paper's Figs. 3 and 4 go to ``folder``."""
    generator = load_generator(name_or_path)
    folder.mkdir(parents=True, exist_ok=True)
    recipe, supports = generator.recipe, scored_supports(generator.recipe.num_qubits)
    sizes, alphas = supports.sum(1), _alphas(generator, supports, progress)
    scores = {"recipe": recipe.model_dump(mode="json"), **_by_size(sizes, alphas, recipe.sizes)}
    drawn = {
        "sizes": figures.sizes(sizes, alphas, recipe.sizes),
        "training": figures.training(generator),
    }
    if recipe.num_qubits >= 8:
        scores["colour_code"] = operators = colour_code(generator)
        drawn["colour-code"] = figures.colour_code(operators)
    name = Path(name_or_path).stem
    write_figures({f"{name}-{label}": figure for label, figure in drawn.items()}, folder)
    return scores


def _alphas(
    generator: Generator, supports: np.ndarray, progress: StagedProgress
) -> dict[str, np.ndarray]:
    """The scaling of each support, by each method of finding its circuit."""
    searched, sampled = [], []
    for row, support in enumerate(supports):
        searched.append(search_circuit(support, generator.recipe.depth))
        sampled.append(generator.write([support], _BEST_OF, seed=row)[0])
        progress(row + 1, len(supports), "Scoring")
    circuits = {
        "greedy": generator.write(supports),
        f"best_of_{_BEST_OF}": np.array(sampled),
        "search": np.array(searched),
    }
    roots = 1 / supports.sum(1)
    return {method: shadow_norms(gates, supports) ** roots for method, gates in circuits.items()}


def _by_size(sizes: np.ndarray, alphas: dict[str, np.ndarray], trained: tuple[int, ...]) -> Scores:
    """Norms and scalings at each size of support, and pooled over the trained and unseen sizes."""

    def summary(chosen: np.ndarray) -> Scores:
        return {"supports": int(chosen.sum())} | {
            method: {
                "mean_norm": float((values**sizes)[chosen].mean()),
                "mean_alpha": float(values[chosen].mean()),
                "least_alpha": float(values[chosen].min()),
            }
            for method, values in alphas.items()
        }

    rows = [
        {"size": size, "trained": size in trained, "clifford_alpha": clifford_alpha(size)}
        | summary(sizes == size)
        for size in np.unique(sizes).tolist()
    ]
    pools = {"trained": np.isin(sizes, trained), "unseen": ~np.isin(sizes, trained)}
    pooled: Scores = {name: summary(chosen) for name, chosen in pools.items() if chosen.any()}
    return pooled | {"sizes": rows}


def colour_code(generator: Generator) -> list[LogicalOperator]:
    """Each logical operator's scaling and best circuit, with the code on the first eight qubits.

    An untrained generator gets as many samples, to show what the sampling alone achieves.
    """
    recipe = generator.recipe
    methods = {
        "greedy": (generator, 1),
        f"best_of_{_BEST_OF}": (generator, _BEST_OF),
        f"best_of_{_CODE_BEST_OF}": (generator, _CODE_BEST_OF),
        f"untrained_best_of_{_CODE_BEST_OF}": (Generator.untrained(recipe), _CODE_BEST_OF),
    }
    rows: list[LogicalOperator] = []
    for operator, qubits in COLOUR_CODE.items():
        support = np.isin(np.arange(recipe.num_qubits), qubits)
        circuits = np.array([g.write([support], best_of)[0] for g, best_of in methods.values()])
        alphas = shadow_norms(circuits, support) ** (1 / len(qubits))
        best = alphas[:-1].round(9).argmin()
        rows.append(
            {
                "operator": operator,
                "support": list(qubits),
                "clifford_alpha": clifford_alpha(len(qubits)),
                "alpha": dict(zip(methods, alphas.tolist(), strict=True)),
                "best": list(methods)[best],
                "layers": ["".join(map(str, layer)) for layer in pruned(circuits[best], support)],
            }
        )
    return rows
