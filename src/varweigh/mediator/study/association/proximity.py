"""Distances from alleles to the genes within reach, as `Proximity` records."""

import polars as pl

from varweigh.genomics.intervals import find_overlap_pairs
from varweigh.schema.entities import Proximity
from varweigh.schema.graph import Graph
from varweigh.schema.identifiers import parse_allele_id

_pos, _start, _end = pl.col("pos"), pl.col("start"), pl.col("end")
_distance, _biotype = pl.col("distance"), pl.col("biotype")
_FLANKING_TERMS = ("upstream_gene_variant", "downstream_gene_variant", "intergenic_variant")
_DEFAULT_FLANK = 5_000
"""The maximum distance of an upstream or downstream consequence, for one that states none."""


def build_proximity_records(graph: Graph, variants: pl.Series) -> pl.DataFrame:
    """Return the `Proximity` fields of each of `variants` and each gene within reach of it.

    A gene without coordinates is located by the allele's consequences.
    """
    alleles = variants.unique().sort().to_frame("variant")
    genes = graph["Gene"].drop_nulls(["chrom", "start", "end"])
    consequences = graph["Consequence"].join(alleles, on="variant", how="semi")
    unlocated = consequences.drop_nulls("gene").join(
        genes, left_on="gene", right_on="id", how="anti"
    )
    records = pl.concat(
        [_measure_distances(alleles, genes), _read_consequence_distances(unlocated)],
        how="diagonal_relaxed",
    )
    return add_distance_ranks(records.sort("variant", "gene"))


def add_distance_ranks(records: pl.DataFrame) -> pl.DataFrame:
    """Add `rank` and the provenance to a frame of `variant gene biotype distance`."""
    coding_distance = pl.when((_biotype == "protein_coding").fill_null(True)).then(_distance)
    return records.with_columns(
        rank=coding_distance.rank("min").over("variant"),
        source=pl.lit("query"),
        reporters=pl.lit("query"),
    )


def _measure_distances(alleles: pl.DataFrame, genes: pl.DataFrame) -> pl.DataFrame:
    alleles = alleles.with_columns(parse_allele_id(pl.col("variant"))[:2])
    windows = alleles.select(
        "chrom", start=(_pos - Proximity.reach).clip(1), end=_pos + Proximity.reach
    )
    pairs = find_overlap_pairs(windows, genes)
    spans = genes.select("biotype", "start", "end", "strand", gene="id")[pairs["right"]]
    tss = pl.when(pl.col("strand") > 0).then(_start).when(pl.col("strand") < 0).then(_end)
    return spans.hstack(alleles[pairs["left"]]).select(
        *("variant", "gene", "biotype"),
        distance=pl.max_horizontal(_start - _pos, _pos - _end, 0),
        tss_distance=(_pos - tss).abs(),
    )


def _read_consequence_distances(consequences: pl.DataFrame) -> pl.DataFrame:
    term = pl.col("term")
    distance = (
        pl.when(~term.is_in(_FLANKING_TERMS))
        .then(0)
        .when(term == "intergenic_variant")
        .then(_distance)
        .otherwise(_distance.fill_null(_DEFAULT_FLANK))
    )
    return (
        consequences.group_by("variant", "gene")
        .agg(
            pl.coalesce(_biotype.filter(_biotype == "protein_coding").first(), _biotype.min()),
            distance=distance.min(),
            tss_distance=_distance.filter(term == "upstream_gene_variant").min(),
        )
        .filter(_distance <= Proximity.reach)
    )
