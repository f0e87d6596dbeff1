import pytest

import qmlcp
from qmlcp import InputError, certify_series, compare
from tests.certificates.samples import TIMES, calibrated, measured, states, strict


def twin(record, index=1, shrink=1.0, seed=9):
    return measured(index, shrink, num_settings=None, ensemble=record, seed=seed)


def test_each_pair_has_its_verdict_and_the_worst_decides():
    a = measured()
    b, c = twin(a), twin(a, 2)
    assert compare(a, b, min_fidelity=0.8).verdict.outcome == "pass"
    assert compare(a, b, min_fidelity=1).verdict.outcome == "unresolved"
    comparison = compare([a, b, c], min_fidelity=0.8, labels=["a", "b", "c"])
    document = strict(comparison.to_json())
    assert [pair["outcome"] for pair in document["pairs"]] == ["pass", "fail", "fail"]
    assert document["verdict"]["outcome"] == "fail"
    assert "1 of 3 pairs passed. a and c" in comparison.verdict.summary
    expected = qmlcp.max_fidelity(a, c).value
    assert document["pairs"][1]["max_fidelity"]["value"] == pytest.approx(expected)


def test_a_subsystem_is_compared_alone():
    a = measured()
    comparison = compare(a, b := twin(a, 2), subsystem=[3, 1], min_fidelity=0.5)
    assert comparison.max_fidelity.value[0, 1] == qmlcp.max_fidelity(a, b, [1, 3]).value
    assert "qubits 1,3" in comparison.verdict.summary


def test_only_records_with_a_calibration_are_corrected():
    a = calibrated(shrink=0.8)
    comparison = compare(a, b := twin(a), labels=["noisy", "ideal"])
    (pair,) = comparison.document["pairs"]
    assert pair["max_fidelity"]["value"] < 0.7
    corrected = pair["max_fidelity_corrected"]
    assert abs(corrected["value"] - 1) < 3 * corrected["stderr"]
    assert "readout errors of ideal" in comparison.warnings[0]
    assert "corrected" not in compare(a, b, raw=True).to_json()


def test_records_that_cannot_be_compared_are_refused():
    a = measured()
    for records, words in [
        ([a], "at least 2"),
        ([a, a], "identical"),
        ([a, measured(seed=2)], "different settings"),
        ([a, "b.npz"], "expected a Record"),
    ]:
        with pytest.raises(InputError, match=words):
            compare(*records)
    with pytest.raises(InputError, match="2 names"):
        compare(a, twin(a), labels="ab")


def test_a_series_takes_its_times_from_the_records():
    records = [measured(index) for index in range(3)]
    series = certify_series(records, targets=states(), min_fidelity=0.8)
    assert (series.times, series.verdict.outcome) == (TIMES, "pass")
    document = strict(series.to_json())
    alone = qmlcp.certify(records[2], target=states()[2], min_fidelity=0.8, label="record 3")
    assert document["certificates"][2] == alone.document
    assert certify_series(records, target=states()[0], min_fidelity=0.8).verdict.outcome == "fail"
    assert certify_series([record.replace(provenance={}) for record in records]).times is None


def test_a_ragged_series_is_refused():
    records = [measured(), measured(2)]
    for options, words in [
        ({"times": [0]}, "1 times for 2"),
        ({"times": [0, float("nan")]}, "finite"),
        ({"targets": states()}, "one for each"),
        ({"targets": [states()[0], [1, 0]]}, "record 2: the target"),
    ]:
        with pytest.raises(InputError, match=words):
            certify_series(records, **options)
    with pytest.raises(InputError, match="equally wide"):
        certify_series([records[0], qmlcp.Record([[[0], [1]]])])


def test_an_ideal_simulator_has_no_readout_error_to_warn_of():
    noisy = calibrated()
    ideal = measured(seed=2, ensemble=noisy).replace(provenance={"simulated": True})
    comparison = compare(noisy, ideal, labels=["device", "aer"])
    assert not comparison.warnings
    assert "Purity of aer: Hamming distances, raw." in repr(comparison)
