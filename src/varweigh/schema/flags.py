"""Flags of input rows and lookups. Logic tests a flag, and never the text of its message."""

from enum import IntFlag

import polars as pl

from varweigh.schema.results import RankingOptions


class Flag(IntFlag):
    """The bits of a `flags` column, in which null means that no flag is set."""

    P_IS_ZERO = 1
    """The p-value underflowed in the input: `neg_log_p` is null, but the row is significant."""
    NO_P_VALUE = 2
    NO_NEARBY_LEAD = 4
    P_ABOVE_THRESHOLD = 8
    NOT_IN_LD = 16
    SKIPPED_ROWS = 32
    """The entry summarizes rows that the reader counted and discarded."""
    NO_CONSENT = 64
    """The lookup was skipped because the consent policy denied it."""
    FILTERED_EARLY = 1 << 15
    """The lookup was skipped because its allele, or each allele of its gene, fails `where`."""
    FAILED_FILTER = 1 << 16
    NO_CARRIER = 1 << 17
    NO_CALL = 1 << 18
    NO_AFFECTED_CARRIER = 1 << 19
    REF_ALT_SWAPPED = 1 << 20
    """The input's REF is the ALT of its variant, because the assemblies differ there."""
    NO_REF_CARRIER = 1 << 21
    """With the next flag, it replaces its counterpart for ALT if a liftover swaps the alleles."""
    NO_AFFECTED_REF_CARRIER = 1 << 22


FLAGS_DTYPE = pl.UInt32
_CLUMP_FILTERS = (Flag.NO_P_VALUE, Flag.NO_NEARBY_LEAD, Flag.P_ABOVE_THRESHOLD, Flag.NOT_IN_LD)
"""The reasons for which clumping filters a row. A row has at most one."""
_CALL_FILTERS = (Flag.FAILED_FILTER, Flag.NO_CALL, Flag.NO_CARRIER, Flag.NO_AFFECTED_CARRIER)
"""The reasons for which a VCF allele is filtered, in order of precedence."""

_MESSAGE_TEMPLATES = {
    Flag.FAILED_FILTER: "it failed FILTER",
    Flag.FILTERED_EARLY: "remote sources were skipped, because --where had excluded it",
    Flag.NO_CALL: "no sample has a genotype call",
    Flag.NO_CARRIER: "no sample carries it",
    Flag.NO_AFFECTED_CARRIER: "no affected person carries it",
    Flag.P_IS_ZERO: "its p-value is written as 0, below what the file can express",
    Flag.NO_P_VALUE: "not clumped: it has no p-value",
    Flag.NO_NEARBY_LEAD: "not clumped: no p <= {options.clump_p1:g} within {options.clump_kb} kb",
    Flag.P_ABOVE_THRESHOLD: "not clumped: p is not below {options.clump_p2:g}",
    Flag.NOT_IN_LD: (
        "not clumped: no lead within {options.clump_kb} kb is known to be in LD with it"
    ),
    Flag.NO_CONSENT: (
        "the input may be personal data, so its variants stay on this machine without --consent"
    ),
}
# Format 1 has no flags column. Saved runs contain this text, so add patterns but never edit one.
_FORMAT1_PATTERNS = {
    Flag.P_IS_ZERO: "its p-value is written as 0, below what the file can express",
    Flag.NO_P_VALUE: "^not clumped: it has no p-value",
    Flag.NO_NEARBY_LEAD: "^not clumped: no p <= ",
    Flag.P_ABOVE_THRESHOLD: "^not clumped: p is not below ",
    Flag.NOT_IN_LD: "^not clumped: no lead within ",
    Flag.NO_CONSENT: "^the input has genotypes, so its variants stay on this machine",
}
_FORMAT1_SKIPPED_ROWS_PATTERN = r"^[\d,]+ rows of "


def format_flag(flag: Flag, options: RankingOptions | None = None) -> str:
    """Return the message of `flag`. The clumping messages require `options`."""
    return _MESSAGE_TEMPLATES[flag].format(options=options)


def encode_flag(flag: Flag) -> pl.Expr:
    """Return `flag` as a literal of the `flags` column's type."""
    return pl.lit(flag.value, FLAGS_DTYPE)


def has_flag(flag: Flag) -> pl.Expr:
    """Return whether the `flags` column contains `flag`. The result is never null."""
    return (pl.col("flags") & encode_flag(flag)).fill_null(0) != 0


def add_flags(flags: pl.Expr) -> pl.Expr:
    """Return the `flags` column with the bits of `flags` set wherever that is not null."""
    column = pl.col("flags")
    return pl.coalesce(column | flags, column, flags)


def orient_carrier_flags() -> pl.Expr:
    """Return the `flags` column, with the carrier flags of REF and ALT exchanged if those are."""
    carrier_flags = {
        Flag.NO_CARRIER: Flag.NO_REF_CARRIER,
        Flag.NO_AFFECTED_CARRIER: Flag.NO_AFFECTED_REF_CARRIER,
    }
    flags = pl.col("flags")
    for alt_flag, ref_flag in carrier_flags.items():
        is_changed = has_flag(Flag.REF_ALT_SWAPPED) & (has_flag(alt_flag) != has_flag(ref_flag))
        flags ^= is_changed.cast(FLAGS_DTYPE) * encode_flag(alt_flag | ref_flag)
    return flags


def format_clump_filter(options: RankingOptions) -> pl.Expr:
    """Return the message of each row's clumping filter flag, or null if it has none."""
    return pl.coalesce(
        pl.when(has_flag(flag)).then(pl.lit(format_flag(flag, options))) for flag in _CLUMP_FILTERS
    )


def format_call_filter(*, with_value: bool = True) -> pl.Expr:
    """Return the message of each row's first call filter flag, or null if it has none.

    `with_value` appends the `filter` column to the message of a failed FILTER.
    """
    messages = {flag: pl.lit(format_flag(flag)) for flag in _CALL_FILTERS}
    if with_value:
        value = pl.col("filter").str.replace_all(";", ",").str.head(60)
        messages[Flag.FAILED_FILTER] = pl.format("{} ({})", messages[Flag.FAILED_FILTER], value)
    return pl.coalesce(pl.when(has_flag(flag)).then(text) for flag, text in messages.items())


def derive_format1_flags(table: pl.DataFrame) -> pl.DataFrame:
    """Add `flags` to the `inputs` or `lookups` table of a format 1 document, from its text."""
    conditions = {
        flag: pl.col("reason").str.contains(pattern) for flag, pattern in _FORMAT1_PATTERNS.items()
    }
    if "input" in table.columns:
        conditions[Flag.SKIPPED_ROWS] = pl.col("input").str.contains(_FORMAT1_SKIPPED_ROWS_PATTERN)
    flags = pl.sum_horizontal(
        pl.when(condition).then(encode_flag(flag)) for flag, condition in conditions.items()
    )
    return table.with_columns(flags=pl.when(flags > 0).then(flags).cast(FLAGS_DTYPE))
