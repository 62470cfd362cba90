"""The preference among an allele's consequences: by severity, then by transcript."""

import numpy as np
import polars as pl

from varweigh.schema.encoding import GraphEncoding
from varweigh.schema.indexes import Array
from varweigh.schema.terms import TERMS

_MAX_DISTANCE = 2**13 - 1


def compute_consequence_keys(consequences: pl.DataFrame, encoding: GraphEncoding) -> Array:
    """Return an integer for each `Consequence` record. The preferred one has the lowest."""
    biotypes = encoding.get_field("Consequence", "biotype")
    terms = encoding.get_field("Consequence", "term")
    # A table of the distinct terms and biotypes replaces arithmetic on every record.
    pairs = terms.values.to_frame().join(
        biotypes.values.to_frame(), how="cross", maintain_order="left_right"
    )
    is_noncoding = pl.col("biotype").ne_missing("protein_coding").cast(pl.Int64)
    pair_keys = pairs.select((_get_severity_rank() * 2 + is_noncoding) * 2**16)
    keys_by_pair = pair_keys.to_series().fill_null(0).to_numpy()
    keys: Array = keys_by_pair.take(terms.codes * biotypes.values.len() + biotypes.codes)
    is_minor, is_mane, is_canonical = (
        consequences[name].fill_null(False).cast(pl.UInt8).to_numpy().astype(np.int32)
        for name in ("minor_transcript", "mane", "canonical")
    )
    distances = np.minimum(abs(consequences["distance"].fill_null(0).to_numpy()), _MAX_DISTANCE)
    keys += distances * 4 + (is_minor * 2**15 + 3 - is_mane * 2 - is_canonical)
    for field in ("gene", "transcript"):
        names = encoding.get_field("Consequence", field)
        keys *= names.values.len()
        keys += names.codes
    return keys


def _get_severity_rank() -> pl.Expr:
    """Rank terms in Ensembl's order, but with both flanks equal and pseudogenes after them."""
    index = pl.col("term").cast(pl.Enum(TERMS)).to_physical().cast(pl.Int64)
    exon = TERMS.index("non_coding_transcript_exon_variant")
    upstream, downstream = map(TERMS.index, ("upstream_gene_variant", "downstream_gene_variant"))
    stride = downstream - exon + 2
    return (
        pl.when(pl.col("biotype").str.ends_with("pseudogene"), index.is_between(exon, downstream))
        .then(upstream * stride + 1 + index - exon)
        .when(index == downstream)
        .then(upstream * stride)
        .otherwise(index * stride)
    )
