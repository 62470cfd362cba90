"""Translation of the labelled gene sets into the records that gene rules read.

The sets summarize each credible set, so a locus becomes one allele with a posterior of 1. Where a
column gives the posterior of the alleles that have a link, that is the record's `join`.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from varweigh.mediator.study.association.gene_graph import add_relative_scores
from varweigh.mediator.study.association.proximity import add_distance_ranks
from varweigh.schema.entities import ENTITIES
from varweigh.schema.graph import Graph

GENE_SETS = (
    *("gene_ukb_noncoding", "gene_exome", "gene_curated"),
    *("gene_three_traits", "gene_open_targets"),
)
UKB_MAPS = (
    *("Cao2017-JEME", "Roadmap7EnhLiu2017", "Fishilevich2017", "RoadmapMergedLiu2017"),
    *("Whalen2016-TargetFinder", "ENCODE2012", "EnhancerAtlasGao2020", "PCHiC-Javierre2016"),
    *("Sheffield2013", "Granja2019-scATACRNApVal", "Granja2019", "eRNA-Andersson2014"),
)
FLAMES_MAPS = (
    *("ABC_EP", "HACER_CAGE", "HACER_PRO-seq_GRO-seq", "cicero", "Jung_HiC", "Javierre_HiC"),
    *("F5_ep", "GeneHancer", "RoadmapEpi", "EpiMap"),
)
CLPP_COLUMNS = ("CLPP_eQTLgen_max", "CLPP_GTEX_eQTL_max", "max_CLPP_eQTL_eQTLCatalog_max")
# The VEP columns are a posterior times a severity. These two severities are inferred from loci
# that have one variant.
MODIFIER_SEVERITY, MISSENSE_SEVERITY = 0.1, 0.6


@dataclass(frozen=True)
class GeneSet:
    candidates: pl.DataFrame
    """`locus gene chrom number`, where `number` identifies the locus in the graph."""
    alleles: pl.DataFrame
    graph: Graph


def scan_table(path: Path) -> pl.LazyFrame:
    return pl.scan_csv(path, separator="\t", null_values=["NA", "."], infer_schema=False)


def parse_number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64)


def read_features(directory: Path) -> pl.DataFrame:
    """Read only the columns that a user can obtain: no label and no peer's score."""
    genes = scan_table(directory / "genes.tsv.gz")
    if directory.name == "gene_ukb_noncoding":
        promoters = (
            scan_table(directory / "credible_sets.tsv.gz")
            .group_by("locus", gene="PromoterVariantGene")
            .agg(promoter=parse_number("pip").sum())
        )
        genes = genes.join(promoters, on=["locus", "gene"], how="left")
        features = {
            "distance": parse_number("GeneBodyDistanceToBestSNP"),
            "tss_distance": parse_number("PromoterDistanceToBestSNP"),
            "promoter": pl.col("promoter"),
            "map:ABC": parse_number("MaxABC"),
        } | {
            f"map:{name}": pl.col(f"GeneList.Prediction.{name}.Max").str.to_lowercase() == "true"
            for name in UKB_MAPS
        }
    elif directory.name == "gene_open_targets":
        features = {
            "distance": parse_number("body_distance"),
            "tss_distance": parse_number("tss_distance"),
        }
    else:
        features = build_flames_features()
    rows = genes.select("locus", "gene", pl.col("chrom").str.strip_prefix("chr"), **features)
    # Of the genes that share a symbol, the nearest represents it.
    rows = rows.collect().sort("locus", "gene", "distance", "tss_distance", nulls_last=True)
    return rows.unique(["locus", "gene"], keep="first", maintain_order=True)


def build_flames_features() -> dict[str, pl.Expr]:
    distance, length = parse_number("distance"), parse_number("end") - parse_number("start")
    # In these sets `TSS_distance` is measured to `end` on both strands.
    end_distance = parse_number("TSS_distance")
    tss_distance = (
        pl.when(parse_number("strand") < 0)
        .then(end_distance)
        .when((distance == end_distance) & (distance > 0))
        .then(end_distance + length)
        .otherwise((length - end_distance).abs())
    )
    best_term = parse_number("VEP_max")
    exceeds_modifier = best_term > 1.001 * MODIFIER_SEVERITY * parse_number("Highest_PIP")
    return {
        "distance": distance,
        "tss_distance": tss_distance,
        "coding": pl.when(exceeds_modifier).then(best_term / MISSENSE_SEVERITY),
        "promoter": parse_number("Promoter_sum"),
        "clpp": pl.max_horizontal(map(parse_number, CLPP_COLUMNS)),
    } | {f"map:{name}": parse_number(f"{name}_sum") for name in FLAMES_MAPS}


def load_gene_set(directory: Path) -> GeneSet:
    number = pl.col("locus").rank("dense").cast(pl.Int64)
    rows = read_features(directory).with_columns(
        number=number, variant=pl.format("1:{}:A:G", number)
    )
    alleles = rows.select("variant", locus="number", weight=1.0).unique().sort("locus")

    def select_links(column: str, **fields: object) -> pl.DataFrame:
        value = pl.col(column).cast(pl.Float64) if column in rows.columns else pl.lit(0.0)
        links = rows.with_columns(join=value.clip(0, 1)).filter(pl.col("join") > 0)
        constants = (pl.lit(constant).alias(name) for name, constant in fields.items())
        return links.select("variant", "gene", "join", locus="number").with_columns(*constants)

    distances = rows.drop_nulls("distance").select(
        "variant", "gene", "distance", "tss_distance", biotype=pl.lit(None, pl.String)
    )
    enhancers = [
        rows.select("variant", "gene", score=pl.col(name).cast(pl.Float64), source=pl.lit(name))
        .filter(pl.col("score") > 0)
        .with_columns(kind=pl.lit("enhancer"), join=1.0)
        for name in rows.columns
        if name.startswith("map:")
    ]
    promoters = select_links("promoter", kind="promoter", source="promoter", score=1.0)
    records = {
        "Variant": alleles.select(id="variant"),
        "Gene": rows.select(id="gene").unique(),
        "Proximity": add_distance_ranks(distances),
        "Consequence": select_links("coding", term="missense_variant"),
        "Colocalization": select_links("clpp", method="clpp").rename({"join": "probability"}),
        "RegulatoryFeature": add_relative_scores(
            pl.concat([promoters, *enhancers], how="diagonal")
        ),
    }
    graph = Graph.from_records(
        {name: frame.with_columns(belief=ENTITIES[name].prior) for name, frame in records.items()}
    )
    return GeneSet(rows.select("locus", "gene", "chrom", "number"), alleles, graph)


def read_labels(directory: Path) -> pl.DataFrame:
    """Return `locus gene label is_evaluated`. Sets with peers are evaluated on the peers' rows."""
    genes = scan_table(directory / "genes.tsv.gz")
    has_peers = directory.name in ("gene_exome", "gene_curated")
    is_evaluated = parse_number("in_peer_table") == 1 if has_peers else pl.lit(True)
    rows = genes.select("locus", "gene", label=parse_number("label"), is_evaluated=is_evaluated)
    return rows.group_by("locus", "gene").max().collect()
