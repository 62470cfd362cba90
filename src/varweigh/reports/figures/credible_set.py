"""Layout of a signal's posteriors, before and after the functional evidence."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from varweigh.genomics.fine_mapping import select_credible_set
from varweigh.mediator.results.result import Result
from varweigh.reports.figures.drawing import Scale

_LEFT, _RIGHT, _MAX_BARS = 170, 420, 15


@dataclass(frozen=True)
class CredibleSetPlot:
    locus: int
    posterior_method: str
    size_before: int
    size_after: int | None
    """None if the scoring method gives no functional posterior."""
    rows: list[dict[str, Any]]
    """The most probable members of either set, with the fields of `RankedRow`."""
    hidden_count: int
    scale: Scale


def build_credible_set_plot(result: Result, locus: int) -> CredibleSetPlot | None:
    """Lay out the signal `locus`, or return None if it has no posteriors."""
    rows = result.rows.filter(locus=locus).drop_nulls(["posterior", "posterior_method"])
    if rows.is_empty():
        return None
    functional_posteriors = rows["functional_posterior"].fill_null(0).to_numpy()
    functional_set = []
    if total := functional_posteriors.sum():
        functional_set = select_credible_set(functional_posteriors / total).tolist()
    is_member = pl.col("credible_set").is_not_null() | pl.int_range(pl.len()).is_in(functional_set)
    members = rows.filter(is_member | ~is_member.any())
    highest = pl.max_horizontal("posterior", "functional_posterior")
    visible = members.filter((-highest).rank("ordinal") <= _MAX_BARS)
    return CredibleSetPlot(
        locus=locus,
        posterior_method=rows["posterior_method"][0],
        size_before=rows["credible_set"].count(),
        size_after=len(functional_set) or None,
        rows=visible.to_dicts(),
        hidden_count=members.height - visible.height,
        scale=Scale.from_data_range(0, visible.select(highest.max()).item(), _LEFT, _RIGHT),
    )
