"""Usage errors, damaged files and failing environments give a result or an error message."""

import errno
import io
import os
import sys

import pysam
import pytest
from support.synthetic_genome import format_info_line, format_vcf

import varweigh
from varweigh.cli import main
from varweigh.errors import SourceError
from varweigh.formats.outputs.terminal import print_table
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource

ANNOTATED = """\
##fileformat=VCFv4.2
##reference=GRCh38
##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL">
##INFO=<ID=1000GAF,Number=1,Type=Float,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT me
1 1017 . C T . . AF=1;gnomAD_AF=0.3;CSQ=T|missense_variant|ALPHA GT 1/1
1 1022 . G A . . AF=0.5;CSQ=A|missense_variant|ALPHA GT 0/1
1 1041 . G A,C . . 1000GAF=0.2;CSQ=A|intron_variant|ALPHA,C|intron_variant|ALPHA GT 1/2
"""


@pytest.fixture
def exome(tmp_path):
    lines = (line if line[1] == "#" else line.replace(" ", "\t") for line in ANNOTATED.splitlines())
    (path := tmp_path / "my exome [1].vcf").write_text("\n".join(lines) + "\n")
    return path


def test_rank_uses_population_info_frequency_not_sample_af(cli, exome):
    invocation = cli("rank", exome, "--rules", "mendelian", "--local", "--format", "tsv")
    assert {row["variant"]: row["frequency"] for row in invocation.rows} == {
        "1:1017:C:T": "0.3",
        "1:1022:G:A": "0.0",  # absent from the gnomAD annotation
        **dict.fromkeys(("1:1041:G:A", "1:1041:G:C"), ""),
    }
    assert invocation.rows[0]["variant"] == "1:1022:G:A"
    assert "--consent" not in invocation.err
    invocation = cli("rank", exome, "--rules", "mendelian", "--local", "--where", "pos > 1017")
    assert "No source has a frequency for 2 of" in invocation.err


def test_rank_uses_input_annotations_with_config(cli, exome, tiny):
    def get_frequency(*options):
        rows = cli("rank", exome, "--config", tiny.config, "--format", "tsv", *options).rows
        return next(row["frequency"] for row in rows if row["variant"] == "1:1017:C:T")

    assert get_frequency() == "0.3"
    assert get_frequency("--without", "input") != "0.3"


def test_rank_reports_unused_entity(cli, tmp_path):
    (tmp_path / "screen.csv").write_text("id,hit\n1:5:A:G,yes\n")
    (config := tmp_path / "lab.toml").write_text(
        'entities.Screen = { about = "variant", fields = { hit = "flag" } }\n'
        '[sources.lab]\nkind = "table"\npath = "screen.csv"\ngives = "Screen"\n'
        'columns = { variant = "id", hit = "hit" }\n'
    )
    assert "No rule reads Screen" in cli("rank", "1:5:A:G", "--config", config).err


def test_table_has_evidence_column_and_deduplicates_notes(cli):
    out = cli("rank", "SCARF2", "--example", "--where", "frequency < 0.05").out
    assert "evidence" in out.splitlines()[0].split()
    assert out.count("unknown whether frequency < 0.05") == 1
    assert "fails --where" not in out


def test_narrow_table_wraps_evidence_below_row():
    table = varweigh.rank("rs1638038", example=True).table
    print_table(table, out := io.StringIO(), width=80)
    assert out.getvalue().splitlines()[2].strip() == table["evidence"].item()


def test_python_rank_logs_warnings(caplog):
    varweigh.rank(example=True, tissue="livr")
    assert "Did you mean 'liver'?" in caplog.text


def test_rank_rejects_second_tissue(cli):
    invocation = cli("rank", "--example", "--tissue", "liver", "--tissue", "blood")
    assert (invocation.status, "varweigh contexts" in invocation.err) == (2, True)


def test_run_suffix_writes_saved_run(cli, tmp_path):
    first = cli("rank", "--example", "-o", tmp_path / "a.run")
    assert (first.status, cli("rank", "--from", tmp_path / "a.run").status) == (0, 0)


def test_output_writes_svg_and_rejects_unsupported_suffix(cli, tmp_path):
    assert cli("rank", "--example", "-o", tmp_path / "locus.svg").status == 0
    assert (tmp_path / "locus.svg").read_text(encoding="utf-8").startswith("<svg")
    for name, suggested_suffix in (("locus.png", ".svg"), ("table.xls", ".xlsx")):
        invocation = cli("rank", "--example", "-o", tmp_path / name)
        assert (invocation.status, suggested_suffix in invocation.err) == (2, True)
        assert not (tmp_path / name).exists()


def test_xlsx_write_failure_preserves_old_file(cli, tmp_path):
    resource = pytest.importorskip("resource")
    (out := tmp_path / "out.xlsx").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        invocation = cli("rank", "--example", "-o", out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (invocation.status, out.read_text()) == (1, "old")
    assert os.strerror(errno.EFBIG) in invocation.err


def test_ascii_stdout_replaces_unencodable_characters(monkeypatch, exome):
    exome.write_text(exome.read_text().replace("ALPHA", "IFN-λ"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer := io.BytesIO(), "ascii"))
    monkeypatch.setattr(sys, "argv", ["varweigh", "rank", str(exome), "--local"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert b"IFN-?" in buffer.getvalue()


def test_interrupt_during_startup_exits_130(cli, monkeypatch):
    def raise_interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("varweigh.cli.app.run_app", raise_interrupt)
    assert cli("rank", "--example") == (130, "", "")


@pytest.mark.parametrize("name", ["genome.fa", "genome.fa.gz"])
@pytest.mark.parametrize("headers", [(">1", ">1 renamed"), (">1 renamed", ">1")])
def test_stale_fasta_index_raises_source_error(tmp_path, name, headers):
    path = tmp_path / name
    for header in headers:
        with (pysam.BGZFile if name.endswith("gz") else open)(str(path), "wb") as file:
            file.write(f"{header}\n{'AAAAACCCCCGGGGGTTTTT' * 3}\n".encode())
        pysam.FastaFile(str(path)).close()  # creates the index only if it is missing
    with pytest.raises(SourceError, match="out of date"):
        Genome(LocalResource(path)).fetch("1", 21, 30)


def test_categorical_prediction_without_score_affects_rank(cli, tmp_path):
    header = format_info_line(
        "CSQ", ".", "String", "Format: Allele|Consequence|SYMBOL|SIFT|PolyPhen"
    )
    calls = {10: "tolerated|benign", 20: "|", 30: "deleterious|probably_damaging"}
    rows = [
        ("1", pos, ".", "A", "G", f"CSQ=G|missense_variant|ALPHA|{call}")
        for pos, call in calls.items()
    ]
    (tmp_path / "a.vcf").write_text(format_vcf(rows, header))
    for method in ("evidence", "logical", "probabilistic"):
        ranked = cli(
            "rank", tmp_path / "a.vcf", "--local", "--method", method, "--format", "tsv"
        ).rows
        assert [row["variant"] for row in ranked] == ["1:30:A:G", "1:20:A:G", "1:10:A:G"]
