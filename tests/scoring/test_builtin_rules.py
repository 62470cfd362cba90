import pytest
from support import slices
from support.scoring import A, B, get_rule_set, score_allele, weigh_records

import varweigh
from varweigh.rules import run_examples
from varweigh.schema.terms import METHODS

MISSENSE = {"term": "missense_variant", "biotype": "protein_coding", "gene": "G"}
STOP = MISSENSE | {"term": "stop_gained"}


@pytest.mark.parametrize("name", ["functional", "mendelian"])
def test_weights_have_provenance_and_examples_pass(name):
    prefixes = ("Fitted on", "Judgement", "The baseline", "Bergquist")
    assert [
        w.rule for w in get_rule_set(name).scheme.weighings if not w.because.startswith(prefixes)
    ] == []
    assert all(outcome.passed for outcome in run_examples(get_rule_set(name)))


def test_functional_has_no_frequency_citation_or_prior():
    assert not get_rule_set("functional").entities & {"Frequency", "Citation"}
    assert get_rule_set("functional").scheme.prior is None


def test_functional_scores_every_prediction_method():
    scores = [{"method": method, "score": 0.5} for method in METHODS]
    result = weigh_records("functional", Consequence=[MISSENSE], Prediction=scores)
    used_nodes = result.ledger["records"].explode().to_list()
    assert set(result.graph["Prediction"]["node"]) <= set(used_nodes)


@pytest.mark.parametrize("biotype", ["nonsense_mediated_decay", "lncRNA", "IG_V_pseudogene"])
def test_noncoding_transcript_scores_below_coding_transcript(biotype):
    damaging = [{"method": "revel", "score": 1.0}]
    terms = ("stop_gained", "splice_donor_variant", "missense_variant")
    noncoding = [{"term": term, "biotype": biotype} for term in terms]
    coding_score = score_allele("functional", Consequence=[MISSENSE])
    assert score_allele("functional", Consequence=noncoding, Prediction=damaging) < coding_score
    assert score_allele("functional", Consequence=[*noncoding, MISSENSE]) == coding_score


def test_benign_missense_prediction_does_not_lower_truncation_score():
    benign = [{"method": "revel", "score": 0.0}]
    combined_score = score_allele("functional", Consequence=[STOP, MISSENSE], Prediction=benign)
    assert combined_score == score_allele("functional", Consequence=[STOP])


def test_only_p_values_transfer_from_proxy():
    result = weigh_records(
        "functional",
        Linkage=[{"proxy": B, "r2": 0.5, "join": 0.5}],
        Consequence=[STOP | {"variant": B}],
        Association=[{"variant": B, "neg_log_p": 20.0, "posterior": 0.99}],
    )
    assert result.ledger.filter(variant=A).select("rule", "points").rows() == [
        ("proxy_association", 1.5)
    ]


def test_clinical_assertion_on_rsid_scores_below_allele_match():
    assertion = {"significance": "pathogenic", "stars": 3}
    rsid_score = score_allele("functional", ClinicalAssertion=[assertion | {"match": "rsid"}])
    assert 0 < rsid_score < score_allele("functional", ClinicalAssertion=[assertion]) / 2


def test_mendelian_penalizes_common_alleles_and_ignores_missing_frequency():
    def score_frequencies(*values):
        frequencies = [{"frequency": value} for value in values]
        return score_allele("mendelian", Consequence=[STOP], Frequency=frequencies)

    assert score_frequencies() == score_allele("functional", Consequence=[STOP])
    assert score_frequencies(0.982) < 0 < score_frequencies() < score_frequencies(0.0)
    assert score_frequencies(0.0, 0.982) == score_frequencies(0.982)


def test_constraint_applies_only_to_affected_gene():
    def score_constraint(gene):
        constraint = [{"gene": gene, "metric": "loeuf", "value": 0.2}]
        return score_allele("mendelian", Consequence=[STOP], Constraint=constraint)

    assert score_constraint("G") - score_constraint("H") == pytest.approx(2.5)


def test_mendelian_ranks_common_pathogenic_allele_last(shared):
    frequencies = {"kind": "sites", "path": "1000g.early_calls.sites.vcf.gz"}
    config = slices.build_chr1_config(shared, clinvar=slices.CLINVAR, frequencies=frequencies)
    inputs = ["1:911595:A:G", "1:865580:G:A", "1:949523:C:T"]
    result = varweigh.rank(inputs, config=config, rules="mendelian")
    table, explained = result.table, str(result.explain(inputs[0]))
    assert table["variant"].to_list() == inputs[::-1]
    assert "pathogenic" not in table["evidence"][1]
    assert "too common" in explained and "reported pathogenic" in explained


def test_mendelian_equals_functional_without_frequency(shared):
    functional, mendelian = (
        varweigh.rank("22:20797289:T:C", config=slices.build_chr22_config(shared), rules=name).table
        for name in ("functional", "mendelian")
    )
    assert mendelian.select("score", "status").row(0) == (functional["score"].item(), "ranked")


def build_table_config(path, gives, columns, **settings):
    return {"kind": "table", "path": path, "gives": gives, "columns": columns, **settings}


@pytest.mark.parametrize("with_statistics", [False, True])
def test_scarf2_missense_ranks_first_in_ld_block(shared, with_statistics):
    sources = {"ld": slices.PHASED}
    if with_statistics:
        sources["gwas"] = build_table_config("gwas.bolt-lmm.tsv", "Association", GWAS)
        sources["eqtl"] = build_table_config("eqtl.geuvadis_lcl.tsv.gz", "Qtl", EQTL)
    ranked = varweigh.rank(
        "rs12628193",
        config=slices.build_chr22_config(shared, **sources),
        ld=0.8,
        rules="functional",
    ).table
    assert ranked.select("rsid", "gene", "consequence").row(0) == (
        *("rs874100", "SCARF2", "missense_variant"),
    )
    assert ranked["score"][0] > ranked["score"][1] + 1
    assert ("association" in ranked["evidence"][0]) == with_statistics


GWAS = {"chrom": "CHR", "pos": "BP", "effect_allele": "ALLELE1", "other_allele": "ALLELE0"}
GWAS |= {"p_value": "P_BOLT_LMM"}
EQTL = {"chrom": "chrom", "pos": "pos", "ref": "ref", "alt": "alt", "gene": "gene", "p_value": "p"}
GTEX = {"chrom": 2, "pos": 3, "ref": 4, "alt": 5, "p_value": 9, "gene": 17, "rsid": 19}


async def test_sort1_causal_variant_ranks_first_in_liver_and_scores_lower_in_adipose(shared):
    sources = {
        tissue: build_table_config(
            f"gtex.{tissue}.tsv.gz", "Qtl", GTEX, constants={"tissue": tissue}
        )
        for tissue in ("liver", "adipose_subcutaneous")
    }
    genes = {"chrom": 1, "start": 4, "end": 5, "ensembl_id": 7, "id": 9}
    sources["genes"] = build_table_config("genes.gencode30.tsv", "Gene", genes, header=False)
    directory = shared / "data/reference/grch38-sort1"
    mediator = varweigh.Mediator({"folder": directory, "assembly": "GRCh38", "sources": sources})
    liver, adipose = [
        (await mediator.rank("1:109200000-109400000", tissue=tissue)).table
        for tissue in ("liver", "adipose")
    ]
    assert liver.select("variant", "gene").row(0) == ("1:109274968:G:T", "SORT1")
    assert liver["score"][0] > liver["score"][1]
    assert adipose.filter(variant="1:109274968:G:T")["score"].item() < liver["score"][0] / 4


def score_terms(*terms, rule_set="functional", extra_records=None, **scores):
    return score_allele(
        rule_set,
        Consequence=[MISSENSE | {"term": term} for term in terms],
        Prediction=[{"method": method, "score": float(value)} for method, value in scores.items()],
        **extra_records or {},
    )


ORDINARY = {"cadd": 3, "phylop": -0.2, "phylop_zoonomia": 0.1, "phastcons": 0, "gerp_neutral": 3}
LOWEST = {method: -20 for method in METHODS if method.startswith(("phylop", "phastcons", "gerp"))}
LOWEST |= {"cadd": 0}
BENIGN = {"revel": 0.05, "sift": 0.4, "polyphen": 0.01, "alphamissense": 0.08}


def test_typical_intronic_predictions_are_neutral():
    ordinary = score_terms("intron_variant", spliceai=0.01, pangolin=0.01, **ORDINARY)
    assert ordinary == pytest.approx(score_terms("intron_variant"), abs=0.5)


@pytest.mark.parametrize("method", ["spliceai", "pangolin"])
def test_splicing_points_increase_with_prediction(method):
    def score_splicing(value):
        return score_terms("intron_variant", **{method: value})

    assert score_splicing(0.03) < 1.25
    assert score_splicing(0.1) < score_terms("missense_variant", revel=0.5) < score_splicing(0.5)


def test_benign_protein_prediction_does_not_cancel_splicing_points():
    benign = score_terms("missense_variant", **BENIGN, **ORDINARY)
    assert -2 < benign < 2
    assert score_terms("missense_variant", spliceai=0.9, **BENIGN, **ORDINARY) > benign + 5
    assert score_terms("synonymous_variant", spliceai=0.9) > 5


@pytest.mark.parametrize("term", ["missense_variant", "synonymous_variant", "splice_donor_variant"])
def test_additional_intronic_transcript_does_not_change_splicing_points(term):
    assert score_terms(term, "intron_variant", spliceai=0.2) == score_terms(term, spliceai=0.2)


def test_fine_mapped_qtl_outweighs_low_conservation():
    qtl = {"Qtl": [{"gene": "G", "posterior": 0.9, "neg_log_p": 20.0}]}
    assert score_terms("intron_variant", **LOWEST) > -1.5
    conserved = score_terms("intron_variant", phylop=4, phastcons=1, cadd=15)
    assert score_terms("intron_variant", extra_records=qtl, **LOWEST) > conserved


def test_frameshift_without_predictions_scores_like_nonsense():
    nonsense = score_terms("stop_gained", cadd=38, phylop=4, phastcons=1)
    assert score_terms("frameshift_variant") == pytest.approx(nonsense, abs=1)


@pytest.mark.parametrize(
    ("method", "typical", "damaging"),
    [
        ("revel", 0.067, 0.5),
        ("sift", 0.38, 0.01),
        ("polyphen", 0.001, 0.9),
        ("cadd", 8.7, 25),
        ("alphamissense", 0.099, 0.8),
        ("grantham", 58, 150),
        ("phylop", 0.6, 7),
    ],
)
def test_unscored_missense_scores_as_typical_missense(method, typical, damaging):
    unscored = score_terms("missense_variant")
    assert score_terms("missense_variant", **{method: typical}) == pytest.approx(unscored, abs=0.1)
    assert score_terms("missense_variant", **{method: damaging}) > unscored + 1


def test_phylop_stand_in_is_not_added_to_cadd():
    predictions = [{"method": "phylop", "score": 7.0}, {"method": "cadd", "score": 25.0}]
    ledger = weigh_records("functional", Prediction=predictions).ledger
    assert set(ledger.filter("counted")["rule"]) == {"phylop", "cadd"}


def test_predictors_are_discounted_on_minor_transcript():
    def score_revel_gain(is_minor):
        consequence = [MISSENSE | {"minor_transcript": is_minor}]
        prediction = [{"method": "revel", "score": 0.9}]
        scored = score_allele("functional", Consequence=consequence, Prediction=prediction)
        return scored - score_allele("functional", Consequence=consequence)

    assert 0 < score_revel_gain(True) < score_revel_gain(False) / 2
