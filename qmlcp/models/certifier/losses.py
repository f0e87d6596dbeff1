"""The losses of the heads. ``rows`` marks the records whose labels count."""

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from qmlcp.models.certifier.network import Gaussian


def answer_loss(log_odds: Tensor, answers: np.ndarray, rows: np.ndarray | bool = True) -> Tensor:
    """The cross entropy of the questions, over the records that have an answer."""
    weights = log_odds.new_tensor(~np.isnan(answers) & np.expand_dims(rows, -1))
    truth = log_odds.new_tensor(np.nan_to_num(answers))
    return binary_cross_entropy_with_logits(log_odds, truth, weights, reduction="sum") / len(truth)


def gaussian_loss(head: Gaussian, truth: np.ndarray, rows: np.ndarray) -> Tensor:
    """The negative log-likelihood, each term weighted by its spread.

    Unweighted, it would neglect the hard cases, which make up most of the RMSE (Seitzer et al.,
    arXiv:2203.09168).
    """
    return (
        surprise(head, truth) * head.spread.detach() * head.mean.new_tensor(rows)[:, None]
    ).mean()


def surprise(head: Gaussian, truth: np.ndarray) -> Tensor:
    """(records, N), the negative log-likelihood of each label, but for a constant."""
    mean, spread = head
    return ((mean - mean.new_tensor(truth)) / spread) ** 2 / 2 + spread.log()
