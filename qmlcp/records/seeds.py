"""One user seed, split so that equal seeds share their settings but never their shots."""

import hashlib
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError, positive_integer
from qmlcp.records import Record, Seed, Settings


def split_seed(seed: Seed, *source: str | bytes) -> tuple[np.random.Generator, np.random.Generator]:
    """Two independent generators: for the settings, and for the shots.

    The first depends on ``seed`` alone. The second also depends on ``source``, which should name
    all that is measured: the state or circuit, and the platform. Shots drawn from one stream of
    random numbers are correlated, and would inflate the overlap of two records.
    """
    if isinstance(seed, np.random.Generator):
        seed = int.from_bytes(seed.bytes(16), "little")
    elif seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InputError(f"seed must be a whole number of at least 0 or a Generator, got {seed!r}")
    root = np.random.SeedSequence(seed)
    digest = hashlib.sha256()
    for part in source:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    shots = np.random.SeedSequence(root.entropy, spawn_key=(int(digest.hexdigest(), 16),))
    return np.random.default_rng(root), np.random.default_rng(shots)


def rounded_bytes(values: ArrayLike) -> bytes:
    """Numbers as a ``source``, without the last bits, in which machines differ.

    >>> rounded_bytes([0.1 + 0.2, -1e-17]) == rounded_bytes([0.3, 0])
    True
    """
    return (np.rint(np.asarray(values, complex) * 2**24) + 0j).astype("<c8").tobytes()


def settings_and_shots(
    ensemble: str | Record,
    num_settings: int | None,
    num_qubits: int,
    seed: Seed,
    *source: str | bytes,
) -> tuple[Settings, np.random.Generator]:
    """The settings of a measurement, and the generator for its shots (see ``split_seed``).

    A Record as ``ensemble`` lends its settings, and ``num_settings`` may then be None. Its shots
    enter the seed, so the new shots are independent of them even for one state and one seed.
    """
    if not isinstance(ensemble, Record):
        for_settings, for_shots = split_seed(seed, *source)
        count = positive_integer(num_settings, "num_settings")
        return Settings.draw(ensemble, count, num_qubits, for_settings), for_shots
    if ensemble.settings is None:
        raise InputError("the record given as ensemble has no unitaries, so they cannot be reused")
    if ensemble.num_qubits != num_qubits:
        raise InputError(
            f"the record given as ensemble has {ensemble.num_qubits} qubits, not {num_qubits}"
        )
    if num_settings not in (None, len(ensemble)):
        raise InputError(
            f"num_settings is {num_settings!r}, but the record given as ensemble has "
            f"{len(ensemble)} settings; leave num_settings out, or pass a slice of the record"
        )
    return ensemble.settings, split_seed(seed, *source, ensemble.shots_digest)[1]
