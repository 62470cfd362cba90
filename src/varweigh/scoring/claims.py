"""Alignment of interaction and pathway records to claims about gene pairs."""

from collections.abc import Collection

import polars as pl

from varweigh.errors import LimitError
from varweigh.schema.entities import CONTEXT_FIELDS
from varweigh.schema.graph import Graph
from varweigh.scoring.context import Context
from varweigh.scoring.overlap import REPORT_SCHEMA

MAX_PATHWAY_PAIRS = 2_000_000

# Assays that associate two genes without physical contact between their products.
_INDIRECT_ASSAY_PATTERN = (
    r"(?i)co.?expression|co.?locali[sz]|co.?occurrence|text.?mining|predict|interolog"
)
_PUBLICATION_PATTERN = r"^(pmid|doi|imex|study):"
_DETAIL_COLUMNS = ("pathway", *CONTEXT_FIELDS, "belief", "relevance", "realigned")


def align_reports(
    graph: Graph, genes: Collection[str], context: Context, *, partners: bool = False
) -> pl.DataFrame:
    """Return `REPORT_SCHEMA` rows for pairs of `genes`, with context, belief and relevance.

    With `partners`, an interaction needs only one of its genes in `genes`.
    """
    query_genes = pl.Series(list(genes), dtype=pl.String).implode()
    has_gene, has_partner = pl.col("gene").is_in(query_genes), pl.col("partner").is_in(query_genes)
    interactions = graph["Interaction"].filter(
        has_gene | has_partner if partners else has_gene & has_partner
    )
    frames = [
        _build_interaction_reports(_add_lineage_and_weight(interactions, graph, context)),
        _build_pathway_reports(
            _add_lineage_and_weight(graph["PathwayMembership"].filter(has_gene), graph, context)
        ),
    ]
    reports = pl.concat([pl.DataFrame(schema=REPORT_SCHEMA), *frames], how="diagonal_relaxed")
    return reports.select(*REPORT_SCHEMA, *_DETAIL_COLUMNS).unique()


def _add_lineage_and_weight(records: pl.DataFrame, graph: Graph, context: Context) -> pl.DataFrame:
    reporters = pl.when(pl.col("reporters") != "").then("reporters").otherwise("source")
    lineages = {name: (about.upstream, *about.imports) for name, about in graph.sources.items()}
    imports = {
        names: sorted({up for name in names.split(",") for up in lineages.get(name, ()) if up})
        for names in records.select(reporters).to_series().unique()
    }
    imported = pl.DataFrame(
        list(imports.items()),
        {"reporters": pl.String, "imports": REPORT_SCHEMA["imports"]},
        orient="row",
    )
    database = pl.coalesce("upstream", "source")
    return (
        records.with_columns(context.compute_relevance(records), reporters)
        .join(imported, on="reporters")
        .with_columns(
            sources=pl.col("reporters").str.split(","),
            database=database,
            imports=pl.col("imports").list.set_difference(pl.concat_list(database)),
            belief=pl.col("belief") * pl.col("join"),
            weight=pl.col("belief") * pl.col("join") * pl.col("relevance"),
        )
    )


def _build_interaction_reports(records: pl.DataFrame) -> pl.DataFrame:
    indirect = (pl.col("kind") == "physical") & pl.col("assay").str.contains(
        _INDIRECT_ASSAY_PATTERN
    )
    swapped = (pl.col("kind") != "regulatory") & (pl.col("gene") > pl.col("partner"))
    origins = pl.col("origins")
    pmids = origins.list.filter(pl.element().str.starts_with("pmid:"))
    other = origins.list.filter(pl.element().str.contains(_PUBLICATION_PATTERN)).list.min()
    return records.with_columns(
        claim=pl.when(indirect).then(pl.lit("functional")).otherwise("kind"),
        realigned=indirect.fill_null(False),
        gene=pl.when(swapped).then("partner").otherwise("gene"),
        partner=pl.when(swapped).then("gene").otherwise("partner"),
        # Beside a PMID, a DOI or an IMEx id identifies the same publication.
        publication=pl.when(pmids.list.len() > 0).then(pmids).otherwise(pl.concat_list(other)),
        marks=origins,
    ).explode("publication")


def _build_pathway_reports(members: pl.DataFrame) -> pl.DataFrame:
    """Return one uncited `shared_pathway` report per pathway and pair of `members`.

    Pathways nest and overlap, and their publications are not about the pair, so all pathways that
    a database lists for two genes form one unit.
    """
    best = members.sort("weight", "species", "source").unique(("gene", "pathway"), keep="last")
    sizes = best["pathway"].value_counts()["count"].cast(pl.Int64)
    if (pairs := (sizes * (sizes - 1) // 2).sum()) > MAX_PATHWAY_PAIRS:
        raise LimitError(
            f"These genes share pathways in {pairs:,} ways; the limit is {MAX_PATHWAY_PAIRS:,}. "
            "Give fewer genes, or leave pathways out with --claim physical."
        )
    # A pair is as well supported as the weaker of its two memberships, which describes it.
    best = best.sort("weight", "gene").with_row_index("index")
    stronger = best.select("pathway", other="gene", other_index="index")
    return (
        best.join(stronger, on="pathway")
        .filter(pl.col("index") < pl.col("other_index"))
        .with_columns(
            claim=pl.lit("shared_pathway"),
            gene=pl.min_horizontal("gene", "other"),
            partner=pl.max_horizontal("gene", "other"),
            accession=pl.lit(None, pl.String),
            marks=pl.concat_list("pathway", pl.col("origins").fill_null([])),
            realigned=False,
        )
    )
