"""The locus summary: one row for each signal."""

import polars as pl

from varweigh.schema.frames import cast_to_schema
from varweigh.schema.gene_results import LocusRow

_ALLELE_COLUMNS = ("variant", "rsid", "consequence", "posterior", "functional_posterior")


def summarize_loci(allele_rows: pl.DataFrame, gene_rows: pl.DataFrame) -> pl.DataFrame:
    """Return a `LocusRow` for each signal, from frames of `RankedRow` and `GeneRow`.

    The best allele is one that passes the filters. The other columns describe the whole signal.
    """
    members = allele_rows.drop_nulls(["locus", "posterior_method"])
    signals = members.group_by("locus").agg(
        pl.col("lead").drop_nulls().first(),
        pl.max("neg_log_p"),
        set_size=pl.col("credible_set").count().replace(0, None),
    )
    leads = members.select(lead="variant", lead_rsid="rsid").unique("lead")
    best_alleles = (
        members.drop_nulls("rank")
        .sort(-pl.coalesce("functional_posterior", "posterior"), "rank", nulls_last=True)
        .unique("locus", keep="first")
        .select("locus", *_ALLELE_COLUMNS)
    )
    best_genes = gene_rows.filter(rank=1).select(
        "locus", "gene", gene_probability="probability", gene_evidence="evidence"
    )
    loci = (
        signals.join(leads, on="lead", how="left")
        .join(best_alleles, on="locus", how="left")
        .join(best_genes, on="locus", how="left")
    )
    return cast_to_schema(LocusRow, loci.sort("locus"))
