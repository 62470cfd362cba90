"""The order and the ranks of the table's rows."""

import polars as pl

from varweigh.errors import ConfigError, format_suggestion
from varweigh.mediator.resolution.rows import SIGNIFICANCE
from varweigh.schema.frames import RowStatus, get_frame_schema
from varweigh.schema.identifiers import get_chromosome_order, parse_allele_id
from varweigh.schema.results import RankedRow, RankingOptions

_SCHEMA = get_frame_schema(RankedRow)
_SORT_COLUMNS = [
    *(name for name, dtype in _SCHEMA.items() if name != "rank" and not dtype.is_nested()),
    "p_value",
]
_SIGNAL_COLUMNS = ("functional_posterior", "posterior", "locus", "credible_set")
"""Sorting by one of these groups the rows by signal."""
_DEFAULT_SORT_COLUMNS = ("candidate_score", "functional_posterior")
_TIE_COLUMNS = ("score", "posterior", "neg_log_p", "r2")
_STATUS_ORDER = pl.Enum(
    [
        RowStatus.FILTERED.value,
        RowStatus.PARTIAL.value,
        RowStatus.NOT_FOUND.value,
        RowStatus.REFUSED.value,
    ]
)


def check_sort_column(name: str | None) -> None:
    """Raise `ConfigError` unless the table can be sorted by the column `name`."""
    if name and name not in _SORT_COLUMNS:
        raise ConfigError(f"--sort: no column '{name}'. {format_suggestion(name, _SORT_COLUMNS)}")


def select_sort_column(rows: pl.DataFrame, options: RankingOptions) -> str:
    defaults = (name for name in _DEFAULT_SORT_COLUMNS if rows[name].count())
    return options.sort or next(defaults, "score")


def list_key_columns(options: RankingOptions) -> list[str]:
    """Return the columns that `rank_rows` reads."""
    names = [*_DEFAULT_SORT_COLUMNS, *_TIE_COLUMNS, "locus", "flags", "status"]
    names += [options.sort] if options.sort and options.sort in _SCHEMA else []
    return list(dict.fromkeys(names))


def rank_rows(rows: pl.DataFrame, options: RankingOptions) -> pl.DataFrame:
    """Return the `index` and `rank` of the rankable `rows`, best first and the filtered ones last.

    The order of `rows` breaks the remaining ties. Rows that are grouped by signal are ranked
    within it.
    """
    is_filtered = rows["status"] == RowStatus.FILTERED.value
    order = _compute_order(rows, options)
    order = order.gather(is_filtered.gather(order).arg_sort())
    ranked = rows["locus", *_DEFAULT_SORT_COLUMNS]
    rank = pl.int_range(1, pl.len() + 1)
    if _is_grouped(select_sort_column(ranked.filter(~is_filtered), options), options):
        rank = pl.when(pl.col("locus").is_null()).then(rank).otherwise(rank.over("locus"))
    loci = ranked[["locus"]][order[: rows.height - int(is_filtered.sum())]]
    ranks = loci.with_columns(rank=rank)["rank"].extend_constant(None, int(is_filtered.sum()))
    return pl.DataFrame({"index": order, "rank": ranks})


def sort_by_status(rows: pl.DataFrame) -> pl.Series:
    """Return the order of the unrankable `rows`: by `status`, then candidates before inputs."""
    status = pl.col("status").cast(_STATUS_ORDER).to_physical().cast(pl.Int64)
    return rows.select(status * 2**32 + (pl.col("entry_index") + 1).fill_null(0))[:, 0].arg_sort()


def sort_rows(rows: pl.DataFrame, options: RankingOptions) -> pl.DataFrame:
    """Sort `rows` best first: by the sort column, then score, posterior, p-value and r2."""
    return rows[_compute_order(rows, options)]


def _compute_order(rows: pl.DataFrame, options: RankingOptions) -> pl.Series:
    column = select_sort_column(rows, options)
    leading = ["locus"] if _is_grouped(column, options) else []
    leading += [column, "posterior"] if column == "functional_posterior" else [column]
    names = dict.fromkeys((*leading, *_TIE_COLUMNS))
    keys = [
        key for name in names if name not in rows or rows[name].count() for key in _get_keys(name)
    ]
    # One stable sort for each key takes a fraction of the memory of a sort by all of them.
    order = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
    for key in reversed(keys):
        order = order.gather(rows.select(key).to_series().gather(order).arg_sort(nulls_last=True))
    return order


def _is_grouped(column: str, options: RankingOptions) -> bool:
    return options.clump or column in _SIGNAL_COLUMNS


def _get_keys(name: str) -> list[pl.Expr]:
    """Return the ascending sort keys that put the best value of column `name` first."""
    column = pl.col(name)
    match name:
        case "neg_log_p" | "p_value":
            return [-SIGNIFICANCE]
        case "r2":  # The lead has a null r2, and sorts before its proxies.
            return [-column.fill_null(1.0)]
        case "beta" | "z":
            return [-column.abs()]
        case "variant":
            chrom, pos, *_ = parse_allele_id(column)
            return [get_chromosome_order(chrom), chrom, pos]
    is_ascending = name in ("locus", "se") or "frequency" in name or not _SCHEMA[name].is_numeric()
    return [column if is_ascending else -column]
