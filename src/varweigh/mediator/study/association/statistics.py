"""Conversion of the input's association statistics to records that rules can read."""

import polars as pl

from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.association.posteriors import select_strongest_rows
from varweigh.schema.entities import StudyStatistic
from varweigh.schema.frames import cast_to_schema


def add_study_statistics(store: RecordStore, entries: pl.DataFrame) -> RecordStore:
    """Return `store` with one `StudyStatistic` per candidate that has statistics.

    A computed posterior depends on other alleles, which a score may not, so it is omitted.
    """
    is_supplied = (pl.col("posterior_method") == "supplied").fill_null(True)
    rows = entries.with_columns(posterior=pl.when(is_supplied).then("posterior")).filter(
        IS_CANDIDATE, pl.any_horizontal(pl.col("neg_log_p", "beta", "z", "posterior").is_not_null())
    )
    if rows.is_empty():
        return store
    if rows["variant"].is_duplicated().any():
        rows = select_strongest_rows(rows, ["variant"])
    records = rows.select(
        *("variant", "neg_log_p", "beta", "se", "z", "posterior"),
        direction=pl.coalesce("beta", "z").sign(),
        frequency="study_frequency",
        source=pl.lit("query"),
        reporters=pl.lit("query"),
    )
    store = RecordStore.concat([store])
    store.records[StudyStatistic.__name__].append(cast_to_schema(StudyStatistic, records))
    return store
