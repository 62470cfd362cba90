"""The tutorials of docs/plugins.md, run as they are written, beside the bundled example."""

import os
import re
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from varweigh import example
from varweigh.testing import Loopback, Response
from varweigh.wrappers.runtime.web import WebSettings
from varweigh.wrappers.templated.config import HttpSourceConfig

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "plugins.md").read_text()
RSID = "rs882745"


def get_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def extend_example_config(directory, table):
    head = f"folder = '{example.CONFIG.parent}'\n{example.CONFIG.read_text()}"
    (directory / "config.toml").write_text(f"{head}\n{table}")
    return directory / "config.toml"


def get_target_row(result):
    assert result.status == 0, result.err
    return next(row for row in result.rows if row["rsid"] == RSID)


def handle_json_request(call):
    assert call.headers["authorization"] == "Bearer synthetic-token"
    return get_code_blocks("json")[0] if RSID in call.params["ids"].split(",") else {"results": []}


def handle_xml_request(call):
    return get_code_blocks("xml")[0] if call.path == f"/snp/{RSID}" else Response("", 404)


@pytest.mark.parametrize(("number", "service"), [(0, handle_json_request), (1, handle_xml_request)])
def test_declared_service_changes_ranking(number, service, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "synthetic-token")
    before = get_target_row(cli("rank", "--example", "--format", "tsv"))
    with Loopback(service) as server:
        table = get_code_blocks("toml")[number].replace("http://127.0.0.1:8000", server.url)
        config = extend_example_config(tmp_path, table)
        checked = cli("sources", "check", "lab", example.VARIANTS, "--config", config)
        after = get_target_row(cli("rank", example.VARIANTS, "--config", config, "--format", "tsv"))
    assert (checked.status, checked.out[:15]) == (0, "lab: ok\n  1 of ")
    assert int(after["rank"]) < int(before["rank"])


def test_installed_plugin_changes_ranking(cli, tmp_path):
    pytest.importorskip("hatchling")
    assert cli("sources", "new", "lab-scores", "--folder", tmp_path).status == 0
    assert (tmp_path / "lab-scores" / "varweigh_lab_scores.py").read_text() == get_code_blocks(
        "python"
    )[0]

    # A new environment that borrows this one's packages, so that nothing is downloaded.
    environment_directory = tmp_path / "environment"
    venv.create(environment_directory, symlinks=os.name != "nt")
    paths = sysconfig.get_paths(
        "venv", {"base": environment_directory, "platbase": environment_directory}
    )
    borrowed = (
        f"import site; site.addsitedir({directory!r})\n" for directory in site.getsitepackages()
    )
    Path(paths["purelib"], "parent.pth").write_text("".join(borrowed))

    def run_python(*arguments):
        command = [Path(paths["scripts"], Path(sys.executable).name), *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    run_python("-m", "pip", "install", *offline, "./lab-scores")
    run_python("-m", "pytest", "-q", "lab-scores")
    before = get_target_row(cli("rank", "--example", "--format", "tsv"))

    def handle_request(call):
        return [{"id": i, "cadd": 40 if i == before["variant"] else None} for i in call.json["ids"]]

    with Loopback(handle_request) as server:
        config = extend_example_config(tmp_path, f"[sources.lab-scores]\nurl = '{server.url}'")
        arguments = ("rank", example.VARIANTS, "--config", config, "--format", "tsv")
        table = run_python("-c", "from varweigh.cli import main; main()", *arguments)
    (after,) = (line for line in table.splitlines() if before["variant"] in line.split("\t"))
    assert int(after.split("\t")[0]) < int(before["rank"])


def test_every_setting_is_documented():
    text = PAGE + (DOCS / "network.md").read_text()
    names = {*HttpSourceConfig.model_fields, *WebSettings.model_fields} - {"join_belief"}
    assert {name for name in names if f"`{name}`" not in text} == set()
