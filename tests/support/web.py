"""The web service on a loopback port, a form helper, and a Chromium launcher."""

import os
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec

import httpx
import pytest
import uvicorn
from lxml import html

from varweigh.web import Settings, create_app

EXAMPLE = {"example": True}
EXAMPLE_SOURCES = ("alleles", "genes", "consequences", "frequencies", "ld", "geuvadis", "elements")
# Without these, Chromium contacts Google's hosts at startup.
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def require_tool(is_installed, tool_name):
    """Skip the test if the tool is missing, or fail it in CI, which installs every tool."""
    if not is_installed:
        abort = pytest.fail if os.environ.get("VARWEIGH_REQUIRE_SHARED") else pytest.skip
        abort(f"needs {tool_name}")


@contextmanager
def run_server(runs_directory, mediator=EXAMPLE, **settings):
    """Run a server in a thread, and yield an HTTP client for it."""
    app = create_app(Settings(mediator=mediator, runs=runs_directory, **settings))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def launch_chromium():
    require_tool(find_spec("playwright") and shutil.which("chromium"), "playwright and chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
        )
        yield browser
        browser.close()


def get_run_id(response):
    """Return the id of the run that a ranking request stored."""
    assert response.status_code == 200, response.text
    return response.headers["content-location"].rpartition("/")[2]


def wait_until(condition, timeout=60):
    """Poll `condition` for at most `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout} s"
        time.sleep(0.02)
    return value


def submit_form(client, path="/rank", /, **fields):
    form = {"use": EXAMPLE_SOURCES} | fields if path == "/rank" else fields
    response = client.post(path, data=form, follow_redirects=True)
    while 'id="progress"' in response.text:
        response = client.get(response.url)
    return response


def select_texts(response, path):
    return [
        " ".join(node.text_content().split()) for node in html.fromstring(response.text).xpath(path)
    ]
