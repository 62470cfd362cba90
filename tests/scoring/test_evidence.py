from math import log

import pytest
from support.scoring import A, B, score_allele, weigh_records

from varweigh.scoring.evidence import ODDS_PER_POINT, compute_probability

RULES = """
line consequence best
line protein blend
line association studies 2
line qtl studies 1
line clinical studies 1 includes consequence, protein

rule missense
  when Consequence with term = missense_variant
  weigh consequence +3
  label "changes an amino acid"
rule splice
  when Consequence with term = splice_region_variant
  weigh consequence +1
rule quiet
  when Consequence with term = intron_variant
  weigh consequence -0.5
rule revel
  when Prediction p with method = revel
  weigh protein along p.score 0: -4 1: +4
  share 3
rule sift
  when Prediction p with method = sift
  weigh protein along p.score 0: +2 1: -2
rule alphamissense
  when Prediction p with method = alphamissense
  weigh protein +1
  replaces sift
rule association
  when Association a
  weigh association along a.neg_log_p 0: 0 100: +100
rule proxy
  when Linkage l
  and Association a with variant = l.proxy
  weigh association along a.neg_log_p 0: 0 100: +100
rule qtl
  when Qtl q
  weigh qtl along q.neg_log_p 0: 0 100: +100
rule verdict
  when ClinicalAssertion a
  weigh clinical along a.stars -10: -10 10: +10
"""
MISSENSE = [{"term": "missense_variant"}]


def build_predictions(**scores):
    return [{"method": method, "score": value} for method, value in scores.items()]


def build_hit(points, *origins, **extra):
    return {"neg_log_p": float(points), "origins": list(origins) or None, "gene": "G", **extra}


def test_best_line_counts_strongest_finding_of_each_sign():
    terms = ("missense_variant", "splice_region_variant", "intron_variant")
    assert score_allele(RULES, Consequence=[{"term": term} for term in terms]) == 2.5


def test_blend_line_is_weighted_mean_of_available_scores():
    assert score_allele(RULES, Prediction=build_predictions(revel=1.0, sift=1.0)) == (3 * 4 - 2) / 4
    assert score_allele(RULES, Prediction=build_predictions(sift=1.0)) == -2
    assert (
        score_allele(RULES, Prediction=build_predictions(sift=1.0) + build_predictions(sift=0.75))
        == -1
    )


def test_replaced_rule_is_excluded_with_reason():
    ledger = weigh_records(RULES, Prediction=build_predictions(alphamissense=0.5, sift=0.0)).ledger
    assert sorted(ledger.select("rule", "points", "reason").rows()) == [
        ("alphamissense", 1, None),
        ("sift", 0, "replaced by alphamissense"),
    ]


def test_shared_study_counts_once_across_lines():
    result = weigh_records(
        RULES,
        Association=[build_hit(5, "pmid:1")],
        Qtl=[build_hit(4, "pmid:1"), build_hit(1, "pmid:2")],
    )
    assert result.scores.rows() == [(A, 6)]
    assert "shares pmid:1 with a finding of association" in result.ledger["reason"]


def test_review_does_not_merge_cited_studies():
    hits = [
        build_hit(4, "pmid:1", "pmid:2"),
        build_hit(3, "pmid:1"),
        build_hit(3, "pmid:2"),
        build_hit(1, "pmid:3"),
    ]
    result = weigh_records(RULES, Association=hits)
    assert result.scores.rows() == [(A, 6)]
    assert "line association takes only its heaviest 2" in result.ledger["reason"]


def test_missing_origin_defaults_to_table_and_trait():
    assert (
        score_allele(RULES, Association=[build_hit(3, trait="height"), build_hit(2, trait="LDL")])
        == 5
    )
    linkage = [{"proxy": B, "r2": 0.9, "join": 0.9}]
    assert (
        score_allele(RULES, Association=[build_hit(3), build_hit(10, variant=B)], Linkage=linkage)
        == 9
    )


def test_ld_panel_is_not_an_origin():
    linkage = [{"proxy": B, "r2": 1.0, "origins": ["cohort:1000genomes"]}]
    hits = [build_hit(3, "pmid:1", variant=B), build_hit(2, "pmid:2", variant=B)]
    assert score_allele(RULES, Association=hits, Linkage=linkage) == 5


@pytest.mark.parametrize(
    ("verdict", "revel", "total"),
    [(10, 1.0, 10), (1, 1.0, 7), (10, 0.0, 6), (-6, 0.0, -3), (-1, 0.0, -1), (-1, 1.0, 6)],
)
def test_includes_counts_stronger_of_same_sign_lines(verdict, revel, total):
    assertion = [{"significance": "other", "stars": verdict}]
    records = {"Consequence": MISSENSE, "Prediction": build_predictions(revel=revel)}
    assert score_allele(RULES, ClinicalAssertion=assertion, **records) == total


def test_summary_has_consequence_target_and_reasons():
    transcripts = [MISSENSE[0] | {"transcript": f"T{n}", "canonical": n == 2} for n in range(4)]
    records = {"Qtl": [build_hit(5)], "Prediction": build_predictions(sift=1.0)}
    result = weigh_records(RULES, Consequence=transcripts, **records)
    _, node, target, reason = result.summary.row(0)
    assert result.graph["Consequence"].filter(node=node)["transcript"].item() == "T2"
    assert (target, reason) == ("G", "qtl; changes an amino acid; against: sift")


def test_weigh_without_findings_returns_empty_frames():
    result = weigh_records(RULES)
    assert (result.scores.height, result.ledger.height, result.summary.height) == (0, 0, 0)


@pytest.mark.parametrize(
    ("prior", "reports", "posterior"),
    [
        (0.10, [(4, "pmid:1"), (3, "pmid:2")], 0.5714),
        (0.20, [(5, "pmid:1"), (5, "pmid:1")], 0.5556),
        (0.20, [(5, "pmid:1"), (5, "pmid:2")], 0.8621),
        (0.25, [(2, "pmid:1"), (3, "pmid:2")], 0.6667),
    ],
)
def test_likelihood_ratios_multiply_only_across_studies(prior, reports, posterior):
    hits = [build_hit(log(ratio, ODDS_PER_POINT), origin) for ratio, origin in reports]
    assert compute_probability(score_allele(RULES, Association=hits), prior) == pytest.approx(
        posterior, abs=5e-5
    )


def test_joint_rule_replaces_individual_likelihood_ratios():
    text = "line reports studies 2\n" + "".join(
        f"rule {name}\n when {premises}\n weigh reports {log(ratio, ODDS_PER_POINT):+}\n{extra}\n"
        for name, premises, ratio, extra in [
            ("one", "Association", 2, ""),
            ("other", "Qtl", 2.5, ""),
            ("both", "Association\n and Qtl", 3, " replaces one, other"),
        ]
    )
    points = score_allele(text, Association=[build_hit(1, "pmid:1")], Qtl=[build_hit(1, "pmid:2")])
    assert compute_probability(points, 0.2) == pytest.approx(3 / 7)
