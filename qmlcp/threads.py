"""Threads for compiled work that comes in independent parts."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import numba
from threadpoolctl import threadpool_limits

_MAX_THREADS = 8


@contextmanager
def thread_pool() -> Iterator[Executor]:
    """A thread for each core, which does more than the same threads inside each matrix product."""
    pool = ThreadPoolExecutor(min(numba.config.NUMBA_NUM_THREADS, _MAX_THREADS))  # type: ignore[attr-defined]
    try:
        with threadpool_limits(1):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
