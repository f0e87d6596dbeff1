"""The timer and the table of ratios that every benchmark uses."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    """One job, timed for qmlcp and for a peer in the same run."""

    job: str
    ours: float
    peer: str
    theirs: float
    target: float


def seconds(job: Callable[[], object], repeats: int = 5, *, warm_up: bool = True) -> float:
    """The least wall-clock time of ``repeats`` calls, after one that loads and compiles code."""
    if warm_up:
        job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def print_ratios(rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| Job | qmlcp | Peer | Its time | Ratio | Target |")
    print("| --- | --- | --- | --- | --- | --- |")
    for job, ours, peer, theirs, target in rows:
        ratio = theirs / ours
        cells = (job, duration(ours), peer, duration(theirs), f"{ratio:,.0f}x", f"{target:,g}x")
        print("|", " | ".join(cells) + ("" if ratio >= target else ", missed"), "|", flush=True)


def duration(value: float) -> str:
    """Seconds, in a unit that suits them."""
    if value >= 1:
        return f"{value:,.1f} s"
    return f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} us"
