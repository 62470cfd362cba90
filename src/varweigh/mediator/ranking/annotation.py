"""Summary of a scored graph as one row of annotations per allele."""

import numpy as np
import polars as pl

from varweigh.mediator.ranking.candidate_genes import list_candidate_genes
from varweigh.mediator.ranking.consequence_notes import NOTE_FIELDS, format_consequence_note
from varweigh.mediator.ranking.ranker import Ranker, ScoredGraph
from varweigh.mediator.retrieval.outcomes import build_caveats
from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, build_indexes, find_group_maxima, invert_indexes
from varweigh.schema.inputs import join_reasons
from varweigh.schema.text_columns import decode_text, map_text
from varweigh.scoring.evidence import compute_probability

SUMMARIZED_FIELDS = frozenset({"gene", "term", "biotype", "minor_transcript"})
"""The fields that the table reads on all consequences, and not only on the one that it shows."""
_DISPLAY_FIELDS = ("gene", "transcript", "protein_change", "hgvs_c", "exon", "intron")


def annotate_alleles(scored: ScoredGraph, ranker: Ranker, alleles: pl.Series) -> pl.DataFrame:
    """Return an `ANNOTATION_SCHEMA` row for each id in `alleles`, in the same order."""
    graph, summary = scored.graph, scored.score_result.summary
    frames = [
        graph.get_encoded("Variant").select(variant="id", rsid="rsid"),
        scored.score_result.encoded_scores,
        summary.select("variant", "target", evidence="reason"),
        _select_display_consequences(graph, summary),
        graph.frequency_summary,
        list_candidate_genes(graph, ranker.context),
        build_caveats(graph, ranker.entities),
    ]
    codes = graph.encoding.alleles.encode(alleles)
    columns = [column for frame in frames for column in _align_rows(frame, graph, codes)]
    rows = pl.DataFrame([alleles.rename("variant"), *map(_convert_text, columns)])
    is_uncovered, term = pl.col("uncovered").fill_null(False), pl.col("consequence")
    score = pl.when(~is_uncovered).then(pl.col("score").fill_null(0.0)).alias("score")
    prior = ranker.rule_sets[0].scheme.prior if ranker.options.method == "evidence" else None
    return rows.with_columns(
        score,
        pl.col("partial").fill_null(False),
        caveat=join_reasons("caveat", "note"),
        # If a consequence is shown, the gene must be that consequence's.
        gene=pl.when(term.is_null()).then("target").when(term != "intergenic_variant").then("gene"),
        probability=compute_probability(score, prior) if prior else pl.lit(None, pl.Float64),
    ).drop("note", "target", "uncovered")


def _align_rows(frame: pl.DataFrame, graph: Graph, alleles: Array) -> pl.DataFrame:
    """Return the other columns of the row whose `variant` has each code in `alleles`, or nulls."""
    codes = graph.encoding.alleles.encode(frame["variant"])
    rows = invert_indexes(codes, max(codes.max(initial=0), alleles.max(initial=0)) + 1)
    return frame.drop("variant").rechunk()[build_indexes(rows.take(alleles))]


def _convert_text(column: pl.Series) -> pl.Series:
    """Convert a column from the graph's encoding to the one that all partitions share."""
    if column.name in ("gene", "target"):
        return map_text(column, strip_qualifiers, pl.Categorical())
    if isinstance(column.dtype, pl.Categorical) and column.name != "protein_change":
        return map_text(column, lambda text: text, pl.Categorical())
    return decode_text(column.to_frame()).to_series()


def _select_display_consequences(graph: Graph, summary: pl.DataFrame) -> pl.DataFrame:
    """Return each allele's scored consequence, or else its most severe one."""
    consequences = graph.get_encoded("Consequence")
    alleles, summary = (
        graph.encoding.get_allele_codes("Consequence"),
        summary.drop_nulls("consequence"),
    )
    # An entity's nodes are numbered consecutively, so a node number gives the row index.
    indexes = (summary["consequence"] - (consequences["node"].first() or 0)).to_numpy()
    # A rule can score the consequence of a proxy, which is not the allele's own.
    indexes = indexes[alleles[indexes] == graph.encoding.alleles.encode(summary["variant"])]
    if indexes.size < graph.get_encoded("Variant").height:
        is_scored = invert_indexes(alleles[indexes], alleles.max(initial=0) + 1) >= 0
        if (rows := np.flatnonzero(~is_scored.take(alleles))).size:
            rows = rows[find_group_maxima(alleles[rows], -graph.consequence_keys[rows])]
            indexes = np.append(indexes, rows)
    shown = consequences.select("variant", *_DISPLAY_FIELDS, *NOTE_FIELDS, "term")[indexes]
    return shown.select(
        "variant", *_DISPLAY_FIELDS, consequence="term", note=format_consequence_note()
    )
