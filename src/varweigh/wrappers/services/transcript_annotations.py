"""Conversion of the services' VEP and SnpEff fields, by the mapping that annotated VCFs use."""

import polars as pl

from varweigh.wrappers.mapping.transcript_fields import map_transcript_fields
from varweigh.wrappers.runtime.web import Batch

ANNOTATION_FIELD = "annotation"
"""A temporary field of a `Consequence` record: its text values by the name that CSQ uses."""


def convert_annotations(batch: Batch, *, has_canonical_flags: bool) -> None:
    """Replace `ANNOTATION_FIELD` in the consequences of `batch` with the fields that it implies."""
    records, rows = [], []
    for key, result in batch.results.items():
        for record in result.records.get("Consequence", ()):
            if annotation := record.pop(ANNOTATION_FIELD, None):
                records.append(record)
                names = {"gene": record.get("gene"), "transcript": record.get("transcript")}
                rows.append({"key": record.get("variant", key), **names, **annotation})
    if not rows:
        return
    frame = pl.DataFrame(rows, dict.fromkeys(set().union(*rows), pl.String))
    # A null literal is not valid in the mapping's window expressions.
    frame = frame.with_columns(missing_field=pl.lit(None, pl.String))

    def get_field(name: str) -> pl.Expr:
        return pl.col(name if name in frame.columns else "missing_field")

    fields = frame.select(
        **map_transcript_fields(get_field, has_canonical_flags=has_canonical_flags)
    )
    for record, values in zip(records, fields.iter_rows(named=True), strict=True):
        record |= {name: value for name, value in values.items() if value is not None}
