"""Parser of GWAS Catalog association downloads, in the old and current layouts."""

from dataclasses import replace

import polars as pl

from varweigh.errors import InputError
from varweigh.formats.inputs.notation import RSID
from varweigh.formats.inputs.row_validation import (
    ReadOptions,
    collect_batches,
    format_reason,
    validate_rows,
)
from varweigh.formats.inputs.statistics import parse_statistics
from varweigh.io.delimited import LINE, ROW_ERROR, DelimitedFile, normalize_column_name
from varweigh.io.values import mask_missing, parse_integer, parse_number
from varweigh.schema.inputs import ParsedInput, join_reasons

_COLUMNS = {
    "snps": "snps",
    "risk": "strongestsnpriskallele",
    "merged": "merged",
    "current": "snpidcurrent",
    "contig": "chrid",
    "pos": "chrpos",
    "p": "pvalue",
    "frequency": "riskallelefrequency",
    "size": "ororbeta",
    "interval": "95citext",
}
_input, _interval = pl.col("input"), pl.col("interval").fill_null("")


def is_catalog(table: DelimitedFile) -> bool:
    return {"snps", "strongestsnpriskallele"} <= set(map(normalize_column_name, table.columns))


def reject_study_list(name: str, first_line: str) -> None:
    if "associationcount" in normalize_column_name(first_line[:2000]):
        raise InputError(
            f"{name} is the GWAS Catalog's list of studies, which names no variants. "
            "Download the associations instead."
        )


def read_catalog(table: DelimitedFile, options: ReadOptions) -> ParsedInput:
    names = {normalize_column_name(column): column for column in table.columns}
    columns = {role: names[name] for role, name in _COLUMNS.items() if name in names}
    null_columns = dict.fromkeys(_COLUMNS.keys() - columns.keys(), pl.lit(None, pl.String))
    batches = (
        _build_rows(
            batch.select(
                LINE, ROW_ERROR, **{role: batch[column] for role, column in columns.items()}
            ),
            null_columns,
            table,
        )
        for batch in table.iter_batches(columns.values())
    )
    return replace(
        collect_batches(table.text.name, batches, options, has_p="p" in columns),
        understood=(
            "Read as GWAS Catalog associations, by their rsIDs. The effect allele is the risk "
            "allele; 'OR or BETA' is a beta where the interval's text gives a direction.",
        ),
    )


def _build_rows(
    cells: pl.DataFrame, null_columns: dict[str, pl.Expr], table: DelimitedFile
) -> pl.DataFrame:
    cells = cells.with_columns(**null_columns)
    statistics = parse_statistics(cells.select("p"), {"p": "p-value"}, table.decimal_comma)
    variant_names = (
        pl.col("snps").fill_null("").str.replace_all(r"\s+x\s+|\s*[,;]\s*", "\t").str.split("\t")
    )
    rows = (
        cells.hstack(statistics.select("neg_log_p", "remark", "flags"))
        .with_columns(input=variant_names, is_single=variant_names.list.len() == 1, line=LINE)
        .explode("input")
    )
    is_single, rsid = pl.col("is_single"), _input.str.extract(f"^({RSID})$").str.to_lowercase()
    current_rsid = "rs" + parse_integer(pl.col("current")).cast(pl.String)
    is_merged = is_single & (pl.col("merged") == "1") & (current_rsid != rsid)
    risk = pl.col("risk").str.extract_groups(r"^(\S+?)\s*-\s*([ACGT]+)$").struct
    effect = pl.when(risk[0] == _input).then(risk[1])
    has_position = is_single & rsid.is_null() & parse_integer(pl.col("pos")).is_not_null()
    frequency = parse_number(pl.col("frequency"), table.decimal_comma)
    return validate_rows(
        rows.select(
            "line",
            "input",
            "neg_log_p",
            "flags",
            kind=pl.when(has_position).then(pl.lit("position")).otherwise(pl.lit("rsid")),
            contig=pl.when(has_position).then("contig"),
            pos=pl.when(has_position).then(parse_integer(pl.col("pos"))),
            assembly=pl.when(has_position).then(pl.lit("GRCh38")),
            rsid=pl.when(is_merged).then(current_rsid).otherwise(rsid),
            effect_allele=effect,
            effect_frequency=pl.when(effect.is_not_null(), frequency.is_between(0, 1)).then(
                frequency
            ),
            beta=pl.when(effect.is_not_null()).then(_parse_beta(table.decimal_comma)),
            reason=join_reasons(
                pl.col("remark"),
                pl.when(is_merged).then(format_reason("{} was merged into {}", rsid, current_rsid)),
                pl.when(~is_single).then(pl.lit("its row reports several variants together")),
            ),
            refusal=pl.when(pl.col(ROW_ERROR).is_not_null())
            .then(pl.format("its cells cannot be told apart: {}", ROW_ERROR))
            .when(mask_missing(_input).is_null())
            .then(pl.lit("the study did not report which variant it is"))
            .when(rsid.is_null(), ~has_position)
            .then(
                format_reason(
                    "'{}' is the authors' own name, which the Catalog has not mapped", _input
                )
            ),
        )
    )


def _parse_beta(decimal_comma: bool | None) -> pl.Expr:
    """Parse 'OR or BETA'. Only the interval text distinguishes odds ratios from unsigned betas."""
    size = parse_number(pl.col("size"), decimal_comma)
    return (
        pl.when(_interval.str.contains("(?i)increase|higher|taller"))
        .then(size)
        .when(_interval.str.contains("(?i)decrease|lower|shorter"))
        .then(-size)
        .when(~_interval.str.contains("[A-Za-z]{3}|%"), size > 0)
        .then(size.log())
    )
