import json
import random

import pytest
from polars.testing import assert_frame_equal
from support.synthetic_source import make_synthetic_source

from varweigh.errors import ConfigError, InputError, LimitError
from varweigh.mediator.tasks.priors import priors
from varweigh.schema.graph import Graph
from varweigh.schema.provenance import About
from varweigh.scoring.context import Context
from varweigh.scoring.priors import PriorModel, estimate_priors
from varweigh.scoring.profile import Profile

COMPARED_COLUMNS = [
    "gene",
    "partner",
    "claim",
    "probability",
    "mean",
    "variance",
    "weight",
    "units",
]


def make_interaction(pmid=None, gene="A1", partner="B1", **fields):
    origins = {"origins": [f"pmid:{pmid}"]} if pmid else {}
    return {"key": gene, "gene": gene, "partner": partner, "species": "human"} | origins | fields


def make_membership(gene, pathway):
    return {"key": gene, "gene": gene, "pathway": pathway, "species": "human"}


def make_source(*pairs, members=(), belief=1.0, **settings):
    return make_synthetic_source(
        takes="gene", Interaction=list(pairs), PathwayMembership=members, belief=belief, **settings
    )


def run_priors(sources, genes=("A1", "B1", "C1"), **options):
    return priors(genes, config={"sources": sources}, **options)


def get_single_row(result):
    (row,) = result.table.iter_rows(named=True)
    return row


def make_ratios(**values):
    return [{"source": name, "value": value} for name, value in values.items()]


def test_calibrated_sources_follow_bayes_rule():
    model = {"baseline": 0.1, "ratio": make_ratios(one=4, two=3)}
    result = run_priors(
        {"one": make_source(make_interaction(1)), "two": make_source(make_interaction(2))},
        ["A1", "B1"],
        model=model,
    )
    assert round(get_single_row(result)["probability"], 4) == 0.5714
    assert get_single_row(result)["evidence"] == "pmid:1 (1.0), pmid:2 (1.0)"
    assert result.units["log_ratio"].sum() == pytest.approx(get_single_row(result)["score"])
    assert result.warnings == []


def test_study_counts_once_regardless_of_orientation_and_assay():
    sources = {
        "one": make_source(make_interaction(1, assay="pull down")),
        "two": make_source(make_interaction(1, "B1", "A1")),
    }
    result = run_priors(
        sources, ["A1", "B1"], model={"baseline": 0.2, "ratio": make_ratios(one=5, two=5)}
    )
    assert (round(get_single_row(result)["probability"], 4), get_single_row(result)["units"]) == (
        0.5556,
        1,
    )
    assert result.reports["unit"].to_list() == ["pmid:1", "pmid:1"]
    assert "as one, two do for A1-B1 (pmid:1)" in result.warnings[0]


def test_model_file_applies_joint_table(tmp_path):
    (tmp_path / "model.toml").write_text(
        'baseline = 0.2\n[[joint]]\nsources = ["one", "two"]\ntissue = "liver"\n'
        "if_true = { both = 0.6, first = 0.8, second = 0.75 }\n"
        "if_false = { both = 0.2, first = 0.4, second = 0.3 }\n"
    )
    sources = {"one": make_source(make_interaction(1)), "two": make_source(make_interaction(2))}
    result = run_priors(sources, ["A1", "B1"], model=tmp_path / "model.toml")
    assert get_single_row(result)["probability"] == pytest.approx(3 / 7)
    assert result.units["counted"].to_list() == [True, False]
    assert result.warnings == [
        "The ratio of one and two was calibrated in liver, and may not hold in other tissues."
    ]


def test_shared_review_citation_does_not_merge_studies():
    reports = [
        make_interaction(origins=["pmid:1", "pmid:9", "doi:x"]),
        make_interaction(origins=["pmid:2", "pmid:9"]),
    ]
    assert run_priors({"one": make_source(*reports)}).units["unit"].to_list() == [
        "pmid:1",
        "pmid:2",
        "pmid:9",
    ]


def test_uncited_imported_report_adds_no_unit():
    copy = make_source(make_interaction(assay="unknown"), copied_from="one")
    result = run_priors({"one": make_source(make_interaction(1)), "copy": copy})
    assert result.reports["unit", "unit_by"].sort("unit_by").rows() == [
        ("pmid:1", "lineage"),
        ("pmid:1", "publication"),
    ]
    assert any("copy and one both hold data from one" in text for text in result.warnings)
    assert (
        get_single_row(
            run_priors(
                {"one": make_source(make_interaction(1)), "lab": make_source(make_interaction())}
            )
        )["units"]
        == 2
    )


def test_declared_import_links_uncited_reports_without_merging_publications():
    reports = {
        "pairs": make_interaction(1),
        "others": make_interaction(2),
        "union": make_interaction(),
        "union of unions": make_interaction(),
    }
    imports = {"union": ("pairs", "others"), "union of unions": ("union",)}
    graph = Graph.from_records(
        {"Interaction": [report | {"source": name} for name, report in reports.items()]},
        sources={name: About(title=name, imports=imports.get(name, ())) for name in reports},
    )
    units = estimate_priors(graph, ["A1", "B1"], Context(), PriorModel()).units
    assert units["unit", "reports"].rows() == [("pmid:1", 3), ("pmid:2", 1)]


@pytest.mark.parametrize(
    ("factors", "confidence", "weight"), [((0.8, 0.5, 0.9), 1, 0.36), ((0.8, 0.5, 1), 0.75, 0.30)]
)
def test_context_factors_and_confidence_multiply(factors, confidence, weight):
    by_field = dict(zip(("species", "condition", "assay"), factors, strict=True))
    profile = Profile.parse(
        {f: {"partial": [["target", "observed", q]]} for f, q in by_field.items()}
    )
    context = Context(tissue="liver", profile=profile, **dict.fromkeys(by_field, "target"))
    report = make_interaction(
        1, tissue="liver", confidence=confidence, **dict.fromkeys(by_field, "observed")
    )
    result = run_priors({"one": make_source(report)}, contexts={"study": context})
    assert get_single_row(result)["weight"] == pytest.approx(weight)


def test_claim_types_are_scored_separately():
    reports = [
        make_interaction(1),
        make_interaction(2, assay="co-expression"),
        make_interaction(3, "B1", "A1", kind="regulatory"),
        make_interaction(4, kind="regulatory"),
    ]
    nested = [
        make_membership(gene, pathway) for gene in ["A1", "B1"] for pathway in ("P", "within P")
    ]
    sources = {"one": make_source(*reports), "paths": make_source(members=nested)}
    result = run_priors(sources)
    assert sorted(result.table["claim", "gene", "partner", "units"].rows()) == [
        ("functional", "A1", "B1", 1),
        ("physical", "A1", "B1", 1),
        ("regulatory", "A1", "B1", 1),
        ("regulatory", "B1", "A1", 1),
        ("shared_pathway", "A1", "B1", 1),
    ]
    assert any("co-expression do not show a physical" in text for text in result.warnings)
    assert (
        get_single_row(run_priors(sources, claims="shared_pathway"))["evidence"]
        == "database:paths (1.0)"
    )


def test_partners_option_includes_other_genes():
    sources = {"one": make_source(make_interaction(1), make_interaction(2, partner="Z1"))}
    assert run_priors(sources, ["A1", "B1"]).table["partner"].to_list() == ["B1"]
    assert run_priors(sources, ["A1", "B1"], partners=True).table["partner"].to_list() == [
        "B1",
        "Z1",
    ]
    assert run_priors(sources, "A1").table["partner"].to_list() == ["B1", "Z1"]


def test_liver_context_weights_reports(tmp_path):
    profile = tmp_path / "profile.toml"
    profile.write_text('[tissue]\npartial = [["liver", "blood", 0.2]]')
    target = {"tissue": "liver", "condition": "drug X", "assay": "phosphoproteomic"}
    other_context = {"tissue": "blood", "condition": "untreated", "assay": "transcriptomic"}
    reports = [
        make_interaction(1, confidence=0.90, **target),
        make_interaction(2, confidence=0.95, **target, species="mouse"),
        make_interaction(3, confidence=0.99, **other_context),
    ]
    result = run_priors({"one": make_source(*reports)}, profile=profile, **target)
    assert result.reports["weight"].to_list() == pytest.approx([0.90, 0.57, 0.0297])
    assert result.reports["unit"].to_list() == ["pmid:1", "pmid:2", None]
    assert (get_single_row(result)["weight"], get_single_row(result)["set_aside"]) == (
        pytest.approx(1.47),
        1,
    )
    assert result.weights.filter(value="mouse")["match", "factor"].row(0) == ("partial", 0.6)


def test_table_has_tempered_and_combined_gaussians():
    row = get_single_row(
        run_priors(
            {"one": make_source(make_interaction(1), belief=0.5)}, model={"mean": 2, "variance": 4}
        )
    )
    assert (row["tempered_mean"], row["tempered_variance"]) == (2, 8)
    assert (row["mean"], row["variance"]) == pytest.approx((2 / 9, 8 / 9))


def test_contexts_are_independent_and_zero_weight_gives_baseline():
    result = run_priors(
        {"one": make_source(make_interaction(1, tissue="Liver"))},
        tissue=["liver", "brain"],
        hard=True,
    )
    liver, brain = result.table.iter_rows(named=True)
    assert (liver["context"], liver["probability"]) == ("liver, human", pytest.approx(0.25))
    assert (brain["probability"], brain["mean"], brain["variance"]) == pytest.approx((0.1, 0, 1))
    assert (brain["tempered_variance"], brain["units"]) == (None, 0)


def test_missing_species_is_not_a_match():
    sources = {"one": make_source(make_interaction(1, species=None))}
    assert get_single_row(run_priors(sources))["weight"] == 0.2
    assert get_single_row(run_priors(sources, species="any"))["weight"] == 1


def test_near_duplicate_source_triggers_warning():
    pairs = [("A1", "B1"), ("A1", "C1"), ("B1", "C1")]
    sources = {
        "one": make_source(*(make_interaction(1, *genes) for genes in pairs)),
        "other": make_source(*(make_interaction(None, *genes) for genes in pairs)),
    }
    warnings = " ".join(run_priors(sources).warnings)
    assert "one also reports 3 of the 3 claims of other, yet other raises a probability" in warnings
    assert "No calibrated likelihood ratio is stated for one, other" in warnings


@pytest.mark.parametrize("seed", range(4))
def test_priors_are_invariant_to_duplication_and_order(seed):
    rng = random.Random(seed)

    def make_report():
        details = {"assay": rng.choice([None, "x"]), "confidence": rng.choice([0.5, 1])}
        details["species"] = rng.choice(["human", "mouse"])
        return make_interaction(
            rng.choice([None, None, 1, 2, 3]), *rng.sample(["A1", "B1", "C1"], 2), **details
        )

    records_by_source = {
        name: (
            [make_report() for _ in range(5)],
            [make_membership(g, name) for g in rng.sample(["A1", "B1", "C1"], 2)],
        )
        for name in "mnp"
    }
    before = run_priors(
        {name: make_source(*pairs, members=m) for name, (pairs, m) in records_by_source.items()}
    )
    records_by_source[rng.choice("az")] = records_by_source[rng.choice("mnp")]
    reordered_sources = {
        name: make_source(*pairs[::-1], members=m)
        for name, (pairs, m) in reversed(records_by_source.items())
    }
    assert_frame_equal(
        run_priors(reordered_sources).table[COMPARED_COLUMNS], before.table[COMPARED_COLUMNS]
    )


def test_invalid_arguments_raise_errors(monkeypatch):
    sources = {
        "one": make_source(members=[make_membership(gene, "P") for gene in ["A1", "B1", "C1"]])
    }
    with pytest.raises(ConfigError, match="Did you mean 'physical'"):
        run_priors(sources, claims=["phisical"])
    with pytest.raises(ConfigError, match=r"'onne'\. Did you mean 'one'"):
        run_priors(sources, model={"ratio": make_ratios(onne=2)})
    with pytest.raises(ConfigError, match="more than one ratio"):
        run_priors(sources, model={"ratio": make_ratios(one=2) * 2})
    with pytest.raises(ConfigError, match="baseline"):
        run_priors(sources, model={"baseline": 1})
    with pytest.raises(ConfigError, match="No source gives Interaction or PathwayMembership"):
        run_priors({"one": make_synthetic_source(Qtl=[])})
    with pytest.raises(InputError, match="'rs1' is not one"):
        run_priors(sources, ["A1", "rs1"])
    monkeypatch.setattr("varweigh.scoring.claims.MAX_PATHWAY_PAIRS", 2)
    with pytest.raises(LimitError, match="in 3 ways"):
        run_priors(sources)


def test_failed_lookup_marks_claim_partial():
    result = run_priors(
        {
            "one": make_source(make_interaction(1), make_interaction(2, "C1", "D1")),
            "two": make_source(fails=["B1"]),
        },
        ["A1", "B1", "C1", "D1", "E1"],
    )
    assert result.is_partial
    assert result.table["status"].to_list() == ["partial", "complete"]
    assert any(text.startswith("No source has a record of E1.") for text in result.warnings)


@pytest.fixture
def config(tmp_path):
    (tmp_path / "pairs.tsv").write_text("a\tb\tpmids\nA1\tB1\t1;2\nC1\tA1\t2\n")
    (tmp_path / "config.toml").write_text(
        '[sources.lab]\nkind = "table"\npath = "pairs.tsv"\ngives = "Interaction"\n'
        'columns = { gene = "a", partner = "b", pmid = "pmids" }\nconstants = { species = "human" }'
    )
    return tmp_path / "config.toml"


def test_priors_command_writes_tables(cli, config, tmp_path):
    genes = tmp_path / "genes.txt"
    genes.write_text("A1\nB1\nC1\n")
    arguments = ("priors", genes, "--config", config)
    result = cli(*arguments, "--format", "tsv")
    assert result.status == 0
    assert [(row["partner"], row["units"]) for row in result.rows] == [("B1", "2"), ("C1", "1")]
    assert "pmid:1 (0.8), pmid:2 (0.8)" in cli(*arguments).out
    for audit, rows in (("units", 3), ("reports", 3), ("weights", 1)):
        assert len(json.loads(cli(*arguments, "--audit", audit, "--format", "json").out)) == rows
    assert cli(*arguments, "-o", genes).status != 0
    assert cli(*arguments, "-o", config.with_name("pairs.tsv")).status != 0
    assert genes.read_text() == "A1\nB1\nC1\n"
