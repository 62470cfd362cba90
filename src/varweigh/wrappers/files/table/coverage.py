"""Determine the keys for which a table's lack of records is inconclusive."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import polars as pl
from pydantic import AfterValidator

from varweigh.genomics.intervals import filter_overlaps, find_overlap_pairs, merge_intervals
from varweigh.schema.identifiers import normalize_contig_name
from varweigh.wrappers.files.base import mark_not_covered

_NOT_IN_TABLE_REASON = "not in the table"


def _parse_region(region: str) -> tuple[str, int, int]:
    """Parse a contig name or chrom:start-end to `(chrom, start, end)`, 1-based and closed."""
    match = re.fullmatch(r"([^:]+)(?::(\d{1,10})-(\d{1,10}))?", region.replace(",", "").strip())
    if not match or int(match[2] or 0) > int(match[3] or 0):
        raise ValueError("expected a contig or a region, such as 22:20700000-20900000")
    return normalize_contig_name(match[1]), int(match[2] or 1), int(match[3] or 2**31)


Region = Annotated[str, AfterValidator(lambda region: _parse_region(region) and region)]


def mark_answered(keys: pl.DataFrame, reason: str) -> pl.DataFrame:
    """Return an `answered` remark with the caveat `reason` for each key."""
    return mark_not_covered(keys["key"], reason).with_columns(outcome=pl.lit("answered"))


class TableCoverage:
    """Builds remarks for keys without records, from the `covers` and `complete` settings."""

    def __init__(self, covers: Sequence[str], complete: bool) -> None:
        self._covers, self._complete = covers, complete
        self._description = covers[0] if len(covers) == 1 else "the regions that it covers"

    @cached_property
    def _regions(self) -> pl.DataFrame:
        rows = [_parse_region(region) for region in self._covers]
        return pl.DataFrame(rows, schema=["chrom", "start", "end"], orient="row")

    def is_covered(self, keys: pl.DataFrame) -> pl.Expr:
        if not self._covers or keys.is_empty():
            return pl.lit(True)
        spans = keys if "start" in keys else keys.select("key", "chrom", start="pos", end="pos")
        return pl.col("key").is_in(filter_overlaps(spans, self._regions)["key"].implode())

    def mark_uncovered(
        self,
        keys: pl.DataFrame,
        reasons: Sequence[pl.Expr],
        contigs: Sequence[str] | None = None,
        default_reason: str | None = None,
    ) -> pl.DataFrame:
        """Return `not_covered` remarks for the alleles or regions in `keys` that have a reason.

        The first that applies is used: a non-null item of `reasons`, a location outside `covers`
        (or outside `contigs`, without `covers`), then `default_reason`.
        """
        chrom, candidates = pl.col("chrom"), list(reasons)
        if self._covers:
            candidates.append(
                pl.when(~self.is_covered(keys)).then(pl.lit(f"outside {self._description}"))
            )
        elif contigs is not None:
            candidates.append(
                pl.when(~chrom.is_in(contigs)).then("the file has no contig " + chrom)
            )
        if not self._complete and "pos" in keys.columns:
            default_reason = default_reason or _NOT_IN_TABLE_REASON
        reason = pl.coalesce(*candidates, pl.lit(default_reason, pl.String))
        remarks = keys.with_columns(outcome=pl.lit("not_covered"), reason=reason)
        return remarks.select("key", "outcome", "reason").drop_nulls("reason")

    def mark_unlocated(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Return remarks for rsID or gene keys, which have no coordinates to test for coverage."""
        if self._covers:
            return mark_not_covered(
                keys["key"], f"{_NOT_IN_TABLE_REASON}, which is limited to {self._description}"
            )
        return mark_not_covered(
            keys["key"].clear() if self._complete else keys["key"], _NOT_IN_TABLE_REASON
        )

    def mark_partially_covered(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Return a caveat for each of `regions` that extends beyond the covered regions."""
        if not self._covers or regions.is_empty():
            return mark_answered(regions.clear(), "")
        covered = merge_intervals(self._regions)
        pairs = find_overlap_pairs(regions, covered)
        requested, covering = regions[pairs["left"]], covered[pairs["right"]]
        is_partial = (requested["start"] < covering["start"]) | (requested["end"] > covering["end"])
        return mark_answered(
            requested.filter(is_partial), f"searched only within {self._description}"
        )
