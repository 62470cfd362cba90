"""Assignment of the rows of a multi-allelic site, as PLINK 2 writes them, to one ALT each."""

import polars as pl

from varweigh.io.values import mask_missing, parse_number

_ref, _alt, _effect = (pl.col(role).str.to_uppercase() for role in ("ref", "alt", "effect_allele"))


def is_multiallelic(cells: pl.DataFrame) -> pl.Series:
    """Return which role-named `cells` test one allele of a site with several ALTs."""
    if not {"ref", "alt", "effect_allele"} <= set(cells.columns):
        return pl.repeat(False, cells.height, eager=True)
    return cells["alt"].str.contains(",", literal=True).fill_null(False)


def assign_alts(cells: pl.DataFrame, decimal_comma: bool | None) -> pl.DataFrame:
    """Reduce `alt` to the allele that each row describes. `cells` has every row of its sites.

    A row that tests REF compares it with the omitted ALT: the stated other allele, or else the
    only ALT without a row. Its `effect_frequency` becomes that of all the other alleles together,
    whose complement is the omitted ALT's. If that ALT is unknown, `alt` is unchanged.
    """
    site = [role for role in ("rsid", "id", "chrom", "pos", "ref", "alt") if role in cells]
    alts = _alt.str.replace_all(" ", "").str.split(",")
    other = pl.col("other_allele") if "other_allele" in cells else pl.lit(None, pl.String)
    other = mask_missing(other).str.to_uppercase()
    frequency = pl.col("effect_frequency") if "effect_frequency" in cells else pl.lit(None)
    frequency = parse_number(frequency.cast(pl.String), decimal_comma)
    sites = (
        cells.with_columns(frequency=frequency)
        .unique([*site, "effect_allele"])
        .group_by(site)
        .agg(
            tested=_effect,
            total=pl.when(~pl.col("frequency").has_nulls()).then(pl.sum("frequency")),
        )
    )
    untested = alts.list.set_difference("tested")
    only_untested = pl.when(untested.list.len() == 1).then(untested.list.first())
    omitted = pl.coalesce(pl.when(alts.list.contains(other)).then(other), only_untested)
    tests_ref = _effect == _ref
    alt = pl.when(tests_ref).then(omitted).when(alts.list.contains(_effect)).then(_effect)
    changes = {"alt": pl.coalesce(alt, "alt")}
    if "other_allele" in cells:
        changes["other_allele"] = pl.when(tests_ref).then(omitted).otherwise(_ref)
    if "effect_frequency" in cells:
        total = pl.when(omitted == only_untested).then(pl.col("total").round(12).cast(pl.String))
        changes["effect_frequency"] = pl.when(tests_ref).then(total).otherwise("effect_frequency")
    joined = cells.join(sites, on=site, how="left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(**changes).select(cells.columns)
