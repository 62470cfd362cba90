"""The outcomes of a request's lookups, summarized by source."""

import polars as pl
from pydantic import BaseModel, ConfigDict

from varweigh.mediator.results.result import Result
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED, count_outcomes
from varweigh.schema.graph import Graph


class SourceOutcome(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    source: str
    title: str | None = None
    release: str | None = None
    lookup_counts: dict[str, int]
    """The number of lookups with each outcome. `nothing_there` is a conclusive absence."""
    failure: str | None = None
    """Why some lookups went unanswered. The source's evidence is then unknown, not absent."""
    coverage_gap: str | None = None
    """Why the source does not cover some keys."""


def summarize_result_sources(result: Result) -> list[SourceOutcome]:
    """Summarize the lookups of `result`, including those for the diseases of its genes."""
    if result.retained_evidence is None:
        return []
    graph = result.graph
    return summarize_sources(result.diseases.attach_lookups(graph) if result.diseases else graph)


def summarize_sources(graph: Graph) -> list[SourceOutcome]:
    """Return a summary for each source that has a lookup in `graph`, sorted by name."""
    counts = count_outcomes(graph.lookups).with_columns(pl.col("source", "reason").cast(pl.String))
    rows = (
        counts.sort("outcome")
        .group_by("source")
        .agg(
            "outcome",
            "key_count",
            failure=pl.col("reason").fill_null("no reason given").filter(IS_UNANSWERED).min(),
            coverage_gap=pl.col("reason").filter(pl.col("outcome") == "not_covered").min(),
        )
    )
    return [
        SourceOutcome(
            source=source,
            title=(metadata := graph.sources.get(source)) and metadata.title,
            release=metadata and metadata.release,
            lookup_counts=dict(zip(outcomes, key_counts, strict=True)),
            failure=failure,
            coverage_gap=coverage_gap,
        )
        for source, outcomes, key_counts, failure, coverage_gap in rows.sort("source").iter_rows()
    ]
