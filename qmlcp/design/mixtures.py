"""Mixtures of circuits, weighted by linear programming to minimise the worst shadow norm."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qmlcp.design.circuits import Circuit, Pinned
from qmlcp.design.pinning import Annealer, best_blocks, side_by_side
from qmlcp.design.supports import Support, masks_of

_FEW = 64
_ROUNDS, _PATIENCE = 60, 10
# The solver works to 1e-7, so a circuit's rate counts up to this multiple of the hardest one.
_RANGE = 1e4


class Mixture(NamedTuple):
    """Circuits with their probabilities, and the least rate that they give any support."""

    circuits: list[Circuit]
    probabilities: np.ndarray
    worst: float


class CircuitPool:
    """Candidate circuits, each with its rate on every support: 1 over its noisy shadow norm."""

    def __init__(
        self, supports: tuple[Support, ...], num_qubits: int, error_rates: np.ndarray | None
    ) -> None:
        self.masks = masks_of(supports, num_qubits)
        self._supports, self._error_rates = supports, error_rates
        self._circuits: list[Circuit] = []
        self._rates: list[np.ndarray] = []

    def add(self, circuit: Circuit) -> None:
        """Offer one more circuit."""
        self._circuits.append(circuit)
        self._rates.append(_rates(circuit, self.masks, self._error_rates))

    def add_pinned(self, depth: int) -> None:
        """Offer each support's best pinned circuit, then shared ones, by column generation."""
        width = self.masks.shape[1]
        own = [best_blocks(support, depth, self._error_rates) for support in self._supports]
        alone = [Pinned(blocks, width) for blocks in own]
        pairs = zip(alone, self.masks[:, None], strict=True)
        limits = np.concatenate([_rates(c, mask, self._error_rates) for c, mask in pairs])
        for blocks in side_by_side(self._supports, own)[:_FEW]:
            self.add(Pinned(blocks, width))
        best = np.max(self._rates, axis=0)
        for index, circuit in enumerate(alone):
            if best[index] < limits.min() / len(own):
                self.add(circuit)
                best = np.maximum(best, self._rates[-1])
        if len(own) == 1 or not any(own):
            return
        annealer = Annealer(self.masks, own, depth, self._error_rates)
        history: list[float] = []
        for turn in range(_ROUNDS):
            table, unit = self._table()
            probabilities, duals = _maximin(table)
            reached = unit * (table @ probabilities)
            history.append(reached.min())
            stalled = turn >= _PATIENCE and history[-1] < 1.001 * history[-1 - _PATIENCE]
            if stalled or history[-1] > limits.min() * (1 - 1e-9):
                return
            # The duals price only a few supports. Prices that are high wherever the last few
            # circuits did badly find the ones that serve many.
            recent = reached + np.sum(self._rates[len(self._rates) - min(turn, 4) :], axis=0)
            smooth = (recent.min() / recent) ** 2
            prices = (0, 1, 30)[turn % 3] * duals + smooth / smooth.sum()
            # No support is worth more to the mixture than a fair multiple of the hardest.
            prices *= np.minimum(_RANGE * unit / limits, 1)
            worth = prices * limits
            self.add(annealer.circuit(prices, (worth**2).sum() / worth.sum()))

    def mixture(self) -> Mixture:
        """The best mixture. Among equals, it favours the other supports, then fewer gates."""
        table, unit = self._table()
        gates = np.array([circuit.native_gates for circuit in self._circuits])
        if len(table) == 1:
            chosen = np.where(table[0] > table.max() * (1 - 1e-9), gates, np.inf).argmin()
            return Mixture([self._circuits[chosen]], np.ones(1), unit * table[0, chosen])
        from scipy.optimize import linprog

        worst = (table @ _maximin(table)[0]).min()
        merit = (table / table.max(axis=1, keepdims=True)).sum(axis=0) - 1e-4 * gates
        floor = np.full(len(table), worst * (1 - 1e-12))
        shares = linprog(-merit, -table, -floor, np.ones((1, len(gates))), [1]).x
        kept = np.flatnonzero(shares > 1e-7 * worst)
        kept = kept[np.argsort(-shares[kept].round(9), kind="stable")]
        circuits = [self._circuits[index] for index in kept]
        return Mixture(circuits, shares[kept] / shares[kept].sum(), unit * worst)

    def _table(self) -> tuple[np.ndarray, float]:
        """(supports, circuits) of rates, and their unit: the best rate of the hardest support."""
        rates = np.transpose(self._rates)
        unit = rates.max(axis=1).min()
        return np.minimum(rates / unit, _RANGE), unit


def _rates(circuit: Circuit, masks: np.ndarray, error_rates: np.ndarray | None) -> np.ndarray:
    weights = circuit.weights(masks)
    if error_rates is None:
        return weights
    return circuit.weights(masks, error_rates) ** 2 / np.where(weights > 0, weights, 1)


def _maximin(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The p that maximises the least entry of ``table @ p``, and the dual price of each row."""
    from scipy.optimize import linprog

    # With x = p / (that least entry), this is the covering problem: least sum(x), table @ x >= 1.
    result = linprog(np.ones(table.shape[1]), -table, -np.ones(len(table)))
    return result.x / result.fun, np.maximum(-result.ineqlin.marginals, 0) / result.fun
