import errno
import os
import signal
import subprocess
import sys
import time

import pytest

from qmlcp.errors import InputError
from qmlcp.models.datasets import DataRecipe, Dataset, generate
from tests.models.datasets.support import contents

RECIPE = """
num_qubits = 5
num_settings = 16
num_shots = 20
ensemble = "both"
noise = { flip_rate = { uniform = [0, 5] }, measurement_shrink = 0.98 }

[[classes]]
name = "disordered"
num_instances = 12
coupling = 400
alpha = 1.2
disorder = 3
times = { uniform = [0, 0.01], count = 40 }
"""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "small.toml"
    path.write_text(RECIPE)
    return path


@pytest.fixture(scope="module")
def expected(recipe):
    assert len(generate(DataRecipe.read(recipe), recipe.parent / "data", num_workers=1)) == 12
    return contents(recipe.parent / "data")


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("shard-*")}


def test_two_workers_killed_and_resumed_by_one_give_the_same_data(recipe, expected, tmp_path, cli):
    command = ["dataset", str(recipe), "-o", str(tmp_path)]
    main = "from qmlcp.cli.main import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", main, *command, "--workers", "2"], stdout=subprocess.PIPE
    ) as process:
        while len(stamps(tmp_path)) < 3:
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
        # The workers hold this pipe too, so it ends only once they have followed their parent.
        process.communicate(timeout=120)
    finished = stamps(tmp_path)
    with pytest.raises(InputError, match="of its 12 shards"):
        Dataset(tmp_path)
    assert len(Dataset(tmp_path, partial=True)) == len(finished)
    (tmp_path / ".shard-0000011.npz.0a0a0a0a.part").write_bytes(b"half a shard")
    outcome = cli(*command, "--workers", 1)
    assert (outcome.status, "12 shards" in outcome.out) == (0, True)
    assert contents(tmp_path) == expected
    assert stamps(tmp_path).items() > finished.items()
    assert not list(tmp_path.glob(".*"))


def test_a_cluster_that_loses_a_worker_gives_the_same_data(recipe, expected, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]

        def kill_one(done, total):
            if total / 6 <= done < total / 2:
                workers[0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            address = cluster.scheduler_address
            generate(DataRecipe.read(recipe), tmp_path, scheduler=address, progress=kill_one)
            assert [worker.poll() for worker in workers] == [-signal.SIGKILL, None]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert contents(tmp_path) == expected


def test_a_full_disk_leaves_the_finished_shards(recipe, expected, tmp_path, cli, monkeypatch):
    def full_after_two_shards(descriptor):
        if len(stamps(tmp_path)) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command = ("dataset", recipe, "-o", tmp_path, "--workers", 1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_two_shards)
        outcome = cli(*command)
    assert outcome.status == 2
    assert "shard-0000002.npz: No space left on device" in outcome.err
    assert contents(tmp_path) == dict(list(expected.items())[:2])
    assert len(list(tmp_path.iterdir())) == 3
    assert cli(*command).status == 0
    assert contents(tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("seed = 1" + RECIPE, "another recipe"),
        (RECIPE.replace("disorder =", "disordre ="), "disordre"),
        (RECIPE + "[", "TOML"),
        ('kind = "certifier"\n[data]' + RECIPE, "qmlcp train"),
    ],
    ids=["other", "misspelt", "not TOML", "training"],
)
def test_a_bad_recipe_leaves_the_finished_shards(recipe, expected, tmp_path, cli, text, word):
    (tmp_path / "bad.toml").write_text(text)
    cli("dataset", tmp_path / "bad.toml", "-o", recipe.parent / "data").assert_refused(word)
    assert contents(recipe.parent / "data") == expected
    assert len(Dataset(recipe.parent / "data")) == 12
