import numpy as np
import pytest
import torch

from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from qmlcp.models.certifier import kernels
from qmlcp.models.certifier.features import Batch, Features
from qmlcp.models.certifier.network import LTL, Architecture, ShotEncoder
from qmlcp.models.certifier.optimizer import Soap
from qmlcp.records import Record
from tests.models.certifier.twins import random_batch, shot_by_shot, upright_spins


def test_the_lstm_over_prefixes_equals_the_lstm_over_shots_and_so_do_its_gradients():
    torch.manual_seed(0)
    batch, encoder = random_batch(2, 3, 40, 7), ShotEncoder(7, 5)
    fast = encoder(torch.from_numpy(Features(batch, 7, 1).frequencies))
    slow = shot_by_shot(encoder, upright_spins(batch).reshape(6, 40, 7))
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(y.square().sum(), encoder.cell.weight_hh) for y in (fast, slow)
    ]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize(("num_qubits", "window"), [(7, 7), (15, 6)])
def test_pair_moments_follow_their_definition(num_qubits, window):
    batch = random_batch(2, 3, 4000, num_qubits)
    features, spins = Features(batch, window, 1), upright_spins(batch)
    axes = batch.axes * np.sign(batch.axes[..., 2:])
    spins = spins - spins.mean(2, keepdims=True)
    for i in (0, num_qubits // 2, num_qubits - 2):
        covariance = (spins[..., i] * spins[..., i + 1]).mean(-1)
        cross = np.cross(axes[:, :, i], axes[:, :, i + 1])[..., 2]
        np.testing.assert_allclose(features.site[:, :, i, 0], 4 * covariance, atol=1e-3)
        np.testing.assert_allclose(features.site[:, :, i, 4], 10 * covariance * cross, atol=1e-3)


def test_one_feature_is_the_unbiased_purity_of_the_prefix():
    batch = random_batch(1, 5, 30, 6)
    record = Record.from_words(batch.outcomes.reshape(-1, 1), batch.shots[0], 6)
    sizes = np.arange(1, 7)
    purities = setting_overlaps(SpinShots(record), None, (2**sizes - 1).tolist())
    feature = np.sinh(Features(batch, 6, 1).site[0, :, :, -4])
    np.testing.assert_allclose(feature, 2 * (purities - 0.5**sizes), atol=1e-3)


def test_ridge_fits_equal_least_squares():
    rng = np.random.default_rng(0)
    g, c = rng.normal(size=(50, 3)), rng.normal(size=50)
    moments = np.r_[c.mean(), c @ c / 50, c @ g / 50, (g.T @ g / 50)[np.triu_indices(3)]]
    x = np.linalg.solve(g.T @ g / 50 + 0.3 * np.eye(3), c @ g / 50)
    fit = kernels.ridge_fits(np.float32([moments]), np.float32([0.3]))[0]
    np.testing.assert_allclose(fit, [*x, np.mean((c - g @ x) ** 2)], atol=1e-5)


@pytest.mark.parametrize("num_qubits", [2, 10, 20])
def test_outputs_ignore_the_order_of_settings_shots_and_a_pair(num_qubits):
    torch.manual_seed(0)
    network = LTL(Architecture(), num_qubits, 1, 8)
    outcomes, shots, axes = random_batch(2, 5, 9, num_qubits)
    axes[1] = axes[0]
    first = network(Batch(outcomes, shots, axes), pairs=True)
    turned = Batch(outcomes[::-1, ::-1, ::-1].copy(), shots, axes[:, ::-1].copy())
    second = network(turned, pairs=True)
    torch.testing.assert_close(first.entropy.mean, second.entropy.mean.flip(0), atol=1e-4, rtol=0)
    torch.testing.assert_close(first.max_fidelity, second.max_fidelity, atol=1e-4, rtol=0)
    assert (first.entropy.mean[0] != first.entropy.mean[1]).all()


def test_the_optimizer_descends_in_the_eigenbasis_of_its_gradients():
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12)).Q * torch.logspace(-1.5, 0, 12)[:, None]
    truth, weights = torch.randn(12, 5), torch.zeros(12, 5, requires_grad=True)
    optimizer = Soap([weights], lr=0.05, weight_decay=0)
    for _ in range(280):  # the last step refreshes the bases
        optimizer.zero_grad()
        (torch.randn(64, 12) @ mixing @ (weights - truth)).square().mean().backward()
        optimizer.step()
    assert (mixing @ (weights - truth)).norm() < 0.1 * (mixing @ truth).norm()
    state = optimizer.state[weights]
    for side in ("left", "right"):
        gram = state[side].T @ state[f"{side}_gram"] @ state[side]
        assert (gram - gram.diag().diag()).norm() < 1e-4 * gram.norm()
