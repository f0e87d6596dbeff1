from functools import partial

import pytest

import qmlcp
from qmlcp import InputError, certify_series, compare
from tests.certificates.samples import TIMES, calibrated, measured, states, strict
from tests.estimators.twins import assert_within


def twin(record, index=1, shrink=1.0, seed=9, **options):
    return measured(index, shrink, num_settings=None, ensemble=record, seed=seed, **options)


def test_each_pair_has_its_verdict_and_the_worst_decides():
    a = measured()
    b, c = twin(a), twin(a, 2)
    assert compare(a, b, min_fidelity=0.8).verdict.outcome == "pass"
    assert compare(a, b, min_fidelity=1, confidence=0.9999).verdict.outcome == "unresolved"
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


def test_equal_devices_do_not_fail_because_only_one_is_calibrated():
    a = calibrated(shrink=0.8, num_shots=200)
    b = twin(a, shrink=0.8, num_shots=200)
    for assume in ((), "calibration"):
        comparison = compare(a, b, min_fidelity=0.7, assume=assume)
        assert comparison.verdict.outcome == "pass"
        assert_within(comparison.max_fidelity[0, 1], 1)
        assert "both are compared uncorrected" in comparison.warnings[-1]


def test_two_calibrated_records_are_corrected_if_that_is_assumed():
    a = calibrated(shrink=0.8)
    b = calibrated(shrink=1.0, ensemble=a, seed=9)
    asked = partial(compare, a, b, min_fidelity=0.75)
    found = [asked(), asked(assume="calibration"), asked(raw=True)]
    assert [each.verdict.outcome for each in found] == ["unresolved", "pass", "fail"]
    assert_within(found[1].max_fidelity[0, 1], 1)
    assert "_corrected" not in found[2].to_json()


def test_settings_that_cannot_be_checked_never_give_a_fail():
    a = measured()
    for other in (measured(seed=2), twin(a, 2)):
        verdict = compare(a, other.replace(unitaries=None), min_fidelity=0.9).verdict
        assert verdict.outcome == "unresolved"
    assert compare(a, twin(a).replace(unitaries=None), min_fidelity=0.8).verdict


def test_independent_shadows_get_their_f_max():
    a, b = (measured(num_settings=20_000, num_shots=1, ensemble="pauli", seed=s) for s in (1, 2))
    comparison = compare(a, b, min_fidelity=0.8)
    assert comparison.verdict.outcome == "pass"
    assert_within(comparison.max_fidelity[0, 1], 1)


def test_records_that_cannot_be_compared_are_refused():
    a = measured()
    for records, words in [
        ([a], "at least 2"),
        ([a, a], "identical"),
        ([a, measured(seed=2)[:50].replace(unitaries=None)], "different settings"),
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
    comparison = compare(noisy, ideal, labels=["device", "aer"], assume="calibration")
    assert not [warning for warning in comparison.warnings if "calibration" in warning]
    assert "Purity of aer: Hamming distances, raw." in repr(comparison)
