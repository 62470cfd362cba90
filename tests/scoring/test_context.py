import polars as pl
import pytest
from support.scoring import A, B, build_graph, get_rule_set, score_allele, weigh_records

from varweigh.errors import ConfigError
from varweigh.rules import derive
from varweigh.scoring.context import Context
from varweigh.scoring.contexts import by_context, rank_moves
from varweigh.scoring.profile import Profile, read_default_profile

ONE_POINT = "line qtl studies 3\nrule qtl\n when Qtl\n weigh qtl +1"
LIVER_STUDY = Context(
    tissue="hepatocytes", species="human", condition="drug X", assay="phosphoproteomics"
)
MATCHING = {"tissue": "liver", "species": "human", "condition": "Drug X", "gene": "G"}
MATCHING |= {"assay": "phosphoproteomics"}


def test_compute_weights_multiplies_belief_and_relevance():
    blood = {"tissue": "blood", "condition": "untreated", "assay": "transcriptomics"}
    records = [
        MATCHING | {"belief": 0.90},
        MATCHING | {"belief": 0.95, "species": "Mus musculus"},
        MATCHING | {"belief": 0.99} | blood,
    ]
    weights = LIVER_STUDY.compute_weights(build_graph(Qtl=records))
    assert weights["weight"].to_list() == pytest.approx([0.90, 0.57, 0.0297])
    assert weights["is_retained"].to_list() == [True, True, False]
    assert [score_allele(ONE_POINT, LIVER_STUDY, Qtl=[record]) for record in records] == [
        0.90,
        0.57,
        0,
    ]
    ledger = weigh_records(ONE_POINT, LIVER_STUDY, Qtl=records[2:]).ledger
    assert ledger.select("worth", "reason").row(0) == (0.0297, "relevance below 0.05")


def test_relevance_is_product_of_dimension_factors():
    factors = {"species": 0.8, "condition": 0.5, "assay": 0.9, "tissue": 0.4}
    profile = Profile.parse({name: {"mismatch": factor} for name, factor in factors.items()})
    context = LIVER_STUDY.model_copy(update={"profile": profile})
    mismatches = {"species": "pig", "condition": "drug Y", "assay": "other"}
    assert score_allele(ONE_POINT, context, Qtl=[MATCHING | mismatches]) == 0.36
    assert (
        score_allele(ONE_POINT, context, Qtl=[MATCHING | {"tissue": "lung", "belief": 0.75}])
        == 0.30
    )


@pytest.mark.parametrize(
    ("query_value", "record_value", "expected"),
    [
        ("liver", "Liver", ("match", 1)),
        ("Hepatocytes", "liver", ("match", 1)),
        ("liver", "HepG2", ("partial", 0.6)),
        ("adipose", "Adipose_Visceral_Omentum", ("match", 1)),
        ("fat", "Adipose - Subcutaneous", ("match", 1)),
        ("adipose_subcutaneous", "adipose_visceral", ("partial", 0.6)),
        ("adipose_subcutaneous", "adipose", ("partial", 0.6)),
        ("LCL", "Cells_EBV-transformed_lymphocytes", ("match", 1)),
        ("blood", "Whole_Blood", ("match", 1)),
        ("blood", "K562", ("partial", 0.4)),
        ("blood", "CD4_T-cell_naive", ("partial", 0.7)),
        ("brain", "Brain_Spinal_cord_cervical_c-1", ("match", 1)),
        ("cortex", "Kidney_Cortex", ("mismatch", 0.2)),
        ("muscle", "Esophagus_Muscularis", ("mismatch", 0.2)),
        ("my organoid", "My_Organoid", ("match", 1)),
        ("liver", None, ("unknown", 0.2)),
    ],
)
def test_compare_tissue_names(query_value, record_value, expected):
    assert Context(tissue=query_value).compare("tissue", record_value) == expected


def test_blank_or_inapplicable_dimension_is_ignored():
    assert score_allele(ONE_POINT, Context(tissue=" "), Qtl=[{"gene": "G", "tissue": "lung"}]) == 1
    text = "line c best\nrule c\n when Consequence\n weigh c +1"
    assert score_allele(text, LIVER_STUDY, Consequence=[{"term": "intron_variant"}]) == 1


def test_hard_filter_retains_full_and_partial_matches():
    tissues = pl.DataFrame({"tissue": ["Liver", "HepG2", "Lung", None]})
    by_profile = Context(tissue="liver", profile=Profile.parse("[tissue]\nhard = true"))
    for context in (Context(tissue="liver", hard=True), by_profile):
        assert context.compute_relevance(tissues).to_list() == [1, 0.6, 0, 0]


def test_unknown_factor_is_bounded_by_mismatch():
    def get_unknown_factor(text):
        return Context(species="human", profile=Profile.parse(text)).compare("species", None)[1]

    assert get_unknown_factor("[species]\nunknown = 0") == 0
    assert get_unknown_factor("[species]\nmismatch = 0.1") == 0.1
    with pytest.raises(
        ConfigError, match=r"unknown \(0.9\) must be less than or equal to mismatch"
    ):
        get_unknown_factor("[species]\nunknown = 0.9")


def test_profile_overrides_merge_with_defaults():
    overrides = "[tissue]\npartial = [['HepG2', 'liver', 0.9]]\nsynonyms.hepatocyte = ['PHH']"
    context = Context(tissue="liver", profile=Profile.parse(overrides))
    assert context.compare("tissue", "HepG2") == ("partial", 0.9)
    assert context.compare("tissue", "hepatic") == ("match", 1)
    assert context.compare("tissue", "hepatocyte") == ("mismatch", 0.2)
    without_defaults = Context(tissue="liver", profile=Profile.parse("inherit = false"))
    assert without_defaults.compare("tissue", "hepatic")[0] == "mismatch"
    edited_copy = Context(tissue="blood", profile=Profile.parse(read_default_profile()))
    assert edited_copy.compare("tissue", "K562") == ("partial", 0.4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tisue]\nhard = true", "Did you mean 'tissue'"),
        ("[tissue]\nmissmatch = 0.1", "Did you mean 'mismatch'"),
        ("floor = 2", "floor: Input should be less than or equal to 1"),
        ("floor = ", "not valid TOML"),
        ("tissue = 3", "tissue: Input should be"),
    ],
)
def test_profile_parse_rejects_invalid_settings(text, message):
    with pytest.raises(ConfigError, match=message):
        Profile.parse(text)


QTLS = [
    {"gene": "G", "tissue": "Liver", "belief": 0.8},
    {"gene": "G", "tissue": "Lung", "variant": B},
]


def test_context_summarizes_matches_and_warns():
    graph = build_graph(Qtl=QTLS)
    assert Context(tissue="liver").summarize_matches(graph).rows() == [
        ("Qtl", "tissue", "Liver", 1, "match", 1.0),
        ("Qtl", "tissue", "Lung", 1, "mismatch", 0.2),
    ]
    assert Context(tissue="liver").find_warnings(graph) == []
    assert "Did you mean 'Liver'?" in Context(tissue="livr").find_warnings(graph)[0]
    no_match_warning, exclusion_warning = Context(tissue="brain", hard=True).find_warnings(graph)
    assert "The records have: Liver, Lung." in no_match_warning
    assert "excludes 2 of the 2" in exclusion_warning
    assert "No record states its species" in Context(species="human").find_warnings(graph)[0]


def test_by_context_and_rank_moves_compare_contexts():
    graph = build_graph(Qtl=QTLS)
    derivation = derive(get_rule_set(ONE_POINT), graph)
    liver = Context(tissue="liver")
    table = by_context(graph, derivation, {"liver": liver, "lung": Context(tissue="lung")})
    assert table.rows() == [(A, 0.8, 1, 0.16, 2), (B, 0.2, 2, 1.0, 1)]
    lenient = Context(tissue="liver", profile=Profile.parse("tissue.mismatch = 0.9"))
    assert rank_moves(graph, derivation, liver, lenient)["moved"].to_list() == [-1, 1]
