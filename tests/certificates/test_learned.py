import numpy as np
import pytest

from qmlcp import Estimate, InputError, Record, certify, certify_series, compare
from qmlcp.models.certifier.model import Model, load_model
from qmlcp.models.prediction import Prediction
from qmlcp.simulation import Noise, XYChain, evolve
from tests.certificates.samples import measured, states


class Flatterer(Model):
    """Sure that every state is pure and that all are equal."""

    name = "flatterer"

    def predict(self, record, assume):
        entropy = Estimate(np.zeros(4), 1e-3, "flattery")
        return Prediction(self.name, entropy, probabilities={"clean": 1.0, "disordered": 0.0})

    def predict_pair(self, a, b, assume):
        return Prediction(self.name, max_fidelity=Estimate(np.ones(4), 1e-3, "flattery"))


FLATTERER = Flatterer(None, None)


@pytest.fixture(scope="module")
def quench():
    noise = Noise(preparation_error=0.005, flip_rate=0.7, measurement_shrink=0.981)
    return evolve(XYChain.power_law(10, 420, 1.24), [2e-3], noise=noise)[0]


def test_a_learned_number_stands_beside_the_verdict_and_never_moves_it():
    record, question = measured(shrink=0.8), {"target": states()[1], "min_fidelity": 0.97}
    plain = certify(record, subsystem=[1, 3], model=None, **question)
    flattered = certify(record, subsystem=[1, 3], model=FLATTERER, **question)
    assert flattered.verdict == plain.verdict
    assert flattered.verdict.outcome == "fail"
    *prefixes, chosen = flattered.document["subsystems"]
    assert [row["entropy_learned"]["method"] for row in prefixes] == ["flattery"] * 4
    assert chosen == plain.document["subsystems"][-1]
    assert "clean above 99%" in " ".join(repr(flattered).split())
    assert ">learned</text>" in flattered.to_html()
    assert "learned" in repr(certify_series([record, measured(2)], model=FLATTERER))


def test_a_learned_f_max_is_for_prefixes_only():
    records = measured(0), measured(2)
    comparison = compare(*records, min_fidelity=0.9, model=FLATTERER)
    assert comparison.verdict.outcome == "fail"
    assert comparison.document["pairs"][0]["max_fidelity_learned"]["value"] == 1
    (pair,) = compare(*records, subsystem=[1, 2], model=FLATTERER).document["pairs"]
    assert "max_fidelity_learned" not in pair
    assert "1-2" in pair["model"]["reason"]


def test_the_shipped_model_is_used_where_it_fits(quench):
    record = quench.measure(num_settings=100, num_shots=150, seed=1)
    document = certify(record).document
    assert (document["model"]["name"], document["model"]["in_domain"]) == ("xy10", True)
    expected = load_model("xy10").predict(record).entropy
    intervals = [row["entropy_learned"]["interval"] for row in document["subsystems"]]
    assert np.transpose(intervals) == pytest.approx(np.array(expected.interval(0.95)))
    other = quench.measure(ensemble=record, num_shots=150, seed=2)
    assert compare(record, other).document["pairs"][0]["model"]["name"] == "xy10"
    assert certify(record, model="none").document["model"] is None
    assert certify(measured()).document["model"] is None


def test_every_learned_interval_says_what_it_rests_on(quench):
    model, number = load_model("xy10"), {"num_settings": 16, "num_shots": 150}
    records = (quench.measure(**number, seed=seed) for seed in range(20))
    a = next(record for record in records if model.predict(record).in_domain)
    others = (quench.measure(ensemble=a, num_shots=150, seed=seed) for seed in range(20, 40))
    b = next(other for other in others if model.predict_pair(a, other).in_domain)
    results = {
        "by faults like those": certify(a),
        "analog or Trotterized).": certify_series([a], assume="family"),
        "span the model-free ones": compare(a, b),
    }
    for words, result in results.items():
        assert words in " ".join(repr(result).split())
        assert words in result.to_json()
    assert "faults like those" in model.predict(a).entropy.method


def test_a_foreign_record_gets_the_reason_and_no_learned_number():
    certificate = certify(Record(np.zeros((100, 150, 10), int)))
    assert certificate.document["model"]["reason"]
    assert "_learned" not in certificate.to_json()
    assert "xy10 withholds its predictions" in repr(certificate)


@pytest.mark.parametrize(("model", "words"), [("xy10", "10 qubits"), ("xy", "xy10"), (7, "model")])
def test_a_wrong_model_is_refused(model, words):
    with pytest.raises(InputError, match=words):
        certify(measured(), model=model)
