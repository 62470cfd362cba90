import io
import os
import sys
from pathlib import Path

import polars as pl
import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs.dispatch import read_frame, read_inputs, read_text
from varweigh.schema.inputs import INPUT_COLUMNS

SNV = {"kind": "allele", "chrom": "22", "pos": 20779822, "ref": "G", "alt": "C"}
GRCH37_FIELDS = {"chrom": "22", "assembly": "GRCh37"}


def build_edit(pos, end, alt, **fields):
    return {"kind": "edit", "pos": pos, "end": end, "alt": alt, **GRCH37_FIELDS, **fields}


FORMS = {
    "rs874100": {"kind": "rsid", "rsid": "rs874100"},
    " RS874100 ": {"kind": "rsid", "rsid": "rs874100"},
    "rs874100-c": {"kind": "rsid", "rsid": "rs874100", "alt": "C"},
    "22:20779822:G:C": SNV,
    "Chr22-20779822-g-c": SNV,
    "22 20779822 G C": SNV,
    "22:20,779,822 G>C": SNV,
    "22:20779822_G/C": SNV,
    "chr22:g.20779822G>C": SNV,
    "22 20779822 rs874100 G C": SNV | {"rsid": "rs874100"},
    "chr22_20779822_G_C_b38": SNV | {"assembly": "GRCh38"},
    "NC_000022.10:g.20779822G>C": SNV | GRCH37_FIELDS,
    "NC_000022.11:20779821:G:C": SNV | {"assembly": "GRCh38"},
    "22 20779822 20779822 C/G -": SNV,
    "23:5:A:G": {"kind": "allele", "chrom": "X", "pos": 5, "ref": "A", "alt": "G"},
    "m.3243A>G": {"kind": "allele", "chrom": "MT", "pos": 3243, "ref": "A", "alt": "G"},
    "22:20779822": {"kind": "position", "chrom": "22", "pos": 20779822},
    "chrX:1,000-2,000": {"kind": "region", "chrom": "X", "pos": 1000, "end": 2000},
    "NC_000022.10:g.26_30del": build_edit(26, 30, ""),
    "NC_000022.10:g.26_27delACinsT": build_edit(26, 27, "T", ref="AC"),
    "NC_000022.10:g.26dup": build_edit(26, 26, "="),
    "NC_000022.10:g.26_27insTT": build_edit(27, 26, "TT", ref=""),
    "NC_000022.10:26::TT": build_edit(27, 26, "TT", ref=""),
    "NC_000022.10:25:5:": build_edit(26, 30, ""),
    "NC_000022.10 26 26 - TT": build_edit(27, 26, "TT", ref=""),
    "NC_000022.10 27 26 -/TT +": build_edit(27, 26, "TT", ref=""),
    "NM_000484.4:c.2149G>A (p.Val717Ile)": {"kind": "hgvs", "name": "NM_000484.4:c.2149G>A"},
    "BRAF V600E": {"kind": "hgvs", "name": "BRAF:p.V600E"},
    **{g: {"kind": "gene", "name": g} for g in ("SCARF2", "MT-ND1", "AC007731.1", "RS1")},
}


@pytest.mark.parametrize("text", FORMS)
def test_read_inputs_parses_notation(text):
    [parsed] = read_inputs([text])
    assert parsed.rows.schema == INPUT_COLUMNS
    [row] = parsed.rows.drop("line").to_dicts()
    assert {k: v for k, v in row.items() if v is not None} == FORMS[text] | {"input": text.strip()}


@pytest.mark.parametrize(
    ("text", "expected_reason"),
    [
        ("rs12x", "digits"),
        ("22:200-100", "ends before"),
        ("22:1-10000001", "limit"),
        ("22:1-99999999999999999999999", "limit"),
        ("22:0:A:G", "telomere"),
        ("22:5:A:A", "the same"),
        ("22:5:A:<DEL>", "symbolic"),
        ("22:5:-:A", "either side"),
        ("NC_000022.9:g.5A>G", "NCBI36"),
        ("NC_000022.10:g.5_9insA", "adjacent"),
        ("NC_000022.10:g.5_9delA", "span"),
        ("NC_000022.10:g.5_9inv", "only substitutions"),
        ("c.12A>G", "transcript"),
        ("2-Sep", "date"),
        ("chr22", "whole chromosome"),
        ("NR", "missing value"),
        ("what is this", "is not an rsID"),
    ],
)
def test_read_inputs_refuses_invalid_notation_with_reason(text, expected_reason):
    [(kind, reason)] = read_inputs([text])[0].rows["kind", "reason"].rows()
    assert kind == "refused"
    assert expected_reason in reason


def test_read_inputs_rejoins_split_arguments():
    [parsed] = read_inputs(["rs1,rs2", "22", "100", "A", "G,T", "APP"])
    assert parsed.rows["input"].to_list() == ["rs1", "rs2", *["22 100 A G,T"] * 2, "APP"]


@pytest.mark.parametrize(
    "name", ["hits.txt", "data/hits", "rs_hits.tsv.gz", "chr22.vcf", "a b.csv"]
)
def test_read_inputs_raises_for_missing_file(name):
    with pytest.raises(InputError, match=f"no file '{name}'"):
        read_inputs(["rs1", name])


def test_read_inputs_preserves_input_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"rs3\n")))
    Path("hits").write_text("rs2\n")
    Path("APP").mkdir()
    parsed = read_inputs(["hits", "rs1", "-", "APP", "hits"])
    assert [s.rows["input"].to_list() for s in parsed] == [["rs2"], ["rs1", "APP"], ["rs3"]]
    assert [s.path for s in parsed] == [Path("hits"), None, None]


def test_read_inputs_reads_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"SNP\tP\nrs1\t0.01\n")
    os.close(writer)
    [parsed] = read_inputs([f"/dev/fd/{reader}"])
    os.close(reader)
    assert parsed.rows["rsid", "neg_log_p"].rows() == [("rs1", 2.0)]


def test_allow_files_false_prevents_file_system_access(tmp_path, monkeypatch):
    (path := tmp_path / "private.txt").write_text("rs1\n")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", lambda *a, **k: pytest.fail("looked at a path"))
        patch.setattr(Path, "open", lambda *a, **k: pytest.fail("opened a path"))
        [parsed] = read_inputs([str(path), "-", "missing.txt"], allow_files=False)
        pasted = read_text(f"rs2\n{path}\n")
    assert parsed.rows["kind"].to_list() == ["refused"] * 3
    assert pasted.rows["kind"].to_list() == ["rsid", "refused"]


def test_read_inputs_accepts_data_frames():
    frame = pl.DataFrame({"chr": [22, 1], "pos": [5.0, 6.0], "ref": "A", "alt": "T", "p": 1e-300})
    [parsed] = read_inputs(frame.with_columns(notes=pl.lit([1])))
    assert parsed.rows["line", "chrom", "pos", "neg_log_p"].rows() == [
        (1, "22", 5, 300),
        (2, "1", 6, 300),
    ]

    class DataFrameProtocol:
        columns = ("rsid",)
        index = type("Index", (), {"names": (None,)})

        def to_csv(self, sep, index):
            return "rsid\nrs7\n"

    assert read_frame(DataFrameProtocol()).rows["rsid"].to_list() == ["rs7"]
