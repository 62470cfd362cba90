"""Exclusion of the VCF alleles that are not calls: a failed FILTER, or no carrier."""

import polars as pl

from varweigh.io.frame_batches import iter_slices
from varweigh.schema.flags import format_call_filter, orient_carrier_flags
from varweigh.schema.frames import RowStatus
from varweigh.schema.inputs import join_reasons


def filter_uncalled_alleles(entries: pl.DataFrame, keep_filtered: bool) -> pl.DataFrame:
    """Give each flagged entry its reason and, unless `keep_filtered`, the status `filtered`."""
    if entries["flags"].null_count() == entries.height:
        return entries
    reason = pl.when(pl.col("variant").is_not_null()).then(format_call_filter())
    is_filtered = reason.is_not_null() & (not keep_filtered)
    return pl.concat(
        batch.with_columns(flags=orient_carrier_flags()).with_columns(
            reason=join_reasons(reason, "reason"),
            status=pl.when(is_filtered).then(pl.lit(RowStatus.FILTERED)).otherwise("status"),
        )
        for batch in iter_slices(entries)
    )
