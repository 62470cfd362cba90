"""The bundled example, and the tutorial that builds on it."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import varweigh
from varweigh.example import CONFIG, VARIANTS

BIGWIG = Path(__file__).parents[1] / "io" / "synthetic.bw"
PAGE = (Path(__file__).parents[2] / "docs/own-files.md").read_text(encoding="utf-8")


def rank_example(*inputs, **options):
    return varweigh.rank(inputs, example=True, **options).table


def test_example_size_limit():
    assert sum(path.stat().st_size for path in CONFIG.parent.iterdir() if path.is_file()) < 300_000


def test_lead_expands_to_proxies():
    table = rank_example("rs12628193", ld=0.8)
    assert table.height == 7
    assert table["rsid", "gene", "consequence"].row(0) == ("rs874100", "SCARF2", "missense_variant")


@pytest.mark.parametrize("query", [VARIANTS, "SCARF2", "22:20770000-20800000"])
def test_list_gene_and_region_inputs(query):
    table = rank_example(query, tissue="LCL")
    assert set(table["status"]) == {"ranked"}
    assert {"rs874100", "rs12628193"} <= set(table["rsid"])


def test_allele_outside_locus_is_not_covered():
    lookups = varweigh.rank(["22:20100133:G:A"], example=True).graph.lookups
    assert set(lookups["outcome"]) == {"not_covered"}


def test_own_files_tutorial_output(tmp_path):
    steps = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)
    assert len(steps) == 2
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for commands, expected in steps:
        process = subprocess.run(
            ["sh", "-ec", commands],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert process.stdout == expected, process.stderr


@pytest.mark.parametrize("text", re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))
def test_documented_configurations_load(tmp_path, text):
    for name in re.findall(r'^(?:path|panel) = "(.*?)"', text, re.MULTILINE):
        (tmp_path / name).write_bytes(BIGWIG.read_bytes() if name.endswith(".bw") else b"")
    (tmp_path / "config.toml").write_text(text)
    sources = varweigh.Mediator(tmp_path / "config.toml").sources
    assert sources.keys() == tomllib.loads(text)["sources"].keys()
    assert all(source.offers() for source in sources.values())
