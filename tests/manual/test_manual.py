"""The manual's commands run and print the documented output. UPDATE_DOCS=1 rewrites it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from varweigh.cli.app import create_app
from varweigh.mediator.configuration.config import Config
from varweigh.wrappers.builtin import FILE_KINDS
from varweigh.wrappers.source import Settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# A command with its here-document, if any, and then its output.
EXCHANGE = re.compile(r"^\$ (.*<<'END'\n(?s:.*?)\nEND\n|.*\n)((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def run_shell(command, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "COLUMNS": "120"}
    process = subprocess.run(
        ["bash", "-c", command],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    assert "Error" not in process.stderr
    return process.stdout


def assert_page_matches(page, text):
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(text)
    assert page.read_text() == text


def test_readme_output(tmp_path):
    page = ROOT / "README.md"
    output = run_shell(re.search(r"&& (varweigh rank .*)", page.read_text())[1], tmp_path)
    assert_page_matches(
        page,
        re.sub(
            r"```text\n.*?```",
            lambda _: f"```text\n{output}```",
            page.read_text(),
            count=1,
            flags=re.S,
        ),
    )


@pytest.mark.parametrize("name", ["tutorial", "family-tutorial", "gwas-tutorial"])
def test_tutorial_output(tmp_path, name):
    page = ROOT / f"docs/{name}.md"
    text, count = EXCHANGE.subn(
        lambda match: f"$ {match[1]}{run_shell(match[1], tmp_path)}", page.read_text()
    )
    assert count > 5
    assert_page_matches(page, text)


@pytest.mark.parametrize("name", ["python", "reliability"])
def test_python_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.S)
    assert blocks
    exec("\n".join(blocks), {})


def get_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in get_anchors(target), link


def test_every_page_and_setting_is_listed():
    readme, settings = (
        (ROOT / "README.md").read_text(),
        (ROOT / "docs/configuration.md").read_text(),
    )
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in readme] == []
    names = [*Config.model_fields, *Settings.model_fields, *FILE_KINDS]
    assert [name for name in names if f"`{name}`" not in settings] == []


def test_every_command_is_documented_and_has_an_example():
    manual = "".join(page.read_text() for page in PAGES)
    for name, command in typer.main.get_command(create_app()).commands.items():
        assert f"varweigh {name}" in manual
        for subcommand in getattr(command, "commands", {name: command}).values():
            assert f"varweigh {name}" in f"{subcommand.help}{command.help}", (
                f"{name} {subcommand.name}"
            )
