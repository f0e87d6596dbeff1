"""The compiled loop that finds Pauli strings among Pauli settings."""

import numpy as np

from qmlcp.jit import njit


@njit(cache=True)
def pauli_readings(
    codes: np.ndarray, starts: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The setting, the string and the sign of every case in which a setting measures a string."""
    most = len(codes) * (len(starts) - 1)
    settings, strings, signs = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    components, count = np.empty(3 * codes.shape[1], np.int8), 0
    for setting in range(len(codes)):
        components[:] = 0
        for q in range(codes.shape[1]):
            components[3 * q + codes[setting, q] % 3] = 1 if codes[setting, q] < 3 else -1
        for string in range(len(starts) - 1):
            sign = 1
            for i in range(starts[string], starts[string + 1]):
                sign *= components[factors[i]]
            settings[count], strings[count], signs[count] = setting, string, sign
            count += sign != 0
    return settings[:count], strings[:count], signs[:count]
