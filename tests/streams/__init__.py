"""A test's instance is a constant. Its shots are a sample, which ``make streams`` varies."""

import os

import numpy as np
import pytest

stored_stream = pytest.mark.skipif(
    "QMLCP_STREAM" in os.environ, reason="it compares with shots that were stored"
)


def fixed(seed):
    """Random numbers for the state or operator that a test was written for. Never for shots."""
    return np.random.Generator(np.random.PCG64(seed))
