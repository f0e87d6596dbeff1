import socket
import sys
from http.client import HTTPConnection

import pytest

import qmlcp
from qmlcp.simulation import XYChain, evolve
from tests.service.running import Running, assert_refused

TOKEN = "a-token-for-these-tests"


class WouldListen(Exception):
    pass


@pytest.fixture
def no_sockets(monkeypatch):
    """Stop the command where it would open its socket."""

    def refuse(address, **_):
        raise WouldListen(address)

    monkeypatch.setattr(socket, "create_server", refuse)
    monkeypatch.delenv("QMLCP_TOKEN", raising=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"])
def test_another_address_needs_a_token(cli, no_sockets, monkeypatch, host):
    cli("serve", "--host", host).assert_refused("not a loopback address", "QMLCP_TOKEN")
    cli("serve", "--host", host, "--token", "").assert_refused("16")
    monkeypatch.setenv("QMLCP_TOKEN", TOKEN)
    with pytest.raises(WouldListen) as stop:
        cli("serve", "--host", host)
    assert stop.value.args == ((host, 8000),)


def test_the_default_is_loopback(cli, no_sockets):
    with pytest.raises(WouldListen, match=r"127\.0\.0\.1"):
        cli("serve")


def test_a_missing_extra_is_named(cli, no_sockets, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    cli("serve").assert_refused("fastapi", "pip install '.[service]'")


def test_a_wrong_limit_is_named(cli, no_sockets):
    cli("serve", "--limit", "upload=1").assert_refused("no limit 'upload'", "upload_mib")
    cli("serve", "--limit", "workers=0").assert_refused("workers", "greater than 0")


def test_a_port_in_use_or_a_missing_model_stops_the_start(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli("serve", "--port", taken.getsockname()[1]).assert_refused("in use")
    cli("serve", "--port=0", "--limit=workers=1", "--model=absent").assert_refused("absent")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A service with a token, one model, and room for one request."""
    limits = ["--limit=workers=1", "--limit=requests=1", "--limit=upload_seconds=3"]
    folder = tmp_path_factory.mktemp("guarded")
    with Running(folder, "--model=xy10", *limits, QMLCP_TOKEN=TOKEN) as running:
        running.client.headers["authorization"] = f"Bearer {TOKEN}"
        yield running


def test_every_request_needs_the_token(guarded, samples):
    for offered in ("", f"Bearer {TOKEN}x", TOKEN, "Basic ???", b"Bearer \xe9", b"Basic \xe9"):
        headers = {"authorization": offered}
        assert_refused(guarded.client.get("/status", headers=headers), 401, "token")
        assert_refused(guarded.certify(samples / "a.npz", headers=headers), 401, "token")
    assert guarded.client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert guarded.client.get("/openapi.json").json()["security"] == [{"token": []}]


def test_it_offers_only_the_models_that_it_was_started_with(guarded, samples, tmp_path):
    (state,) = evolve(XYChain.power_law(10, 420, 1.24), [1e-3])
    record = state.measure(num_settings=32, num_shots=100, seed=1)
    record.save(path := tmp_path / "ten.npz")
    assert guarded.client.get("/status").json()["models"] == {"xy10": 10}
    learned = guarded.certify(path).json()["subsystems"][4]["entropy_learned"]["value"]
    assert learned == pytest.approx(qmlcp.load_model("xy10").predict(record).entropy.value[4])
    assert guarded.certify(path, model="none").json()["model"] is None
    assert guarded.certify(samples / "a.npz").json()["model"] is None
    assert_refused(guarded.certify(path, model="heisenberg20"), 422, "auto, none, xy10")


def test_a_stalled_upload_holds_its_place_only_for_a_time(guarded, samples):
    stalled = HTTPConnection(guarded.url.removeprefix("http://"))
    form = {"content-type": "multipart/form-data; boundary=b", "content-length": "999"}
    stalled.request("POST", "/certify", b"--b", form | {"authorization": f"Bearer {TOKEN}"})
    assert guarded.client.get("/status").status_code == 200
    busy = guarded.certify(samples / "a.npz")
    assert_refused(busy, 429, "try again")
    assert busy.headers["retry-after"] == "1"
    assert stalled.getresponse().status == 408
    stalled.close()
    assert guarded.certify(samples / "a.npz").status_code == 200
