"""Fine-mapping of clumped regions by SuSiE-RSS, on the genotypes of a reference panel."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.errors import ConfigError, SourceError
from varweigh.genomics.ld import Floats
from varweigh.genomics.ld_mismatch import estimate_inconsistency, find_outliers
from varweigh.genomics.susie import MAX_ITERATIONS, SusieFit, fit_susie, standardize_dosages
from varweigh.mediator.resolution.rows import IS_CANDIDATE, SIGNIFICANCE, append_note, split_rows
from varweigh.mediator.study.association.posteriors import add_absolute_z, select_strongest_rows
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.frames import RowStatus
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.results import RankingOptions
from varweigh.wrappers.source import Source

MAX_VARIANTS = 10_000
_MAX_OUTLIER_FRACTION = 0.2
_MAX_INCONSISTENCY = 0.5
_IS_UNCLUMPED = has_flag(Flag.P_ABOVE_THRESHOLD | Flag.NOT_IN_LD)

type DosageFetcher = Callable[[pl.DataFrame], tuple[pl.Series, Floats]]

_variant, _locus = pl.col("variant"), pl.col("locus")


@runtime_checkable
class GenotypePanel(Protocol):
    """A source that has the genotypes of a reference panel."""

    def fetch_dosages(self, keys: pl.DataFrame, population: str) -> tuple[pl.Series, Floats]:
        """Return the `key` of each polymorphic allele of `keys`, and its ALT dosages by sample."""


class _RegionError(Exception):
    """SuSiE cannot fine-map one region. The message states why."""


def get_panel(sources: Iterable[Source[Any]]) -> GenotypePanel:
    """Return the first source that has genotypes, or raise `ConfigError`."""
    for source in sources:
        if isinstance(source, GenotypePanel):
            return source
    raise ConfigError(
        '--finemap susie needs a source of kind "genotypes". --finemap abf needs no panel.'
    )


def fine_map_regions(
    entries: pl.DataFrame, fetch_dosages: DosageFetcher, options: RankingOptions
) -> tuple[pl.DataFrame, list[str]]:
    """Replace the clumps of each region by SuSiE's signals, and return the entries and warnings.

    A region spans overlapping clumps, and includes the unclumped alleles between their members.
    A region that cannot be fine-mapped retains its clumps.
    """
    indexed = entries.with_row_index().with_columns(parse_allele_id(_variant)[:2])
    eligible = indexed.filter(_variant.is_not_null(), IS_CANDIDATE | _IS_UNCLUMPED)
    frames = []
    warnings: list[str] = []
    for chrom, start, end in _find_regions(eligible.drop_nulls("locus")).rows():
        rows = eligible.filter(pl.col("chrom") == chrom, pl.col("pos").is_between(start, end))
        try:
            frames.append(_fine_map_region(rows, fetch_dosages, options, warnings))
        except (_RegionError, SourceError) as error:
            warnings.append(
                f"{chrom}:{start}-{end} has approximate Bayes factors instead of SuSiE: "
                f"{str(error).rstrip('.')}."
            )
    if not frames:
        return entries, warnings
    updated = pl.concat(frames)
    rows = pl.concat([indexed.join(updated, on="index", how="anti"), updated]).sort("index")
    return _renumber_signals(rows).select(entries.columns), warnings


def _find_regions(members: pl.DataFrame) -> pl.DataFrame:
    """Return `chrom start end` for the union of each group of overlapping clumps."""
    spans = members.group_by("locus").agg(pl.first("chrom"), start=pl.min("pos"), end=pl.max("pos"))
    is_first = pl.col("start") > pl.col("end").cum_max().shift().over("chrom")
    spans = spans.sort("chrom", "start").with_columns(region=is_first.fill_null(True).cum_sum())
    regions = spans.group_by("region", "chrom", maintain_order=True)
    return regions.agg(pl.min("start"), pl.max("end")).drop("region")


def _fine_map_region(
    rows: pl.DataFrame, fetch_dosages: DosageFetcher, options: RankingOptions, warnings: list[str]
) -> pl.DataFrame:
    variants = select_strongest_rows(rows, ["variant"])
    if variants.height > MAX_VARIANTS:
        raise _RegionError(
            f"it has {variants.height:,} variants, above the limit of {MAX_VARIANTS:,}. "
            "Lower --clump-kb or raise --clump-r2"
        )
    sample_size = options.sample_size or variants.select(pl.median("sample_size")).item()
    if not sample_size or sample_size <= 2:
        raise _RegionError("the sample size is missing. Pass --sample-size, or add a column N")
    variants, genotypes = _load_genotypes(variants, fetch_dosages)
    is_outlier = _check_ld(variants, genotypes)
    outliers = variants["variant"].filter(is_outlier)
    variants, genotypes = variants.filter(~is_outlier), genotypes[~is_outlier]
    fit = fit_susie(variants["signed_z"].to_numpy(), genotypes, sample_size)
    if not fit.has_converged:
        raise _RegionError(f"it did not converge in {MAX_ITERATIONS} iterations. Check the panel")
    if not fit.credible_sets:
        raise _RegionError("SuSiE found no credible set")
    if len(outliers):
        warnings.append(
            f"SuSiE omits {len(outliers):,} of the variants, whose statistics contradict the "
            f"panel's LD, such as {outliers[0]}. Check their alleles, and --population."
        )
    return _apply_signals(rows, _build_signals(variants["variant"], genotypes, fit), outliers)


def _load_genotypes(
    variants: pl.DataFrame, fetch_dosages: DosageFetcher
) -> tuple[pl.DataFrame, Floats]:
    """Return the `variants` that have a `signed_z` and genotypes, and those genotypes."""
    strongest = variants.top_k(1, by=[SIGNIFICANCE, _variant])["variant"][0]
    z = add_absolute_z(variants.with_columns(locus=0))["absolute_z"]
    signed = variants.with_columns(signed_z=z * pl.coalesce("beta", "z").sign())
    signed = signed.drop_nulls("signed_z")
    if strongest not in signed["variant"]:
        raise _RegionError(f"its lead {strongest} has no direction of effect")
    ids, dosages = fetch_dosages(signed.select(*parse_allele_id(_variant), key=_variant))
    if strongest not in ids:
        raise _RegionError(
            f"the panel lacks its lead {strongest}, and has {len(ids):,} of its "
            f"{signed.height:,} variants"
        )
    aligned = ids.to_frame("variant").join(signed, on="variant", maintain_order="left")
    return aligned, standardize_dosages(dosages)


def _check_ld(variants: pl.DataFrame, genotypes: Floats) -> NDArray[np.bool_]:
    """Return the mask of outliers. Raise `_RegionError` if the whole region contradicts the LD."""
    z = variants["signed_z"].to_numpy()
    leads = (variants["variant"] == variants["lead"]).arg_true().to_numpy().astype(np.intp)
    is_partner, is_outlier = find_outliers(z, genotypes, leads)
    advice = "Check the effect alleles, and that the panel matches the study's ancestry"
    if is_outlier.sum() > max(1, _MAX_OUTLIER_FRACTION * is_partner.sum()):
        raise _RegionError(
            f"the statistics of {is_outlier.sum():,} of the {is_partner.sum():,} variants in "
            f"strong LD with a lead contradict the panel. {advice}"
        )
    if (s := estimate_inconsistency(z[~is_outlier], genotypes[~is_outlier])) > _MAX_INCONSISTENCY:
        raise _RegionError(f"its statistics contradict the panel's LD (s = {s:.2f}). {advice}")
    return is_outlier


def _build_signals(ids: pl.Series, genotypes: Floats, fit: SusieFit) -> pl.DataFrame:
    """Return `variant lead r2 posterior is_member`. A non-member joins its most correlated lead."""
    effects, sets = list(fit.credible_sets), list(fit.credible_sets.values())
    leads = np.array([members[0] for members in sets])
    r2 = (genotypes[leads] @ genotypes.T) ** 2
    membership = np.array([np.isin(np.arange(len(ids)), members) for members in sets])
    is_member = membership.any(axis=0)
    signal = np.where(is_member, (fit.alpha[effects] * membership).argmax(0), r2.argmax(0))
    return pl.DataFrame(
        {
            "variant": ids,
            "lead": ids.gather(leads[signal]),
            "r2": r2[signal, np.arange(len(ids))].round(9),
            "posterior": fit.compute_pips(effects),
            "is_member": is_member,
        }
    )


def _apply_signals(rows: pl.DataFrame, signals: pl.DataFrame, outliers: pl.Series) -> pl.DataFrame:
    """Move the clumped `rows`, and the unclumped ones that are in a credible set, to `signals`."""
    joined = rows.drop("lead", "r2", "posterior").join(signals, on="variant", how="left")
    unclumped, members = split_rows(joined, _IS_UNCLUMPED & ~pl.col("is_member").fill_null(False))
    strongest_lead = pl.col("lead").sort_by(-SIGNIFICANCE, _variant, nulls_last=True)
    members = members.with_columns(
        pl.when(~_IS_UNCLUMPED).then(pl.col("reason", "flags")),
        status=pl.when(_IS_UNCLUMPED).then(pl.lit(RowStatus.RANKED)).otherwise("status"),
        lead=pl.coalesce("lead", strongest_lead.drop_nulls().first()),
        credible_set=pl.when("is_member").then("lead"),
        posterior_method=pl.lit("susie"),
    )
    note = (
        pl.when(_variant.is_in(outliers.implode()))
        .then(pl.lit("not fine-mapped: its statistics contradict the panel's LD"))
        .when(pl.col("posterior").is_null())
        .then(pl.lit("not fine-mapped: it is not in the panel, or has no direction"))
    )
    unchanged = rows.join(unclumped, on="index", how="semi")
    return pl.concat([append_note(members, note).select(rows.columns), unchanged])


def _renumber_signals(rows: pl.DataFrame) -> pl.DataFrame:
    """Number the signals from the most significant lead, and name each set by its number."""
    lead_strength = SIGNIFICANCE.filter(_variant == pl.col("lead")).max().over("lead")
    locus = pl.struct(strength=-lead_strength, lead="lead").rank("dense").cast(pl.Int64)
    members, others = split_rows(rows, pl.col("lead").is_not_null())
    name = pl.when(pl.col("credible_set").is_not_null()).then(_locus.cast(pl.String))
    members = members.with_columns(locus=locus).with_columns(credible_set=name)
    return pl.concat([members, others]).sort("index")
