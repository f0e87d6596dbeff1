import numpy as np
import pytest

from qmlcp.simulation import XYChain, evolve
from tests.service.running import Running

LIMITS = {"upload_mib": 1, "inflated_mib": 8, "measured_bits": 10**6}


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A folder with two records of one state, a CSV file with its settings, and two targets."""
    folder = tmp_path_factory.mktemp("samples")
    (state,) = evolve(XYChain([400.0, 300.0]), [1e-3])
    a = state.measure(num_settings=120, num_shots=60, seed=1)
    a.save(folder / "a.npz")
    state.measure(ensemble=a, num_shots=80, seed=2).save(folder / "b.npz")
    np.savetxt(folder / "shots.csv", a.bits @ [4, 2, 1], fmt="%d", delimiter=",")
    np.save(folder / "unitaries.npy", a.unitaries)
    np.save(folder / "state.npy", state.to_qiskit().data)
    (folder / "ones.qasm").write_text('OPENQASM 2.0; include "qelib1.inc"; qreg q[3]; x q;')
    return folder


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """`qmlcp serve` on a free loopback port, without models."""
    limits = [f"--limit={name}={value}" for name, value in LIMITS.items()]
    with Running(tmp_path_factory.mktemp("service"), "--model=none", *limits) as running:
        yield running
