"""Filtering, sorting and pagination of the allele, gene and locus tables of a result."""

import re
from typing import Literal, NamedTuple

import polars as pl

from varweigh.errors import UsageError, format_suggestion
from varweigh.mediator.ranking.table import evaluate_filter
from varweigh.mediator.results.result import Result
from varweigh.rules.engine.conditions import parse_condition
from varweigh.schema.gene_results import GeneRow, LocusRow
from varweigh.schema.identifiers import get_chromosome_order, parse_allele_id
from varweigh.schema.results import RankedRow
from varweigh.schema.terms import TERMS
from varweigh.service.models import (
    GenesRequest,
    GenesResponse,
    LociResponse,
    PageRequest,
    RowsResponse,
)

TableName = Literal["alleles", "genes", "loci"]

_SEARCH_COLUMNS = (
    *("input", "variant", "rsid", "gene", "consequence"),
    *("protein_change", "evidence", "candidate_genes", "reason", "disease"),
)
_POSITION_PATTERN = re.compile(r"(?i)(?:chr)?(\w+:[\d,]+\S*)")


class TablePage(NamedTuple):
    rows: pl.DataFrame
    total: int = 0
    """The number of rows that pass the filters, on all pages."""
    number: int = 1
    page_count: int = 1


def select_rows(
    result: Result, table: TableName, where: str = "", locus: int | None = None
) -> pl.DataFrame:
    """Return the rows of `table` that satisfy the condition `where`, in `locus` if it is given."""
    match table:
        case "alleles":
            rows = result.rows
        case "genes":
            rows = result.gene_ranking.rows
        case "loci":
            rows = result.loci
    return rows.filter(_build_filter(rows, table, where, locus))


def list_alleles(result: Result, request: PageRequest) -> RowsResponse:
    page = get_allele_page(result.rows, request)
    rows = [RankedRow(**row) for row in page.rows.to_dicts()]
    return RowsResponse(total=page.total, page=page.number, pages=page.page_count, rows=rows)


def list_genes(result: Result, request: GenesRequest) -> GenesResponse:
    genes = select_rows(result, "genes", locus=request.locus)
    page = _slice_page(genes, pl.int_range(genes.height, eager=True), request.page, request.size)
    rows = [GeneRow(**row) for row in page.rows.to_dicts()]
    return GenesResponse(total=page.total, page=page.number, pages=page.page_count, rows=rows)


def list_loci(result: Result) -> LociResponse:
    return LociResponse(rows=[LocusRow(**row) for row in result.loci.to_dicts()])


def get_allele_page(rows: pl.DataFrame, request: PageRequest) -> TablePage:
    """Return the page of `rows` that `request` selects, or the last page if it is out of range."""
    selection = rows.lazy().with_row_index().with_columns(parse_allele_id(pl.col("variant")))
    selection = selection.filter(_build_filter(rows, "alleles", request.where, request.locus))
    if request.status:
        selection = selection.filter(status=request.status)
    if request.find.strip():
        selection = selection.filter(_match_text(request.find))
    keys = _get_sort_keys(request.sort, rows.columns)
    descending = [request.descending] * len(keys) + [request.descending and not keys]
    # In rank order, the rows without a rank come last in both directions.
    is_unranked = pl.col("rank").is_null() & (not keys)
    order = selection.sort(
        is_unranked, *keys, "index", descending=[False, *descending], nulls_last=True
    )
    indices = order.select("index").collect(engine="in-memory")["index"]
    return _slice_page(rows, indices, request.page, request.size)


def _build_filter(rows: pl.DataFrame, table: TableName, where: str, locus: int | None) -> pl.Expr:
    is_in_locus = pl.col("locus") == locus if locus else pl.lit(True)
    if not where.strip():
        return is_in_locus
    if table == "alleles":
        return is_in_locus & _evaluate_allele_condition(rows, where)
    return is_in_locus & parse_condition(where, rows.schema, choices={"consequence": TERMS})


def _slice_page(rows: pl.DataFrame, indices: pl.Series, number: int, size: int) -> TablePage:
    page_count = max(-(-len(indices) // size), 1)
    number = min(number, page_count)
    return TablePage(
        rows[indices.slice((number - 1) * size, size)], len(indices), number, page_count
    )


def _evaluate_allele_condition(rows: pl.DataFrame, condition: str) -> pl.Expr:
    """Evaluate `condition` as `where` does: a scored allele passes if the outcome is unknown."""
    schema = rows.clear().with_columns(*parse_allele_id(pl.col("variant")), p_value=0.0).schema
    predicate = parse_condition(condition, schema, choices={"consequence": TERMS})
    is_retained = pl.col("rank" if "rank" in predicate.meta.root_names() else "score").is_not_null()
    return evaluate_filter(rows, predicate).fill_null(is_retained)


def _match_text(text: str) -> pl.Expr:
    """Match `text` as stored or as displayed, where terms have spaces and alleles no prefix."""
    text = " ".join(text.split())
    if position := _POSITION_PATTERN.fullmatch(text):
        text = position[1].replace(",", "")
    patterns = [text, text.replace(" ", "_")]
    return pl.any_horizontal(
        pl.col(_SEARCH_COLUMNS).str.contains_any(patterns, ascii_case_insensitive=True)
    )


def _get_sort_keys(column: str, columns: list[str]) -> list[pl.Expr]:
    if column and column not in columns:
        raise UsageError(
            f"There is no column '{column}' to sort by. {format_suggestion(column, columns)}"
        )
    if column == "variant":
        return [get_chromosome_order(pl.col("chrom")), pl.col("chrom"), pl.col("pos")]
    if column == "consequence":
        return [pl.col(column).cast(pl.Enum(TERMS), strict=False)]
    return [pl.col(column)] if column else []
