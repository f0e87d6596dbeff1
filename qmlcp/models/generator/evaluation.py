"""Scoring a generator by exact shadow norms, beside the direct search and random Cliffords."""

from pathlib import Path

import numpy as np

from qmlcp import files
from qmlcp.design.gates import pruned
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import clifford_alpha, shadow_norms
from qmlcp.models.generator import figures
from qmlcp.models.generator.figures import Scores
from qmlcp.models.generator.model import Generator, load_generator
from qmlcp.models.generator.recipe import scored_supports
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
    scores = {"recipe": generator.recipe.model_dump(mode="json"), **by_size(generator, progress)}
    drawn = {"sizes": figures.sizes(scores["sizes"]), "training": figures.training(generator)}
    if generator.recipe.num_qubits >= 8:
        scores["colour_code"] = colour_code(generator)
        drawn["colour-code"] = figures.colour_code(scores["colour_code"])
    for label, figure in drawn.items():
        with files.atomic_write(folder / f"{Path(name_or_path).stem}-{label}.png") as file:
            figure.savefig(file, format="png", dpi=110)
    return scores


def by_size(generator: Generator, progress: StagedProgress) -> Scores:
    """Norms and scalings at each size of support, and pooled over the trained and unseen sizes."""
    recipe = generator.recipe
    supports = scored_supports(recipe.num_qubits)
    sizes = supports.sum(1)
    searched, sampled = [], []
    for row, support in enumerate(supports):
        searched.append(search_circuit(support, recipe.depth))
        sampled.append(generator.write([support], _BEST_OF, seed=row)[0])
        progress(row + 1, len(supports), "Scoring")
    circuits = {
        "greedy": generator.write(supports),
        f"best_of_{_BEST_OF}": np.array(sampled),
        "search": np.array(searched),
    }
    norms = {method: shadow_norms(gates, supports) for method, gates in circuits.items()}

    def summary(chosen: np.ndarray) -> Scores:
        return {"supports": int(chosen.sum())} | {
            method: {
                "mean_norm": float(values[chosen].mean()),
                "mean_alpha": float((values ** (1 / sizes))[chosen].mean()),
                "least_alpha": float((values ** (1 / sizes))[chosen].min()),
            }
            for method, values in norms.items()
        }

    trained = np.isin(sizes, recipe.sizes)
    rows = [
        {"size": size, "trained": size in recipe.sizes, "clifford_alpha": clifford_alpha(size)}
        | summary(sizes == size)
        for size in range(2, recipe.num_qubits + 1)
    ]
    pools = {"trained": trained, "unseen": ~trained}
    return {name: summary(chosen) for name, chosen in pools.items() if chosen.any()} | {
        "sizes": rows
    }


def colour_code(generator: Generator) -> list[Scores]:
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
    rows = []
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
