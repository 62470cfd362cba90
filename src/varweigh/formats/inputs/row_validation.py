"""Options, row validation and size-limited batch collection, shared by all input parsers."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl

from varweigh.errors import ConfigError, LimitError
from varweigh.genomics.assembly import parse_accession
from varweigh.genomics.intervals import filter_positions
from varweigh.io.frame_batches import compact_empty_columns, concat_in_chunks
from varweigh.io.text import MAX_BYTES
from varweigh.io.vcf import MAX_ALTS, TOO_MANY_ALLELES, is_sequence
from varweigh.schema.entities import Assembly
from varweigh.schema.flags import (
    FLAGS_DTYPE,
    Flag,
    has_flag,
)
from varweigh.schema.identifiers import normalize_contig_name
from varweigh.schema.inputs import INPUT_COLUMNS, ParsedInput

MAX_ROWS = 20_000_000
MAX_REGION_LENGTH = 10_000_000
MAX_POSITION = 2**31 - 1
_MAX_INPUT_LENGTH = 200
_INVALID_CHROMOSOME = re.compile(r"(?:chr)?(?:2[7-9]|[3-9][0-9]|[0-9]{3,}|0)")

kind, pos, end, ref, alt, reason = map(pl.col, ("kind", "pos", "end", "ref", "alt", "reason"))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: Mapping[str, str] | None = None
    """Maps roles to column names, overriding detection. An empty name disables the role."""
    sheet: str | None = None
    assembly: Assembly | None = None
    """The assembly whose positions are read from a table that has both."""
    samples: Collection[str] | None = None
    """The samples whose calls are retained. Those of a one-sample VCF always are."""
    max_p: float | None = None
    regions: pl.DataFrame | None = None
    """If set, only rows that start in these `chrom start end` (1-based, closed) are retained."""
    map_tasks: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]] | None = None
    """Applies a function to each item on other processes. They then parse a bgzipped VCF."""
    max_rows: int = MAX_ROWS
    max_bytes: int = MAX_BYTES

    def __post_init__(self) -> None:
        if self.max_p is not None and not 0 < self.max_p <= 1:
            raise ConfigError(f"max_p must be greater than 0 and at most 1, got {self.max_p}.")

    def is_significant(self, neg_log_p: pl.Expr) -> pl.Expr:
        """Test p <= `max_p`, with a tolerance for rounding in the logarithm."""
        return (neg_log_p >= -math.log10(self.max_p or 1) - 1e-9).fill_null(False)


def add_missing_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the absent `INPUT_COLUMNS` as null literals, which allocate no memory."""
    return rows.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in INPUT_COLUMNS.items()
        if name not in rows.columns
    )


def format_reason(template: str, *values: pl.Expr) -> pl.Expr:
    """Format `template` with cell `values`, each truncated to 40 characters; null becomes ''."""
    return pl.format(
        template, *(value.cast(pl.String).fill_null("").str.head(40) for value in values)
    )


def validate_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` as `INPUT_COLUMNS`, with `contig` normalised to `chrom`.

    A row becomes 'refused' if it has a `refusal`, or if its fields are invalid for its `kind`.
    """
    if "refusal" not in rows.columns:
        rows = rows.with_columns(refusal=pl.lit(None, pl.String))
    rows = _normalize_contigs(add_missing_columns(rows))
    has_position = kind.is_in(("allele", "pair", "position", "edit", "region"))
    is_allele = kind == "allele"
    checks = [
        (pl.col("refusal").is_not_null(), pl.col("refusal")),
        (has_position & pl.col("chrom").is_null(), pl.lit("it names no chromosome")),
        (has_position & pos.is_null(), pl.lit("its position is missing or is not a whole number")),
        (has_position & (pos == 0), pl.lit("position 0 is a telomere, not a base")),
        (
            has_position & ~pos.is_between(1, MAX_POSITION),
            format_reason("no chromosome has a position {}", pos),
        ),
        (end < pos - (kind == "edit").cast(pl.Int64), pl.lit("it ends before it starts")),
        (
            end - pos >= MAX_REGION_LENGTH,
            pl.lit(f"it spans more than the limit of {MAX_REGION_LENGTH:,} bases: split it"),
        ),
        (
            is_allele & ~(is_sequence(ref) & is_sequence(alt)).fill_null(False),
            _format_allele_refusal(),
        ),
        (is_allele & (ref == alt), pl.lit("REF and ALT are the same, so it is not a variant")),
    ]
    is_invalid = rows.select(
        pl.any_horizontal(condition for condition, _ in checks).fill_null(False)
    ).to_series()
    if is_invalid.any():
        refusal_reason = pl.coalesce(
            pl.when(condition).then(message) for condition, message in checks
        )
        refused_rows = rows.filter(is_invalid).select(
            pl.col("input").str.head(_MAX_INPUT_LENGTH),
            kind=pl.lit("refused"),
            reason=refusal_reason,
            flags=pl.lit(None, FLAGS_DTYPE),
        )
        indexes = is_invalid.arg_true()
        rows = rows.with_columns(rows[c.name].clone().scatter(indexes, c) for c in refused_rows)
    return rows.select(INPUT_COLUMNS.names())


def _normalize_contigs(rows: pl.DataFrame) -> pl.DataFrame:
    if "contig" not in rows.columns:
        return rows
    name = pl.col("contig")
    accessions = {
        contig: parse_accession(contig) for contig in rows["contig"].drop_nulls().unique()
    }
    chroms = {
        contig: accession[0] if accession else normalize_contig_name(contig)
        for contig, accession in accessions.items()
    }
    builds = {
        contig: accession[1]
        for contig, accession in accessions.items()
        if accession and accession[1]
    }
    renames = {contig: chrom for contig, chrom in chroms.items() if contig != chrom}
    rows = rows.with_columns(chrom=(name.replace(renames) if renames else name).replace("", None))
    if invalid_contigs := [
        contig for contig, chrom in chroms.items() if _INVALID_CHROMOSOME.fullmatch(chrom)
    ]:
        when_invalid = pl.when(name.is_in(invalid_contigs), kind != "rsid")
        invalid_reason = when_invalid.then(format_reason("there is no human chromosome {}", name))
        rows = rows.with_columns(refusal=pl.coalesce("refusal", invalid_reason))
    if builds or not rows["assembly"].is_null().all():
        assembly = name.replace_strict(builds, default=pl.col("assembly"), return_dtype=pl.String)
        is_unsupported = ~assembly.is_in(("GRCh37", "GRCh38"))
        refusal = format_reason(
            "it is on {}: lift it to GRCh37 or GRCh38, or give its rsID", assembly
        )
        rows = rows.with_columns(
            assembly=pl.when(~is_unsupported).then(assembly),
            refusal=pl.coalesce("refusal", pl.when(is_unsupported, kind != "rsid").then(refusal)),
        )
    return rows


def _format_allele_refusal() -> pl.Expr:
    return (
        pl.when(~is_sequence(ref).fill_null(False))
        .then(format_reason("REF '{}' is not a sequence of A, C, G, T and N", ref))
        .when(alt == TOO_MANY_ALLELES)
        .then(pl.lit(f"it has more than the limit of {MAX_ALTS:,} ALT alleles"))
        .when(alt == "*")
        .then(pl.lit("ALT * is not a variant: it marks a deletion that another record gives"))
        .when(alt.is_in(("<NON_REF>", "<*>", "<X>")))
        .then(format_reason("ALT {} is not a variant: it stands for any unobserved allele", alt))
        .when(alt.fill_null("").is_in((".", "")))
        .then(pl.lit("it has no ALT allele, so it is not a variant"))
        .when(alt.str.starts_with("<"))
        .then(format_reason("ALT {} is a symbolic structural allele, which is not supported", alt))
        .when(alt.str.contains(r"[\[\]]|^\.[ACGTN]|[ACGTN]\.$"))
        .then(format_reason("ALT {} is a breakend, which is not supported", alt))
        .otherwise(format_reason("ALT '{}' is not a sequence of A, C, G, T and N", alt))
    )


def collect_batches(
    name: str, batches: Iterable[pl.DataFrame], options: ReadOptions, *, has_p: bool = False
) -> ParsedInput:
    """Concatenate validated `batches`, enforcing `max_rows` and, if `has_p`, `max_p`."""
    row_count, discarded_count = 0, 0

    def filter_batch(batch: pl.DataFrame) -> pl.DataFrame:
        nonlocal row_count, discarded_count
        if options.regions is not None:
            batch = filter_positions(batch, options.regions)
        if has_p and options.max_p:
            neg_log_p = pl.col("neg_log_p")
            is_exempt = neg_log_p.is_null() & ((kind == "refused") | has_flag(Flag.P_IS_ZERO))
            retained_rows = batch.filter(options.is_significant(neg_log_p) | is_exempt)
            discarded_count += batch.height - retained_rows.height
            batch = retained_rows
        if (row_count := row_count + batch.height) > options.max_rows:
            advice = (
                "Lower --clump-p2."
                if options.max_p
                else "Split it or, for summary statistics, use --clump."
            )
            raise LimitError(
                f"{name} has more than the limit of {options.max_rows:,} variants. {advice}"
            )
        return compact_empty_columns(batch)

    rows = concat_in_chunks(map(filter_batch, chain([INPUT_COLUMNS.to_frame()], batches)))
    rows = rows.with_columns(file=pl.lit(name))
    return ParsedInput(name, rows, above_max_p_count=discarded_count)
