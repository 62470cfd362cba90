"""Grouping of entries into signals. A signal is the entries that share a `locus` number."""

import polars as pl

from varweigh.mediator.resolution.rows import IS_CANDIDATE, SIGNIFICANCE
from varweigh.schema.identifiers import get_chromosome_order, parse_allele_id

_MAX_SET_GAP = 5_000_000
"""Members of one named set that are further apart, in bases, belong to different regions."""


def assign_supplied_signals(entries: pl.DataFrame, max_gap: int) -> pl.DataFrame:
    """Set `locus` and `lead` from the supplied credible sets.

    Posteriors without sets form one signal per run of alleles at most `max_gap` bases apart.
    """
    has_sets = entries["credible_set"].count() > 0
    if not has_sets and not entries["posterior"].count():
        return entries
    is_member = pl.col("credible_set" if has_sets else "posterior").is_not_null()
    scope = ("file", "credible_set", "chrom")
    starts_signal = pl.col("pos").diff().over(scope) > (_MAX_SET_GAP if has_sets else max_gap)
    members = (
        _index_entries(entries, is_member)
        .sort(*scope, "pos")
        .with_columns(signal=starts_signal.fill_null(True).cum_sum())
    )
    lead = pl.col("variant").sort_by(
        -pl.col("posterior"), -SIGNIFICANCE, "pos", "variant", nulls_last=True
    )
    return _assign_signal_numbers(entries, members, lead.first())


def assign_lead_signals(entries: pl.DataFrame) -> pl.DataFrame:
    """Make a signal of each input allele and its proxies."""
    members = _index_entries(entries, pl.lit(True))
    members = members.with_columns(signal=pl.coalesce("lead", "variant"))
    return _assign_signal_numbers(entries, members, pl.coalesce("lead", "variant").first())


def _index_entries(entries: pl.DataFrame, is_member: pl.Expr) -> pl.DataFrame:
    members = entries.with_row_index().filter(IS_CANDIDATE, is_member)
    return members.with_columns(parse_allele_id(pl.col("variant"))[:2])


def _assign_signal_numbers(
    entries: pl.DataFrame, members: pl.DataFrame, lead: pl.Expr
) -> pl.DataFrame:
    """Number the `signal` groups of `members` from the most significant, then in genomic order."""
    signals = (
        members.group_by("signal")
        .agg(pl.first("chrom", "credible_set"), pl.min("pos"), lead=lead, key=-SIGNIFICANCE.max())
        .sort(
            *("key", get_chromosome_order(pl.col("chrom")), "chrom", "pos", "lead", "credible_set"),
            nulls_last=True,
        )
        .select("signal", "lead", locus=pl.int_range(1, pl.len() + 1))
    )
    assignments = members.select("index", "signal").join(signals, on="signal")
    return entries.with_columns(
        entries[name].clone().scatter(assignments["index"], assignments[name])
        for name in ("locus", "lead")
    )
