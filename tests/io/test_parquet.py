"""Synthetic Parquet tables whose key columns have the types that other programs write."""

import polars as pl
import pytest
from support.file_sources import open_file_source, query_records

from varweigh.errors import SourceError

TABLE = pl.DataFrame(
    {"chrom": ["1", "1", "2"], "pos": [1000, 20_000, 1000], "score": [0.1, 0.2, 0.3]}
).with_columns(ref=pl.lit("A"), alt=pl.lit("G"))
EXPECTED = {"1:1000:A:G": 0.1, "1:20000:A:G": 0.2, "2:1000:A:G": 0.3}


def query_scores(path, column):
    TABLE.with_columns(column).write_parquet(path, row_group_size=2)
    columns = {name: name for name in ("chrom", "pos", "ref", "alt")}
    source = open_file_source("table", path, columns=columns, scores={"cadd": "score"})
    return dict(query_records(source, "Prediction", *EXPECTED)[0]["key", "score"].rows())


@pytest.mark.parametrize(
    "column",
    [
        pl.col("chrom").cast(pl.Float64),
        pl.col("chrom") + " ",
        pl.col("chrom", "ref").cast(pl.Binary),
        pl.col("pos").cast(pl.Decimal(12, 2)),
        pl.col("pos").cast(pl.Float64).cast(pl.String),
    ],
    ids=["float-chrom", "padded-chrom", "binary", "decimal-pos", "text-pos"],
)
def test_key_type_changes_no_record(tmp_path, column):
    assert query_scores(tmp_path / "scores.parquet.gzip", column) == EXPECTED


def test_invalid_position_is_reported(tmp_path):
    with pytest.raises(SourceError, match="'near 1000'"):
        query_scores(tmp_path / "scores.parquet", pl.Series("pos", ["near 1000", "20000", "1000"]))
