"""Compare the gene tables of two runs."""

import polars as pl

from varweigh.mediator.results.comparison import diff_documents
from varweigh.schema.document import Document

_POINT_COLUMNS = ("allele_points", "genotype_points", "phenotype_points")
_UNCHANGED = "other genes moved"


def diff_genes(before: Document, after: Document) -> pl.DataFrame:
    """Return a row for each gene whose rank, score or disease differs, best rank first."""
    rows = (
        before.tables["genes"]
        .rename(lambda name: f"{name}_before")
        .join(
            after.tables["genes"].rename(lambda name: f"{name}_after"),
            left_on=["gene_before", "locus_before"],
            right_on=["gene_after", "locus_after"],
            how="full",
            coalesce=True,
            nulls_equal=True,
        )
    )
    rows = rows.rename({"gene_before": "gene", "locus_before": "locus"})
    rows = rows.filter(pl.any_horizontal(map(_has_changed, ("rank", "score", "disease_id"))))
    changes = pl.concat_str(
        _describe_change("disease", pl.col("disease_before"), pl.col("disease_after")),
        _describe_change("inheritance", pl.col("inheritance_before"), pl.col("inheritance_after")),
        *(
            _describe_change(name, *(pl.col(f"{name}_{s}").round(2) for s in ("before", "after")))
            for name in _POINT_COLUMNS
        ),
        "allele_changes",
        separator="; ",
        ignore_nulls=True,
    )
    because = (
        pl.when(pl.col("rank_before").is_null())
        .then(pl.lit("only in the second run"))
        .when(pl.col("rank_after").is_null())
        .then(pl.lit("only in the first run"))
        .when(changes != "")
        .then(changes)
        .when(_has_changed("score"))
        .then(pl.lit("its score changed"))
        .otherwise(pl.lit(_UNCHANGED))
    )
    rows = rows.join(_describe_allele_changes(rows, before, after), on="gene", how="left")
    return rows.select(
        "gene",
        *(["locus"] if rows["locus"].count() else []),
        "rank_before",
        "rank_after",
        (pl.col("rank_before") - pl.col("rank_after")).alias("moved"),
        "score_before",
        "score_after",
        because=because,
    ).sort(
        pl.col("because") == _UNCHANGED,
        # Thousands of genes have nearly equal low scores, so the best rank leads, not the move.
        pl.min_horizontal("rank_before", "rank_after"),
        "gene",
    )


def _has_changed(name: str) -> pl.Expr:
    return pl.col(f"{name}_before").ne_missing(pl.col(f"{name}_after"))


def _describe_change(name: str, before: pl.Expr, after: pl.Expr) -> pl.Expr:
    values = (value.cast(pl.String).fill_null("none") for value in (before, after))
    return pl.when(before.ne_missing(after)).then(
        pl.format(name.replace("_", " ") + " {} to {}", *values)
    )


def _describe_allele_changes(rows: pl.DataFrame, before: Document, after: Document) -> pl.DataFrame:
    """Return `gene allele_changes`: the rules whose points changed for the alleles of `rows`."""
    alleles = pl.concat(
        rows.select("gene", variant=name).explode("variant")
        for name in ("alleles_before", "alleles_after")
    )
    changes = diff_documents(before, after).filter(pl.col("score_before") != pl.col("score_after"))
    return (
        alleles.unique()
        .join(changes.select("variant", "because"), on="variant")
        .group_by("gene")
        .agg(allele_changes=pl.format("{}: {}", "variant", "because").sort().str.join("; "))
    )
