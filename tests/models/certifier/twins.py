"""Slow, obvious versions of what the certifier computes quickly."""

import numpy as np
import torch

from qmlcp.models.certifier.features import Batch
from qmlcp.records import Settings


def random_batch(count, num_settings, num_shots, num_qubits, seed=0):
    """Correlated, biased bits with random axes."""
    rng = np.random.default_rng(seed)
    shape = (count, num_settings, num_shots, num_qubits)
    bits = np.cumsum(rng.random(shape) < np.linspace(0.35, 0.1, num_qubits), -1) % 2
    outcomes = (bits @ (1 << np.arange(num_qubits))).astype(np.uint64)
    axes = Settings.draw("cue", count * num_settings, num_qubits, rng).axes
    axes = axes.reshape(count, num_settings, num_qubits, 3).astype(np.float32)
    return Batch(outcomes, np.full(shape[:2], num_shots), axes)


def upright_spins(batch):
    """(records, settings, shots, qubits), along axes turned to point up."""
    bits = batch.outcomes[..., None].astype(int) >> np.arange(batch.axes.shape[2]) & 1
    return (1 - 2 * bits) * np.where(batch.axes[:, :, None, :, 2] < 0, -1, 1)


def shot_by_shot(encoder, spins):
    """``ShotEncoder`` on (settings, shots, qubits) spins, with torch's LSTM run on every shot."""
    lstm = torch.nn.LSTM(1, encoder.cell.hidden_size, batch_first=True)
    weights = {f"{name}_l0": tensor for name, tensor in encoder.cell.named_parameters()}
    inputs = torch.as_tensor(spins, dtype=torch.float32).flatten(0, 1)[..., None]
    states = torch.func.functional_call(lstm, weights, (inputs,))[0]
    means = states.unflatten(0, spins.shape[:2]).mean(1)
    moments = [torch.var_mean(state, 0, correction=0) for state in encoder.states()]
    variance, centre = (torch.stack(column) for column in zip(*moments, strict=True))
    return 2 * (means - centre) / (variance + 1e-6).sqrt()
