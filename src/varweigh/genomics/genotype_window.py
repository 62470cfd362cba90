"""The genotypes of one population in a genomic window, prepared for LD queries."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from varweigh.genomics.ld import Bits, Calls
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH, ReferenceSequence, normalize_alleles
from varweigh.schema.identifiers import RSID_PATTERN, format_allele_id

_ALLELE = ["chrom", "pos", "ref", "alt"]
SITE_COLUMNS = ("chrom", "pos", "ref", "alt", "name")


class GenotypeSites(NamedTuple):
    table: pl.DataFrame
    """`chrom pos ref alt name`, not normalized, with one row per ALT."""
    calls: Calls


class GenotypeFile(Protocol):
    @property
    def samples(self) -> tuple[str, ...]: ...

    def fetch_regions(
        self, regions: pl.DataFrame, positions: pl.Series | None = None
    ) -> GenotypeSites:
        """Return the sites and calls in `regions` (`chrom start end`, 1-based and closed).

        With `positions`, sites that fail `may_normalize_to` may be omitted.
        """

    def list_contigs(self) -> list[str]: ...


def may_normalize_to(positions: pl.Series) -> pl.Expr:
    """Test that `pos ref alt` may be at one of `positions` once normalized, which moves no SNV."""
    ref_length, alt_length = (pl.col(c).cast(pl.String).str.len_bytes() for c in ("ref", "alt"))
    return pl.col("pos").is_in(positions.implode()) | (ref_length + alt_length > 2)


def find_alleles(keys: pl.DataFrame, table: pl.DataFrame, *, allow_swap: bool) -> pl.DataFrame:
    """Return `key row swapped` for the `keys` in `table`, both with `chrom pos ref alt`.

    With `allow_swap`, a row whose REF and ALT are exchanged also matches, and has `swapped` set.
    """
    candidates = table.with_row_index("row").filter(pl.col("pos").is_in(keys["pos"].implode()))
    queries = keys.lazy().select("key", *_ALLELE, swapped=False)
    if allow_swap:
        queries = pl.concat([queries, queries.with_columns(ref="alt", alt="ref", swapped=True)])
    matches = queries.join(candidates.lazy(), on=_ALLELE).sort("key", "swapped", "row")
    first_matches = matches.filter(pl.col("key").is_first_distinct()).select(
        "key", "row", "swapped"
    )
    return first_matches.collect(engine="in-memory")


@dataclass(frozen=True)
class GenotypeWindow:
    start: int
    end: int
    table: pl.DataFrame
    """The polymorphic alleles, normalized and sorted by position: one row per row of `calls`."""
    calls: Calls
    invariant: pl.DataFrame

    @classmethod
    def from_sites(
        cls,
        sites: GenotypeSites,
        samples: Bits,
        genome: ReferenceSequence | None,
        start: int,
        end: int,
    ) -> GenotypeWindow:
        """Keep the `sites` that normalize into `start` to `end`, so that windows are disjoint."""
        calls, table = sites.calls.select_samples(samples), normalize_alleles(sites.table, genome)
        # Whether a site that moves further was read would depend on the window's bounds.
        is_near = (table["pos"] - sites.table["pos"]).abs() <= MAX_REPEAT_LENGTH
        is_inside = (is_near & table["pos"].is_between(start, end)).to_numpy()
        is_polymorphic = (calls.alt_counts > 0) & (calls.alt_counts < calls.called_counts)
        rows = np.flatnonzero(is_inside & is_polymorphic & table["genome_ref"].is_null().to_numpy())
        rsid = pl.col("name").str.extract(rf"\b({RSID_PATTERN})\b")
        alleles = table[rows].select(*_ALLELE, rsid=rsid, proxy=format_allele_id())
        invariant = table.select(_ALLELE).filter(is_inside & ~is_polymorphic)
        return cls._build_sorted(start, end, alleles, calls[rows], invariant)

    @classmethod
    def _build_sorted(
        cls, start: int, end: int, table: pl.DataFrame, calls: Calls, invariant: pl.DataFrame
    ) -> GenotypeWindow:
        if not table["pos"].is_sorted():
            order = np.argsort(table["pos"].to_numpy(), kind="stable")
            table, calls = table[order], calls[order]
        return cls(start, end, table, calls, invariant)

    def concat(self, next_window: GenotypeWindow) -> GenotypeWindow:
        a, b = self.calls, next_window.calls
        planes = (a.alt, b.alt), (a.called, b.called), (a.unphased, b.unphased)
        return self._build_sorted(
            self.start,
            next_window.end,
            pl.concat([self.table, next_window.table], rechunk=True),
            Calls(*map(np.concatenate, planes)),
            pl.concat([self.invariant, next_window.invariant]),
        )

    def find_proxies(
        self, lead_rows: pl.DataFrame, max_distance: int, min_r2: float
    ) -> pl.DataFrame:
        """Return `table` rows with `key r2 r d_prime` for the proxies of each `find_alleles` row.

        A proxy is within `max_distance` bases of its lead, and has an r2 of at least `min_r2`.
        """
        pos, leads = self.table["pos"].to_numpy(), lead_rows["row"].to_numpy().astype(np.intp)
        first = pos.searchsorted(pos[leads] - max_distance, "left")
        last = pos.searchsorted(pos[leads] + max_distance, "right")
        pairs = self.calls.find_linked_pairs(leads, first, last, min_r2)
        sign = np.where(lead_rows["swapped"].to_numpy(), -1.0, 1.0)[pairs.lead]
        # Rounded, so that perfect LD is exactly 1 and passes a threshold of 1.
        values = {"r2": pairs.r**2, "r": pairs.r * sign, "d_prime": pairs.d_prime}
        columns = [pl.Series(name, value.round(9)) for name, value in values.items()]
        return self.table[pairs.proxy].hstack([lead_rows["key"].gather(pairs.lead), *columns])
