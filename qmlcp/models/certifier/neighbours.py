"""A second opinion on a certifier's answers, learned from states outside its family.

The network knows its family alone, and is as sure of a faulty machine as of a sound one. This head
reads what the network said beside model-free statistics of the same shots, and has seen both kinds.
"""

import numpy as np
import torch
from torch import Tensor, nn

from qmlcp.models.certifier.features import NUM_COLLISION_SUMS
from qmlcp.models.certifier.network import Gaussian, Output
from qmlcp.models.certifier.scope import Scope

_WIDTH = 48
_ODDS_SCALE = 3
_NUM_STATISTICS = 2 * NUM_COLLISION_SUMS + 8


def evidence(output: Output, max_settings: int) -> Tensor:
    """(records, N, inputs): all that the head reads. It is told of at most ``max_settings``."""
    features, (mean, spread) = output.features, (part.cpu().numpy() for part in output.entropy)
    _, shots, axes = features.batch
    sums, errors = features.collisions
    sizes = np.arange(1, mean.shape[1] + 1) - features.starts
    # The first sum is 2^k times the purity, of which the network has its own view.
    discrepancy = (sums[..., 0] - 2.0 ** (sizes - mean)) / errors[..., 0]
    columns = [
        mean,
        spread,
        np.log(spread),
        np.arcsinh(discrepancy),
        np.arcsinh(output.foreign.cpu().numpy())[:, None],
        np.log(min(shots.shape[1], max_settings)),
        np.log(shots.mean(1, keepdims=True)),
        axes[:, 0].any(-1),
    ]
    parts = [np.stack(np.broadcast_arrays(*columns), -1), np.arcsinh(sums), np.log(errors)]
    statistics = torch.from_numpy(np.concatenate(parts, -1, dtype=np.float32))
    answers = output.answers[:, None].expand(-1, mean.shape[1], -1)
    return torch.cat([statistics, answers.cpu(), output.tokens.cpu()], -1)


class NeighbourHead(nn.Module):
    """Maps ``evidence`` to S2 of each prefix and to the log-odds of each question.

    Both are corrections to the network's own, and are zero before training.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.num_questions = len(scope.questions)
        self.num_plain = _NUM_STATISTICS + self.num_questions
        size = self.num_plain + scope.architecture.width
        self.register_buffer("centre", torch.zeros(scope.num_qubits, size))
        self.register_buffer("scale", torch.ones(size))
        self.from_statistics = nn.Linear(self.num_plain, _WIDTH)
        self.from_tokens = nn.Linear(scope.architecture.width, _WIDTH, bias=False)
        self.position = nn.Parameter(torch.zeros(scope.num_qubits, _WIDTH))
        self.from_chain = nn.Linear(2 * _WIDTH, _WIDTH)
        self.hidden = nn.Linear(_WIDTH, _WIDTH)
        self.out = nn.Linear(_WIDTH, 2 + 2 * self.num_questions)
        for weight in (self.from_tokens.weight, self.out.weight, self.out.bias):
            nn.init.zeros_(weight)

    def standardise(self, inputs: Tensor) -> None:
        """Take the centre and scale of each input from the training records."""
        self.centre.copy_(inputs.mean(0))
        self.scale.copy_((inputs - self.centre).std((0, 1)) + 1e-3)

    def even_the_odds(self, answers: np.ndarray) -> None:
        """Remove the prior that lies in how often each answer was true in training."""
        prior = np.log((1 + (answers == 1).sum(0)) / (1 + (answers == 0).sum(0)))
        with torch.no_grad():
            self.out.bias[2 + self.num_questions :] -= torch.from_numpy(prior) / _ODDS_SCALE

    def forward(self, inputs: Tensor) -> tuple[Gaussian, Tensor]:
        scaled = (inputs - self.centre) / self.scale
        plain, tokens = scaled[..., : self.num_plain], scaled[..., self.num_plain :]
        sites = nn.functional.gelu(
            self.from_statistics(plain) + self.from_tokens(tokens) + self.position
        )
        chain = self.from_chain(torch.cat([sites.mean(1), sites[:, -1]], -1))
        out = self.out(nn.functional.gelu(self.hidden(sites) + chain[:, None]))
        mean, spread = inputs[..., 0], inputs[..., 1]
        entropy = Gaussian(mean + (spread + 0.1) * out[..., 0], spread * out[..., 1].exp())
        gain, shift = out[..., 2:].mean(1).unflatten(1, (2, self.num_questions)).unbind(1)
        log_odds = inputs[:, 0, _NUM_STATISTICS : self.num_plain]
        return entropy, log_odds * gain.exp() + _ODDS_SCALE * shift
