import pytest

from qmlcp import Estimate
from qmlcp.report import notation
from qmlcp.report.document import estimate_entries


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (0.7423, 0.0351, "0.742(35)"),
        (0.5, 0.0996, "0.50(10)"),
        (-0.00001, 0.02, "0.000(20)"),
        (-0.25, 0.2, "-0.25(20)"),
        (3.14, 1.26, "3.1(1.3)"),
        (1.0, 0.0, "1.000(0)"),
    ],
)
def test_concise(value, stderr, text):
    assert notation.concise(estimate_entries(Estimate(value, stderr, "raw"), 0.95)) == text


def test_open_intervals():
    ends = [[None, None], [None, 0.5], [0.5, None]]
    texts = [notation.interval({"interval": pair}) for pair in ends]
    assert texts == ["unbounded", "below 0.500", "above 0.500"]


def test_a_learned_probability_is_never_certain():
    assert [notation.chance(p) for p in (0, 0.3, 0.996)] == ["below 1%", "30%", "above 99%"]


def test_an_estimate_is_a_table_in_a_notebook():
    table = Estimate([0.5, 9], [0.01, 7], "<b>", ["", "too <i>"])._repr_html_()
    assert "<td>0.5</td><td>0.01</td><td>0.4804 to 0.5196</td>" in table
    assert "&lt;b&gt;" in table
    assert "unresolved: too &lt;i&gt;" in table
    assert "<td>0.25</td>" in Estimate(0.25, 0.1, "one")._repr_html_()
    assert Estimate([0.0] * 1000, 1, "many")._repr_html_().count("<tr>") == 41
