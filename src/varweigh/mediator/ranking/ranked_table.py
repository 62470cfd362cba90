"""The ranked table, as unsorted batches and the permutation that sorts them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from varweigh.io.frame_batches import decode_categoricals
from varweigh.io.stored_frame import BatchedFrame, StoredFrame
from varweigh.mediator.ranking.ordering import list_key_columns, rank_rows, sort_by_status
from varweigh.schema.results import RankedRow, RankingOptions

ALL_COLUMNS = tuple(RankedRow.model_fields)
OPTIONAL_COLUMNS = (
    *("filter", "genotype", "inheritance", "inheritance_possible", "partners"),
    *("probability", "neg_log_p", "beta", "se", "z", "study_frequency"),
    *("posterior", "locus", "lead", "r2"),
    *("credible_set", "posterior_method", "functional_posterior"),
    *("max_frequency_population", "frequency_filter"),
    *("candidate_score", "disease"),
)
"""Columns that are omitted from the output if they are entirely null."""


@dataclass(frozen=True, eq=False, repr=False)
class RankedTable:
    rows: BatchedFrame
    """The frames of `build_rows`."""
    order: pl.DataFrame
    """For each row of the table, its `index` in `rows` and its `rank`."""

    @classmethod
    def from_batches(
        cls,
        rankable: Sequence[StoredFrame],
        unrankable: Sequence[StoredFrame],
        options: RankingOptions,
    ) -> Self:
        ranks = rank_rows(BatchedFrame(rankable).collect(list_key_columns(options)), options)
        order = sort_by_status(BatchedFrame(unrankable).collect(["status", "entry_index"]))
        others = (order + ranks.height).to_frame("index")
        return cls(
            BatchedFrame([*rankable, *unrankable]),
            pl.concat([ranks, others], how="diagonal", rechunk=True),
        )

    @property
    def height(self) -> int:
        return self.order.height

    def filter(self, predicate: pl.Expr) -> Self:
        """Select the rows that satisfy `predicate`, which must not read `rank`."""
        mask = self.rows.evaluate(predicate).gather(self.order["index"])
        return replace(self, order=self.order.filter(mask))

    def filter_ranks(self, predicate: pl.Expr) -> Self:
        return replace(self, order=self.order.filter(predicate))

    def gather(self, indexes: pl.Series) -> Self:
        return replace(self, order=self.order[indexes])

    def head(self, row_count: int) -> Self:
        return replace(self, order=self.order.head(row_count))

    def collect(self, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        rows = self.rows.gather(self.order["index"], columns)
        return decode_categoricals(self._add_ranks(rows, 0))

    def iter_batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield `collect(columns)` in slices, whose categorical columns are not decoded."""
        offset = 0
        for rows in self.rows.iter_gathered(self.order["index"], columns):
            yield self._add_ranks(rows, offset)
            offset += rows.height

    def _add_ranks(self, rows: pl.DataFrame, offset: int) -> pl.DataFrame:
        ranks = self.order["rank"].slice(offset, rows.height)
        return rows.with_columns(ranks) if "rank" in rows else rows

    def count_values(self, column: pl.Expr) -> dict[str, int]:
        """Count the rows with each value of `column`, in the order of first occurrence."""
        values = self.rows.evaluate(column.cast(pl.Categorical)).gather(self.order["index"])
        return dict(zip(values.unique(maintain_order=True), values.unique_counts(), strict=True))

    @cached_property
    def output_columns(self) -> list[str]:
        """`ALL_COLUMNS`, without the optional columns that are null in every row."""
        return [n for n in ALL_COLUMNS if n not in OPTIONAL_COLUMNS or self._has_values(n)]

    def _has_values(self, name: str) -> bool:
        return self.rows.has_values(name) and (
            self.height == self.rows.height or self.filter(pl.col(name).is_not_null()).height > 0
        )
