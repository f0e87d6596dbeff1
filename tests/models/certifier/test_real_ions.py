import qmlcp
from benchmarks.real_ions import scores


def test_xy10_meets_its_targets_on_the_real_ions(brydges):
    result = scores(brydges, qmlcp.load_model("xy10"))
    for name, limit in (("as measured", 0.20), ("2% of bits flipped", 0.30)):
        assert result[name]["LTL RMSE"] <= limit
        assert result[name]["pass the guard"] >= 0.9
    assert min(result["whole records, P(clean)"][1:]) > 0.5
    assert result["disordered settings"] == 24
    assert result["identified as disordered"] >= 20
