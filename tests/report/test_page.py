import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from qmlcp import InputError, certify, certify_series, compare
from qmlcp.estimators import entropy_of
from qmlcp.report import drawing, plots
from tests.certificates.samples import TIMES, calibrated, measured, states

MARKUP = '</title><script>$\\frac{"&'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results():
    records = [measured(index).replace(provenance={MARKUP: MARKUP}) for index in range(3)]
    labels = [MARKUP, "<b>$x^$</b>", "\x1b[31m\n"]
    question = {"min_fidelity": 0.8, "confidence": 0.9}
    record = calibrated().replace(provenance={MARKUP: [MARKUP]})
    return {
        "certificate": certify(record, target=states()[1], label=MARKUP, **question),
        "comparison": compare(records, labels=labels, **question),
        "series": certify_series(
            records[::-1], TIMES[::-1], targets=states()[::-1], labels=labels, **question
        ),
    }


@pytest.mark.parametrize(
    ("kind", "figures"), [("certificate", 4), ("comparison", 1), ("series", 4)]
)
def test_a_page_is_offline_inert_and_starts_with_its_verdict(results, kind, figures):
    result = results[kind]
    source = result.to_html()
    page = Page(source)
    assert page.tags.count("svg") == figures
    assert len(re.findall(r'role="img" aria-label="[^"]{20,}"', source)) == figures
    assert not {"script", "b"} & set(page.tags)
    assert MARKUP in page.text
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert not re.search(r"url\((?!#)|@import", source)
    assert source.index(f'class="verdict {result.verdict.outcome}"') < source.index("<section")
    assert result.verdict.summary in page.text
    assert "90% interval" in page.text
    assert "\x1b" not in source + repr(result)
    assert result._repr_html_().strip() in source


def test_pages_are_the_same_from_any_thread_and_under_any_style(results):
    certificate = results["comparison"]
    expected, before = certificate.to_html(), dict(matplotlib.rcParams)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: certificate.to_html(), range(3))) == {expected}
    assert dict(matplotlib.rcParams) == before
    with matplotlib.rc_context({"text.usetex": True, "text.color": "white"}):
        assert certificate.to_html() == expected


def drawn(plot, result):
    ax = Figure().add_subplot()
    assert plot(result, ax=ax) is ax
    return ax


def curves(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_the_profile_shows_the_values_their_intervals_and_the_target(results):
    certificate = results["certificate"]
    ax = drawn(plots.entropy_profile, certificate)
    lines = curves(ax)
    assert lines["measured"][:, 1] == pytest.approx(certificate.entropy.value)
    corrected = entropy_of(certificate.purities["corrected"])
    assert lines["calibrated"][:, 1] == pytest.approx(corrected.value)
    exact = [states()[1].renyi_entropy(range(k)) for k in range(1, 5)]
    assert lines["target"] == pytest.approx(np.c_[1:5, exact], abs=1e-9)
    bars = ax.lines[-2].get_ydata().reshape(-1, 3)[:, :2]
    assert pytest.approx(np.array(corrected.interval(0.9))) == bars.T


def test_the_matrices_hold_the_estimates(results):
    comparison, certificate = results["comparison"], results["certificate"]
    (image,) = drawn(plots.fidelity_matrix, comparison).images
    assert image.get_array().data == pytest.approx(comparison.max_fidelity.value)
    (image,) = drawn(plots.mutual_information, certificate).images
    for pair in certificate.document["mutual_information"]:
        assert image.get_array()[tuple(pair["qubits"])] == pytest.approx(pair["value"])


def test_a_series_is_drawn_in_the_order_of_time(results):
    lines = curves(drawn(plots.entropy_series, results["series"]))
    exact = [state.renyi_entropy([0, 1]) for state in states()]
    assert lines["target"] == pytest.approx(np.c_[TIMES, exact], abs=1e-9)


def test_a_plot_without_data_says_so(results):
    with pytest.raises(InputError, match=r"has no .* part"):
        drawn(plots.drift, certify(measured(num_shots=5)[:4]))
    with pytest.raises(InputError, match="needs a comparison"):
        drawn(plots.fidelity_matrix, results["certificate"])


def test_an_interval_with_one_end_shows_that_end():
    ax = Figure().add_subplot()
    entries = [{"value": 1.0, "interval": [0.2, None], "resolved": True}]
    drawing.bars(ax, np.zeros(1), entries)
    assert ax.lines[0].get_ydata()[:2].tolist() == [0.2, 1.0]


@pytest.mark.parametrize("method", ["to_json", "to_html"])
def test_a_report_replaces_a_report_but_no_record(results, method, tmp_path):
    write = getattr(results["comparison"], method)
    assert write(tmp_path / "report") is write(tmp_path / "report") is None
    assert (tmp_path / "report").read_text("utf-8") == write()
    measured().save(path := tmp_path / "keep.npz")
    before = path.read_bytes()
    with pytest.raises(InputError, match="not overwritten"):
        write(path)
    assert path.read_bytes() == before
