import pytest

from varweigh.errors import ConfigError, LimitError
from varweigh.rules import derive, load_rules, parse_rules
from varweigh.schema.derivation import Fact, Finding
from varweigh.schema.frames import get_frame_schema
from varweigh.schema.graph import Graph

A, B, C = "1:10:A:G", "1:20:C:T", "1:30:G:A"


def derive_records(text, lookups=(), max_rows=10**6, **records):
    """Run `text` on `records` (default allele A) and (entity, subject, outcome) lookups."""
    records = {name: [{"variant": A} | row for row in rows] for name, rows in records.items()}
    lookup_rows = [
        {"gives": [entity], "subject": subject, "outcome": outcome}
        for entity, subject, outcome in lookups
    ]
    rule_set = parse_rules(f"line a best\n{text}")
    return derive(rule_set, Graph.from_records(records, lookup_rows), max_rows=max_rows)


def test_empty_graph_returns_empty_frames_with_schema():
    derivation = derive(load_rules("snpit"), Graph.from_records({}))
    assert derivation.facts.schema == get_frame_schema(Fact)
    assert derivation.findings.schema == get_frame_schema(Finding)
    assert derivation.relations["nonsynonymous"].columns == [
        "node",
        "subject",
        "reliability",
        "gene",
    ]


def test_curve_interpolates_clamps_and_skips_missing_values():
    betas = [-5, 0.016, 0.467, 0.932, 7, None, float("nan")]
    findings = derive_records(
        "rule r\nwhen Qtl q\nweigh a along q.beta  0.016: -4  0.29: -1  0.644: +1  0.932: +4",
        Qtl=[{"beta": beta} for beta in betas],
    ).findings
    assert findings["strength"].to_list() == [-4, -4, 0, 4, 4]
    assert findings["value"].to_list() == betas[:5]
    assert findings.schema == get_frame_schema(Finding)


def test_text_comparison_ignores_case_and_excludes_nulls():
    qtls = [{"tissue": tissue} for tissue in ("Liver", "LIVER", "lung", None)]
    expected_counts = {"= liver": 2, "!= liver": 1, "!= skin": 3, "= skin": 0}
    for comparison, count in expected_counts.items():
        assert (
            derive_records(
                f"rule r\nwhen Qtl with tissue {comparison}\nweigh a 1", Qtl=qtls
            ).findings.height
            == count
        )


def test_proxy_association_reliability_includes_r2():
    findings = derive_records(
        "rule r\nwhen Linkage l and Association a with variant = l.proxy\nweigh a +2",
        Linkage=[{"proxy": B, "r2": 0.9, "join": 0.9}, {"variant": B, "proxy": C, "r2": 1.0}],
        Association=[{"variant": B, "belief": 0.8}],
    ).findings
    assert findings.select("variant", "reliability").rows() == [(A, pytest.approx(0.72))]


def test_fact_uses_best_proof_and_distinct_records():
    derivation = derive_records(
        "rule f\nwhen Qtl q\nthen hits(gene = q.gene, n = 1 + 2)\n"
        "rule r\nwhen hits h\nand Qtl q with gene = h.gene\nweigh a +1",
        Qtl=[{"gene": "G", "belief": 0.5, "study": "x"}, {"gene": "G", "belief": 0.8}],
    )
    assert derivation.facts.select("node", "statement", "premises", "best").rows() == [
        (3, "hits(gene = G, n = 3)", [1], False),
        (3, "hits(gene = G, n = 3)", [2], True),
    ]
    assert derivation.findings.select("premises", "records", "reliability").rows() == [
        ([3, 1], [2, 1], 0.4),
        ([3, 2], [2], 0.8),
    ]


def test_superseded_records_are_ignored():
    superseded = {"significance": "pathogenic", "superseded": True}
    assert derive_records(
        "rule r\nwhen ClinicalAssertion\nweigh a 1", ClinicalAssertion=[superseded]
    ).findings.is_empty()


def test_subject_record_is_premise_only_if_referenced():
    records = {"Variant": [{"id": A, "rsid": "rs1", "belief": 0.9}], "Qtl": [{"belief": 0.5}]}
    for condition, reliability in (("q.variant = v.id", 0.5), ("v.rsid = RS1", 0.45)):
        derivation = derive_records(
            f"rule r about Variant v\nwhen Qtl q\nand {condition}\nweigh a 1", **records
        )
        assert derivation.findings["reliability"].to_list() == [reliability]


NEGATIONS = [
    "rule r\nwhen Qtl\nunless Citation\nweigh a 1",
    "rule r\nwhen Qtl\nlet n = count of Citation\nand n = 0\nweigh a 1",
    "rule f\nwhen Qtl and Citation\nthen x\nrule g\nwhen x\nthen y\n"
    "rule r\nwhen Qtl and not y\nweigh a 1",
]


@pytest.mark.parametrize("text", NEGATIONS)
@pytest.mark.parametrize(
    ("outcomes", "fires"),
    [(["nothing_there", "not_covered"], True), (["nothing_there", "failed"], False), ([], False)],
)
def test_negation_requires_complete_lookups(text, outcomes, fires):
    lookups = [("Qtl", A, "answered"), *(("Citation", A, outcome) for outcome in outcomes)]
    derivation = derive_records(text, lookups, Qtl=[{}])
    assert derivation.findings.height == fires
    assert derivation.undecided.rows() == ([] if fires else [(A, "r", "Citation")])


def test_relation_is_complete_if_first_premise_has_no_records():
    text = "rule f\nwhen Frequency and Citation\nthen x\nrule r\nwhen Qtl\nunless x\nweigh a 1"
    assert derive_records(text, [("Frequency", A, "nothing_there")], Qtl=[{}]).findings.height == 1


@pytest.mark.parametrize(
    ("aggregate", "value", "premises"),
    [
        ("count of Qtl q", 4, {2, 3, 4, 5}),
        ("count distinct q.tissue of Qtl q", 2, {3, 4}),
        ("max q.beta of Qtl q", 6, {4}),
        ("min abs(beta) of Qtl", 1, {2}),
        ("sum q.beta of Qtl q", 3, {2, 3, 4}),
        ("mean q.beta of Qtl q with tissue = liver", -1.5, {2, 3}),
        ("count of Qtl q with tissue = skin", 0, set()),
    ],
)
def test_aggregate_proof_contains_only_required_records(aggregate, value, premises):
    rows = [("liver", -1, 0.5), ("liver", -2, 0.9), ("lung", 6, 0.8), (None, None, 0.7)]
    [finding] = derive_records(
        f"rule r\nlet x = {aggregate}\nweigh a along x  -9: -9  9: 9",
        [("Qtl", A, "answered")],
        Variant=[{"id": A}],
        Qtl=[dict(zip(("tissue", "beta", "belief"), row, strict=True)) for row in rows],
    ).findings.rows(named=True)
    assert (finding["value"], set(finding["records"])) == (value, {1} | premises)


def test_count_threshold_reliability_ignores_extra_records():
    text = "rule r\nlet n = count of Citation\nand n >= 2\nweigh a 1"
    citations = [{"pmid": str(n), "belief": 0.5} for n in range(20)]
    derivation = derive_records(
        text, [("Citation", A, "answered")], Variant=[{"id": A}], Citation=citations
    )
    assert derivation.findings["reliability"].to_list() == [0.25]


REACH = """
rule one about Gene g
  when Interaction i
  then reaches(to = i.partner)
rule more about Gene g
  when Interaction i
  and  reaches r with gene = i.partner
  then reaches(to = r.to)
"""


def test_recursion_finds_most_reliable_path_in_cyclic_graph():
    edges = [("X", "Z", 0.3), ("X", "Y", 0.9), ("Y", "Z", 0.9), ("Z", "X", 1.0)]
    rows = [dict(zip(("gene", "partner", "belief"), edge, strict=True)) for edge in edges]
    reaches = derive_records(REACH, Interaction=rows).relations["reaches"]
    assert reaches.height == 9
    assert reaches.filter(subject="X", to="Z")["reliability"].item() == pytest.approx(0.81)


def test_unbounded_recursion_raises_limit_error(monkeypatch):
    monkeypatch.setattr("varweigh.rules.engine.matching.MAX_ROUNDS", 5)
    text = "rule s\nwhen Qtl\nthen up(n = 0)\nrule r\nwhen up u\nthen up(n = u.n + 1)"
    with pytest.raises(LimitError, match="line 5: rule 'r' has no fixpoint"):
        derive_records(text, Qtl=[{}])
    assert derive_records(text.replace("up u", "up u with n < 3"), Qtl=[{}]).facts.height == 4


def test_oversized_join_raises_limit_error():
    with pytest.raises(LimitError, match="line 2: with rule 'r', the rules match more than 50,000"):
        derive_records(
            "rule r\nwhen Qtl x and Qtl y\nweigh a 1", max_rows=50_000, Qtl=[{}] * 20_000
        )


def test_unknown_engine_raises_with_suggestion():
    with pytest.raises(ConfigError, match="Did you mean 'durable'"):
        derive(load_rules("uii"), Graph.from_records({}), "durabel")


@pytest.mark.parametrize(
    ("terms", "scores", "weight", "label"),
    [
        (["missense_variant"], {}, 3, "coding SNP, nonsynonymous"),
        (["missense_variant"], {"sift": 0.5}, 2, "coding SNP, nonsynonymous, benign"),
        (["missense_variant"], {"sift": 0.5, "revel": 1}, 4, "coding SNP, nonsynonymous, damaging"),
        (["missense_variant", "stop_gained"], {"sift": 0.5}, 4, "coding SNP, nonsense"),
        (["intron_variant"], {"phylop": 0.1}, 1, "intronic, low evolutionary conservation"),
        (["intron_variant"], {"sift": 0}, 1, "intronic"),
        ([], {}, 1, "other"),
    ],
)
def test_snpit_tree_selects_one_leaf_without_lookups(terms, scores, weight, label):
    rule_set = load_rules("snpit")
    records = {
        "Variant": [{"id": A}],
        "Consequence": [{"variant": A, "term": term} for term in terms],
        "Prediction": [{"variant": A, "method": m, "score": s} for m, s in scores.items()],
    }
    fired = set(derive(rule_set, Graph.from_records(records)).findings["rule"])
    leaves = [weighing for weighing in rule_set.scheme.weighings if weighing.rule in fired]
    replaced = {rule for leaf in leaves for rule in leaf.replaces}
    active_leaves = [leaf for leaf in leaves if leaf.rule not in replaced]
    assert [leaf.label for leaf in active_leaves if leaf.points >= weight] == [label]
    assert max(leaf.points for leaf in active_leaves) == weight
