"""The `candidate_genes` column: the genes that an allele may act on, and the type of each link."""

import numpy as np
import polars as pl

from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, find_distinct_rows
from varweigh.schema.terms import TERMS
from varweigh.schema.text_columns import decode_text
from varweigh.scoring.context import Context

IS_SIGNIFICANT_QTL = (pl.col("neg_log_p") >= 4).fill_null(True) | (pl.col("posterior") >= 0.1)
"""Whether a QTL links its allele to its gene. A heuristic, near GTEx's usual gene thresholds."""

_PROTEIN_ALTERING_TERMS = TERMS[: TERMS.index("coding_sequence_variant") + 1]
_MAX_DISTANCE = 10**9
_IS_CODING = pl.col("biotype").eq_missing("protein_coding") | pl.col("biotype").is_null()
_LINK_LABEL = strip_qualifiers(pl.format("{} ({})", "gene", "link_type")).alias("candidate_genes")


def list_candidate_genes(graph: Graph, context: Context) -> pl.DataFrame:
    """Return `variant candidate_genes`, formatted as 'SCARF2 (coding), KLHL22 (eQTL)'."""
    is_coding = graph.encoding.get_field("Consequence", "biotype").evaluate(_IS_CODING)
    links = _find_links(graph, context, is_coding)
    nearest = _find_nearest_genes(graph, is_coding)
    # Most alleles have no link but the nearest gene, and need no grouping.
    has_links = nearest["variant"].is_in(links["variant"].implode())
    linked = nearest.filter(has_links).select(links.columns)
    linked = linked.join(links.filter(link_type="coding"), on="variant", how="anti")
    by_gene = pl.concat([links, linked]).group_by("variant", "gene", maintain_order=True)
    merged = by_gene.agg(pl.col("link_type").str.join(" and "))
    return pl.concat(
        [
            nearest.select("variant", "candidate_genes").filter(~has_links),
            merged.group_by("variant").agg(_LINK_LABEL.str.join(", ")),
        ],
        rechunk=True,
    )


def _find_links(graph: Graph, context: Context, is_coding: Array) -> pl.DataFrame:
    """Return the distinct `variant gene link_type`, in display order."""
    terms = graph.encoding.get_field("Consequence", "term")
    is_altering = terms.evaluate(pl.col("term").is_in(_PROTEIN_ALTERING_TERMS).fill_null(False))
    coding = graph.get_encoded("Consequence").select("variant", "gene")
    qtls, elements = (
        _filter_by_context(graph.get_encoded(entity).drop_nulls("gene"), context)
        for entity in ("Qtl", "RegulatoryFeature")
    )
    qtls = qtls.filter(IS_SIGNIFICANT_QTL)
    links_by_type = {
        "coding": coding.filter(is_coding & is_altering).unique().sort("gene"),
        "eQTL": qtls.sort("neg_log_p", "gene", descending=[True, False], nulls_last=True),
        "enhancer link": elements.sort("gene"),
        "locus-to-gene": graph.get_encoded("Association").drop_nulls("gene_score").sort("gene"),
    }
    frames = (
        rows.select(
            graph.encoding.alleles.convert(rows["variant"]),
            pl.col("gene").cast(pl.String),
            link_type=pl.lit(link_type),
        )
        for link_type, rows in links_by_type.items()
    )
    return pl.concat(frames).drop_nulls().unique(maintain_order=True)


def _find_nearest_genes(graph: Graph, is_coding: Array) -> pl.DataFrame:
    """Return each allele's nearest gene. Coding genes, the likelier targets, take precedence."""
    genes = graph.encoding.get_field("Consequence", "gene")
    alleles = graph.encoding.get_allele_codes("Consequence")
    distances = graph.get_encoded("Consequence")["distance"].fill_null(0).to_numpy()
    distances, gene_count = distances.clip(0, _MAX_DISTANCE - 1), genes.values.len()
    # Pack the distance rank and the gene into one integer, so that one minimum selects both.
    is_unnamed = genes.codes == gene_count - 1
    keys = (distances + (~is_coding + 2 * is_unnamed) * _MAX_DISTANCE) * gene_count + genes.codes
    min_keys = np.full(alleles.max(initial=-1) + 1, 4 * _MAX_DISTANCE * gene_count - 1)
    np.minimum.at(min_keys, alleles, keys)
    nearest_genes = min_keys % gene_count
    # The distance is to the gene's nearest transcript, which may be a non-coding one.
    min_distances = np.full(min_keys.size, _MAX_DISTANCE)
    is_other_gene = genes.codes != nearest_genes.take(alleles)
    np.minimum.at(min_distances, alleles, distances + is_other_gene * _MAX_DISTANCE)
    named = np.flatnonzero(nearest_genes < gene_count - 1)
    labels = _label_distances(genes.values, nearest_genes[named], min_distances[named])
    return labels.with_columns(variant=graph.encoding.alleles.decode(named))


def _label_distances(genes: pl.Series, indexes: Array, distances: Array) -> pl.DataFrame:
    """Return `gene link_type candidate_genes`. Equal labels are formatted once."""
    distance = pl.lit(pl.Series(distances))
    cases = pl.select(
        index=pl.Series(indexes), kb=pl.when(distance > 0).then((distance / 1000).round(1))
    )
    rows, case_indexes = find_distinct_rows(cases)
    labels = cases[rows].select(
        gene=pl.lit(genes).gather(pl.col("index")),
        link_type=pl.format("{} kb away", "kb").fill_null("within gene"),
    )
    return labels.with_columns(_LINK_LABEL)[case_indexes]


def _filter_by_context(records: pl.DataFrame, context: Context) -> pl.DataFrame:
    if records.is_empty():
        return records
    records = decode_text(records)
    return records.filter(context.compute_relevance(records) >= context.floor)
