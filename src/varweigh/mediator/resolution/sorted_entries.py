"""The entries of a run in genomic order, in batches that hold every entry of their alleles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from varweigh.io import frame_batches
from varweigh.io.frame_batches import gather_rows, iter_slices, map_in_threads
from varweigh.io.stored_frame import BatchedFrame, FrameSpool
from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.schema.identifiers import get_chromosome_order, parse_allele_id

_POSITION_BITS = 40


@dataclass(frozen=True, eq=False, repr=False)
class SortedEntries:
    frame: BatchedFrame
    """The columns of `ENTRY_SCHEMA`, and `entry_index`, which gives the input order."""
    allele_counts: Sequence[int]
    """The number of distinct candidates in each batch."""

    @classmethod
    def from_frame(cls, entries: pl.DataFrame) -> Self:
        order = _sort_by_allele(entries["variant"])
        starts = _find_allele_starts(entries["variant"].gather(order))
        # Posteriors are normalized within a signal, so a run with signals has one batch.
        has_signals = entries["posterior_method"].count() > 0
        step = len(starts) if has_signals else frame_batches.BATCH_SIZE
        offsets = [0, *starts.gather_every(step, step), entries.height]
        spool, batches, allele_counts = FrameSpool(entries.height), [], []
        for start, end in pairwise(offsets):
            batch = gather_rows(entries, order[start:end]).with_columns(
                entry_index=order[start:end]
            )
            batches.append(spool.add(batch))
            allele_counts.append(_select_distinct_candidates(batch).height)
        return cls(BatchedFrame(batches), allele_counts)

    @property
    def allele_count(self) -> int:
        return sum(self.allele_counts)

    @property
    def has_signals(self) -> bool:
        return self.frame.has_values("posterior_method")

    def collect(self) -> pl.DataFrame:
        """Return the `ENTRY_SCHEMA` frame, in input order."""
        return _restore_input_order(self.frame.collect())

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield `collect()` in slices."""
        order = self.frame.collect(["entry_index"]).to_series().arg_sort()
        return (batch.drop("entry_index") for batch in self.frame.iter_gathered(order))

    def filter(self, predicate: pl.Expr) -> pl.DataFrame:
        """Return the rows of `collect` that satisfy `predicate`."""
        return _restore_input_order(self.frame.filter(predicate))

    def iter_alleles(self) -> Iterator[pl.DataFrame]:
        """Yield the distinct candidates of each batch as `ALLELE_SCHEMA`, in genomic order."""
        for batch in self.frame.iter_batches(["variant", "rsid", "status"]):
            alleles = _select_distinct_candidates(batch)
            yield pl.DataFrame([alleles["id"], *_split_ids(alleles["id"]), alleles["rsid"]])

    def collect_alleles(self) -> pl.DataFrame:
        return pl.concat(self.iter_alleles(), rechunk=True)


def _find_allele_starts(sorted_variants: pl.Series) -> pl.Series:
    """Return the index of each allele's first entry, and of each entry that has no allele."""
    return (sorted_variants != sorted_variants.shift()).fill_null(True).arg_true()


def _sort_by_allele(variants: pl.Series) -> pl.Series:
    """Return the permutation that sorts ids by chromosome, position and text, with nulls last."""
    keys = _compute_site_keys(variants)
    order = pl.Series(keys.to_numpy().argsort(kind="stable").astype(np.uint32))
    sorted_keys = keys.gather(order)
    is_repeat = sorted_keys == sorted_keys.shift()
    positions = (is_repeat | is_repeat.shift(-1)).arg_true()
    indexes = order.gather(positions)
    ties = pl.DataFrame({"index": indexes, "key": keys[indexes], "variant": variants[indexes]})
    return order.scatter(positions, ties.sort("key", "variant", "index")["index"])


def _compute_site_keys(variants: pl.Series) -> pl.Series:
    def parse_sites(ids: pl.DataFrame) -> pl.DataFrame:
        return _split_ids(ids.to_series()).select(pl.col("chrom").cast(pl.Categorical), "pos")

    sites = pl.concat(map_in_threads(parse_sites, iter_slices(variants.to_frame())))
    contigs = sites.select(pl.col("chrom").unique().cast(pl.String)).drop_nulls()
    contigs = contigs.sort(get_chromosome_order(pl.col("chrom")), "chrom")
    contig_index = pl.col("chrom").cast(pl.Enum(contigs["chrom"])).to_physical().cast(pl.Int64)
    key = (contig_index * 2**_POSITION_BITS + pl.col("pos")).fill_null(np.iinfo(np.int64).max)
    return pl.concat((batch.select(key).to_series() for batch in iter_slices(sites)), rechunk=True)


def _split_ids(ids: pl.Series) -> pl.DataFrame:
    """Return `chrom pos ref alt`. Only a contig name with a colon needs `parse_allele_id`."""
    fields = ids.str.split_exact(":", 4).struct.unnest()
    if fields[:, 4].count():
        return ids.to_frame().select(parse_allele_id(pl.first()))
    return pl.DataFrame(fields.get_columns()[:4], ["chrom", "pos", "ref", "alt"]).cast(
        {"pos": pl.Int64}
    )


def _select_distinct_candidates(entries: pl.DataFrame) -> pl.DataFrame:
    """Return `id rsid` of the candidates among the sorted `entries`."""
    alleles = entries.select("variant", "rsid", "status").filter(IS_CANDIDATE)
    alleles = alleles.select(id="variant", rsid="rsid")
    if (alleles["id"] == alleles["id"].shift()).any():
        return alleles.group_by("id", maintain_order=True).min()
    return alleles


def _restore_input_order(entries: pl.DataFrame) -> pl.DataFrame:
    return entries.sort("entry_index").drop("entry_index")
