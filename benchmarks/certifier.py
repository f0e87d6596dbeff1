"""The LTL's training step against the same LSTM run shot by shot, and the time of a prediction.

OMP_NUM_THREADS=1 python -m benchmarks.certifier
"""

import torch

import qmlcp
from benchmarks.timing import Row, print_ratios, seconds
from qmlcp.models.certifier.features import Features
from qmlcp.models.certifier.network import LTL, Architecture
from qmlcp.simulation import XYChain, evolve
from tests.models.certifier.twins import random_batch, shot_by_shot, upright_spins

PEER = "torch's LSTM on every shot"
COUNT, CHUNK, NUM_SHOTS = 256, 16, 300


def training_rows(width):
    """Forward and backward over a batch of the paper's samples: one setting of 300 shots."""
    network = LTL(Architecture(statistics=False, shot_width=width, width=64), 10, 2, 1)
    batch = random_batch(COUNT, 1, NUM_SHOTS, 10)
    spins = upright_spins(batch)[:, 0]

    def ours():
        states = network.shots(torch.from_numpy(Features(batch, 10, 1).frequencies))
        states.sum().backward()
        return states

    def theirs():
        # In chunks that fit the cache, which is this route's fastest form.
        chunks = [spins[start : start + CHUNK] for start in range(0, COUNT, CHUNK)]
        states = []
        for chunk in chunks:
            states.append(shot_by_shot(network.shots, chunk))
            states[-1].sum().backward()
        return torch.cat(states)

    def whole():
        output = network(batch)
        (output.entropy.mean.sum() + output.answers.sum()).backward()

    torch.testing.assert_close(ours(), theirs(), atol=1e-3, rtol=1e-3)
    fast, slow, step = seconds(ours), seconds(theirs, 2, warm_up=False), seconds(whole)
    yield Row(f"the LSTM over shots, width {width}", fast, PEER, slow, 100)
    yield Row(f"the whole LTL around it, width {width}", step, PEER, slow + step - fast, 100)


if __name__ == "__main__":
    print_ratios(row for width in (32, 64, 128) for row in training_rows(width))
    (state,) = evolve(XYChain.power_law(10, 400, 1.1), [0.003])
    model = qmlcp.load_model("xy10")
    records = iter([state.measure(num_settings=500, num_shots=150, seed=s) for s in range(6)])
    time = seconds(lambda: model.predict(next(records)))
    print(f"\npredict, 500 x 150, guard included: {1e3 * time:.0f} ms (target: under 100 ms)")
