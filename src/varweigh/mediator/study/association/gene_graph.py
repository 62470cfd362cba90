"""The graph that gene rules read: the records of the signals' alleles, with derived values."""

import polars as pl

from varweigh.mediator.study.association.proximity import build_proximity_records
from varweigh.rules import RuleSet
from varweigh.schema.graph import Graph


def build_gene_graph(graph: Graph, variants: pl.Series, rules: RuleSet) -> Graph:
    """Return the records of `graph` that `rules` read for `variants`, renumbered."""
    records = {name: graph[name] for name in rules.entities | {"Variant", "Gene", "Colocalization"}}
    if not rules.proxy_entities:
        # A colocalization may be recorded on any allele of its signal.
        is_selected = pl.col("variant").is_in(variants.implode())
        records = {
            name: frame.filter(is_selected)
            if "variant" in frame.columns and name != "Colocalization"
            else frame
            for name, frame in records.items()
        }
    if "RegulatoryFeature" in records:
        records["RegulatoryFeature"] = add_relative_scores(records["RegulatoryFeature"])
    records["Proximity"] = build_proximity_records(graph, variants)
    return Graph.from_records(
        records, graph.lookups, catalogue=graph.catalogue, assembly=graph.assembly
    )


def add_relative_scores(features: pl.DataFrame) -> pl.DataFrame:
    """Set `relative_score` on the gene links of a `RegulatoryFeature` frame.

    Sources score links on different scales. Without scores, an allele's targets share 1 equally.
    """
    gene, key = pl.col("gene"), ("variant", "source")
    score = pl.when(gene.is_not_null()).then(pl.col("score").abs())
    ratio = (score / score.max().over(key)).fill_nan(0)
    equal_share = 1 / gene.drop_nulls().n_unique().over(key)
    return features.with_columns(
        relative_score=pl.when(gene.is_not_null()).then(pl.coalesce(ratio, equal_share))
    )
