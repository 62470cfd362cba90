import pickle
import re
from pathlib import Path

import pytest

from varweigh.errors import LimitError, RuleError
from varweigh.rules import (
    RuleSetError,
    find_lint_warnings,
    idle_rules,
    list_builtin_rule_sets,
    load_rules,
    parse_rules,
    reweigh,
    run_examples,
)
from varweigh.rules.language.statements import USAGE
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry

MANUAL = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")

BASE = """\
claim "It matters"
prior 0.1

line class    best
line protein  blend
line verdict  studies 1 includes class, protein

# Kept with its rule.
rule missense
  when    Consequence c with term = missense_variant
  then    changed(gene = c.gene)
  weigh   class +2   # by judgement
  expect  Consequence(term = missense_variant) gives +2

rule revel
  when    changed
  and     Prediction p with method = revel
  weigh   protein along p.score  0: -2
            1: +2
  replaces missense
  because "A # in a reason" "goes on"
  expect  Consequence(term = missense_variant),
            Prediction(method = revel, score = 0.75) gives +1
"""


def get_weights_by_rule(rule_set):
    return {weighing.rule: weighing for weighing in rule_set.scheme.weighings}


def test_parse_rules_builds_scheme_and_preserves_text():
    rule_set = pickle.loads(pickle.dumps(parse_rules(BASE, name="mine")))
    scheme = rule_set.scheme
    assert (rule_set.text, rule_set.entities) == (BASE, {"Consequence", "Prediction"})
    assert (scheme.name, scheme.claim, scheme.prior) == ("mine", "It matters", 0.1)
    assert (scheme.lines[2].studies, scheme.lines[2].includes) == (1, ("class", "protein"))
    revel = get_weights_by_rule(rule_set)["revel"]
    assert (revel.curve, revel.replaces) == (((0, -2), (1, 2)), ("missense",))
    assert revel.because == "A # in a reason goes on"


def test_load_rules_accepts_bom_crlf_and_tabs(tmp_path):
    windows_text = "\ufeff" + BASE.replace("\n", "\r\n").replace("  when  ", "\tWhen\t")
    (tmp_path / "mine.rules").write_bytes(windows_text.replace("0: -2", "0: −2").encode())
    assert load_rules(tmp_path / "mine.rules").scheme == parse_rules(BASE, name="mine").scheme


@pytest.mark.parametrize("name", list_builtin_rule_sets())
def test_builtin_rule_sets_pass_examples(name):
    rule_set = load_rules(name)
    outcomes = run_examples(rule_set)
    assert outcomes
    assert [outcome for outcome in outcomes if not outcome.passed] == []
    assert not rule_set.unresolved_rules and not find_lint_warnings(rule_set)


def test_manual_documents_every_keyword_with_valid_examples():
    assert [word for word in USAGE if not re.search(rf"`{word}\b", MANUAL)] == []
    for text in re.findall(r"```rules\n(.*?)```", MANUAL, re.DOTALL):
        assert all(outcome.passed for outcome in run_examples(parse_rules(text)))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("when    Consequence", "when Consequense", 10, "Did you mean 'Consequence'"),
        ("when    Consequence", "when consequence", 10, "Did you mean 'Consequence'"),
        ("with term", "with trem", 10, "Consequence has no field 'trem'. Did you mean 'term'"),
        ("= missense_variant\n", "= missense\n", 10, "Did you mean 'missense_variant'"),
        ("= c.gene", "= c.gen", 11, "Did you mean 'c.gene'"),
        ("= c.gene", "= cc.gene", 11, "variable 'cc'. Did you mean 'c'"),
        ("= c.gene", "= c", 11, "Unknown field 'c'"),
        ("changed(gene", "changed(node", 11, "reserved"),
        ("weigh   class", "weigh clas", 12, "Did you mean 'class'"),
        ("weigh   class", "wiegh class", 12, "Did you mean 'weigh'"),
        ("class +2", "class two", 12, "Usage: weigh LINE"),
        ("class +2", "class +2\nshare 0", 13, "share must be greater than 0, got 0"),
        ("class +2", "class +2\nweigh class +1", 13, "one 'weigh'"),
        ("when    changed", "when chnaged", 16, "Did you mean 'changed'"),
        ("when    changed", "when changed(gen = A)", 16, "Did you mean 'gene'"),
        ("method = revel\n", "method = revel and\n score > high\n", 18, "'score' is a number"),
        ("method = revel\n", "method > 3\n", 17, "'method' is text"),
        ("method = revel\n", "method = revel and gene = gene\n", 17, "with itself"),
        ("Prediction p with method", "Constraint p with metric", 17, "Constraint with gene = c."),
        ("Prediction p with method", "Gene p with name", 17, "Gene with id = c.gene"),
        ("Prediction p with", "Linkage l and Prediction p with variant = l.proxy and", 17, "Qtl"),
        ("and     Prediction", "unless Qtl and Citation x\nand Prediction", 17, "one premise"),
        ("and     Prediction", "let n = cuont of Qtl\nand Prediction", 17, "Did you mean 'count'"),
        ("and     Prediction", "let n = max of Qtl\nand Prediction", 17, "'max' requires"),
        ("along p.score", "along p.method", 18, "a number is needed"),
        ("1: +2", "1: +2 0.5: +3", 18, "in order"),
        ("1: +2", "", 18, "from 2 to"),
        ("replaces missense", "replaces misense", 20, "Did you mean 'missense'"),
        ("replaces missense", "replaces revel", 15, "replaces itself"),
        ("score = 0.75", "scor = 0.75", 23, "Did you mean 'score'"),
        ("gives +2", "gives chnged", 13, "Did you mean 'changed'"),
        ("  then    changed", "unless changed\nthen changed", 11, "cannot be negated"),
        ("protein  blend", "protein  blned", 5, "Did you mean 'blend'"),
        ("class, protein", "class, protien", 6, "Did you mean 'protein'"),
        ("prior 0.1", "prior 10", 2, "probability"),
        ("prior 0.1", "when Qtl", 2, "belongs under"),
        ("rule revel", "rule missense", 15, "already defined at line 9"),
        ("rule revel", "rule g about Gene\nwhen Qtl\nthen x\nrule revel", 16, "cannot read Qtl"),
        ("rule revel", "rule g\nwhen Qtl\nthen changed\nrule revel", 17, "but another rule"),
        ("rule revel", "rule g\nwhen x\nthen x\nrule revel", 15, "no base case"),
        ("rule revel", "rule g\nwhen Qtl\nrule revel", 15, "no conclusion"),
        ("prior 0.1", "extends snipt", 2, "Did you mean 'snpit'"),
        ("prior 0.1", "drop rule missense", 2, "No inherited rule"),
    ],
)  # fmt: skip
def test_parse_rules_reports_error_once_with_line_number(old, new, line, message):
    assert old in BASE
    with pytest.raises(RuleSetError) as error_info:
        parse_rules(BASE.replace(old, new, 1), name="my.rules")
    [diagnostic] = error_info.value.diagnostics
    assert str(error_info.value).startswith(f"my.rules, line {line}: ")
    assert message in diagnostic.message


def test_parse_rules_reports_all_errors():
    text = (
        BASE.replace("blend", "blned").replace("c.gene", "c.gen").replace("when    ch", "when xh")
    )
    with pytest.raises(RuleSetError) as error_info:
        parse_rules(text)
    assert [diagnostic.line for diagnostic in error_info.value.diagnostics] == [5, 11, 16]


def test_undefined_relation_is_allowed_only_if_unscored():
    text = BASE + "rule flag about Gene\nwhen Constraint\nunless on_panel\nthen flagged\n"
    assert [warning.rule for warning in parse_rules(text).unresolved_rules] == ["flag"]
    with pytest.raises(RuleError, match="on_panel"):
        parse_rules(text + "rule use\nwhen Qtl q and flagged(gene = q.gene)\nweigh class +1")


def test_rules_read_user_defined_entity():
    text = "line a best\nrule r\nwhen Screen s with hit\nweigh a along lfc -2: +3, 0: 0\n"
    text += "expect Screen(hit = true, lfc = -1) gives +1.5"
    catalogue = EntityRegistry(
        {"Screen": EntityDefinition(fields={"lfc": "number", "hit": "flag"})}
    )
    assert [outcome.passed for outcome in run_examples(parse_rules(text, catalogue))] == [True]
    with pytest.raises(RuleError, match="Unknown entity 'Screen'"):
        parse_rules(text)


@pytest.fixture
def load_extension(tmp_path):
    def load(text):
        (tmp_path / "base.rules").write_text(BASE)
        (tmp_path / "mine.rules").write_text(f"extends base.rules\n{text}")
        rule_set = load_rules(tmp_path / "mine.rules")
        standalone = parse_rules(rule_set.text, name="mine", allow_files=False)
        assert standalone.scheme == rule_set.scheme
        assert all(outcome.passed for outcome in run_examples(standalone))
        return rule_set

    return load


def test_extends_overrides_only_stated_fields(load_extension):
    assert load_extension("").scheme.prior == 0.1
    changed = load_extension("rule revel\n  weigh protein +3\nline class studies 2")
    revel = get_weights_by_rule(changed)["revel"]
    assert (revel.points, revel.replaces, revel.because) == (3, ("missense",), None)
    assert (changed.scheme.prior, changed.scheme.lines[0].counts) == (None, "studies")
    assert load_extension("rule revel\n when Qtl\n weigh class +1").entities == {
        "Consequence",
        "Qtl",
    }


def test_drop_removes_all_references(load_extension):
    assert list(get_weights_by_rule(load_extension("drop rule revel"))) == ["missense"]
    rule_set = load_extension("drop line class")
    assert [(w.rule, w.replaces) for w in rule_set.scheme.weighings] == [("revel", ())]
    assert rule_set.scheme.lines[-1].includes == ("protein",)
    with pytest.raises(RuleError, match=r"base\.rules, line 16: .* 'changed'"):
        load_extension("drop rule missense")


def test_cyclic_extends_raises(tmp_path):
    (tmp_path / "a.rules").write_text("extends a.rules")
    with pytest.raises(RuleError, match="cyclic"):
        load_rules(tmp_path / "a.rules")


def test_allow_files_false_does_not_reveal_file_existence(tmp_path):
    (tmp_path / "a.rules").write_text(BASE)
    for name in (tmp_path / "a.rules", tmp_path / "b.rules", "../sets/uii"):
        with pytest.raises(RuleError, match="file access is disabled"):
            parse_rules(f"extends {name}", allow_files=False)
        with pytest.raises(RuleError, match="file access is disabled"):
            load_rules(name, allow_files=False)
    assert parse_rules("extends uii", allow_files=False).entities == load_rules("uii").entities


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "has no rules"), (BASE.encode("utf-16"), "not UTF-8")]
)
def test_load_rules_rejects_empty_or_non_utf8_file(tmp_path, content, message):
    (tmp_path / "a.rules").write_bytes(content)
    with pytest.raises(RuleError, match=message):
        load_rules(tmp_path / "a.rules")


@pytest.mark.parametrize(
    "text",
    [
        "# padding\n" * 60_000,
        "".join(f"rule r{n}\n" for n in range(1001)),
        "rule r\nwhen Qtl\n" + "and Qtl\n" * 20 + "then x",
        "rule r\nwhen Qtl with beta = 1\n" + "or beta = 1\n" * 2000,
    ],
    ids=["text", "rules", "premises", "statement"],
)
def test_parse_rules_enforces_size_limits(text):
    with pytest.raises(LimitError):
        parse_rules(text)


def test_run_examples_reports_actual_result():
    text = BASE.replace("gives +1", "gives +3").replace(
        "variant) gives +2", "variant), Prediction(method = revel, score = 1) gives +2"
    )
    assert [(o.location, o.passed, o.actual) for o in run_examples(parse_rules(text))] == [
        ("rules, line 13", False, "changed(gene = GENE) (replaced by revel)"),
        ("rules, line 22", False, "+1"),
    ]


def test_lint_reports_missing_entities_and_method_typos():
    rule_set = parse_rules(BASE + "rule new\nwhen Qtl\nunless Citation\nweigh class +1")
    assert {n.rule: n.message for n in idle_rules(rule_set, ["Prediction", "Qtl"])} == {
        "missense": "no source gives Consequence",
        "revel": "no source gives Consequence",
        "new": "no source gives Citation",
    }
    assert idle_rules(rule_set, rule_set.entities) == []
    [warning] = find_lint_warnings(
        parse_rules(BASE.replace("with method = revel", "with method = revl"))
    )
    assert "Did you mean 'revel'" in warning.message


def test_rule_set_lists_partner_and_proxy_entities():
    text = BASE + "rule own\nwhen changed c and Interaction i with gene = c.gene\n"
    text += "then near(gene = i.partner)\n"
    text += "rule hop\nwhen near n and Constraint k with gene = n.gene\nweigh class +1\n"
    assert parse_rules(text).partner_entities == {"Constraint"}
    text += (
        "rule on\nwhen near n and Interaction i with gene = n.gene\nthen near(gene = i.partner)\n"
    )
    text += "rule ld\nwhen Linkage l and Qtl with variant = l.proxy\nweigh class +1"
    assert parse_rules(text).partner_entities == {"Constraint", "Interaction"}
    assert parse_rules(text).proxy_entities == {"Qtl"}


def test_reweigh_updates_weights_and_preserves_layout():
    rule_set = parse_rules(BASE)
    assert reweigh(rule_set, rule_set.scheme.weighings) == BASE
    missense, revel = rule_set.scheme.weighings
    fitted = [
        missense.model_copy(update={"points": 1.25, "because": 'Fitted on "x"'}),
        revel.model_copy(update={"curve": ((0, -1), (0.5, 0), (1, 4)), "share": 2.0}),
    ]
    text = reweigh(rule_set, fitted, prior=0.25)
    reparsed = parse_rules(text)
    assert (list(reparsed.scheme.weighings), reparsed.scheme.prior) == (fitted, 0.25)
    assert [(o.expected, o.passed) for o in run_examples(reparsed)] == [
        ("+1.25", True),
        ("+2", True),
    ]
    assert "# Kept with its rule.\nrule missense\n" in text
    assert "  weigh   protein along p.score  0: -1  0.5: +0  1: +4\n  share   2\n" in text
    assert "\nprior 0.5\n" in reweigh(load_rules("uii"), [], prior=0.5)
