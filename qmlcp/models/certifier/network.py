"""The LSTM-Transformer-LSTM (LTL) network of Xiao et al., npj Quantum Information (2022)."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from qmlcp.models.certifier.features import Batch, extract
from qmlcp.schema import Table

_ATTENTION_HEADS = 4


class Architecture(Table):
    """The sizes of a network.

    Attributes:
        num_qubits: the width of its records. Histograms have 2^N entries, hence the limit.
        max_settings: the most settings that it pools in training.
        shot_width: the state of the LSTM over the qubits of a shot.
        setting_width: the embedding of one setting.
        width: the Transformer and the LSTM after it.
        num_layers: the Transformer's layers.
    """

    num_qubits: int = Field(ge=2, le=12)
    max_settings: int = Field(default=64, ge=1)
    shot_width: int = Field(default=16, ge=2, le=512)
    setting_width: int = Field(default=64, ge=2, le=512)
    width: int = Field(default=96, ge=4, le=512, multiple_of=_ATTENTION_HEADS)
    num_layers: int = Field(default=2, ge=1, le=12)


class Output(NamedTuple):
    """What the network says of B records of N qubits."""

    entropy: Tensor
    """(B, N), the Gaussian head's mean for S2 of each prefix, in bits."""
    spread: Tensor
    """(B, N), its standard deviation, before calibration."""
    disordered: Tensor
    """(B,), the log-odds of a disordered chain."""
    foreign: Tensor
    """(B,), the log-odds of a record from outside the training family."""
    asymmetry: Tensor
    """(B,), as in ``Features``."""


class ShotEncoder(nn.Module):
    """An LSTM over the qubits of each shot, averaged over the shots.

    Its state after qubit q depends only on bits 0 to q. So it runs once on each of those prefixes,
    whatever the number of shots, and the histogram does the averaging.
    """

    def __init__(self, num_qubits: int, width: int) -> None:
        super().__init__()
        self.num_qubits = num_qubits
        self.cell = nn.LSTMCell(1, width)

    def forward(self, frequencies: Tensor) -> Tensor:
        """(..., 2^N) histograms to (..., N, width) mean states."""
        hidden = memory = frequencies.new_zeros(1, self.cell.hidden_size)
        states = []
        for qubit in range(self.num_qubits):
            spins = frequencies.new_tensor([[1.0], [-1.0]]).repeat_interleave(2**qubit, 0)
            hidden, memory = self.cell(spins, (hidden.repeat(2, 1), memory.repeat(2, 1)))
            states.append(hidden)
        means = []
        for state in reversed(states):
            means.append(frequencies @ state)
            frequencies = frequencies.unflatten(-1, (2, -1)).sum(-2)
        return torch.stack(means[::-1], -2)


class LTL(nn.Module):
    """Shots -> LSTM -> mean over shots -> mean over settings -> Transformer -> LSTM -> heads.

    Beyond the paper, statistics from ``features`` join each of the two means, and the second
    mean lets one prediction draw on any number of settings, in any order.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        num_qubits, width = architecture.num_qubits, architecture.width
        inner = architecture.setting_width
        sizes = extract(Batch(torch.ones(1, 1, 2**num_qubits), torch.ones(1, 1, num_qubits, 3)), 1)

        self.shots = ShotEncoder(num_qubits, architecture.shot_width)
        self.from_shots = nn.Sequential(
            nn.LayerNorm(architecture.shot_width), nn.Linear(architecture.shot_width, inner)
        )
        self.from_site = nn.Linear(sizes.site.shape[-1], inner)
        self.from_setting = nn.Linear(sizes.setting.shape[-1], inner)
        self.site_position = nn.Parameter(0.1 * torch.randn(num_qubits, inner))
        self.per_setting = nn.Sequential(nn.ReLU(), nn.Linear(inner, inner), nn.ReLU())

        self.embed = _perceptron(inner + sizes.pooled.shape[-1], 2 * width, width)
        self.position = nn.Parameter(0.1 * torch.randn(num_qubits, width))
        layer = nn.TransformerEncoderLayer(
            width, _ATTENTION_HEADS, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.transformer = nn.TransformerEncoder(
            layer, architecture.num_layers, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.gaussian_head = _perceptron(width, width, 2)
        self.class_head = _perceptron(width, width, 2)

    def forward(self, batch: Batch) -> Output:
        features = extract(batch, self.architecture.max_settings)
        settings = self.per_setting(
            self.from_shots(self.shots(features.frequencies))
            + self.from_site(features.site)
            + (self.from_setting(features.setting)[:, :, None] + self.site_position)
        )
        tokens = self.embed(torch.cat([settings.mean(1), features.pooled], -1)) + self.position
        encoded = self.transformer(tokens)
        encoded = encoded + self.lstm(encoded)[0]
        entropy, spread = self.gaussian_head(encoded).unbind(-1)
        disordered, foreign = self.class_head(encoded.mean(1)).unbind(-1)
        spread = nn.functional.softplus(spread) + 1e-3
        return Output(entropy, spread, disordered, foreign, features.asymmetry)


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
