"""The LSTM-Transformer-LSTM (LTL) network of Xiao et al., npj Quantum Information (2022)."""

from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from qmlcp.models.certifier.features import (
    NUM_CROSS_FEATURES,
    NUM_POOLED_FEATURES,
    NUM_SITE_FEATURES,
    Batch,
    Features,
    window_starts,
)
from qmlcp.schema import Table

# A histogram has 2^window entries, so longer chains are read through a sliding window.
_MAX_WHOLE_CHAIN = 12
_SLIDING_WINDOW = 6
_ATTENTION_HEADS = 4


class Architecture(Table):
    """The sizes of a network.

    Attributes:
        statistics: whether it reads the axes and the statistics of ``features`` beside the bits.
            Without them it is the paper's network.
        shot_width: the state of the LSTM over the qubits of a shot.
        setting_width: the embedding of one qubit in one setting.
        summary_width: a perceptron over the statistics of all qubits at once, or 0 for none.
        width: the Transformer and the LSTM after it.
        num_layers: the Transformer's layers.
    """

    statistics: bool = True
    shot_width: int = Field(default=12, ge=2, le=512)
    setting_width: int = Field(default=48, ge=2, le=512)
    summary_width: int = Field(default=0, ge=0, le=512)
    width: int = Field(default=80, ge=4, le=512, multiple_of=_ATTENTION_HEADS)
    num_layers: int = Field(default=2, ge=1, le=12)


class Gaussian(NamedTuple):
    """A head's mean and its standard deviation before calibration, each (records, N)."""

    mean: Tensor
    spread: Tensor


class Output(NamedTuple):
    """What the network says of B records."""

    entropy: Gaussian
    """S2 of each prefix, in bits."""
    answers: Tensor
    """(B, questions), the log-odds of yes."""
    foreign: Tensor
    """(B,), the log-odds of a record from outside the training family."""
    max_fidelity: Gaussian | None
    """F_max of each prefix between records b and b + B / 2, when they are pairs."""
    features: Features
    tokens: Tensor
    """(B, N, width), from which the heads read."""


class ShotEncoder(nn.Module):
    """An LSTM over the qubits of each shot, averaged over the shots.

    Its state after qubit q depends only on bits 0 to q. So it runs once on each of those prefixes,
    whatever the number of shots, and the histogram does the averaging.
    """

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        self.window = window
        self.cell = nn.LSTMCell(1, width)

    def states(self) -> list[Tensor]:
        """For each qubit q, the (2^(q + 1), width) states after all prefixes."""
        hidden = memory = self.cell.bias_hh.new_zeros(1, self.cell.hidden_size)
        states = []
        for qubit in range(self.window):
            spins = hidden.new_tensor([[1.0], [-1.0]]).repeat_interleave(2**qubit, 0)
            hidden, memory = self.cell(spins, (hidden.repeat(2, 1), memory.repeat(2, 1)))
            states.append(hidden)
        return states

    def forward(self, frequencies: Tensor) -> Tensor:
        """(2^window, columns) histograms to (columns, window, width) mean states.

        Each state is standardised by its mean and spread under uniform bits. Unlike a batch norm,
        that does not depend on the number of shots.
        """
        means = []
        for state in reversed(self.states()):
            variance, mean = torch.var_mean(state, 0, correction=0)
            means.append(frequencies.T @ ((state - mean) * (2 * (variance + 1e-6).rsqrt())))
            frequencies = torch.add(*frequencies.chunk(2))
        return torch.stack(means[::-1], 1)


class LTL(nn.Module):
    """Shots -> LSTM -> mean over shots -> mean over settings -> Transformer -> LSTM -> heads.

    The second mean lets one prediction draw on any number of settings, in any order.
    """

    def __init__(
        self, architecture: Architecture, num_qubits: int, num_questions: int, max_settings: int
    ) -> None:
        super().__init__()
        self.statistics, self.max_settings = architecture.statistics, max_settings
        self.window = num_qubits if num_qubits <= _MAX_WHOLE_CHAIN else _SLIDING_WINDOW
        # A qubit's position is its place in its window, so the bulk of a long chain shares one.
        self.starts = window_starts(num_qubits, self.window)
        self.places = np.arange(num_qubits) - self.starts
        inner, width = architecture.setting_width, architecture.width
        sizes = NUM_SITE_FEATURES, NUM_POOLED_FEATURES, NUM_CROSS_FEATURES
        num_site, num_pooled, num_cross = sizes if self.statistics else (0, 0, 0)

        self.shots = ShotEncoder(self.window, architecture.shot_width)
        self.from_shots = nn.Linear(architecture.shot_width, inner, bias=False)
        if self.statistics:
            self.from_site = nn.Linear(num_site, inner, bias=False)
            self.from_pooled = nn.Linear(num_pooled, inner)
        self.site_position = nn.Parameter(0.3 * torch.randn(self.window, inner))
        self.from_setting = nn.Linear(inner, inner)
        self.per_setting = nn.Linear(inner, inner, bias=False)

        self.embed = _perceptron(inner + num_site + num_pooled, width, width)
        self.position = nn.Parameter(0.3 * torch.randn(self.window, width))
        self.summary = None
        if architecture.summary_width and self.statistics:
            hidden = architecture.summary_width
            self.summary = nn.Sequential(
                nn.Linear(num_qubits * num_site, hidden),
                nn.GELU(),
                _perceptron(hidden, hidden, width),
            )
        layer = nn.TransformerEncoderLayer(
            width, _ATTENTION_HEADS, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.transformer = nn.TransformerEncoder(
            layer, architecture.num_layers, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)

        self.gaussian_head = _perceptron(width, width, 2)
        self.answer_head = _perceptron(width, width, num_questions) if num_questions else None
        self.foreign_head = _perceptron(2 * width, width // 2, 1)
        self.compare = nn.Sequential(nn.Linear(2 * width + num_cross, width), nn.GELU())
        self.compare_lstm = nn.LSTM(width, width // 2, batch_first=True)
        self.siamese_head = _perceptron(width + width // 2, width // 2, 2)

    def forward(self, batch: Batch, *, pairs: bool = False) -> Output:
        """Run all heads, and the Siamese one too if the batch is of ``pairs``."""
        features = Features(batch, self.window, self.max_settings)
        encoded = self._encode(features)
        chain = encoded.mean(1)
        mean, spread = self.gaussian_head(encoded).unbind(-1)
        return Output(
            Gaussian(nn.functional.softplus(2 * mean + 1), _spread(spread)),
            chain[:, :0] if self.answer_head is None else 3 * self.answer_head(chain),
            3 * self.foreign_head(torch.cat([chain, encoded.amax(1)], -1))[:, 0],
            self._compare(encoded, features) if pairs else None,
            features,
            encoded,
        )

    def _encode(self, features: Features) -> Tensor:
        """(B, N, width), one token for each qubit."""
        states = self.shots(self._tensor(features.frequencies))
        states = states.view(*features.weights.shape, -1, states.shape[-1])
        if len(self.places) > self.window:
            states = states[:, :, self.starts * self.window + self.places]
        hidden, context, known = self.from_shots(states), self.site_position[self.places], []
        if self.statistics:
            known = [self._tensor(features.mean_site), self._tensor(features.pooled)]
            hidden = hidden + self.from_site(self._tensor(features.site))
            context = context + self.from_pooled(known[1])[:, None]
        hidden = (hidden + context).relu_()
        hidden = (self.per_setting(hidden) + self.from_setting(hidden.mean(2, True))).relu_()
        pooled = self._tensor(features.weights)[:, None] @ hidden.flatten(2)
        pooled = pooled.view(len(hidden), *hidden.shape[2:])

        tokens = self.embed(torch.cat([pooled, *known], -1)) + self.position[self.places]
        if self.summary is not None:
            tokens = tokens + self.summary(known[0].flatten(1))[:, None]
        encoded = self.transformer(tokens)
        return encoded + self.lstm(encoded)[0]

    def _compare(self, encoded: Tensor, features: Features) -> Gaussian:
        """The Siamese head, which gives the same for either order of a pair."""
        first, second = encoded.chunk(2)
        cross = [self._tensor(features.cross)] if self.statistics else []
        both = self.compare(torch.cat([(first + second) / 2, abs(first - second), *cross], -1))
        both = torch.cat([both, self.compare_lstm(both)[0]], -1)
        mean, spread = self.siamese_head(both).unbind(-1)
        return Gaussian((2 * mean).sigmoid(), _spread(spread) / 4)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.position.device)


def _spread(raw: Tensor) -> Tensor:
    return nn.functional.softplus(raw - 0.5) + 4e-3


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
