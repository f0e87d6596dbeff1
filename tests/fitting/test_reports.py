"""A fit's command, page and JSON, and what takes a fit further."""

import json

import numpy as np
import pytest

from qmlcp import InputError, certify_series, fit
from qmlcp.fitting.chain_file import read_chain
from qmlcp.models.datasets import DataRecipe, Dataset, generate
from qmlcp.simulation import IsingChain, evolve
from tests.fitting.support import READOUT, TIMES, measured
from tests.simulation.support import lopsided

NOMINAL = IsingChain([200.0] * 3, 300)
FILE = 'model = "ising"\ncoupling = 200\nfield = 300\nnoise = { measurement_shrink = 0.96 }\n'


@pytest.fixture(scope="module")
def records():
    return measured(IsingChain([200, 240, 200], 300))


@pytest.fixture(scope="module")
def found(records):
    return fit(records, TIMES, NOMINAL, noise=READOUT, free=["couplings", "readout"])


@pytest.fixture
def arguments(records, tmp_path):
    (tmp_path / "chain.toml").write_text(FILE)
    for index, record in enumerate(records):
        record.save(tmp_path / f"{index}.npz")
    return [*sorted(tmp_path.glob("*.npz")), "--chain", tmp_path / "chain.toml"]


def test_the_command_names_the_fault_and_saves_a_page(cli, arguments, tmp_path):
    outputs = ("--json", tmp_path / "fit.json", "--html", tmp_path / "fit.html")
    run = cli("fit", *arguments, "--free", "scale,couplings[1,2]", "--free", "fields", *outputs)
    assert run.status == 0 and "is couplings[1,2]" in run.out
    document = json.loads((tmp_path / "fit.json").read_text())
    fitted = document["parameters"]["couplings[1,2]"]["fitted"]
    assert abs(fitted["value"] - 240) < 4.5 * fitted["stderr"] < 25
    page = (tmp_path / "fit.html").read_text()
    assert page.count("<svg") == page.count('role="img"') == 4
    again = cli("fit", *arguments[:-1], tmp_path / "fit.json", "--free", "none", "--json", "-")
    assert json.loads(again.out)["log_likelihood"] == pytest.approx(document["log_likelihood"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("couplng = 3", ["couplng"]),
        ("field = 3", ["give coupling"]),
        ("coupling = 1\nanisotropy = 2", ["heisenberg"]),
    ],
)
def test_a_bad_chain_file_is_refused(cli, arguments, text, words):
    arguments[-1].write_text(text)
    cli("fit", *arguments).assert_refused("chain.toml", *words)


def test_the_curves_are_those_of_the_models(found):
    curves = found.document["curves"]
    (ideal,), (fitted,) = evolve(NOMINAL, [5e-3]), found.states([5e-3])
    assert curves["fitted"]["entropy"][-1] == pytest.approx(fitted.renyi_entropy([0, 1]), abs=1e-4)
    assert curves["fitted"]["fidelity"][-1] == pytest.approx(fitted.overlap(ideal), abs=1e-4)
    entry = curves["measured"][-1]["fidelity"]
    assert abs(entry["value"] - fitted.overlap(ideal)) < 4.5 * entry["stderr"]


def test_a_series_shows_a_fit_and_keeps_its_verdict(cli, arguments, records, found):
    options = {"targets": evolve(NOMINAL, TIMES), "min_fidelity": 0.5, "model": None}
    plain, fitted = (certify_series(records, fit=own, **options) for own in (None, found))
    assert fitted.document["verdict"] == plain.document["verdict"]
    assert "couplings[1,2]" in fitted.to_html() and "couplings" not in repr(plain)
    assert "is couplings[1,2]" in cli("certify", *arguments, "--free", "couplings").out
    with pytest.raises(InputError, match="own records"):
        certify_series(records[:2], fit=found)


def test_a_fit_is_the_centre_of_a_recipe(found, tmp_path):
    found.to_json(tmp_path / "fit.json")
    (tmp_path / "mine.toml").write_text(
        "num_qubits = 4\nnum_settings = 2\nnum_shots = 2\n"
        '[[classes]]\nname = "same"\nextends = "fit.json"\ntimes = [0.004]\n'
        '[[classes]]\nname = "stronger"\nextends = "fit.json"\ntimes = [0.004]\nscale = 1.5\n'
    )
    generate(DataRecipe.read(tmp_path / "mine.toml"), tmp_path / "data", num_workers=1)
    (shard,) = Dataset(tmp_path / "data")
    assert shard.purities[0, 1] == pytest.approx(found.states([0.004])[0].purity([0, 1]), abs=1e-3)
    assert shard.parameters["couplings"][1] == pytest.approx(1.5 * found.chain.couplings)


def test_recipes_and_chain_files_take_any_terms(tmp_path):
    operator = lopsided(3)
    group = {"name": "any", "terms": operator, "times": [0.004], "initial": "r+0"}
    table = {"num_qubits": 3, "num_settings": 2, "num_shots": 2, "classes": [group]}
    generate(DataRecipe.checked(table), tmp_path / "data", num_workers=1)
    (shard,), (state,) = Dataset(tmp_path / "data"), evolve(operator, [0.004], initial="r+0")
    assert shard.purities[0] == pytest.approx(state.prefix_overlaps(state))
    lines = [f"{label} = {value.real}" for label, value in operator.to_list()]
    (tmp_path / "chain.toml").write_text("\n".join(['initial = "r+0"', "[terms]", *lines]))
    nominal = read_chain(tmp_path / "chain.toml", 3)
    assert nominal.chain.to_qiskit().equiv(operator)
    assert nominal.initial[2] == pytest.approx(np.array([1, 1j]) / 2**0.5)
