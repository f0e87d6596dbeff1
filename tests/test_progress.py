"""The line of progress shows on a terminal alone, and makes way for everything else."""

import io
import sys
import threading

import numpy as np
import pytest

import qmlcp
from qmlcp import progress
from qmlcp.cli.terminal import say
from qmlcp.jit import njit
from qmlcp.simulation import XYChain, evolve

ERASE = "\x1b[2K"


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def shows(self, *words):
        with self.changed:
            return self.changed.wait_for(lambda: all(w in self.getvalue() for w in words), 60)


@pytest.fixture
def open_terminal(monkeypatch):
    """pytest puts its own streams back after the fixtures, so the test has to open it."""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_FRAME_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    return lambda: monkeypatch.setattr(sys, "stderr", Terminal()) or sys.stderr


def drawing():
    return progress._line._thread is not None


def test_the_line_names_the_innermost_task_and_counts_the_outermost(open_terminal, capsys):
    terminal = open_terminal()
    with progress.task("Outer"):
        for item in progress.counted(range(4)):
            with progress.task("Inner [bold]") as report:
                report(9, 10)
                assert item != 1 or terminal.shows("Inner [bold]", "25%")
    assert "90%" not in terminal.getvalue() and terminal.getvalue().endswith(ERASE)
    assert sys.stderr is terminal and not drawing() and capsys.readouterr().out == ""


def test_the_line_makes_way_for_output_and_ends_with_an_error(open_terminal):
    terminal = open_terminal()
    with pytest.raises(KeyboardInterrupt), progress.task("Busy"):
        assert terminal.shows("Busy")
        say("A message", err=True)
        assert f"{ERASE}A message\n" in terminal.getvalue() and drawing()
        raise KeyboardInterrupt
    assert sys.stderr is terminal and not drawing()


def test_nothing_is_drawn_in_a_pipe_in_a_worker_or_beside_a_callback(open_terminal, monkeypatch):
    with progress.task("Piped"):
        assert not drawing()
    open_terminal()
    with progress.task("Reported", print) as report, progress.task("Inner"):
        assert report is print and not drawing()
    monkeypatch.setattr("multiprocessing.parent_process", object)
    with progress.task("In a worker"):
        assert not drawing()


def test_certifying_and_compiling_are_tasks(monkeypatch):
    (state,) = evolve(XYChain([400.0]), [1e-3])
    record, begun, kind = state.measure(num_settings=20, num_shots=20, seed=1), [], progress._Task
    monkeypatch.setattr(progress, "_Task", lambda text: begun.append(text) or kind(text))
    qmlcp.certify(record)
    assert begun[0] == "Certifying" and "Estimating purities" in begun

    def kernel(values):
        return values[0]

    begun.clear()
    kernel.__module__ = "qmlcp.progress"
    assert njit()(kernel)(np.ones(1)) == 1 and begun == ["Compiling, on first use only"]


@pytest.mark.slow
def test_warming_up_compiles_the_kernels_of_each_main_job(cli):
    from qmlcp.design.observables import growth
    from qmlcp.estimators import kernels
    from qmlcp.states import mpo, tiles

    assert vars(cli("warmup")) == {"status": 0, "out": "", "err": ""}
    for kernel in (growth._grow, kernels.copy_rows, mpo._measure, tiles._apply):
        assert kernel.signatures
