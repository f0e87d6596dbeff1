"""Time the generator, the search and the paper's training runs against their limits."""

import tempfile
from collections.abc import Iterator
from functools import partial

from timing import Row, print_ratios, seconds

from qmlcp.design.search import search_circuit
from qmlcp.models.generator.model import default_generator
from qmlcp.models.generator.recipe import scored_supports
from qmlcp.models.runs import train


def rows() -> Iterator[Row]:
    supports = scored_supports(9)
    jobs = {"Generator": (default_generator().circuit, 5e-3), "Search": (search_circuit, 0.1)}
    for name, (write, limit) in jobs.items():
        times = [seconds(partial(write, support, 8), 2, warm_up=False) for support in supports]
        yield Row(f"{name}, mean of 502 supports", sum(times) / len(times), "the limit", limit, 1)
        yield Row(f"{name}, slowest support", max(times), "the limit", limit, 1)
    for recipe in ("rnn9-even", "rnn9-odd"):
        with tempfile.TemporaryDirectory() as folder:
            time = seconds(partial(train, recipe, folder), 1, warm_up=False)
        yield Row(f"qmlcp train {recipe}", time, "the limit", 1200, 1)


if __name__ == "__main__":
    print_ratios(rows())
