"""A stand-in for a device's service that keeps its jobs in files, and so outlives a process.

Run as a module, it begins the standard run and kills its own process at the named step.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from qiskit.primitives import BitArray, DataBin, SamplerPubResult, StatevectorSampler
from qiskit.transpiler import CouplingMap, Target

from qmlcp.hardware import JobFailed, Limits, Service, ServiceError, measure
from tests.hardware.support import lopsided

NUM_JOBS = 4


class StandIn(Service):
    """Args:
    fates: what happens to the n-th call of ``submit``; by default the job succeeds.
    at_step: called with "before submitting", "after submitting" or "waiting", and a job's number.
    """

    name = "stand_in"
    target = Target.from_configuration(
        ["rz", "sx", "x", "cz", "measure"], coupling_map=CouplingMap.from_line(4)
    )
    poll_seconds = listing_seconds = 0.0

    def __init__(self, folder, fates=None, at_step=lambda step, number: None):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.fates, self.at_step = fates or {}, at_step
        self.calls, self.seen = 0, set()

    @property
    def jobs(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def submit(self, pubs, num_shots, tag, seed):
        fate, self.calls = self.fates.get(self.calls, "done"), self.calls + 1
        number = len(self.jobs)
        self.at_step("before submitting", number)
        if fate == "expired":
            raise ServiceError("the session is closed")
        sampler = StatevectorSampler(seed=np.random.default_rng(seed))
        results = sampler.run(pubs, shots=num_shots + (fate == "extra shot")).result()
        bits = [result.data.qmlcp.to_bool_array().tolist() for result in results]
        job = {"id": f"job{number:02}", "tag": tag, "fate": fate, "bits": bits}
        (self.folder / f"{job['id']}.json").write_text(json.dumps(job))
        self.at_step("after submitting", number)
        if fate == "no reply":
            raise ServiceError("the connection broke")
        return job["id"]

    def find(self, tag):
        return next((job["id"] for job in self.jobs if job["tag"] == tag), None)

    def result(self, job_id):
        number = int(job_id.removeprefix("job"))
        if job_id not in self.seen:
            self.seen.add(job_id)
            return None
        self.at_step("waiting", number)
        job = self.jobs[number]
        if job["fate"] in ("failed", "cancelled", "timed out"):
            raise JobFailed(job["fate"], retry=job["fate"] == "failed")
        arrays = [] if job["fate"] == "empty" else map(BitArray.from_bool_array, job["bits"])
        return [SamplerPubResult(DataBin(qmlcp=array, shape=array.shape)) for array in arrays]


def standard_run(service, journal, **options):
    limits = Limits(settings_per_job=3)
    sizes = {"num_settings": 3 * NUM_JOBS, "num_shots": 20, "calibration_settings": NUM_JOBS}
    return measure(lopsided(), service, **sizes, seed=5, limits=limits, journal=journal, **options)


if __name__ == "__main__":
    service_folder, journal_folder, fatal_step = sys.argv[1:]

    def die_at(step, number):
        if (step, number) == (fatal_step, 2):
            os.kill(os.getpid(), signal.SIGKILL)

    def watch_renames(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("job-0002.npz"):
            die_at("saving", 2)

    sys.addaudithook(watch_renames)
    standard_run(StandIn(service_folder, at_step=die_at), journal_folder)
