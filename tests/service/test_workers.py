import json
from contextlib import closing
from multiprocessing import active_children

import pytest

from qmlcp.service.form import FormFields, Job, Stored
from qmlcp.service.limits import Limits, Refusal
from qmlcp.service.workers import Workers

# Each gate doubles the one before, so these few lines stand for 2^40 gates.
ENDLESS = "OPENQASM 2.0; gate g0 a { U(1, 0, 0) a; }"
ENDLESS += "".join(f"gate g{k + 1} a {{ g{k} a; g{k} a; }}" for k in range(40))
ENDLESS += "qreg q[3]; g40 q[0];"


def test_a_lost_worker_is_replaced(samples):
    job = Job([Stored("a", samples / "a.npz")], None, None, FormFields())
    others = set(active_children())
    with closing(Workers([], Limits(workers=1))) as workers:
        (worker,) = set(active_children()) - others
        worker.kill()
        with pytest.raises(Refusal, match="500"):
            workers.run(job)
        assert json.loads(workers.run(job))["label"] == "a"


@pytest.mark.parametrize(
    ("limit", "reason"), [({"work_seconds": 2}, "2 s"), ({"memory_mib": 20}, "20 MiB of memory")]
)
def test_work_past_a_limit_is_stopped_and_the_next_request_is_served(
    samples, tmp_path, limit, reason
):
    (tmp_path / "endless.qasm").write_text(ENDLESS)
    record, target = Stored("a", samples / "a.npz"), Stored("c", tmp_path / "endless.qasm")
    with closing(Workers([], Limits(workers=1, **limit))) as workers:
        with pytest.raises(Refusal, match=reason) as refusal:
            workers.run(Job([record], target, None, FormFields()))
        assert refusal.value.status == 413
        assert json.loads(workers.run(Job([record], None, None, FormFields())))["label"] == "a"
