import numpy as np
import pytest

from qmlcp import Estimate
from tests.records.samples import refused


def test_the_default_interval_is_normal():
    estimate = Estimate(np.float32(1), 0.5, "test")
    assert type(estimate.value) is float
    assert estimate.resolved is True
    assert estimate.interval() == pytest.approx((1 - 0.97998, 1 + 0.97998), abs=1e-5)
    with refused("0.95", "95"):
        estimate.interval(95)


@pytest.mark.parametrize("stderr", [0.1, np.inf])
def test_a_value_that_does_not_exist_has_no_finite_interval(stderr):
    estimate = Estimate(np.inf, stderr, "test", "too few shots")
    assert estimate.interval() == (-np.inf, np.inf)
    assert repr(estimate) == "<Estimate unresolved: too few shots (test)>"


def test_entries_keep_their_reason_and_bounds():
    values = np.array([1.0, 2.0, 3.0])
    estimate = Estimate(
        values, 0.1, "test", ["", "wide", ""], bounds=lambda level: (values - level, values + 2)
    )
    assert estimate.resolved.tolist() == [True, False, True]
    assert "1 unresolved" in repr(estimate)
    assert (estimate[1].value, estimate[1].stderr, estimate[1].reason) == (2, 0.1, "wide")
    assert estimate[1:][1].interval(0.5) == (2.5, 5)
