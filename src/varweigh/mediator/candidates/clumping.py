"""Greedy LD clumping of associations, as in PLINK's `--clump`."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Collection
from itertools import islice
from math import log10

import polars as pl

from varweigh.errors import ConfigError
from varweigh.schema.identifiers import get_chromosome_order

LinkageFetcher = Callable[
    [list[str], float, pl.DataFrame], Awaitable[tuple[pl.DataFrame, Collection[str]]]
]
"""Maps lead ids and a minimum r2 to `variant proxy r2`, and the leads that no panel covers.

The third argument is the `chrom pos` of every possible lead and member; other proxies are ignored.
"""

_MAX_BATCH_SIZE = 256
_GROUP_HIT_COUNT = 2**12
_TOLERANCE = 1e-9  # in -log10 p, so that a p-value equal to a threshold survives rounding


def is_p_at_most(p: float, neg_log_p: pl.Expr) -> pl.Expr:
    return neg_log_p >= -log10(p) - _TOLERANCE


def is_p_below(p: float, neg_log_p: pl.Expr) -> pl.Expr:
    return neg_log_p > -log10(p) + _TOLERANCE


async def clump(
    hits: pl.DataFrame,
    fetch_linkage: LinkageFetcher,
    *,
    p1: float = 5e-8,
    p2: float = 0.01,
    r2: float = 0.1,
    kb: float = 500,
) -> pl.DataFrame:
    """Group `variant chrom pos neg_log_p` into `variant locus lead r2 by`, most significant first.

    A lead has p <= `p1`. Its clump contains the unassigned alleles with p < `p2` that are less than
    `kb` kilobases away and have at least `r2` with it. Alleles in no clump are omitted.

    A potential lead that no panel covers joins a more significant lead within `kb`, as it cannot be
    shown to be independent, or else takes all alleles within `kb`. `by` is then 'distance'.
    """
    if not (0 < p1 <= 1 and 0 < p2 <= 1 and 0 <= r2 <= 1 and kb > 0):
        raise ConfigError(
            f"Clumping requires p1 ({p1}) and p2 ({p2}) in (0, 1], r2 ({r2}) in [0, 1] "
            f"and kb ({kb}) greater than 0."
        )
    neg_log_p, max_distance = pl.col("neg_log_p"), round(kb * 1000) - 1
    hits = (
        hits.lazy()
        .filter(is_p_at_most(max(p1, p2), neg_log_p))
        .group_by("variant")
        .agg(pl.first("chrom", "pos"), neg_log_p.max())
        .sort(get_chromosome_order(pl.col("chrom")), "chrom", "pos", "variant")
        # A genome-wide coordinate, on which chromosomes are further apart than any window.
        .with_columns(
            coordinate=pl.col("chrom").rle_id().cast(pl.Int64) * 2**40 + pl.col("pos"),
            may_join=is_p_below(p2, neg_log_p),
        )
        .collect(engine="in-memory")
    )
    is_candidate = is_p_at_most(p1, neg_log_p)
    hits = _drop_distant_hits(hits, is_candidate, max_distance).with_row_index("row")
    candidates = _order_candidates(hits.filter(is_candidate), max_distance)
    loci = _ClumpAssignments(hits, max_distance)
    pending = (row for row in candidates["row"] if row not in loci.assignments)
    sites, batch_size = hits.select("chrom", "pos"), 1
    while batch := list(islice(pending, batch_size)):
        links, uncovered = await fetch_linkage([loci.ids[row] for row in batch], r2, sites)
        # One lead usually absorbs the top of a peak, so grow the batch only as leads are used.
        assigned_count = loci.assign_batch(batch, links.filter(pl.col("r2") >= r2), set(uncovered))
        batch_size = min(2 * assigned_count, _MAX_BATCH_SIZE)
    return loci.to_frame()


def _drop_distant_hits(
    hits: pl.DataFrame, is_candidate: pl.Expr, max_distance: int
) -> pl.DataFrame:
    """Drop the sorted `hits` that have no potential lead within `max_distance`."""
    coordinate = pl.col("coordinate")
    lead = pl.when(is_candidate).then(coordinate)
    gap = pl.min_horizontal(coordinate - lead.forward_fill(), lead.backward_fill() - coordinate)
    return hits.filter(gap <= max_distance)


def _order_candidates(candidates: pl.DataFrame, max_distance: int) -> pl.DataFrame:
    """Sort the potential leads, which are in genomic order, into the order of their queries.

    Segments with disjoint windows are independent, so adjacent ones take turns and share requests.
    Their groups stay in genomic order, so that a genotype file is read once.
    """
    segment = (pl.col("coordinate").diff() > 2 * max_distance).fill_null(False).cum_sum()
    group = pl.struct("chrom", pl.first("row").over("segment") // _GROUP_HIT_COUNT).rle_id()
    turn = (-pl.col("neg_log_p")).rank("ordinal").over("segment")
    return candidates.with_columns(segment=segment).sort(group, turn, "row")


class _ClumpAssignments:
    """The lead row and r2 assigned to each row of `hits`."""

    def __init__(self, hits: pl.DataFrame, max_distance: int) -> None:
        self.hits, self.max_distance = hits, max_distance
        self.ids: list[str] = hits["variant"].to_list()
        self.coordinates: list[int] = hits["coordinate"].to_list()
        self.may_join: list[bool] = hits["may_join"].to_list()
        self.assignments: dict[int, tuple[int, float | None]] = {}
        self.leads: list[int] = []
        # A panel may have REF and ALT swapped, which does not change r2.
        swapped_ids = hits["variant"].str.replace(r":([^:]+):([^:]+)$", ":${2}:${1}")
        self.row_by_id = {id: row for ids in (swapped_ids, self.ids) for row, id in enumerate(ids)}

    def assign_batch(self, batch: list[int], links: pl.DataFrame, uncovered: set[str]) -> int:
        """Assign the potential leads in `batch` that are unassigned, and return their count."""
        proxies: dict[str, list[tuple[int, float | None]]] = {}
        for variant, proxy, r2 in links.select("variant", "proxy", "r2").iter_rows():
            if proxy in self.row_by_id:
                proxies.setdefault(variant, []).append((self.row_by_id[proxy], r2))
        assigned_count = 0
        for lead in batch:
            if lead not in self.assignments:
                assigned_count += 1
                if self.ids[lead] in uncovered:
                    self._assign_by_distance(lead)
                else:
                    # Where panels disagree, the highest r2 is used.
                    linked = sorted(proxies.get(self.ids[lead], ()), reverse=True)
                    self._add_lead(lead, 1.0, linked)
        return assigned_count

    def _get_window(self, row: int) -> range:
        coordinate = self.coordinates[row]
        first = bisect_left(self.coordinates, coordinate - self.max_distance)
        return range(first, bisect_right(self.coordinates, coordinate + self.max_distance))

    def _add_lead(
        self, lead: int, lead_r2: float | None, members: list[tuple[int, float | None]]
    ) -> None:
        self.leads.append(lead)
        self.assignments[lead] = (lead, lead_r2)
        window = self._get_window(lead)
        for row, r2 in members:
            if row in window and self.may_join[row]:
                self.assignments.setdefault(row, (lead, r2))

    def _assign_by_distance(self, row: int) -> None:
        window = self._get_window(row)
        if nearby_leads := [lead for lead in self.leads if lead in window]:
            nearest = min(
                nearby_leads, key=lambda lead: abs(self.coordinates[lead] - self.coordinates[row])
            )
            self.assignments[row] = (nearest, None)
        else:
            self._add_lead(row, None, [(other, None) for other in window])

    def to_frame(self) -> pl.DataFrame:
        assignments = pl.DataFrame(
            [(row, *claim) for row, claim in self.assignments.items()],
            schema={"row": pl.UInt32, "lead": pl.UInt32, "r2": pl.Float64},
            orient="row",
        )
        members, lead = self.hits[assignments["row"]], self.hits[assignments["lead"]]
        order = (-lead["neg_log_p"], "lead", pl.col("row") != pl.col("lead"), "row")
        return (
            assignments.with_columns(members["variant"], name=lead["variant"])
            .sort(order)
            .select(
                "variant",
                locus=pl.col("lead").rle_id().cast(pl.Int64) + 1,
                lead="name",
                r2="r2",
                by=pl.when(pl.col("r2").is_null()).then(pl.lit("distance")).otherwise(pl.lit("ld")),
            )
        )
