import os
import subprocess
import sys

SCRIPT = """
from qmlcp import Record, purity
print(purity(Record([[[0], [0]]] * 9)).value)
"""


def test_kernels_run_where_numba_can_keep_no_cache(tmp_path):
    """Permissions do not bind every user, so numba is left only a folder that cannot be made."""
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=os.environ | nowhere, capture_output=True, text=True)
    assert done.stdout.strip() == "2.0", done.stderr
