"""The rows of the ranked table. An unresolved input keeps a row, with its reason."""

from collections.abc import Sequence

import polars as pl

from varweigh.io.frame_batches import decode_categoricals
from varweigh.mediator.ranking.functional_posteriors import add_functional_posteriors
from varweigh.mediator.ranking.overlapping_genes import is_in_panel
from varweigh.mediator.resolution.rows import IS_CANDIDATE, SIGNIFICANCE, append_note, split_rows
from varweigh.mediator.study.family.calls import Family
from varweigh.rules.engine.conditions import parse_condition
from varweigh.schema.flags import format_call_filter, format_clump_filter
from varweigh.schema.frames import (
    RANKED_ROW_SCHEMA,
    RowStatus,
    get_allowed_values,
    get_frame_schema,
)
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.inputs import join_reasons
from varweigh.schema.results import RankedRow, RankingOptions
from varweigh.schema.terms import TERMS
lazy from varweigh.mediator.study.family.segregation import Segregation, add_family_columns

_CATEGORICAL_COLUMNS = (
    *("gene", "transcript", "consequence", "evidence", "exon", "intron", "status", "filter"),
    *("max_frequency_population", "frequency_filter", "genotype", "disease", "failed_condition"),
)
"""The text columns with few distinct values."""
_ROW_SCHEMA = pl.Schema(
    dict(RANKED_ROW_SCHEMA)
    | dict.fromkeys(_CATEGORICAL_COLUMNS, pl.Categorical())
    | {"entry_index": pl.UInt32()}
)
"""`entry_index` is the input order of a row that is not a candidate."""

_FILTER_SCHEMA = pl.Schema(
    {name: dtype for name, dtype in get_frame_schema(RankedRow).items() if name != "rank"}
    | {
        "chrom": pl.String,
        "pos": pl.Int64,
        "ref": pl.String,
        "alt": pl.String,
        "p_value": pl.Float64,
    }
)
_FILTER_CHOICES = {"consequence": TERMS, "status": get_allowed_values(RankedRow, "status")}
_OUTSIDE_PANEL = pl.lit("not in a gene of --panel")
_IS_UNSCORED = pl.col("score").is_null()


def check_filters(conditions: Sequence[str]) -> None:
    """Raise `RuleError` if any of the `where` conditions is invalid."""
    for condition in conditions:
        parse_filter(condition)


def get_filter_columns(conditions: Sequence[str]) -> set[str]:
    """Return the names of the columns that the `where` conditions read."""
    return {name for text in conditions for name in parse_filter(text).meta.root_names()}


def parse_filter(condition: str) -> pl.Expr:
    return parse_condition(condition, _FILTER_SCHEMA, choices=_FILTER_CHOICES)


def encode_categoricals(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.cast({name: pl.Categorical for name in _CATEGORICAL_COLUMNS if name in frame})


def build_rows(
    entries: pl.DataFrame,
    annotations: pl.DataFrame,
    options: RankingOptions,
    family: Family | None = None,
    segregation: Segregation | None = None,
    other_genes: pl.DataFrame | None = None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Join and filter one batch of `SortedEntries` and the `annotations` of its candidates.

    Returns unsorted `_ROW_SCHEMA` frames: the rankable rows, which are sorted by their evidence
    even if a filter excludes them, and the other rows.
    """
    candidates, non_candidates = split_rows(entries, IS_CANDIDATE)
    if non_candidates.height:
        # An allele that is a candidate through one input is not also listed as filtered by another.
        non_candidates = non_candidates.join(
            candidates, on="variant", how="anti", maintain_order="left"
        )
    columns = [name for name in entries.columns if name in RANKED_ROW_SCHEMA and name != "rsid"]
    inputs = _merge_duplicate_alleles(candidates).select(columns)
    if candidates.height == annotations.height:  # No allele has several entries.
        rows = pl.concat([annotations, inputs.drop("variant")], how="horizontal").rechunk()
    else:
        rows = annotations.join(inputs, on="variant", how="left", maintain_order="left")
    # In a run with signals, a posterior ranks an allele that no source knows.
    has_signals = options.method == "evidence" and rows["posterior_method"].count() > 0
    is_unrankable = _IS_UNSCORED & ~(pl.col("posterior").is_not_null() & has_signals)
    status = (
        pl.when("partial")
        .then(pl.lit(RowStatus.PARTIAL))
        .when(is_unrankable)
        .then(pl.lit(RowStatus.NOT_FOUND))
    )
    rows = append_note(rows, pl.col("caveat")).with_columns(status=status.otherwise("status"))
    if family:
        rows = add_family_columns(rows, family, segregation)
        non_candidates = add_family_columns(non_candidates, family)
    rows = add_functional_posteriors(rows, options)
    unscored, rows = split_rows(_cast_to_row_schema(rows), is_unrankable)
    if options.panel_genes or options.where:
        rows = _cast_to_row_schema(_apply_filters(decode_categoricals(rows), options, other_genes))
    unrankable = pl.concat([unscored, _cast_to_row_schema(non_candidates)])
    return rows, unrankable


def _cast_to_row_schema(rows: pl.DataFrame) -> pl.DataFrame:
    schema = rows.schema
    return rows.with_columns(
        (pl.col(name) if name in schema else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _ROW_SCHEMA.items()
        if schema.get(name) != dtype
    ).select(_ROW_SCHEMA.names())


def _apply_filters(
    rows: pl.DataFrame, options: RankingOptions, other_genes: pl.DataFrame | None
) -> pl.DataFrame:
    if options.panel_genes:
        rows = _apply_panel(rows, options.panel_genes, other_genes)
    for condition in options.where:
        rows = _apply_filter(rows, condition)
    return rows


def _merge_duplicate_alleles(entries: pl.DataFrame) -> pl.DataFrame:
    """Merge the adjacent entries of each allele, with the statistics of the most significant.

    An allele has one row in each of its signals.
    """
    is_repeat = entries["variant"] == entries["variant"].shift()
    if not is_repeat.any():
        return entries
    is_duplicate = (is_repeat | is_repeat.shift(-1)).fill_null(False)
    # An entry that is in no signal, and has no posterior, joins its allele's first signal.
    first_locus = pl.when(pl.col("posterior").is_null()).then(pl.min("locus").over("variant"))
    duplicates = entries.filter(is_duplicate).with_row_index()
    duplicates = duplicates.with_columns(locus=pl.coalesce("locus", first_locus))
    is_listed = ~pl.col("is_proxy") | pl.col("is_proxy").all()
    by_significance = pl.exclude("index", "input", "reason", "status").sort_by(
        pl.col("posterior").is_null(),
        "is_proxy",
        -SIGNIFICANCE,
        -pl.col("r2"),
        "index",
        nulls_last=True,
    )
    p_value_count = SIGNIFICANCE.count()
    duplicate_note = pl.when(p_value_count > 1).then(
        pl.format("the strongest of {} rows is shown", p_value_count)
    )
    notes = pl.col("reason").filter(is_listed).str.split("; ").explode().drop_nulls()
    merged = duplicates.group_by("variant", "locus").agg(
        by_significance.first(),
        input=pl.col("input").filter(is_listed).unique(maintain_order=True).str.join(","),
        reason=join_reasons(
            duplicate_note,
            notes.unique(maintain_order=True).head(5).str.join("; ").replace("", None),
        ),
        status=pl.when((pl.col("status") == RowStatus.PARTIAL).any())
        .then(pl.lit(RowStatus.PARTIAL))
        .otherwise(pl.first("status")),
    )
    return pl.concat(
        [
            entries.filter(~is_duplicate),
            merged.select(entries.columns),
        ]
    )


def _apply_panel(
    rows: pl.DataFrame, genes: list[str], other_genes: pl.DataFrame | None
) -> pl.DataFrame:
    """Filter the rows that have none of `genes` in their `gene` column or in `other_genes`."""
    is_listed = is_in_panel(genes)
    if other_genes is not None:
        is_listed |= pl.col("variant").is_in(other_genes.filter(is_listed)["variant"].implode())
    when_unlisted = pl.when(~is_listed)
    return rows.with_columns(
        reason=join_reasons(when_unlisted.then(_OUTSIDE_PANEL), "reason"),
        status=when_unlisted.then(pl.lit(RowStatus.FILTERED)).otherwise("status"),
    )


def evaluate_filter(rows: pl.DataFrame, predicate: pl.Expr) -> pl.Expr:
    """Return the value of `predicate` for each of `rows`, which is null where it is unknown."""
    values = rows.with_columns(
        *parse_allele_id(pl.col("variant")), p_value=10.0 ** -pl.col("neg_log_p")
    )
    # Where the consequence is known, an empty gene or rsID means that there is none.
    text = pl.col(pl.String)
    with_empty_strings = values.with_columns(
        pl.when(pl.col("consequence").is_null())
        .then(text)
        .otherwise(text.fill_null(""))
        .name.keep()
    )
    return pl.coalesce(
        values.with_columns(passes=predicate)["passes"],
        with_empty_strings.with_columns(passes=predicate)["passes"],
    )


def _apply_filter(rows: pl.DataFrame, condition: str) -> pl.DataFrame:
    """Filter the rows that fail `condition`. Rows where it is null are retained, with a note."""
    passes = evaluate_filter(rows, parse_filter(condition))
    is_unfiltered = pl.col("status") != RowStatus.FILTERED
    note = (
        pl.when(is_unfiltered, passes.is_null())
        .then(pl.lit(f"unknown whether {condition}"))
        .when(is_unfiltered, ~passes)
        .then(_format_failed_condition(pl.lit(condition)))
    )
    return rows.with_columns(
        reason=join_reasons(note, "reason"),
        failed_condition=pl.coalesce("failed_condition", pl.when(~passes).then(pl.lit(condition))),
        status=pl.when(~passes).then(pl.lit(RowStatus.FILTERED)).otherwise("status"),
    )


def _format_failed_condition(condition: pl.Expr) -> pl.Expr:
    return pl.format("fails --where {}", condition)


def format_filter_reason(options: RankingOptions) -> pl.Expr:
    """Return the filter that excluded each filtered row of a `RANKED_ROW_SCHEMA` frame."""
    return pl.coalesce(
        format_clump_filter(options),
        _format_failed_condition(pl.col("failed_condition")),
        format_call_filter(with_value=False),
        _OUTSIDE_PANEL if options.panel_genes else None,
    )
