"""The genes that an allele affects besides the one in its `gene` column."""

import polars as pl

from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.graph import Graph
from varweigh.schema.terms import TERMS
from varweigh.schema.text_columns import decode_text

OTHER_GENE_SCHEMA = pl.Schema(
    dict.fromkeys(("variant", "gene", "consequence"), pl.String) | {"milder_effect": pl.Boolean}
)
"""`Candidate` describes the columns."""

_LAST_LOSS, _LAST_PROTEIN_CHANGE, _LAST_GENIC = map(
    TERMS.index, ("frameshift_variant", "protein_altering_variant", "intron_variant")
)


def find_other_genes(graph: Graph, annotations: pl.DataFrame) -> pl.DataFrame:
    """Return the most severe consequence in each other coding gene that may explain the score.

    If the allele changes the protein of its own gene, it must change the other's too.
    """
    severity, own_severity = (
        pl.col(name).cast(pl.Enum(TERMS)).to_physical() for name in ("term", "consequence")
    )
    is_coding = (pl.col("biotype") == "protein_coding").fill_null(True)
    consequences = graph.get_encoded("Consequence").select("variant", "term", "gene", "biotype")
    own_genes = decode_text(annotations.select("variant", "consequence", own_gene="gene"))
    rows = (
        decode_text(consequences.filter(is_coding).unique())
        .lazy()
        .select("variant", "term", strip_qualifiers(pl.col("gene")))
        .join(own_genes.lazy(), on="variant")
        .filter(
            pl.col("gene") != pl.col("own_gene"),
            severity <= _LAST_GENIC,
            (severity <= _LAST_PROTEIN_CHANGE) | (own_severity > _LAST_PROTEIN_CHANGE),
        )
        .sort("variant", "gene", severity)
        .unique(["variant", "gene"], keep="first", maintain_order=True)
    )
    is_milder = (own_severity <= _LAST_LOSS) & (severity > _LAST_LOSS)
    return rows.select("variant", "gene", consequence="term", milder_effect=is_milder).collect()


def add_other_genes(rows: pl.DataFrame, other_genes: pl.DataFrame) -> pl.DataFrame:
    """Return the allele `rows`, followed by a copy for each of an allele's `other_genes`."""
    copies = rows.drop("gene", "consequence").join(other_genes, on="variant", maintain_order="left")
    return pl.concat([rows, copies], how="diagonal")


def is_in_panel(genes: list[str]) -> pl.Expr:
    """Test whether `gene` is among `genes`, in any letter case."""
    symbols = [gene.upper() for gene in genes]
    return pl.col("gene").str.to_uppercase().is_in(symbols).fill_null(False)
