"""Configurations, rules and filters for release 0.1.0 may use names that are now built in.

fixtures/rules/ holds the rule sets of that release. The other data is synthetic.
"""

import re
from pathlib import Path

import polars as pl
import pytest

import varweigh
from varweigh.errors import ConfigError, RuleError
from varweigh.mediator.results.explanation_text import format_explanation
from varweigh.rules import derive, list_builtin_rule_sets, load_rules, parse_rules
from varweigh.rules.engine.conditions import parse_condition
from varweigh.schema.entities import Record
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry
from varweigh.schema.graph import Graph

RULES_DIRECTORY = Path(__file__).with_name("fixtures") / "rules"
ENTITY_NAMES = [
    *("StudyStatistic", "Colocalization", "Genotype", "Inheritance", "Proximity", "Disease"),
    *("Phenotype", "GeneDisease", "DiseasePhenotype", "DiseaseMatch", "PhenotypeMatch"),
    "Candidate",
]
ALLELE = "1:100:A:G"
SITES = {"chrom": "1", "pos": [100, 200], "ref": "A", "alt": "G"}
VCF = """##fileformat=VCFv4.2
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tkid
1\t100\t.\tA\tG\t.\tPASS\t.\tGT\t0/1
1\t200\t.\tA\tG\t.\tPASS\t.\tGT\t1/1
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("declared")
    pl.DataFrame(SITES | {"level": [5, 0], "disease": "x"}).write_csv(directory / "own.csv")
    pl.DataFrame(SITES | {"p_value": [1e-9, 1e-10]}).write_csv(directory / "study.csv")
    pairs = SITES | {"proxy": ["1:200:A:G", ALLELE], "r2": 0.9}
    pl.DataFrame(pairs).write_csv(directory / "ld.csv")
    (directory / "in.vcf").write_text(VCF)
    (directory / "in.ped").write_text("f kid 0 0 1 2\n")
    rules = (
        f"line l{name} best\nrule r{name}\n  when {name} with level > 1\n  weigh l{name} +1\n"
        for name in ENTITY_NAMES
    )
    (directory / "own.rules").write_text("".join(rules))
    return directory


def build_config(directory, names):
    def build_source(file_name, entity, *fields):
        columns = {name: name for name in (*SITES, *fields)}
        path = str(directory / file_name)
        return {"kind": "table", "path": path, "gives": entity, "columns": columns}

    sources = {name.lower(): build_source("own.csv", name, "level", "disease") for name in names}
    return {
        "assembly": "GRCh38",
        "entities": {name: {"fields": {"level": "number", "disease": "text"}} for name in names},
        "sources": sources | {"ld": build_source("ld.csv", "Linkage", "proxy", "r2")},
    }


@pytest.mark.parametrize(
    ("input_name", "options", "suffix"),
    [
        ("in.vcf", {}, "run"),
        ("study.csv", {"clump": True}, "json"),
        ("study.csv", {"ld": 0.8}, "xml"),
    ],
)
def test_declared_entities_take_precedence(directory, tmp_path, input_name, options, suffix):
    config, rules = build_config(directory, ENTITY_NAMES), directory / "own.rules"
    result = varweigh.rank(directory / input_name, config=config, rules=rules, **options)
    result.write(tmp_path / f"saved.{suffix}")
    for ranking in (result, varweigh.load(tmp_path / f"saved.{suffix}")):
        scores = dict(ranking.table.select("variant", "score").rows())
        assert scores == pytest.approx({ALLELE: Record.prior * len(ENTITY_NAMES), "1:200:A:G": 0})
        assert "Colocalization" in format_explanation(ranking.explain("1:200:A:G")[0])


def test_report_shows_declared_entities(cli, directory, tmp_path):
    config = build_config(directory, ENTITY_NAMES)
    options = {"config": config, "clump": True, "rules": directory / "own.rules"}
    varweigh.rank(directory / "study.csv", **options).save(tmp_path / "a.run")
    options = "--output", tmp_path / "report.html"
    assert cli("rank", "--from", tmp_path / "a.run", *options).status == 0
    assert ALLELE in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("Disease", "hpo", "HP:0001250"),
        ("Inheritance", "proband", "kid"),
        ("Colocalization", "gene_rules", "genes"),
        ("Phenotype", "candidate_rules", "candidates"),
    ],
)
def test_option_names_the_declaration_that_disables_it(directory, name, option, value):
    with pytest.raises(ConfigError, match=rf"\[entities.{name}\] disables"):
        varweigh.rank(ALLELE, config=build_config(directory, [name]), **{option: value})


def test_listed_rule_sets_compile_with_declared_entities():
    definition = EntityDefinition(fields={"level": "number"})
    catalogue = EntityRegistry(dict.fromkeys(ENTITY_NAMES, definition))
    names = [load_rules(name, catalogue).name for name in list_builtin_rule_sets(catalogue)]
    assert names == ["functional", "gwas", "mendelian", "snpit", "uii"]


def test_released_entity_cannot_be_declared():
    with pytest.raises(ConfigError, match="Cannot declare 'Qtl'"):
        EntityRegistry({"Qtl": EntityDefinition(fields={"level": "number"})})


@pytest.mark.parametrize("base", ["functional", "mendelian"])
def test_released_rules_can_be_overridden_replaced_and_dropped(base):
    text = (RULES_DIRECTORY / f"{base}.rules").read_text()
    rules = dict(re.findall(r"^rule (\w+)(.*\n(?: .*\n)*)", text, re.MULTILINE))
    weights = {
        name: match[0]
        for name, body in rules.items()
        if (match := re.search(r"^  weigh.*\n(?:    .*\n)*", body, re.MULTILINE))
    }
    lines = re.findall(r"^line (\w+)", text, re.MULTILINE)
    own_rule = "line own best\nrule own\n  when Consequence\n  weigh own +1\n"
    for statements in (
        "".join(f"rule {name}{body}" for name, body in rules.items()),
        "".join(f"rule {name}\n{weight}" for name, weight in weights.items()),
        f"drop rules {', '.join(name for name in weights if '  then' not in rules[name])}\n",
        f"drop lines {', '.join(lines)}\n",
    ):
        assert parse_rules(f"extends {base}\n{statements}{own_rule}").rules
    rule_set = parse_rules(f"extends {base}\n{own_rule}  replaces {', '.join(weights)}\n")
    assert set(rule_set.scheme.weighings[-1].replaces) == set(weights)


@pytest.mark.parametrize(
    "rules",
    [
        "rule a\n when Consequence\n then zone(at = intron)\nrule b\n when zone with at = intron",
        "rule a\n when Consequence\n then mane\nrule b\n when Consequence\n and mane",
        "rule b\n when Consequence with biotype = exon",
        "rule a\n when Consequence c\n then zone(at = c.intron)\n"
        'rule b\n when zone with at = "1/2"',
    ],
)
def test_added_field_does_not_capture_a_bare_word(rules):
    consequence = {"variant": ALLELE, "term": "intron_variant", "biotype": "exon", "intron": "1/2"}
    graph = Graph.from_records({"Variant": [{"id": ALLELE}], "Consequence": [consequence]})
    rule_set = parse_rules(f"line own best\n{rules}\n weigh own +1\n")
    assert derive(rule_set, graph).findings.height == 1


def test_added_column_does_not_capture_a_bare_word():
    rows = pl.DataFrame({"evidence": ["disease", "x"], "disease": "x", "intron": "1/2"})
    assert rows.filter(parse_condition("evidence = disease", rows.schema)).item(0, 0) == "disease"
    with pytest.raises(RuleError, match="'intron' is not a value"):
        parse_condition("evidence = intron", rows.schema, choices={"evidence": ["intron_variant"]})
