import socket

import pytest


@pytest.fixture(autouse=True)
def _no_connections(monkeypatch):
    """A saved IBM account on the machine that runs these tests must never be reached."""

    def refuse(*args, **kwargs):
        pytest.fail("a test tried to open a connection")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
