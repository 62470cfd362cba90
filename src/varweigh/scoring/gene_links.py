"""Gene scores: the reliability of the paths signal -> allele -> link -> gene.

The alleles of a signal are mutually exclusive, so their terms add. The links from one allele to
one gene are parallel.
"""

from functools import reduce

import polars as pl

from varweigh.schema.derivation import Derivation, ScoringScheme
from varweigh.schema.graph import Graph
from varweigh.schema.supporting_records import SupportingRecords
from varweigh.scoring.context import Context
from varweigh.scoring.evidence import ODDS_PER_POINT

LINK_RELATION = "link"
"""The relation whose `gene` argument is the target of an allele rule's strength."""
_PATH_KEY = ("locus", "gene", "variant")
_MAX_POINTS = 200
"""A larger sum of gene points could overflow the odds."""
_effect = pl.col("effect")


def build_links(graph: Graph, derivation: Derivation, context: Context) -> pl.DataFrame:
    """Return the findings that link an allele to a gene, with `gene relevance origin effect`."""
    if LINK_RELATION not in derivation.relations:
        targets = derivation.facts.clear().with_columns(gene=pl.lit(None, pl.String))
    else:
        genes = derivation.relations[LINK_RELATION].select("node", "gene").drop_nulls()
        targets = derivation.facts.join(genes, on="node")
    # A firing's fact and finding share its premises.
    firing = pl.col("premises").hash().alias("firing")
    links = derivation.findings.with_columns(firing).join(
        targets.select("rule", "gene", firing, variant="subject"), on=["variant", "rule", "firing"]
    )
    return _add_effects(links.drop("firing"), graph, context)


def build_gene_findings(graph: Graph, derivation: Derivation, context: Context) -> pl.DataFrame:
    """Return the findings whose subject is a gene, with `gene relevance origin effect counted`."""
    findings = derivation.findings.join(graph["Gene"], left_on="variant", right_on="id", how="semi")
    findings = _add_effects(findings.rename({"variant": "gene"}), graph, context)
    # A line counts its findings for and against a gene separately.
    findings = findings.with_columns(is_positive=_effect > 0)
    return mark_counted(findings, derivation.scheme, ("gene", "is_positive"))


def _add_effects(findings: pl.DataFrame, graph: Graph, context: Context) -> pl.DataFrame:
    """Add `effect`, which is strength * reliability * relevance, its `origin`, and `preference`.

    Of equal findings, the one with the lowest `preference` is counted.
    """
    origin = pl.coalesce(pl.col("origins").list.min(), "upstream", "source")
    origins = [
        records.select("node", origin=origin)
        for records in graph.records.values()
        if "origins" in records.columns
    ]
    relevances = context.compute_weights(graph).select(
        "node", relevance=pl.col("relevance") * pl.col("is_retained")
    )
    preferences = SupportingRecords(findings).compute_preferences(graph)
    findings = findings.with_columns(preference=preferences).with_row_index()
    summaries = (
        findings.select("index", node="records")
        .explode("node")
        .join(relevances, on="node", how="left")
        .join(pl.concat([pl.DataFrame(schema=_ORIGIN_SCHEMA), *origins]), on="node", how="left")
        .group_by("index")
        .agg(pl.min("relevance", "origin"))
        .with_columns(pl.col("relevance").fill_null(1.0))
    )
    effect = pl.col("strength") * pl.col("reliability") * pl.col("relevance")
    return findings.join(summaries, on="index").drop("index").with_columns(effect=effect)


_ORIGIN_SCHEMA = pl.Schema({"node": pl.Int64, "origin": pl.String})


def mark_counted(
    findings: pl.DataFrame, scheme: ScoringScheme, key: tuple[str, ...] = _PATH_KEY
) -> pl.DataFrame:
    """Add `counted`: within `key`, each line counts the strongest finding of its best origins."""
    limits = {line.name: line.studies or 1 for line in scheme.lines}
    limit = pl.col("line").replace_strict(limits, default=1, return_dtype=pl.Int64)
    counted = pl.col("counted")
    findings = findings.with_columns(counted=_effect != 0)
    # Most findings are alone on their line, and need no sort. A hash collision costs only time.
    hashes = (pl.col(name).hash(seed) for seed, name in enumerate((*key, "line")))
    shares_line = findings.select(reduce(pl.Expr.xor, hashes).is_duplicated()).to_series()
    ranked = (
        findings.filter(shares_line)
        .sort(-_effect.abs(), "rule", "origin", "value", "preference")
        .with_columns(counted & pl.struct(*key, "line", "origin").is_first_distinct())
        .with_columns(counted & (counted.cum_sum().over(*key, "line") <= limit))
    )
    return pl.concat([findings.filter(~shares_line), ranked])


def compute_path_reliabilities(links: pl.DataFrame) -> pl.DataFrame:
    """Return `locus gene variant weight link_reliability` from the counted `links`.

    `weight` is the probability that `variant` is the causal allele of `locus`.
    """
    return (
        links.filter("counted")
        .group_by(_PATH_KEY)
        .agg(pl.first("weight"), link_reliability=1 - (1 - _effect).log().sum().exp())
    )


def score_genes(paths: pl.DataFrame, gene_findings: pl.DataFrame) -> pl.DataFrame:
    """Return `locus gene reliability points score probability`, best first within each locus.

    `paths` is the output of `compute_path_reliabilities`. `probability` is conditional on the
    signal acting through exactly one of the listed genes.
    """
    points = gene_findings.filter("counted").group_by("gene").agg(points=_effect.sum())
    score = pl.col("reliability") * ODDS_PER_POINT ** pl.col("points")
    return (
        paths.group_by("locus", "gene")
        .agg(reliability=(pl.col("weight") * pl.col("link_reliability")).sum())
        .filter(pl.col("reliability") > 0)
        .join(points, on="gene", how="left")
        .with_columns(pl.col("points").fill_null(0.0).clip(-_MAX_POINTS, _MAX_POINTS))
        # Rounded, because the order of summation varies between runs.
        .with_columns(score=score.round_sig_figs(8))
        .sort("locus", -pl.col("score"), "gene")
        .with_columns(
            probability=(pl.col("score") / pl.sum("score").over("locus")).round_sig_figs(8)
        )
    )
