"""Where shards are computed: in this process, on local cores, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import TypeVar

from qmlcp.errors import InputError

Result = TypeVar("Result")
Jobs = Mapping[int, Callable[[], Result]]


def available_cores() -> int:
    """The cores that this process may use, which under a batch system is not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(jobs: Jobs[Result], num_workers: int) -> Iterator[tuple[int, Result]]:
    """Yield each job's key and result as it finishes."""
    num_workers = min(num_workers, len(jobs))
    if num_workers <= 1:
        yield from ((key, job()) for key, job in jobs.items())
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(num_workers, context, initializer=_follow_parent)
    try:
        yield from _as_finished(pool, jobs, lambda: num_workers)
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "a worker process died; finished shards are kept. If memory ran out, use fewer "
            "workers. In a script, call generate under `if __name__ == '__main__':`"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def run_on_cluster(jobs: Jobs[Result], address: str) -> Iterator[tuple[int, Result]]:
    """``run_locally`` on a Dask cluster, which gives a lost worker's jobs to another."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install 'dask[distributed]'") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            executor = client.get_executor(pure=False)
            yield from _as_finished(executor, jobs, lambda: sum(client.nthreads().values()))
        except (KilledWorker, CancelledError) as error:
            raise ChildProcessError(
                f"the cluster gave up a shard ({type(error).__name__}); finished shards are kept. "
                "Check the scheduler and the workers' memory, and run the command again"
            ) from error


def _as_finished(
    executor: Executor, jobs: Jobs[Result], num_workers: Callable[[], int]
) -> Iterator[tuple[int, Result]]:
    """Keep two jobs in hand for each worker, so that results never pile up in memory."""
    waiting = iter(jobs.items())
    running: dict[Future[Result], int] = {}
    while True:
        room = 2 * max(1, num_workers()) - len(running)
        running |= {executor.submit(job): key for key, job in islice(waiting, max(0, room))}
        if not running:
            return
        # The timeout lets workers that join late get their share.
        for future in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _follow_parent() -> None:
    """End with the parent, even one that was killed, and at once on Ctrl-C."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
