"""Hudson's Fst and the population branch statistic (PBS), from allele frequencies."""

import polars as pl

_MAX_FST = 0.99999  # an Fst of 1 would give an infinite branch length
_GROUP_COLUMNS = ("key", "study")


def compute_pairwise_fst(frequencies: pl.DataFrame) -> pl.DataFrame:
    """Compute Hudson's Fst for each ordered pair of populations within one allele and study.

    `frequencies` has the columns `key study population frequency allele_number`. Returns
    `key study a b fst`; `fst` is null if populations `a` and `b` are fixed for the same allele.
    """
    p, n = pl.col("frequency"), pl.col("allele_number")
    # A null allele_number is treated as an infinite sample.
    sampling_variance = (p * (1 - p) / (n - 1)).fill_null(0)
    populations = (
        frequencies.lazy()
        .filter(n.is_null() | (n > 1))
        .select(*_GROUP_COLUMNS, a="population", p=p, variance=sampling_variance, n=n)
        .sort("n", "p", descending=True, nulls_last=True)
        .unique([*_GROUP_COLUMNS, "a"], keep="first")
    )
    p1, p2 = pl.col("p"), pl.col("p_2")
    heterozygosity = p1 * (1 - p2) + p2 * (1 - p1)
    fst = ((p1 - p2) ** 2 - (pl.col("variance") + pl.col("variance_2"))) / heterozygosity
    return (
        populations.join(populations, on=_GROUP_COLUMNS, suffix="_2", nulls_equal=True)
        .filter(pl.col("a") != pl.col("a_2"))
        .select(*_GROUP_COLUMNS, "a", b="a_2", fst=pl.when(heterozygosity > 0).then(fst))
        .collect()
    )


def compute_pbs(pairwise_fst: pl.DataFrame) -> pl.DataFrame:
    """Compute the PBS of each population against every pair of others.

    Takes the result of `compute_pairwise_fst`. Returns `key a b c pbs`, where `a` is the focal
    population and `b < c`.
    """
    # Populations that are fixed for the same allele have a null Fst and a branch length of 0.
    length = -(1 - pl.col("fst").fill_null(0).clip(0, _MAX_FST)).log()
    branches = pairwise_fst.lazy().select(
        *_GROUP_COLUMNS, "a", "b", t=length, has_fst=pl.col("fst").is_not_null()
    )
    opposite_branches = branches.select(*_GROUP_COLUMNS, b="a", b_2="b", t_3="t")
    pbs = (pl.col("t") + pl.col("t_2") - pl.col("t_3")) / 2
    return (
        branches.join(branches, on=[*_GROUP_COLUMNS, "a"], suffix="_2", nulls_equal=True)
        .filter(pl.col("b") < pl.col("b_2"), pl.col("has_fst") | pl.col("has_fst_2"))
        .join(opposite_branches, on=[*_GROUP_COLUMNS, "b", "b_2"], nulls_equal=True)
        .select("key", "a", "b", c="b_2", pbs=pbs)
        .collect()
    )
