"""The time of a training step, on the device that ``qmlcp train`` would use.

python -m benchmarks.training RECIPE... [--steps 200] [--data FOLDER]

Run it again with CUDA_VISIBLE_DEVICES= for the CPU, and with OMP_NUM_THREADS=1 for one core.
"""

import argparse
import tempfile
from contextlib import suppress
from time import perf_counter

import torch

from qmlcp.models import runs
from qmlcp.models.networks import training_device

WARM_UP = 30


class Enough(Exception):
    """Ends a training run."""


def seconds_per_step(recipe, steps, data):
    stamps = []

    def progress(done, total, description):
        if description == "Training":
            stamps.append(perf_counter())
        if len(stamps) > WARM_UP + steps:
            raise Enough

    with tempfile.TemporaryDirectory() as folder, suppress(Enough):
        runs.train(recipe, folder, data=data, progress=progress)
    return (stamps[-1] - stamps[WARM_UP]) / (len(stamps) - 1 - WARM_UP)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--data", default="data")
    options = parser.parse_args()
    device = torch.cuda.get_device_name() if training_device() == "cuda" else "the CPU"
    for recipe in options.recipes:
        time = seconds_per_step(recipe, options.steps, options.data)
        print(
            f"{recipe} on {device}, {torch.get_num_threads()} threads: {1e3 * time:.1f} ms a step"
        )
