"""Large uploads and large reference files, through a server on a loopback port."""

import logging

import numpy as np
import polars as pl
import pytest
from support.web import get_run_id, run_server

from varweigh.service import uploads
from varweigh.web import Limits

POSITIONS = np.arange(1, 201) * 1000


@pytest.fixture
def statistics():
    beta = 0.2 * np.exp(-abs(POSITIONS - 100_000) / 5000)
    return pl.DataFrame(
        {"chrom": "1", "pos": POSITIONS, "ref": "A", "alt": "G", "beta": beta, "se": 0.02}
    )


@pytest.fixture
def mediator(statistics, tmp_path):
    qtls = statistics.with_columns(gene=pl.lit("A"))
    qtls.write_csv(tmp_path / "qtls.csv")
    source = {"kind": "table", "path": tmp_path / "qtls.csv", "gives": "Qtl"}
    source["columns"] = {name: name for name in qtls.columns}
    return {"config": {"sources": {"qtls": source}}}


def test_second_pass_over_upload_uses_its_columns(statistics, mediator, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "_MEDIUM_BYTES", 1)
    files = {"file": statistics.rename({"pos": "offset"}).write_csv()}
    with run_server(tmp_path / "runs", mediator) as client:
        data = {"clump": "true", "columns": "pos=offset"}
        document = client.post("/api/rank/file", data=data, files=files).json()
    assert len(document["results"]) < POSITIONS.size
    (test,) = document["records"]["Colocalization"]
    assert test["variant_count"] == POSITIONS.size


def test_rows_far_from_a_lead_do_not_count_as_alleles(statistics, mediator, tmp_path):
    chrom = pl.when(pl.col("beta") > 0.05).then(1).otherwise(2)
    files = {"file": statistics.with_columns(chrom=chrom).write_csv()}
    with run_server(tmp_path / "runs", mediator, limits=Limits(alleles=20)) as client:
        run_id = get_run_id(client.post("/api/rank/file", data={"clump": "true"}, files=files))
        assert client.get(f"/api/runs/{run_id}/rows").json()["total"] == POSITIONS.size
        assert client.post("/api/rank/file", files=files).status_code == 413


def test_jobs_and_restarts_share_compiled_stores(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", 0)
    caplog.set_level(logging.INFO, "varweigh.io.store")

    def rank_allele(client):
        """Return the row's consequence, and the names of the files that the job compiled."""
        caplog.clear()
        (row,) = client.post("/api/rank", json={"inputs": ["1:1017:C:T"]}).json()["results"]
        return row["consequence"], {record.file_name for record in caplog.records}

    with run_server(tmp_path, {"config": tiny.config}) as client:
        consequence, file_names = rank_allele(client)
        assert "genes.gtf" in file_names
        assert rank_allele(client) == (consequence, set())
    with run_server(tmp_path, {"config": tiny.config}) as client:
        assert rank_allele(client) == (consequence, set())
