"""Enumeration of candidates: each allele with each model that it fits and each of its diseases."""

import polars as pl

DISEASE_COLUMNS = ("disease", "mode", "validity", "log_ratio", "term_count", "coverage")
_X_MODES = ("x_linked", "x_recessive", "x_dominant")
_MODES_BY_MODEL = {
    "de_novo": ("autosomal_dominant", "x_linked", "x_dominant", "y_linked", "mitochondrial"),
    "autosomal_dominant": ("autosomal_dominant", "x_dominant"),  # X: pseudoautosomal genes
    "autosomal_recessive": ("autosomal_recessive", *_X_MODES),
    "compound_het": ("autosomal_recessive", *_X_MODES),
    "x_recessive": _X_MODES,
    "x_dominant": ("x_linked", "x_dominant"),
    "y_linked": ("y_linked",),
    "mitochondrial": ("mitochondrial",),
}


def pair_alleles(alleles: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Join `pairs` (`variant second_allele gene fit`) to `alleles`, taking the worse values."""
    rows = pairs.join(alleles, on=["variant", "gene"], maintain_order="left").join(
        alleles,
        left_on=["second_allele", "gene"],
        right_on=["variant", "gene"],
        maintain_order="left",
    )
    lower_is_worse = ("allele_score", "depth", "quality", "allele_balance")
    is_weaker = pl.col("allele_score") <= pl.col("allele_score_right")
    return rows.with_columns(
        *(pl.min_horizontal(name, f"{name}_right") for name in lower_is_worse),
        pl.max_horizontal("max_frequency", "max_frequency_right"),
        consequence=pl.when(is_weaker).then("consequence").otherwise("consequence_right"),
        milder_effect=pl.when(is_weaker).then("milder_effect").otherwise("milder_effect_right"),
        higher_allele_score=pl.max_horizontal("allele_score", "allele_score_right"),
        model=pl.lit("compound_het"),
    ).drop("^.*_right$")


def add_diseases(genotypes: pl.DataFrame, diseases: pl.DataFrame) -> pl.DataFrame:
    """Return each row of `genotypes` once for each disease of its gene, and once with none."""
    rows = genotypes.join(
        diseases.select("gene", *DISEASE_COLUMNS), on="gene", maintain_order="left_right"
    )
    model, mode = pl.col("model"), pl.col("mode")
    agrees = pl.any_horizontal(
        (model == name) & mode.is_in(modes) for name, modes in _MODES_BY_MODEL.items()
    )
    is_hemizygous = pl.col("zygosity").eq_missing("hemizygous") & mode.is_in(_X_MODES)
    mode_fits = pl.when(model.is_not_null(), mode.is_not_null()).then(agrees | is_hemizygous)
    return pl.concat([rows.with_columns(mode_fits=mode_fits), genotypes], how="diagonal")
