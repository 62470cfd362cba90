import gzip
import importlib
from pathlib import Path

import polars as pl
import pytest

from varweigh.scoring.training.metrics import RocCurve

# Synthetic rows in the layouts of two sets.
MISSENSE = """chrom pos ref alt label REVEL CADD_phred MPC gnomad_exome
chr1 10 A G {} 0.9 25 -1 0.5
chr1 10 A G {} 0.9 25 -1 0.5
chrX 20 C T 0 0.1 -1 0.4 0
"""
NO_ALLELES = "chrom pos ref alt label\nchr1 10   1\n"


@pytest.fixture
def write_scores(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")

    def run(data, scores):
        monkeypatch.setattr("sys.argv", ["ranking.py", str(data), "--scores", str(scores)])
        importlib.import_module("ranking").main()

    return run


def test_scores_preserve_input_keys_and_ignore_labels(write_scores, tmp_path):
    written = []
    for label in ("1", "unknown"):
        sets = {"missense_rare": MISSENSE.format(label, label), "regulatory_mpra": NO_ALLELES}
        for name, text in sets.items():
            (directory := tmp_path / label / name).mkdir(parents=True)
            (directory / "variants.tsv.gz").write_bytes(
                gzip.compress(text.replace(" ", "\t").encode())
            )
        write_scores(tmp_path / label, tmp_path / label / "scores")
        (path,) = (tmp_path / label / "scores").iterdir()
        written.append(pl.read_csv(path, separator="\t"))
    assert written[0].equals(written[1])
    assert written[0].drop("score").rows() == [("chr1", 10, "A", "G"), ("chrX", 20, "C", "T")]
    assert written[0]["score"][0] > written[0]["score"][1]


@pytest.mark.parametrize(
    ("name", "min_auroc"), [("missense_rare", 0.92), ("noncoding_mendelian", 0.82)]
)
def test_shipped_weights_exceed_min_auroc(write_scores, shared, tmp_path, name, min_auroc):
    (tmp_path / name).symlink_to(shared / "data/evaluation" / name)
    write_scores(tmp_path, tmp_path / "scores")
    variants, scores = (
        pl.read_csv(tmp_path / path, separator="\t", infer_schema=False)
        for path in (f"{name}/variants.tsv.gz", f"scores/{name}.tsv")
    )
    rows = variants.join(scores, on=("chrom", "pos", "ref", "alt"))
    assert rows.height == variants.height
    assert (
        RocCurve.from_scores(
            rows["score"].cast(float).to_numpy(), (rows["label"] == "1").to_numpy()
        ).auroc
        > min_auroc
    )
