"""Gene identity, liftover, site-level associations and unverified assemblies, on real data."""

import pytest


@pytest.fixture
def run_case(shared, cli, monkeypatch):
    def run_command(case, arguments):
        monkeypatch.chdir(shared / "cases" / case)
        return cli("rank", *arguments.split(), "--format", "tsv")

    return run_command


def get_scores(result):
    return {row["variant"]: row["score"] for row in result.rows}


def test_shared_symbol(run_case):
    result, control = (
        run_case("shared-symbol", f"22:20779822:G:C --config {name}.toml --rules mendelian")
        for name in ("c", "control")
    )
    assert get_scores(result) == get_scores(control)
    assert result.rows[0]["gene"] == "TWIN"


def test_renamed_gene_symbol(run_case, shared, tmp_path):
    case, command = "renamed-gene-symbol", "in.vcf --rules mendelian --config {}"
    result = run_case(case, command.format("by_symbol.toml"))
    assert "1 of 2 genes match no gene in genes: C22orf25" in result.err
    directory, config = shared / "cases" / case, tmp_path / "hgnc.toml"
    hgnc = shared / "data/rare-disease/genes/hgnc_complete_set.txt.gz"
    config.write_text(
        f"folder = '{directory}'\n{(directory / 'by_symbol.toml').read_text()}\n"
        f"[sources.hgnc]\nkind = 'hgnc'\npath = '{hgnc}'\n"
    )
    with_hgnc = run_case(case, command.format(config))
    assert get_scores(with_hgnc) == get_scores(run_case(case, command.format("by_id.toml")))
    assert get_scores(with_hgnc) != get_scores(result)
    assert "match no gene" not in with_hgnc.err


@pytest.mark.parametrize(("config", "frequency"), [("config", "0.00001"), ("known", "")])
def test_liftover_round_trip(run_case, config, frequency):
    arguments = f"22:20672458:C:T --assembly GRCh37 --config {config}.toml --rules mendelian"
    (row,) = run_case("liftover-round-trip", arguments).rows
    assert (row["variant"], row["rsid"]) == ("22:21343509:G:A", "rs560389629")
    assert row["frequency"] == frequency


def test_rsid_only_association(run_case):
    rows = run_case("rsid-only-association", "rs113088659 --config g.toml").rows
    assert [row["reason"] for row in rows] == ["g matches by rsID only, not by allele"] * 3


def test_wrong_assembly(run_case):
    result = run_case("wrong-assembly", "exome.tsv --config nogenome.toml")
    assert "REF could not be checked against GRCh37" in result.err
    assert "--assembly GRCh38" in result.err
