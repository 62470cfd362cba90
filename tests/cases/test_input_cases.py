"""Input files that were once misread, ranked through the command line."""

import pytest


@pytest.fixture
def rank_case(cli, shared):
    def run_case(case, name):
        directory = shared / "cases" / case
        result = cli(
            "rank", directory / name, "--config", directory / "config.toml", "--format", "tsv"
        )
        assert result.status == 0
        return {row["variant"]: row for row in result.rows}

    return run_case


def test_regenie_htp_effect_is_an_odds_ratio(rank_case):
    rows = rank_case("regenie-htp-odds-ratio", "binary.regenie")
    for variant, expected in {
        "22:20779822:G:C": (-0.5, 0.08),
        "22:20139299:C:T": (0.2, 0.05),
    }.items():
        values = [float(rows[variant][name]) for name in ("beta", "se", "study_frequency")]
        assert values == pytest.approx([*expected, 0.3], abs=1e-4)


def test_plink2_reference_row_goes_to_the_omitted_alt(rank_case):
    rows = rank_case("plink2-multiallelic-reference-row", "trait.glm.linear")
    expected_values = {"A": [-0.382, 11.758, 0.702], "T": [0.029, 0.109, 0.054]}
    for alt, expected in expected_values.items():
        row = rows[f"22:20093967:G:{alt}"]
        values = [float(row[name]) for name in ("beta", "neg_log_p", "study_frequency")]
        assert values == pytest.approx(expected, abs=2e-3)


def test_quoted_line_break_yields_one_row_per_record(rank_case):
    rows = rank_case("csv-line-break", "hits.csv")
    assert sorted((row["input"], row["status"]) for row in rows.values()) == [
        (rsid, "ranked") for rsid in ("rs1558170", "rs874100", "rs882745")
    ]


def test_finngen_susie_file_is_ranked_by_its_posteriors(cli, shared):
    path = shared / "data/inputs/sumstats/finngen_r9.susie.snp.gz"
    rows = cli("rank", path, "--local", "--format", "tsv").rows
    assert [row["status"] for row in rows] == ["ranked"] * 89
    assert float(rows[0]["posterior"]) == max(float(row["posterior"]) for row in rows)
    assert rows[0]["credible_set"] == "AB1_EBV chr6:1412516-4412516 1"
