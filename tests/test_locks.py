"""A second run on an output, or a run on one that cannot be written, is refused at the start."""

import errno
import threading
from pathlib import Path

import pytest

import qmlcp
from qmlcp import InputError
from qmlcp.cli import runs
from qmlcp.hardware import Run
from qmlcp.locks import reserved_folder
from qmlcp.models.datasets import DataRecipe, generate

BELL = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\nh q[0]; cx q[0],q[1];\n'
RECIPE = """
num_qubits = 2
num_settings = 4
num_shots = 4
[[classes]]
name = "a"
num_instances = 1
coupling = {}
times = [0.001]
"""


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bell.qasm").write_text(BELL)


def test_a_second_measurement_leaves_the_first_its_record(cli, monkeypatch):
    execute = Run.execute

    def intrude(run, **options):
        Path("link.npz").symlink_to("bell.npz")
        for name in "bell.npz", "link.npz":
            second = ["measure", "bell.qasm", "-b", "ion_trap", "-o", name, "--overwrite"]
            with monkeypatch.context() as other_process:
                other_process.setattr(runs, "reservations", type(runs.reservations)())
                cli(*second).assert_refused("another run is writing", name)
        Path("link.npz").unlink()
        return execute(run, **options)

    monkeypatch.setattr(Run, "execute", intrude)
    assert cli("measure", "bell.qasm", "--num-settings", 3).status == 0
    assert qmlcp.load("bell.npz").provenance["backend"] == "aer"
    assert sorted(path.name for path in Path().iterdir()) == ["bell.npz", "bell.qasm"]


def test_a_second_recipe_cannot_join_a_data_set_that_has_no_shard_yet():
    for name, coupling in ("a.toml", 400), ("b.toml", 100):
        Path(name).write_text(RECIPE.format(coupling))
    first, second = DataRecipe.read("a.toml"), DataRecipe.read("b.toml")

    def intrude(done, total):
        if not done:
            with pytest.raises(InputError, match="another run is writing out"):
                generate(second, "out", num_workers=1)

    assert generate(first, "out", num_workers=1, progress=intrude).recipe == first


@pytest.mark.parametrize("recipe", ["xy10", "rnn9"])
def test_a_second_training_is_refused_before_it_simulates(recipe, cli):
    with reserved_folder(Path("runs/one")):
        cli("train", recipe, "-o", "runs/one").assert_refused("another run is writing")
    assert [path.name for path in Path().iterdir()] == ["bell.qasm"]


def test_runs_that_share_data_take_turns():
    order = []

    def second():
        with reserved_folder(Path("data"), wait=True):
            order.append("second")

    Path("data").mkdir()
    with reserved_folder(Path("data")):
        (thread := threading.Thread(target=second)).start()
        thread.join(0.2)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


@pytest.mark.parametrize("command", [["measure", "bell.qasm"], ["train", "xy10"]])
def test_an_output_that_cannot_be_written_is_refused_first(command, cli, monkeypatch):
    def read_only(*args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")

    # File modes would not stop the root user.
    monkeypatch.setattr("filelock.FileLock.acquire", read_only)
    monkeypatch.setattr(Run, "execute", pytest.fail)
    cli(*command).assert_refused("cannot be written", "Read-only")
