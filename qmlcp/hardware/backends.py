"""Backends by name."""

import difflib
import os
from pathlib import Path

from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2

from qmlcp import files
from qmlcp.errors import InputError

IDEAL = "aer"


def get_backend(
    name: files.PathLike, *, account: str | None = None, instance: str | None = None
) -> BackendV2:
    """The backend with this name, in any letter case.

    Args:
        name: "aer" for ideal Aer; a built-in device profile ("ion_trap", "superconducting_chain")
            or the path of one; a fake device such as "fake_fez" or "FakeFez"; or an IBM device
            such as "ibm_fez", reached through the account that Qiskit has saved.
        account: which saved IBM account to use, if not the default.
        instance: which of that account's instances to use, if not the default.

    >>> get_backend("ion_trap").num_qubits
    20
    """
    key = os.fspath(name).strip().lower().replace("-", "_")
    is_file = key.endswith(".toml") or len(Path(name).parts) > 1
    if not is_file:
        if key == IDEAL:
            from qiskit_aer import AerSimulator

            backend = AerSimulator()
            backend.name = IDEAL
            return backend
        if key.startswith("fake"):
            return _fake_device(key)
        if key.startswith("ibm_"):
            return ibm_device(key, account, instance)

    from qmlcp.hardware.profiles import profile_backend

    is_file |= Path(name).is_file()
    try:
        return profile_backend(name if is_file else key)
    except InputError as error:
        if is_file:
            raise
        raise InputError(
            f"{error}; other backends are {IDEAL}, a fake device such as fake_fez, "
            "or an IBM device such as ibm_fez"
        ) from error


def _fake_device(name: str) -> BackendV2:
    from qiskit_ibm_runtime import fake_provider

    known = {
        f"fake_{kind.__name__.removeprefix('Fake').removesuffix('V2').lower()}": kind
        for kind in vars(fake_provider).values()
        if isinstance(kind, type) and issubclass(kind, BackendV2)
    }
    name = f"fake_{name.replace('_', '').removeprefix('fake').removesuffix('v2')}"
    if name not in known:
        closest = ", ".join(difflib.get_close_matches(name, known, cutoff=0))
        raise InputError(f"there is no fake device {name}; the closest names are {closest}")
    return known[name]()


def ibm_device(
    name: str, account: str | None, instance: str | None, **choices: object
) -> BackendV2:
    """An IBM device through a saved account. ``choices`` go to the account's ``backend``."""
    import qiskit_ibm_runtime
    from qiskit_ibm_runtime.accounts import AccountNotFoundError

    try:
        service = qiskit_ibm_runtime.QiskitRuntimeService(name=account, instance=instance)
        return service.backend(name, **choices)
    except AccountNotFoundError as error:
        which = "no IBM account is saved" if account is None else f"no account is named {account}"
        raise InputError(
            f"{name}: {which}; save one with QiskitRuntimeService.save_account"
        ) from error
    except QiskitError as error:
        raise InputError(f"{name}: {error.message}") from error
