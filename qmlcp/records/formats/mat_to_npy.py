"""The script that ``matfile`` runs: a .mat file in; its names, then each variable, out as npy."""

import io
import os
import sys
from contextlib import suppress


def main(inflated_bytes: int) -> None:
    """Convert standard input, in memory that is bounded by its size once inflated."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A damaged shape can ask for any number of cells. Not every system can bound memory.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (2**30 + 8 * inflated_bytes,) * 2)
    import numpy as np
    from scipy.io import loadmat

    loaded = loadmat(io.BytesIO(sys.stdin.buffer.read()))
    names = [name for name in loaded if not name.startswith("__")]
    np.save(output := io.BytesIO(), names)
    for name in names:
        array = np.asarray(loaded[name])
        with suppress(ValueError):  # The cells differ in shape.
            array = np.array(array.tolist()) if array.dtype == object else array
        np.save(output, array if array.dtype.kind in "biufc" else "")
    sys.stdout.buffer.write(output.getbuffer())


if __name__ == "__main__":
    main(int(sys.argv[1]))
