from concurrent.futures import ThreadPoolExecutor

import numpy as np

import qmlcp
from qmlcp.simulation import XYChain, evolve
from tests.service.running import compressed


def test_200_requests_from_8_clients_get_their_own_answers_and_leave_nothing(service, tmp_path):
    (state,) = evolve(XYChain.power_law(6, 420, 1.24), [1e-3])
    inflating = compressed(bits=np.zeros((1000, 1000, 10), np.uint8))

    def request(number):
        """A file and its right answer, which is a purity or an error status."""
        record = state.measure(num_settings=200, num_shots=150, seed=number)
        record.save(path := tmp_path / f"{number}.npz")
        content = path.read_bytes()
        if number % 3:
            return content, qmlcp.purity(record).value
        return [
            (content[: len(content) // 2], 422),
            (content + bytes(2**20), 413),
            (np.random.default_rng(number).bytes(50_000), 422),
            (inflating, 413),
        ][number // 3 % 4]

    def check(item):
        number, (content, expected) = item
        reply = service.certify((f"{number}.npz", content))
        if number % 3:
            assert reply.status_code == 200
            document = reply.json()
            assert document["label"] == f"{number}.npz"
            assert abs(document["subsystems"][-1]["purity"]["value"] - expected) < 1e-9
        else:
            assert reply.status_code == expected

    def memory_after(numbers):
        requests = [(number, request(number)) for number in numbers]
        with ThreadPoolExecutor(8) as clients:
            list(clients.map(check, requests))
        return {process.pid: process.memory_info().rss for process in service.family()}

    before, after = memory_after(range(200, 248)), memory_after(range(200))
    assert after.keys() == before.keys()
    growth = sum(after.values()) - sum(before.values())
    print(f"memory grew by {growth / 2**20:.1f} MiB, from {sum(before.values()) / 2**20:.0f}")
    # Keeping the good uploads alone would take 14 MiB, and their records 40.
    assert growth < 6 * 2**20
    assert list(service.scratch.iterdir()) == []
