"""Fixtures shared by the tests of the web, service and report layers."""

import threading
from contextlib import contextmanager

import pytest
from support.fake_ensembl import get_request_keys, make_response
from support.web import run_server

from varweigh.testing import Loopback


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """A client of a server that uses the example data."""
    with run_server(tmp_path_factory.mktemp("runs")) as client:
        yield client


@pytest.fixture
def ensembl():
    with run_blocking_ensembl() as server:
        yield server


@contextmanager
def run_blocking_ensembl():
    """Run a fake Ensembl that blocks requests for rs500 and above until `release` is set."""
    release = threading.Event()

    def respond(call):
        keys = get_request_keys(call)
        if any(key.startswith("rs") and int(key[2:]) >= 500 for key in keys):
            release.wait(120)
        return make_response(call, keys)

    with Loopback(respond) as server:
        server.release = release
        server.settings = {"url": server.url, "rate": 1000}
        server.mediator = {"config": {"sources": {"ensembl": server.settings}}}
        yield server
        release.set()
