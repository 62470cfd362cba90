"""Per-allele caveats and per-source warnings, derived from lookup outcomes."""

from collections.abc import Iterable, Sequence

import polars as pl

from varweigh.errors import ConfigError, SourceError
from varweigh.mediator.retrieval.site_matches import build_site_match_caveats
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.frames import (
    OUTCOME_COUNT_SCHEMA,
    LookupOutcome,
)
from varweigh.schema.graph import Graph
from varweigh.schema.lookups import (
    concat_lookups,
    get_requested_entities,
    select_batches,
    split_lookups,
)
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES, UNANSWERED_OUTCOMES
from varweigh.schema.text_columns import decode_text

IS_UNANSWERED = pl.col("outcome").is_in(UNANSWERED_OUTCOMES)


def format_failure_reason() -> pl.Expr:
    """Return the message for an unanswered lookup, from its `source` and `reason`."""
    return pl.format(
        "could not ask {} ({})", "source", pl.col("reason").fill_null("no reason given")
    )


def build_caveats(graph: Graph, entities: frozenset[str]) -> pl.DataFrame:
    """Return `variant partial caveat uncovered` for the alleles that have a caveat.

    An allele is `uncovered` if no source covers it, so that a score of 0 would be meaningless.
    """
    lookups = concat_lookups(
        batch.filter(IS_UNANSWERED | pl.col("stale"), pl.col("subject").is_not_null())
        for batch in select_batches(graph.lookup_batches, entities | {"Variant", "Gene"})
    )
    stale_note = pl.format("{} is down, so an expired copy of its answer was used", "source")
    subject_caveats = lookups.select(
        "subject",
        partial=IS_UNANSWERED,
        caveat=pl.when(has_flag(Flag.FILTERED_EARLY))
        .then("reason")
        .when(IS_UNANSWERED)
        .then(format_failure_reason())
        .otherwise(stale_note),
    )
    frames = [_propagate_caveats(subject_caveats.unique(), graph)]
    frames += build_site_match_caveats(graph, entities)
    # Otherwise, missing consequences or proxies would be mistaken for a conclusive absence.
    frames += [
        _find_uncovered_subjects(graph, select_batches(graph.lookup_batches, [entity]))
        for entity in ("Consequence", "Linkage")
    ]
    frames.append(uncovered := _find_uncovered_subjects(graph, graph.lookup_batches))
    joined_caveats = pl.col("caveat").unique().sort().str.join("; ")
    merged = pl.concat(frames).group_by("variant").agg(pl.col("partial").any(), joined_caveats)
    is_uncovered = pl.col("variant").is_in(uncovered["variant"].implode()) & ~pl.col("partial")
    return merged.with_columns(uncovered=is_uncovered)


def _propagate_caveats(subject_caveats: pl.DataFrame, graph: Graph) -> pl.DataFrame:
    """Assign the caveats of each gene and proxy to the alleles that reference it."""
    frames = [subject_caveats.rename({"subject": "variant"})]
    for entity in graph.records if subject_caveats.height else ():
        if graph.catalogue.get_subject_field(entity) == "variant":
            for field in {"gene", "proxy"} & get_reference_fields(graph.catalogue[entity]).keys():
                pairs = graph.get_encoded(entity).select("variant", subject=field).unique()
                pairs = decode_text(pairs)
                frames.append(pairs.join(subject_caveats, on="subject").drop("subject"))
    return pl.concat(frames)


def _find_uncovered_subjects(graph: Graph, batches: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return `variant partial caveat` for the subjects that no source in `batches` covers."""
    subjects = graph.find_subjects(batches, [LookupOutcome.NOT_COVERED])
    if len(subjects):
        answered = graph.find_subjects(batches, CONCLUSIVE_OUTCOMES)
        subjects = subjects.filter(~subjects.is_in(answered.implode()))
    is_listed = pl.col("subject").is_in(subjects.cast(pl.String).implode())
    uncovered = concat_lookups(
        batch.filter(is_listed, outcome=LookupOutcome.NOT_COVERED)
        for batch in (batches if len(subjects) else ())
    )
    caveat = pl.concat_str(
        pl.format("not covered by {}", "source"), "reason", separator=": ", ignore_nulls=True
    )
    return uncovered.select(variant="subject", partial=False, caveat=caveat)


def format_coverage_warnings(outcome_counts: pl.DataFrame) -> list[str]:
    """Return warnings for the sources that failed, served stale records or covered no key."""
    totals = outcome_counts.group_by("source", "outcome").agg(pl.sum("key_count"), pl.min("reason"))
    totals = totals.with_columns(total=pl.sum("key_count").over("source")).sort("source", "outcome")
    warnings = []
    for source, outcome, key_count, reason, total in totals.iter_rows():
        if outcome in UNANSWERED_OUTCOMES:
            warnings.append(
                f"Could not ask {source} for {key_count:,} of {total:,} look-ups: {reason}"
            )
        elif outcome == LookupOutcome.NOT_COVERED and key_count == total:
            warnings.append(f"{source} covers none of the input: {reason}")
    stale = (
        outcome_counts.filter(pl.col("stale_count") > 0)
        .group_by("source")
        .agg(pl.sum("stale_count"))
    )
    return warnings + [
        f"{source} is down, so older responses from the cache were used for {key_count:,} look-ups."
        for source, key_count in stale.sort("source").iter_rows()
    ]


def count_outcomes(lookups: pl.DataFrame) -> pl.DataFrame:
    """Aggregate `lookups` to `OUTCOME_COUNT_SCHEMA`, whose size is independent of the input's."""
    return _count_batch_outcomes(split_lookups(lookups))


def count_subject_outcomes(graph: Graph) -> pl.DataFrame:
    """Apply `count_outcomes` to the lookups of alleles and genes that no filter excluded."""
    is_counted = pl.col("subject").is_not_null() & ~has_flag(Flag.FILTERED_EARLY)
    return _count_batch_outcomes(batch.filter(is_counted) for batch in graph.lookup_batches)


def _count_batch_outcomes(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    rows = []
    for batch in batches:
        for outcome in batch["outcome"].unique():
            # A distant gene's accession that has no symbol is not missing evidence.
            if outcome == LookupOutcome.NOT_COVERED and get_requested_entities(batch) == {"Gene"}:
                continue
            is_selected = pl.col("outcome") == outcome
            counts = batch.select(
                key_count=is_selected.sum(),
                stale_count=(is_selected & pl.col("stale")).sum(),
                no_consent_count=(is_selected & has_flag(Flag.NO_CONSENT)).sum(),
                reason=pl.col("reason").filter(is_selected).min().cast(pl.String),
            )
            rows.append((batch.head(1)["source"].item(), outcome, *counts.row(0)))
    totals = pl.DataFrame(rows, OUTCOME_COUNT_SCHEMA, orient="row").group_by("source", "outcome")
    return totals.agg(pl.exclude("reason").sum(), pl.min("reason"))


def require_conclusive_lookup(outcome_counts: pl.DataFrame) -> None:
    """Raise if lookups failed and none was conclusive, because every score would then be 0."""
    failures = outcome_counts.filter(IS_UNANSWERED)
    if failures.is_empty() or outcome_counts["outcome"].is_in(CONCLUSIVE_OUTCOMES).any():
        return
    reasons = failures.group_by("source").agg(pl.min("reason")).sort("source")
    if (failures["no_consent_count"] == failures["key_count"]).all():
        raise ConfigError(
            "The input may be personal data, and every source is a web service. Nothing was sent. "
            "To send its variants (never the genotypes), add --consent. To keep them on this "
            "machine, run `varweigh data install exome`, or give local sources with --config."
        )
    details = "".join(f"\n  {source}: {reason}" for source, reason in reasons.iter_rows())
    raise SourceError(
        f"No source could be reached:{details}\n"
        "To try varweigh with no network and no files of your own: varweigh rank --example"
    )
