"""``fit``: from records at known times to a Hamiltonian and its noise."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError
from qmlcp.estimators.checks.replays import check_fresh
from qmlcp.fitting import search
from qmlcp.fitting.climbing import polished
from qmlcp.fitting.departures import departures
from qmlcp.fitting.goodness import REJECTED, goodness
from qmlcp.fitting.likelihood import Likelihood
from qmlcp.fitting.parameters import Freedom, QuenchModel
from qmlcp.fitting.result import Fit
from qmlcp.fitting.shots import Shots
from qmlcp.fitting.uncertainty import Uncertainty
from qmlcp.fitting.windows import MAX_FITTED_QUBITS, MAX_NOISY_QUBITS, choose_windows
from qmlcp.progress import StagedProgress, task
from qmlcp.records import Record
from qmlcp.records.record import require_record
from qmlcp.simulation import Hamiltonian, Noise
from qmlcp.simulation.chains import real_array
from qmlcp.simulation.engines import check_angle, checked_times
from qmlcp.simulation.hamiltonians import as_hamiltonian
from qmlcp.simulation.quench import Quench
from qmlcp.threads import thread_pool

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

MAX_PARAMETERS = 500
MAX_FITTED_ANGLE = 1000.0
"""The most radians that a chain's largest coupling or detuning may turn through."""

_HEADROOM = 1.15


def fit(
    records: Sequence[Record] | Record,
    times: ArrayLike | None,
    chain: Hamiltonian | SparsePauliOp,
    *,
    noise: Noise | None = None,
    free: Iterable[str] | None = None,
    initial: ArrayLike = "neel",
    progress: StagedProgress | None = None,
) -> Fit:
    """The Hamiltonian and noise under which the shots of a quench are likeliest.

    The likelihood is exact to 10 qubits, and to 16 where the only noise is the readout's. A longer
    chain is fitted by the likelihood of windows of four qubits. Errors come from the jackknife
    over settings, so they do not rest on the model being right.

    Args:
        records: measured in any one-qubit settings, which must be recorded.
        times: of each record, in seconds; None takes each one's ``provenance["time"]``.
        chain, noise, initial: the nominal quench, as for ``simulation.evolve``.
        free: what to fit. The groups are "couplings", "fields", "preparation", "readout",
            "dephasing", "decay" and "flips". "scale", "exponent", "gradient" and, for instance,
            "uniform readout" move a group together; "fields[3]" or "couplings[2,3]" is one entry;
            and "X0" or "Z0 Z1 + Z1 Z2" adds a term. By default the scale is free, with whichever
            groups raise the likelihood of held-out settings.
        progress: called with the work done, the work in all, and the name of the stage.

    >>> from qmlcp.simulation import XYChain, evolve
    >>> (state,) = evolve(XYChain([440.0, 440.0]), [3e-3])
    >>> record = state.measure(num_settings=100, num_shots=150, seed=1)
    >>> found = fit([record], [3e-3], XYChain([400.0, 400.0]), free=["scale"])
    >>> round(found.parameters["scale"].value, 1)
    1.1
    """
    quench = Quench(as_hamiltonian(chain), noise, initial)
    records = _checked_records(records, quench.num_qubits)
    seconds = _times(records, times)
    check_angle(quench, max(seconds), MAX_FITTED_ANGLE)
    names = _names(free)
    model = QuenchModel(quench, max(seconds), names or ())
    small = model.num_qubits <= MAX_NOISY_QUBITS
    options = search.candidates(model, small) if names is None else names
    freedom = Freedom(model, options)
    if len(freedom) > MAX_PARAMETERS:
        raise InputError(
            f"a fit takes at most {MAX_PARAMETERS} parameters, got {len(freedom)}; name fewer "
            "groups in free, such as ['scale', 'fields', 'readout']"
        )
    shots, cones = Shots(records, seconds), partial(choose_windows, model, mixes=freedom.mixes)
    values = model.nominal
    with task("Fitting", progress) as report, thread_pool() as pool:
        # The light cones leave room for stronger couplings, and are redrawn if it is too little.
        for _ in range(2):
            windows = cones(values, _HEADROOM * max(seconds))
            likelihood = Likelihood(model, shots, windows, freedom.mixes, pool, report)
            summit = (
                search.chosen(likelihood, options)
                if names is None
                else search.fitted(likelihood, freedom)
            )
            values = summit.point.values
            needed = zip(cones(values, max(seconds)), windows, strict=True)
            if all(len(new.region) <= len(old.region) for new, old in needed):
                break
        tests, found = goodness(likelihood, summit), departures(summit)
        softness = np.ones(len(summit.freedom))
        if tests.p_value < REJECTED:
            summit, softness = polished(likelihood, summit)
    return Fit(
        records,
        seconds,
        summit.point.log_likelihood,
        found,
        *tests,
        Uncertainty.at(summit, softness, shots, len(windows) > 1),
        windows[0],
    )


def _checked_records(records: Sequence[Record] | Record, num_qubits: int) -> list[Record]:
    listed = [records] if isinstance(records, Record) else records
    if not isinstance(listed, Sequence) or not listed:
        raise InputError("a fit needs a list of at least one record")
    if num_qubits > MAX_FITTED_QUBITS:
        raise InputError(f"a fit takes at most {MAX_FITTED_QUBITS} qubits, got {num_qubits}")
    for index, record in enumerate(listed):
        if require_record(record).local_settings("a fit") is None:
            raise InputError(
                f"a fit needs the unitaries or Pauli bases of the settings, and record {index} has "
                "none; load it together with its settings"
            )
        if record.num_qubits != num_qubits:
            raise InputError(
                f"the chain has {num_qubits} qubits, but record {index} has {record.num_qubits}; "
                "give the Hamiltonian of the measured qubits"
            )
        check_fresh(record)
    # Records of a single outcome can be equal by right.
    digests = [record.digest for record in listed if len(np.unique(record.words)) > 1]
    if len(set(digests)) < len(digests):
        raise InputError("two of the records hold the same shots; give each record once")
    return list(listed)


def _times(records: list[Record], times: ArrayLike | None) -> list[float]:
    if times is None:
        stored: list = [record.provenance.get("time") for record in records]
        if None in stored:
            raise InputError("the records do not say when they were taken; give times (--times)")
        times = stored
    seconds = checked_times(np.atleast_1d(real_array(times, "times")))
    if len(seconds) != len(records):
        raise InputError(f"got {len(seconds)} times for {len(records)} records; give one for each")
    return seconds.tolist()


def _names(free: Iterable[str] | None) -> list[str] | None:
    if free is None:
        return None
    names = list(free) if isinstance(free, Iterable) and not isinstance(free, str) else [free]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"free must list names, such as ['scale', 'fields'], got {free!r}")
    return [" ".join(name.split()) for name in names]
