"""The replies of the tools, and their construction from results."""

from typing import Any, get_args

import polars as pl
from pydantic import BaseModel, ConfigDict

from varweigh.mediator.results.result import Result
from varweigh.reports.result_summary import ResultSummary
from varweigh.reports.source_outcomes import SourceOutcome
from varweigh.schema.gene_results import GeneRow, LocusRow
from varweigh.schema.results import RankedRow
from varweigh.service.models import (
    ExplainResponse,
    PhenotypesResponse,
    QueryResponse,
    RuleCheckResponse,
    SourcesResponse,
)
from varweigh.service.run_store import StoredRun
from varweigh.service.run_tables import TableName, select_rows


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    omitted: dict[str, int] = {}
    """The number of items that the size limit removed from the end of each list."""


class EvidenceReply(Reply):
    sources: list[SourceOutcome]
    failed_sources: list[str]
    """The sources that left a lookup unanswered. Their evidence is unknown, not absent."""
    partial: bool
    warnings: list[str]


class FilterCount(BaseModel):
    reason: str
    row_count: int


class RowsReply(EvidenceReply):
    run_id: str
    assembly: str
    row_counts: dict[str, int]
    """The number of matching rows in each table, including those that the reply does not list."""
    loci: list[LocusRow] = []
    genes: list[GeneRow] = []
    alleles: list[RankedRow] = []


class RankReply(RowsReply):
    method: str
    rules: str | None
    status_counts: dict[str, int]
    filter_counts: list[FilterCount]
    notices: list[str]
    """How the input was parsed."""
    rank_changes: list[dict[str, Any]] = []
    """After `apply_rules`, the alleles whose rank or score changed, largest change first."""


class ExplainReply(ExplainResponse, EvidenceReply):
    pass


class QueryReply(QueryResponse, EvidenceReply):
    pass


class CheckRulesReply(RuleCheckResponse, Reply):
    pass


class PhenotypesReply(PhenotypesResponse, Reply):
    pass


class SourcesReply(SourcesResponse, Reply):
    directories: list[str]
    """The directories whose files a tool call may name."""
    consent: bool
    """Whether the user allowed personal variants to be sent to web services."""


def list_failed_sources(sources: list[SourceOutcome]) -> list[str]:
    return [outcome.source for outcome in sources if outcome.failure]


def describe_provenance(result: Result) -> dict[str, Any]:
    """Return the fields of `EvidenceReply` for `result`."""
    summary = ResultSummary(result)
    sources = summary.sources
    return {
        "sources": sources,
        "failed_sources": list_failed_sources(sources),
        "partial": result.is_partial,
        "warnings": summary.warnings,
    }


def build_rows_reply(
    run: StoredRun, tables: dict[str, pl.DataFrame], top: int, offset: int = 0
) -> RowsReply:
    return RowsReply.model_validate(
        {
            "run_id": run.metadata.id,
            "assembly": run.result.run.assembly,
            "row_counts": {name: rows.height for name, rows in tables.items()},
            **{name: rows.slice(offset, top).to_dicts() for name, rows in tables.items()},
            **describe_provenance(run.result),
        }
    )


def build_rank_reply(run: StoredRun, top: int) -> RankReply:
    result = run.result
    tables = {name: select_rows(result, name) for name in get_args(TableName)}
    if run.rank_changes is not None:
        tables["rank_changes"] = run.rank_changes
    rows = dict(build_rows_reply(run, tables, top))
    return RankReply(
        **rows,
        method=result.options.method,
        rules=result.options.rules_name,
        status_counts=result.counts,
        filter_counts=[
            FilterCount(reason=reason, row_count=row_count)
            for reason, row_count in result.filter_counts.items()
        ],
        notices=result.run.notices,
        rank_changes=tables.get("rank_changes", pl.DataFrame()).head(top).to_dicts(),
    )
