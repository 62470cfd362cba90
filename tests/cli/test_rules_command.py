import sys

import pytest
from typer.testing import CliRunner

from varweigh.cli.rules import app
from varweigh.errors import ConfigError, RuleError
from varweigh.rules import derive, list_builtin_rule_sets, load_rules, parse_rules
from varweigh.schema.graph import Graph

CONFIG = """
[entities.Screen]
fields = { lfc = "number" }

[sources.lab]
kind = "table"
path = "screen.tsv"
gives = "Screen"
columns = { rsid = "rsid", lfc = "lfc" }
"""
RULES = """\
line a best
rule screen
  when   Screen with lfc < -1
  weigh  a +2
  expect Screen(lfc = -2) gives +2
rule eqtl
  when   Qtl
  weigh  a +1
"""


def invoke_rules(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.toml").write_text(CONFIG)
    (tmp_path / "screen.tsv").write_text("rsid\tlfc\nrs1\t-2\n")

    def run_check(text):
        (tmp_path / "my.rules").write_text(text)
        return invoke_rules("check", "my.rules", "--config", "lab.toml")

    return run_check


def test_check_lists_unreachable_rules(check):
    result = check(RULES)
    assert (result.exit_code, result.stdout.splitlines()) == (
        0,
        [
            "Can never fire, since no source gives Qtl: eqtl.",
            "my: 2 rules; 1 of 1 examples pass; 1 can never fire with the sources lab.",
        ],
    )


def test_check_fails_on_wrong_example_or_rule_error(check):
    result = check(RULES.replace("gives +2", "gives +3"))
    assert result.exit_code == 1
    assert "my.rules, line 5: rule screen should give +3, but gives +2." in result.stdout
    assert isinstance(check(RULES.replace("lfc <", "lfx <")).exception, RuleError)


def test_list_and_show_print_builtin_rule_sets():
    rows = invoke_rules("list", "--format", "tsv").stdout.splitlines()[1:]
    assert [row.split("\t")[0] for row in rows] == list_builtin_rule_sets()
    rule_text = invoke_rules("show", "snpit", "--example").stdout
    assert parse_rules(rule_text, name="snpit").scheme == load_rules("snpit").scheme


def test_missing_durable_engine_reports_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "durable_rules_engine", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[durable\]"'):
        derive(load_rules("uii"), Graph.from_records({}), "durable")
