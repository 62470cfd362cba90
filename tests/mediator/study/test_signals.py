"""Signals, posteriors and the order of rows, on the synthetic genome."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.synthetic_genome import SEQUENCE

import varweigh
from varweigh.errors import ConfigError, RuleError
from varweigh.mediator.inputs import loading
from varweigh.mediator.ranking.functional_posteriors import add_functional_posteriors
from varweigh.mediator.results.explanation_text import format_explanation
from varweigh.mediator.study.association import susie_regions
from varweigh.schema.results import RankingOptions

STOP, INTRON, INTERGENIC = "1:1022:G:A", "1:1070:A:G", "1:25000:A:C"


@pytest.fixture(scope="module")
def supplied(tiny):
    rows = [(STOP, 0.12, "a"), (INTRON, 0.85, "a"), (INTERGENIC, 0.9, "b"), (INTRON, 0.05, "b")]
    rows += [("1:1016:T:C", 0.001, None), ("1:1041:G:A", 1.5, "b")]
    frame = pl.DataFrame(rows, ["variant", "pip", "credible_set"], orient="row")
    return varweigh.rank(frame, config=tiny.config)


def test_supplied_sets_are_ranked_by_functional_posterior(supplied):
    rows = supplied.table.drop_nulls("functional_posterior")
    assert rows["credible_set", "rank", "variant"].rows() == [
        ("a", 1, STOP),
        ("a", 2, INTRON),
        ("b", 1, INTERGENIC),
        ("b", 2, INTRON),
    ]
    weights = rows["posterior"][:2] * 2.08 ** rows["score"][:2]
    expected = (0.97 * weights / weights.sum()).to_list()
    assert rows["functional_posterior"][:2].to_list() == pytest.approx(expected)
    assert supplied.table["variant", "locus"].row(-1) == ("1:1016:T:C", None)


def test_signals_select_the_gwas_rules(supplied, tiny):
    assert supplied.options.rules_name == "gwas"
    assert "rule set is gwas" in " ".join(supplied.run.notices)
    assert "Association" not in supplied.ranker.entities
    assert varweigh.rank(STOP, config=tiny.config).options.rules_name == "functional"


def test_invalid_pip_is_reported_and_its_row_is_ranked(supplied):
    row = supplied.table.row(by_predicate=pl.col("variant") == "1:1041:G:A", named=True)
    assert (row["rank"], row["posterior"]) == (3, None)
    assert "from 0 to 1" in row["reason"]


def test_sort_overrides_the_default_order(supplied):
    assert supplied.rescore(sort="posterior").table["variant"][0] == INTRON
    by_score = supplied.rescore(sort="score").table
    assert by_score["score"].is_sorted(descending=True)
    assert by_score["rank"].to_list() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ConfigError, match="posterior"):
        supplied.rescore(sort="postrior")


def test_saved_run_retains_signals(supplied, tmp_path):
    supplied.save(tmp_path / "a.run")
    assert varweigh.load(tmp_path / "a.run").table.equals(supplied.table)


def test_explanation_shows_both_posteriors(supplied):
    [explanation] = supplied.explain(STOP)
    text = format_explanation(explanation)
    assert "0.12 statistical, as supplied" in text
    assert f"{explanation.row.functional_posterior:.3g} functional posterior" in text


def test_rules_compare_a_qtl_with_the_inputs_direction(tiny, tmp_path):
    (tmp_path / "own.rules").write_text(
        'claim "Synthetic"\nline study best\n'
        "rule raises\n  when StudyStatistic s with direction > 0\n"
        "  and Qtl q with beta > 0\n  weigh study +2\n"
        '  because "Synthetic"\n'
    )
    frame = pl.DataFrame({"chr": 1, "pos": [1022, 1070], "ea": "A", "nea": "G", "beta": 0.3})
    (tmp_path / "qtl.tsv").write_text(
        "chrom pos ref alt gene beta\n1 1022 G A ALPHA 0.5\n1 1070 A G ALPHA 0.5\n"
    )
    columns = {name: name for name in ("chrom", "pos", "ref", "alt", "gene", "beta")}
    qtl = {"kind": "table", "gives": "Qtl", "path": tmp_path / "qtl.tsv", "columns": columns}
    config = {"genome": tiny.genome, "sources": {"qtl": qtl}}
    table = varweigh.rank(frame, config=config, rules=tmp_path / "own.rules").table
    assert table["variant"].to_list() == [STOP, INTRON]
    assert table["score"][0] > table["score"][1] == 0


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 2), st.floats(0, 1), st.floats(-30, 30)), min_size=1))
def test_functional_posteriors_retain_each_signals_sum(values):
    rows = pl.DataFrame(values, ["locus", "posterior", "score"], orient="row")
    rows = rows.with_columns(pl.col("posterior").round(6), posterior_method=pl.lit("supplied"))
    weighted = add_functional_posteriors(rows, RankingOptions())
    sums = weighted.group_by("locus").agg(pl.sum("posterior", "functional_posterior"))
    assert sums["functional_posterior"].to_list() == pytest.approx(sums["posterior"].to_list())
    assert weighted["functional_posterior"].is_between(0, 1).all()
    equal = add_functional_posteriors(rows.with_columns(score=3.0), RankingOptions())
    assert equal["functional_posterior"].to_list() == pytest.approx(rows["posterior"].to_list())


@pytest.fixture(scope="module")
def study(tiny, tmp_path_factory):
    """Statistics with causal variants at rows 0 and 12, and the configuration of their panel."""
    random = np.random.default_rng(2)
    blocks = np.repeat(random.binomial(2, 0.4, (2, 200)), 12, axis=0)
    is_mutated = random.random(blocks.shape) < 0.06
    dosages = np.where(is_mutated, random.binomial(2, 0.4, blocks.shape), blocks)
    positions = [20_000 + 20 * (index % 12) + 10 * (index // 12) for index in range(24)]
    refs = [SEQUENCE[pos - 1] for pos in positions]
    alts = [{"A": "G", "G": "A", "C": "T", "T": "C"}[ref] for ref in refs]
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"] + [
        f"s{n}" for n in range(200)
    ]
    records = [
        ["1", str(pos), ".", ref, alt, ".", ".", ".", "GT", *np.array(["0/0", "0/1", "1/1"])[calls]]
        for pos, ref, alt, calls in sorted(zip(positions, refs, alts, dosages, strict=True))
    ]
    panel = tmp_path_factory.mktemp("panel") / "panel.vcf"
    panel.write_text(
        "##fileformat=VCFv4.2\n" + "".join("\t".join(r) + "\n" for r in [header, *records])
    )
    r = np.corrcoef(dosages)
    statistics = pl.DataFrame(
        {"chr": 1, "pos": positions, "ref": refs, "alt": alts, "beta": 0.14 * r[0] - 0.1 * r[12]}
    )
    sources = {
        "genes": {"kind": "gene-models", "path": tiny.genes},
        "panel": {"kind": "genotypes", "path": panel, "population": "EUR"},
    }
    return statistics.with_columns(se=0.01), {"assembly": "GRCh38", "sources": sources}


def test_clumps_get_wakefield_posteriors(study):
    statistics, config = study
    rows = varweigh.rank(statistics, config=config, clump=True).table.filter(locus=1)
    shrinkage = 0.15**2 / (0.15**2 + 0.01**2)
    factors = (shrinkage * (rows["beta"] / rows["se"]) ** 2 / 2).exp()
    assert rows["posterior"].to_list() == pytest.approx((factors / factors.sum()).to_list())
    assert set(rows["posterior_method"]) == {"abf"}
    assert rows["credible_set"][0] == "1"
    assert rows["credible_set"][-1] is None


def test_bare_lead_gets_posteriors_from_r2(study):
    statistics, config = study
    lead = ":".join(map(str, statistics.row(0)[:4]))
    rows = varweigh.rank(lead, config=config, ld=0.5).table
    assert (rows["variant"][0], set(rows["posterior_method"])) == (lead, {"r2_approximation"})
    assert rows["posterior"].sum() == pytest.approx(1)
    assert rows.drop_nulls("r2").sort("r2")["posterior"].is_sorted()


def test_susie_finds_both_signals_and_omits_a_flipped_allele(study):
    statistics, config = study
    flipped = statistics.with_columns(
        beta=pl.when(pos=20_100).then(-pl.col("beta")).otherwise("beta")
    )
    result = varweigh.rank(flipped, config=config, finemap="susie", sample_size=50_000)
    best = result.table.filter(rank=1)
    assert [variant.split(":")[1] for variant in best["variant"]] == ["20000", "20010"]
    assert best["credible_set", "posterior_method"].rows() == [("1", "susie"), ("2", "susie")]
    outlier = result.table.filter(pl.col("variant").str.contains(":20100:"))
    assert outlier["posterior"].item() is None
    assert "contradict" in outlier["reason"].item()


@pytest.mark.parametrize(
    ("change", "sample_size", "max_variants", "expected_message"),
    [
        ({}, None, 100, "sample size is missing"),
        ({}, 50_000, 10, "above the limit of 10"),
        (
            {"alt": pl.col("alt").replace({"A": "T", "C": "G", "G": "C", "T": "A"})},
            50_000,
            100,
            "panel lacks",
        ),
        ({"beta": pl.col("beta") * (1 - 2 * (pl.col("pos") // 20 % 2))}, 50_000, 100, "contradict"),
    ],
)
def test_susie_falls_back_to_bayes_factors(
    study, monkeypatch, change, sample_size, max_variants, expected_message
):
    monkeypatch.setattr(susie_regions, "MAX_VARIANTS", max_variants)
    statistics, config = study
    options = {"config": config, "finemap": "susie", "sample_size": sample_size}
    result = varweigh.rank(statistics.with_columns(**change), **options)
    assert expected_message in " ".join(result.warnings)
    assert set(result.table["posterior_method"].drop_nulls()) == {"abf"}


def test_susie_reads_only_the_regions_of_a_large_file(study, monkeypatch, tmp_path):
    statistics, config = study
    distant = statistics.with_columns(pl.col("pos") + 5000, beta=0.001)
    pl.concat([statistics, distant]).write_csv(path := tmp_path / "study.csv")
    options = {"config": config, "finemap": "susie", "sample_size": 50_000, "clump_kb": 1}
    options["clump_p2"] = 1e-20
    expected = varweigh.rank(path, **options).table.drop_nulls("rank")
    monkeypatch.setattr(loading, "_LARGE_FILE_BYTES", 0)
    table = varweigh.rank(path, **options).table
    assert set(expected["posterior_method"]) == {"susie"}
    assert table.drop_nulls("rank").equals(expected)
    assert table["input"].str.starts_with("24 rows of").any()


def test_rules_cannot_read_statistics_that_another_partition_may_hold():
    text = (
        'claim "Synthetic"\nline study best\nrule proxy\n  when Linkage l\n'
        "  and StudyStatistic with variant = l.proxy\n  weigh study +1\n"
    )
    with pytest.raises(RuleError, match="cannot be read on another allele"):
        varweigh.rank(STOP, example=True, rules_text=text)
