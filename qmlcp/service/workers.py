"""The processes that read uploads and certify them.

No count of shots bounds the cost of every file or circuit, and only a process can be stopped in the
middle of its work. So the server itself never opens an upload.
"""

import gc
import logging
import multiprocessing
import queue
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.service.form import Job
from qmlcp.service.limits import MIB, Limits, Refusal, too_large

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.02
_FAILED = "the service failed on this request; its log has the cause"


class Workers:
    """Warm processes that take one job at a time.

    Attributes:
        models: the number of qubits of each loaded model, by name.
    """

    def __init__(self, models: Sequence[files.PathLike], limits: Limits) -> None:
        self._all = [_Worker(models, limits) for _ in range(limits.workers)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        try:
            for worker in self._all:
                self.models = worker.ready()
                self._idle.put(worker)
        except BaseException:
            self.close()
            raise

    def run(self, job: Job) -> bytes:
        """Wait for a free worker, and return its answer or raise its ``Refusal``."""
        worker = self._idle.get()
        try:
            return worker.run(job)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """End every process."""
        for worker in self._all:
            worker.stop()


class _Worker:
    _models: dict[str, int] | None

    def __init__(self, models: Sequence[files.PathLike], limits: Limits) -> None:
        self._choices, self._limits = models, limits
        self._start()

    def ready(self) -> dict[str, int]:
        """Wait until the process has loaded its models, and return their widths."""
        if self._models is None:
            self._models = self._receive()
        return self._models

    def run(self, job: Job) -> bytes:
        try:
            self.ready()
            self._pipe.send(job)
            if (excess := self._watch()) is None:
                return self._receive()
        except (EOFError, OSError, InputError, psutil.Error) as error:
            logger.error("a worker was lost, with exit code %s: %r", self._process.exitcode, error)
            refusal = Refusal(500, _FAILED)
        else:
            refusal = too_large(f"the work passed the limit of {excess}")
        self.stop()
        self._start()
        raise refusal

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._models = None
        arguments = (theirs, self._choices, self._limits)
        self._process = context.Process(target=_work, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def _receive(self) -> Any:
        if isinstance(message := self._pipe.recv(), Exception):
            raise message
        return message

    def _watch(self) -> str | None:
        """Wait for the answer, or return the limit that the work passes first."""
        limits, process = self._limits, psutil.Process(self._process.pid)
        deadline = time.monotonic() + limits.work_seconds
        most = process.memory_info().rss + limits.memory_mib * MIB
        while not self._pipe.poll(_WATCH_SECONDS):
            if time.monotonic() > deadline:
                return f"{limits.work_seconds:g} s"
            if process.memory_info().rss > most:
                return f"{limits.memory_mib:g} MiB of memory"
        return None


def _work(pipe: Connection, choices: Sequence[files.PathLike], limits: Limits) -> None:
    # Ctrl-C reaches the whole process group, but the server first finishes what it has accepted.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from threadpoolctl import threadpool_limits

    from qmlcp.service import jobs

    try:
        models = jobs.load_models(choices)
    except (InputError, OSError) as error:
        return pipe.send(error)
    jobs.warm_up(models)
    threadpool_limits(1)
    gc.freeze()  # so that no request waits for a search of the libraries' own objects
    with suppress(EOFError, ConnectionError):  # The server has gone.
        pipe.send({name: model.num_qubits for name, model in models.items()})
        while True:
            job = pipe.recv()
            reply: bytes | Refusal
            try:
                reply = jobs.answer(job, models, limits)
            except Refusal as refusal:
                reply = Refusal(*refusal.args)  # Its traceback would keep the record in memory.
            except MemoryError:
                reply = too_large("the work needs more memory than there is")
            except Exception:
                logger.exception("a request failed")
                reply = Refusal(500, _FAILED)
            pipe.send(reply)
