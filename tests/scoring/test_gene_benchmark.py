"""`benchmarks/gwas.py --scores`, on the gene sets without their labels and peers' scores."""

import runpy
import sys
from pathlib import Path

import polars as pl

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
FORBIDDEN_COLUMNS = ("label", "FLAMES_scaled", "PoPS_Score", "MAGMA_Z")


def test_scores_need_no_label_or_peer(shared, tmp_path, monkeypatch):
    name = "gene_three_traits"
    genes = pl.read_csv(
        shared / "data/gwas" / name / "genes.tsv.gz", separator="\t", infer_schema=False
    )
    (tmp_path / name).mkdir()
    genes.drop(FORBIDDEN_COLUMNS).write_csv(
        tmp_path / name / "genes.tsv.gz", separator="\t", compression="gzip"
    )
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setattr(sys, "argv", ["gwas.py", str(tmp_path), "--scores", str(tmp_path / "out")])
    runpy.run_path(str(BENCHMARKS / "gwas.py"), run_name="__main__")

    scores = pl.read_csv(tmp_path / "out" / f"{name}.tsv", separator="\t")
    assert scores.columns == ["locus", "gene", "score"]
    assert scores.height == genes.height
    best = scores.sort("score").group_by("locus").last().join(genes, on=["locus", "gene"])
    assert (best["label"] == "1").mean() > 0.55
