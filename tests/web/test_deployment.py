"""The container's commands, run natively. No test builds the image."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from support.web import get_run_id, require_tool, wait_until

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
HEALTH, SERVE = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))


@pytest.fixture(scope="module")
def services():
    require_tool(shutil.which("docker-compose"), "docker-compose")
    command = ["docker-compose", "--profile", "cluster", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def build_native_command(command, port):
    """Rewrite a container `command` to use the loopback address and `port`."""
    program, *arguments = command
    arguments = [re.sub(r"0\.0\.0\.0|(?<=//)scheduler", "127.0.0.1", word) for word in arguments]
    arguments = [re.sub("8000|8786", port, word) for word in arguments]
    return [shutil.which(program, path=Path(sys.executable).parent), *arguments]


@contextmanager
def start_process(command, **options):
    with subprocess.Popen(
        command, text=True, **{"stderr": subprocess.DEVNULL} | options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_successful(command):
    return subprocess.run(command, capture_output=True).returncode == 0


def test_compose_publishes_one_loopback_port_and_mounts_volume(services):
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert [(port["host_ip"], port["target"]) for port in published] == [("127.0.0.1", 8000)]
    assert [volume["target"] for volume in services["web"]["volumes"]] == ["/data"]
    assert not services["web"].get("command")
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["varweigh"]


def test_image_command_passes_health_check(tmp_path):
    port, directories = find_free_port(), dict(re.findall(r"(XDG_\w+)=/(\S+)", DOCKERFILE))
    environment = os.environ | {name: str(tmp_path / path) for name, path in directories.items()}
    # --allow-host enables the token, as binding to the container's address does.
    command = [*build_native_command(SERVE, port), "--example", "--allow-host", "lab.example"]
    assert not is_successful(build_native_command(HEALTH, port))
    with start_process(
        command, env=environment | {"VARWEIGH_TOKEN": ""}, stderr=subprocess.PIPE
    ) as server:
        link = server.stderr.readline().split()[-1]
        assert is_successful(build_native_command(HEALTH, port))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            assert client.get("/").status_code == 401
            assert client.get(link, follow_redirects=True).status_code == 200
            run_id = get_run_id(client.post("/api/rank", json={}))
    assert (tmp_path / "data/share/varweigh/runs" / run_id / "result.run").is_file()


@pytest.mark.parametrize(("host", "has_token"), [("0.0.0.0", True), ("127.0.0.1", False)])
def test_serve_generates_token_for_non_loopback_host(cli, monkeypatch, host, has_token):
    create = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("uvicorn.Config.configure_logging", lambda _: None)
    assert ("?token=" in cli("serve", "--example", "--host", host).err) == has_token


def test_serve_reports_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("serve", "--example", "--port", listener.getsockname()[1])
    assert result.status == 2
    assert "Choose another with --port" in result.err


def test_cluster_commands_match_local_ranking(services, cli):
    require_tool(find_spec("distributed"), "the dask extra")
    port = find_free_port()
    worker_arguments = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(
            start_process(build_native_command(services["scheduler"]["command"], port))
        )
        stack.enter_context(
            start_process(
                [*build_native_command(services["worker"]["command"], port), *worker_arguments]
            )
        )
        wait_until(
            lambda: is_successful(
                build_native_command(services["scheduler"]["healthcheck"]["test"][1:], port)
            )
        )
        arguments = ["rank", "--example", "--format", "tsv"]
        command = build_native_command(
            ["varweigh", *arguments, "--scheduler", "tcp://scheduler:8786"], port
        )
        assert subprocess.check_output(command, text=True, timeout=120) == cli(*arguments).out
