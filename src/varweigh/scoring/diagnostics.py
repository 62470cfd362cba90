"""Warnings about overlapping sources and overconfident priors."""

from collections.abc import Iterator, Mapping

import polars as pl

from varweigh.schema.provenance import About
from varweigh.scoring.context import Context
from varweigh.scoring.overlap import CLAIM_KEY, compute_inclusion_probability
from varweigh.scoring.priors import PriorEstimates, PriorModel

# Heuristic thresholds for reporting a source as a near duplicate.
_MIN_OVERLAP_FRACTION, _MIN_SHARED_CLAIMS, _MIN_PROBABILITY_INCREASE = 0.8, 3, 0.1


def find_prior_warnings(
    estimates: PriorEstimates, model: PriorModel, context: Context, sources: Mapping[str, About]
) -> list[str]:
    return [
        *_check_shared_publications(estimates.units),
        *_check_shared_databases(estimates.reports, sources),
        *_check_near_duplicates(estimates, model),
        *_check_calibration(estimates.units, model),
        *_check_tissue_scope(model, context),
        *_check_indirect_assays(estimates.reports),
    ]


def _list_unique_values(column: pl.Series) -> list[str]:
    return column.explode().drop_nulls().unique().sort().to_list()


def _check_shared_publications(units: pl.DataFrame) -> Iterator[str]:
    cited = ~pl.col("unit").str.starts_with("database:")
    shared = units.filter(cited, pl.col("sources").list.len() > 1)
    for gene, partner, unit, names in shared.head(1)["gene", "partner", "unit", "sources"].rows():
        yield (
            f"Separate sources cite the same publication in {shared.height:,} of "
            f"{units.height:,} evidence units, as {', '.join(names)} do for {gene}-{partner} "
            f"({unit}). Each counts once."
        )


def _check_shared_databases(reports: pl.DataFrame, sources: Mapping[str, About]) -> Iterator[str]:
    databases = {
        name: {name, *reports.filter(pl.col("sources") == [name])["database"].unique()}
        | {sources[name].upstream or name}
        for name in _list_unique_values(reports["sources"])
        if name in sources
    }
    for name, source_databases in databases.items():
        for other, other_databases in databases.items():
            common = set(sources[name].imports) & other_databases or (
                source_databases & other_databases if name < other else ()
            )
            if common and name != other:
                yield (
                    f"{name} and {other} both hold data from {', '.join(sorted(common))}, so their "
                    "agreement is no confirmation. Reports that cite no publication count once."
                )


def _check_near_duplicates(estimates: PriorEstimates, model: PriorModel) -> Iterator[str]:
    """Warn if a source repeats another's claims with different evidence, as a copy would."""
    by_source = (
        estimates.units.with_columns(is_exclusive=pl.col("sources").list.len() == 1)
        .explode("sources")
        .group_by(*CLAIM_KEY, source="sources")
        .agg(
            added=pl.col("log_ratio")
            .filter(pl.col("is_exclusive") & pl.col("note").is_null())
            .sum()
        )
        .join(estimates.table.select(*CLAIM_KEY, "score", "probability"), on=CLAIM_KEY)
        .with_columns(claims=pl.len().over("source"))
    )
    probability_without_source = compute_inclusion_probability(
        model.baseline, pl.col("score") - pl.col("added"), model.kappa
    )
    pairs = (
        by_source.join(by_source.select(*CLAIM_KEY, other="source"), on=CLAIM_KEY)
        .filter(pl.col("source") != pl.col("other"))
        .group_by("source", "other", "claims")
        .agg(common=pl.len(), rise=(pl.col("probability") - probability_without_source).max())
        .filter(
            pl.col("common") >= (_MIN_OVERLAP_FRACTION * pl.col("claims")).clip(_MIN_SHARED_CLAIMS),
            pl.col("rise") >= _MIN_PROBABILITY_INCREASE,
        )
    )
    for source, other, claims, common, increase in pairs.sort("source", "other").rows():
        yield (
            f"{other} also reports {common:,} of the {claims:,} claims of {source}, yet {source} "
            f"raises a probability by as much as {increase:.2f}. If it is a copy, say so with "
            "copied_from; if the two are dependent, give them a joint table."
        )


def _check_calibration(units: pl.DataFrame, model: PriorModel) -> Iterator[str]:
    if names := _list_unique_values(units.filter(~pl.col("calibrated"))["sources"]):
        yield (
            f"No calibrated likelihood ratio is stated for {', '.join(names)}, and a source's own "
            f"confidence is not one. Each unit takes {model.default_ratio:g}, a judgement; "
            "--model sets it."
        )


def _check_tissue_scope(model: PriorModel, context: Context) -> Iterator[str]:
    scopes = [(ratio.source, ratio.tissue) for ratio in model.ratio]
    scopes += [(" and ".join(joint.sources), joint.tissue) for joint in model.joint]
    for name, tissue in scopes:
        if tissue and (not context.tissue or context.compare("tissue", tissue)[0] != "match"):
            yield (
                f"The ratio of {name} was calibrated in {tissue}, and may not hold in "
                f"{context.tissue or 'other tissues'}."
            )


def _check_indirect_assays(reports: pl.DataFrame) -> Iterator[str]:
    if assays := _list_unique_values(reports.filter("realigned")["assay"]):
        yield (
            f"Reports by {', '.join(assays)} do not show a physical interaction, so they count "
            "towards the claim 'functional'."
        )
