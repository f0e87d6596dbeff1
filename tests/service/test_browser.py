import json
import re
import shutil
import time
from contextlib import closing

import pytest

from tests.service.browser import Browser

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with closing(Browser(program, tmp_path_factory.mktemp("profile"))) as browser:
        browser.call("Emulation.setDeviceMetricsOverride", **PHONE)
        yield browser


@pytest.fixture
def page(chromium, service):
    """The upload page on a phone, which it has to fit whatever it shows."""
    chromium.visit("about:blank")
    chromium.visit(service.url)
    yield chromium
    own = (service.url + "/", "data:", "about:", "blob:")
    assert [url for url in chromium.requested if not url.startswith(own)] == []
    assert chromium.value("[document.images.length, document.scripts.length].join()") == "0,1"
    assert chromium.value("document.documentElement.scrollWidth") <= PHONE["width"]
    assert not re.search(r"--[a-z]|QPY|object has|codec", " ".join(chromium.refusals().values()))


def ask_for_a_verdict(page, samples, minimum):
    page.pick("#record", samples / "a.npz")
    page.pick("#target", samples / "state.npy")
    page.fill("min_fidelity", minimum)
    page.submit()


def test_a_record_and_a_target_give_a_verdict(page, service, samples):
    page.fill("label", MARKUP)
    page.click("[value=calibration]")
    ask_for_a_verdict(page, samples, "0,7")
    expected = service.certify(samples / "a.npz", target=samples / "state.npy", min_fidelity=0.7)
    assert page.text(".verdict") == "pass " + expected.json()["verdict"]["summary"]
    assert MARKUP in page.text(".qmlcp h1")
    assert "assume = calibration" in page.text(".facts")
    assert page.value("document.querySelector('svg').clientWidth") > 200


def test_the_certificate_downloads_under_the_records_name(page, service, samples, tmp_path):
    page.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    ask_for_a_verdict(page, samples, "0.7")
    for kind in ("html", "json"):
        page.click(f"#download-{kind}")
        saved, deadline = tmp_path / f"a-certificate.{kind}", time.monotonic() + 60
        while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.02)
        fields = {"target": samples / "state.npy", "min_fidelity": 0.7, "format": kind}
        assert saved.read_text("utf-8") == service.certify(samples / "a.npz", **fields).text
    assert json.loads(saved.read_text())["verdict"]["outcome"] == "pass"
    assert list(service.scratch.iterdir()) == []


def test_another_record_is_certified_with_the_same_question(page, samples):
    ask_for_a_verdict(page, samples, "0.7")
    page.click("#another")
    page.wait_for("document.forms[0].checkVisibility()")
    assert page.value("[record.files.length, target.files.length].join()") == "0,1"
    page.pick("#record", samples / "b.npz")
    page.submit()
    assert page.text(".qmlcp h1") == "Certificate: b.npz"


def test_a_removed_file_is_not_sent(page, samples):
    for picker, name in [("#record", "a.npz"), ("#second", "b.npz"), ("#target", "state.npy")]:
        page.pick(picker, samples / name)
    page.submit()
    assert list(page.refusals()) == ["target"]
    page.click("#target + .remove")
    page.submit()
    assert "F_max" in page.text(".verdict")


def test_a_csv_file_gets_its_questions_beside_the_fields(page, samples, tmp_path):
    page.pick("#record", shutil.copy(samples / "shots.csv", tmp_path / f"{MARKUP}.csv"))
    page.fill("subsystem", "0-1")
    page.submit()
    asked = page.refusals()
    assert asked["bit_order"].endswith("or the rightmost?")
    assert asked["num_qubits"] == "How many qubits were measured?"
    assert f"{MARKUP}.csv" in asked["record"]
    page.fill("bit_order", "q0-left")
    page.fill("num_qubits", "3")
    page.submit()
    assert f"{MARKUP}.csv" in page.text(".qmlcp h1")
    assert "subsystem = 0-1" in page.text(".facts")


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [
        ("min_fidelity", "abc", "between 0 and 1"),
        ("min_fidelity", "90", "between 0 and 1"),
        ("confidence", "95", "0.95"),
        ("num_qubits", "many", "whole number"),
        ("subsystem", "0-9", "out of range"),
    ],
)
def test_a_bad_entry_gets_a_message_even_in_a_closed_section(page, samples, field, text, words):
    page.pick("#record", samples / "a.npz")
    page.fill(field, text)
    page.submit()
    assert words in page.refusals()[field]
    assert page.value("document.activeElement.id") == field


@pytest.mark.parametrize(
    ("field", "name", "content", "words"),
    [
        ("target", "empty.qasm", b"", "is empty"),
        ("target", "run.npz", None, "second record"),
        ("record", "plot.png", b"\x89PNG\r\n\x1a\n\0\0", "picture"),
    ],
)
def test_a_wrong_file_gets_a_plain_message(page, samples, tmp_path, field, name, content, words):
    (tmp_path / name).write_bytes((samples / "b.npz").read_bytes() if content is None else content)
    page.pick("#record", samples / "a.npz")
    page.pick(f"#{field}", tmp_path / name)
    page.submit()
    assert words in page.refusals()[field]


def test_no_file_is_asked_for(page):
    page.submit()
    assert page.refusals() == {"record": "Choose a file of measurements."}
