"""Terminal output, explanation text and configuration error messages."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from support.fake_ensembl import get_request_keys
from support.fake_ensembl import make_response as ensembl_reply
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.mediator.results.explanation_text import format_explanation
from varweigh.testing import Loopback


def test_version_flag_prints_version(cli):
    assert cli("--version").out == f"varweigh {varweigh.__version__}\n"


def test_tty_shows_progress_bars_and_bold_header(tmp_path):
    pty = pytest.importorskip("pty")
    master_fd, slave_fd = pty.openpty()
    with Loopback(lambda call: ensembl_reply(call, get_request_keys(call))) as server:
        (config := tmp_path / "c.toml").write_text(f'[sources.ensembl]\nurl = "{server.url}"\n')
        command = [sys.executable, "-m", "varweigh", "rank", "rs1", "rs2", "--config", config]
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
            "TERM": "xterm"
        }
        with subprocess.Popen(
            command, stdout=slave_fd, stderr=slave_fd, env=environment
        ) as process:
            os.close(slave_fd)
            output = b""
            with suppress(OSError):  # Linux raises EIO once the slave side is closed
                while chunk := os.read(master_fd, 4096):
                    output += chunk
    os.close(master_fd)
    assert process.returncode == 0
    assert re.search(rb"ensembl .*\d+/\d+", output)
    assert b"\x1b[1mrank" in output


@pytest.mark.parametrize(
    ("method", "factor"),
    [
        ("evidence", "x relevance 1.00"),
        ("logical", "weight "),
        ("probabilistic", "value "),
        ("combined", "from the middle of its scale"),
    ],
)
def test_explanation_shows_factors_of_method(tiny, method, factor):
    scores = [{"key": "1:1017:C:T", "method": "sift", "score": 0.01}]
    config = make_synthetic_config(tiny, lab=make_synthetic_source(Prediction=scores))
    result = varweigh.rank("1:1017:C:T", config=config, method=method)
    (explanation,) = result.explain("1:1017:C:T")
    text = format_explanation(explanation)
    assert factor in text
    assert f"{result.table['score'][0]:+.2f} in all" in text
    assert ("Terms: Ps = " in text) == (method != "evidence")


def test_explanation_groups_equivalent_excluded_findings(tiny):
    terms = [{"key": "1:1022:G:A", "term": "missense_variant", "gene": gene} for gene in "AB"]
    config = make_synthetic_config(tiny, lab=make_synthetic_source(Consequence=terms))
    (explanation,) = varweigh.rank("rs4", config=config).explain("rs4")
    excluded_section = format_explanation(explanation).partition("\nSet aside\n")[2]
    assert "(2 findings): line consequence counts only its strongest" in excluded_section


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"assembly = GRCh38", "is not valid TOML"),
        ("genome = 'caf\xe9'".encode("utf-16"), "is not UTF-8"),
        (b'assembly = "GRCh38"', "lists no sources"),
        (b"[cache]\nhour = 1", "cache.hour: there is no such setting. Did you mean 'hours'?"),
    ],
)
def test_invalid_config_reports_reason(cli, tmp_path, content, message):
    (config := tmp_path / "c.toml").write_bytes(content)
    invocation = cli("rank", "rs1", "--config", config, "--offline")
    assert invocation.status == 2
    assert message in invocation.err
