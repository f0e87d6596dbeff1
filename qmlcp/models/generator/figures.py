"""Figs. 2, 3 and 4 of Wu et al., from measured results."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypedDict

import numpy as np
from matplotlib.figure import Figure

from qmlcp.design.dictionary import VERTICES, DictionaryStudy
from qmlcp.design.gates import ISWAP, SWAP
from qmlcp.design.weights import clifford_alpha
from qmlcp.models.generator.model import Generator

_MARKS = {SWAP: ("SWAP", "C0x-"), ISWAP: ("iSWAP", "C1o-")}


class LogicalOperator(TypedDict):
    """One operator's ``alpha`` by each method, and the ``layers`` of the ``best`` method."""

    operator: str
    support: list[int]
    clifford_alpha: float
    alpha: dict[str, float]
    best: str
    layers: list[str]


def dictionary(studies: Sequence[DictionaryStudy]) -> Figure:
    """Fig. 2: the scaling under Adam, and where the gates end in the allowed region."""
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for study in studies:
        (line,) = left.plot(study.alphas.mean(1), label=f"k = {study.size}")
        left.axhline(clifford_alpha(study.size), color=line.get_color(), linestyle="--")
    left.set(
        xlabel="Adam step", ylabel="mean alpha", title="Dashed: random Clifford", xscale="symlog"
    )
    left.set_xlim(0)
    left.legend()
    # The region's rim: the powers of SWAP, then the straight edges from vertex to vertex.
    t = np.linspace(0, 1, 50)[:, None]
    powers = (1 + 3 * np.hstack([1 - t, t]) ** 2) / 4
    edges = np.linspace(list(VERTICES.values())[1:], np.roll([*VERTICES.values()], -1, 0)[1:], 20)
    right.fill(*-np.log2(np.vstack([powers, *edges.swapaxes(0, 1)])).T, color="0.9")
    for boundary, label, style in ((True, "boundary", "C3o"), (False, "bulk", "C0s")):
        gates = np.vstack([s.purities[:, s.boundary == boundary].reshape(-1, 2) for s in studies])
        right.plot(*-np.log2(gates).T, style, label=label, markerfacecolor="none")
    for name, vertex in VERTICES.items():
        right.annotate(name, -np.log2(vertex), xytext=(6, 6), textcoords="offset points")
    right.set(xlabel="S_AC (bits)", ylabel="S_AD (bits)", xlim=(-0.1, 2.4), ylim=(-0.1, 2.25))
    right.legend(loc="lower left")
    return figure


def training(generator: Generator) -> Figure:
    """Fig. 3a: the greedy circuits' mean scaling during training, at each size."""
    figure = Figure((6, 3.8), layout="constrained")
    ax = figure.subplots()
    steps, *curves = generator.history.T
    for size, curve in enumerate(curves, start=2):
        ax.plot(steps, curve, "-" if size in generator.recipe.sizes else "--", label=f"k = {size}")
    ax.axhline(2.28, color="0.5", linestyle=":", label="shallow\nClifford")
    ax.set(xlabel="step", ylabel="mean alpha, greedy", title="Solid: trained sizes; dashed: unseen")
    ax.set_ylim(1.95, 3.05)
    figure.legend(loc="outside right center")
    return figure


def sizes(
    support_sizes: np.ndarray, alphas: Mapping[str, np.ndarray], trained: Collection[int]
) -> Figure:
    """Fig. 3b: each method's least and mean scaling at each size, beside random Clifford's."""
    figure = Figure((9, 3.8), layout="constrained")
    k = np.unique(support_sizes).tolist()
    pools: dict[str, Callable[[np.ndarray], float]] = {"least": np.min, "mean": np.mean}
    for ax, (score, pool) in zip(figure.subplots(1, 2), pools.items(), strict=True):
        ax.plot(k, [clifford_alpha(size) for size in k], "C3", label="random Clifford")
        for (method, values), style in zip(alphas.items(), ("o-", "s--", "x:"), strict=True):
            pooled = [pool(values[support_sizes == size]) for size in k]
            ax.plot(k, pooled, style, label=method.replace("_", " "), markerfacecolor="none")
        ax.set_xticks(k, [f"{size}{'' if size in trained else '*'}" for size in k])
        ax.set(xlabel="size k (*: unseen in training)", ylabel=f"{score} alpha")
    figure.axes[0].legend()
    return figure


def colour_code(rows: Sequence[LogicalOperator]) -> Figure:
    """Fig. 4: the best circuit written for each logical operator. Squares mark its support."""
    figure = Figure((10, 5.5), layout="constrained")
    for ax, row in zip(figure.subplots(2, 3).flat, rows, strict=True):
        gates = np.array([list(layer) for layer in row["layers"]], int)
        qubits = range(max(8, gates.shape[-1] + 1))
        ax.hlines(qubits, -1, len(gates), color="0.8", zorder=0)
        ax.plot([-1] * len(row["support"]), row["support"], "ks")
        for layer, bond in np.argwhere(gates):
            ax.plot([layer] * 2, [bond, bond + 1], _MARKS[gates[layer, bond]][1])
        found = f"alpha = {row['alpha'][row['best']]:.3f} ({row['best'].replace('_', ' ')})"
        ax.set(title=f"{row['operator']}: {found}", xticks=[], yticks=qubits)
        ax.invert_yaxis()
    handles = [ax.plot([], [], style, label=label)[0] for label, style in _MARKS.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure
