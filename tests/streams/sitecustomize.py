"""Give every ``default_rng`` another stream, here and in each process that a test starts."""

import os
import sys
from importlib.machinery import PathFinder


def patch(random):
    original, jumps = random.default_rng, int(os.environ["QMLCP_STREAM"])

    def default_rng(seed=None):
        given = isinstance(seed, random.Generator | random.BitGenerator)
        return original(seed if given else random.PCG64(seed).jumped(jumps))

    random.default_rng = default_rng


class OnImport:
    """It waits for NumPy, because some tests check that it is not imported."""

    def find_spec(self, name, path, target=None):
        if name != "numpy.random":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), patch(module))
        return spec


if "QMLCP_STREAM" in os.environ:
    sys.meta_path.insert(0, OnImport())
