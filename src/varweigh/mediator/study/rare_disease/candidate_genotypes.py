"""The genotypes that candidates are built on: each allele or pair, under each model it fits."""

import polars as pl

from varweigh.genomics.inheritance import NO
from varweigh.mediator.study.family.calls import HAS_ALT, Family
from varweigh.mediator.study.family.segregation import FIT_NAME, Segregation
from varweigh.schema.entities import INHERITANCE_MODELS
from varweigh.scoring.candidates import pair_alleles

_SINGLE_ALLELE_MODELS = [model for model in INHERITANCE_MODELS if model != "compound_het"]


def build_genotypes(rows: pl.DataFrame, segregation: Segregation | None) -> pl.DataFrame:
    """Return the allele and genotype fields of `Candidate` for the scored allele `rows`."""
    columns = ("variant", "gene", "consequence", "milder_effect", "max_frequency")
    alleles = rows.select(*columns, allele_score="score").drop_nulls("allele_score")
    alleles = alleles.unique(["variant", "gene"], maintain_order=True)
    if segregation is None:
        unknown = pl.lit(None, pl.String)
        return alleles.with_columns(model=unknown, zygosity=unknown)
    family = segregation.family
    alleles = alleles.join(
        _summarize_calls(family), on="variant", how="left", maintain_order="left"
    )
    fits = segregation.fits.unpivot(
        _SINGLE_ALLELE_MODELS, index="variant", variable_name="model", value_name="fit"
    ).filter(pl.col("fit") != int(NO))
    proband, samples = family.people[0], {person.sample for person in family.people}
    if not {proband.father, proband.mother} & samples:
        # With no parent's calls, every allele could be de novo.
        fits = fits.filter(pl.col("model") != "de_novo")
    singles = alleles.join(
        fits.with_columns(FIT_NAME), on="variant", how="left", maintain_order="left_right"
    ).with_columns(pl.col("fit").fill_null("no"))
    pairs = segregation.pairs.unique(["variant", "gene", "fit"], keep="first", maintain_order=True)
    pairs = pair_alleles(
        alleles, pairs.select("variant", "gene", FIT_NAME, second_allele="partner")
    )
    return pl.concat([singles, pairs], how="diagonal")


def _summarize_calls(family: Family) -> pl.DataFrame:
    """Return the proband's call of each allele, with `unaffected_carriers`."""
    carriers = [
        genotypes.select(HAS_ALT).to_series()
        for person, genotypes in zip(family.people, family.person_genotypes, strict=True)
        if person.affected is False
    ]
    return family.person_genotypes[0].select(
        *("variant", "zygosity", "depth", "quality", "allele_balance"),
        unaffected_carriers=pl.sum_horizontal(pl.lit(0, pl.Int64), *carriers),
    )
