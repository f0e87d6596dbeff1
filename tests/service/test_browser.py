import shutil
from contextlib import closing

import pytest

from tests.service.browser import Browser

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with closing(Browser(program, tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def page(chromium, service):
    chromium.visit(service.url)
    yield chromium
    own = (service.url + "/", "data:", "about:")
    assert [url for url in chromium.requested if not url.startswith(own)] == []
    assert chromium.evaluate("document.images.length + document.scripts.length")["value"] == 0


def test_a_record_and_a_target_give_a_verdict(page, service, samples):
    page.pick("#record", samples / "a.npz")
    page.pick("#target", samples / "state.npy")
    page.fill("min_fidelity", "0.7")
    page.fill("label", MARKUP)
    page.submit()
    expected = service.certify(samples / "a.npz", target=samples / "state.npy", min_fidelity=0.7)
    assert page.text(".verdict") == "pass " + expected.json()["verdict"]["summary"]
    assert MARKUP in page.text("h1")
    assert page.evaluate("document.querySelector('svg').clientWidth")["value"] > 200


def test_two_records_are_compared(page, samples):
    page.pick("#record", samples / "a.npz")
    page.pick("#second", samples / "b.npz")
    page.submit()
    assert "F_max" in page.text(".verdict")


@pytest.mark.parametrize("told", [False, True])
def test_a_csv_file_needs_its_layout_and_its_name_stays_text(page, samples, tmp_path, told):
    page.pick("#record", shutil.copy(samples / "shots.csv", tmp_path / f"{MARKUP}.csv"))
    if told:
        page.fill("bit_order", "q0-left")
        page.fill("num_qubits", "3")
        page.fill("header", "no")
    page.submit()
    assert f"{MARKUP}.csv" in page.text("h1" if told else ".refusal")
