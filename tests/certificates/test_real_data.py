import json

import numpy as np
import pytest

from qmlcp.report.notation import concise
from qmlcp.simulation import XYChain, evolve
from tests.certificates.samples import strict


@pytest.mark.parametrize(
    ("time", "fidelity"), [(0, "0.685(64)"), (1, "0.742(35)"), (3, "0.679(20)"), (5, "0.627(17)")]
)
def test_the_ion_trap_certificates_match_the_published_figures(
    cli, brydges, tmp_path, time, fidelity
):
    published = json.loads((brydges / "published.json").read_text())[f"{time}ms"]
    chain = XYChain(json.loads((brydges / "theory.json").read_text())["couplings"])
    (state,) = evolve(chain, [time * 1e-3])
    np.save(tmp_path / "target.npy", state.to_qiskit().data)
    file = brydges / f"unitaries_10_T_{time}_flr_1.mat"
    document = strict(cli("certify", file, "--target", tmp_path / "target.npy", "--json", "-").out)
    for name in ("purity", "entropy"):
        entries = [row[name] for row in document["subsystems"]]
        assert [e["value"] for e in entries] == pytest.approx(published[name], abs=1e-6)
        errors = published[f"{name}_stderr"]
        assert [e["stderr"] for e in entries] == pytest.approx(errors, abs=1e-6)
    assert concise(document["target"]["fidelity"]) == fidelity
    assert document["model"]["in_domain"]
    assert all("entropy_learned" in row for row in document["subsystems"])
