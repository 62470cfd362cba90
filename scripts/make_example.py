"""Compute the tables of the bundled example from open data.

    python scripts/make_example.py DIRECTORY

DIRECTORY holds the GRCh37 files that src/varweigh/example/README.md lists. The tables are written
beside that README.
"""

import gzip
import sys
from pathlib import Path

import polars as pl

from varweigh.example import VARIANTS
from varweigh.genomics.intervals import filter_overlaps, merge_intervals
from varweigh.io import vcf
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.schema.identifiers import format_allele_id
from varweigh.wrappers.files.gene_models import GeneModelSource
from varweigh.wrappers.files.genotypes import GenotypeSource
from varweigh.wrappers.source import Environment, Request

LOCUS = pl.DataFrame({"key": "locus", "chrom": "22", "start": 20_740_001, "end": 20_850_200})
LEAD = "rs12628193"
MIN_R2 = 0.2
NEIGHBOUR_R2 = 0.5
QTL_P = 1e-3
POPULATIONS = {"ALL": "AF"} | {name: f"{name}_AF" for name in ("AFR", "AMR", "EAS", "EUR", "SAS")}


def query_source(kind, path, offer, keys, **options):
    environment = Environment(
        "GRCh37", genome=Genome(LocalResource(path.with_name("genome.fa.gz")))
    )
    source = kind("source", kind.settings_model(path=path), environment)
    capability = next(candidate for candidate in source.offers() if candidate.name == offer)
    return capability.ask(Request(keys, "GRCh37", frozenset(capability.gives), **options))


def read_known_alleles(directory):
    header, rows = vcf.read_vcf(LocalResource(directory / "known_variants.vcf.gz"))
    frequencies = (
        vcf.extract_info(key, header).cast(float).alias(p) for p, key in POPULATIONS.items()
    )
    rows = filter_overlaps(rows.with_columns(start="pos", end="pos"), LOCUS)
    return rows.select(
        "chrom", "pos", "ref", "alt", *frequencies, key=format_allele_id(), rsid="id"
    )


def build_frequency_table(directory, alleles):
    """Europeans are counted here, since the genotypes cover rarer alleles than the summary."""
    counted = query_source(
        GenotypeSource, directory / "1000g.eur489.bed", "frequency", alleles
    ).records["Frequency"]
    published = alleles.unpivot(
        list(POPULATIONS), index="key", variable_name="population", value_name="frequency"
    ).drop_nulls()
    counted = counted.join(published, on="key", how="anti").with_columns(population=pl.lit("EUR"))
    rows = pl.concat([published, counted.select(published.columns)])
    return rows.with_columns(pl.col("frequency").round(4))


def build_consequence_table(directory, alleles):
    """Each term once for each gene, on a major protein-coding transcript where there is one."""
    response = query_source(
        GeneModelSource, directory / "genes.ensembl75.gtf.gz", "consequences", alleles
    )
    rows = response.records["Consequence"].with_columns(pl.col("term").cast(pl.String))
    rows = rows.sort(
        pl.col("biotype") != "protein_coding", "minor_transcript", "distance", "transcript"
    )
    rows = rows.unique(["key", "gene", "term"], keep="first")
    return rows.select(
        "key",
        "gene",
        "term",
        "transcript",
        "biotype",
        "protein_change",
        "distance",
        "exon",
        "intron",
        "hgvs_c",
        "minor_transcript",
        "escapes_nmd",
        "protein_fraction_lost",
    )


def build_gene_table(directory):
    rows = query_source(
        GeneModelSource, directory / "genes.ensembl75.gtf.gz", "genes", LOCUS
    ).records["Gene"]
    inside = pl.col("start") >= LOCUS["start"], pl.col("end") <= LOCUS["end"]
    columns = ("id", "ensembl_id", "biotype", "chrom", "start", "end", "strand")
    return rows.filter(*inside).select(columns).rename({"id": "gene"})


def build_linkage_table(directory, alleles):
    """Each pair once. An allele with no proxy is paired with itself, to show it in the panel."""
    panel = directory / "1000g.eur358.phased.vcf.gz"
    response = query_source(GenotypeSource, panel, "ld", alleles, min_r2=MIN_R2)
    pairs = response.records["Linkage"].filter(pl.col("proxy").is_in(alleles["key"].implode()))
    unlinked = alleles.join(response.remarks, on="key", how="anti").join(
        pairs, on="key", how="anti"
    )
    unlinked = unlinked.select("key", proxy="key", r2=1.0)
    pairs = pairs.filter(pl.col("key") < pl.col("proxy")).select("key", "proxy", "r2")
    # Rounded down, so that no pair crosses a threshold that it did not reach.
    return pl.concat([pairs, unlinked]).with_columns((pl.col("r2") * 1000).floor() / 1000)


def build_eqtl_table(directory, alleles):
    """Every notable gene of each tested allele, and its best one in any case."""
    rows = pl.read_csv(directory / "eqtl.geuvadis_lcl.tsv.gz", separator="\t")
    rows = rows.with_columns(key=format_allele_id("#chrom")).join(alleles, on="key", how="semi")
    p = pl.col("p")
    return rows.filter((p < QTL_P) | (p == p.min().over("key"))).select(
        "key", "gene", neg_log_p=(0 - p.log10()).round(2), beta=pl.col("beta_alt").round(3)
    )


def build_element_table(directory):
    """Open chromatin with overlapping peaks merged, and the elements that ABC links to a gene."""

    def read_intervals(name):
        rows = pl.read_csv(directory / name, separator="\t").rename({"#chrom": "chrom"})
        chrom = pl.col("chrom").cast(pl.String).str.strip_prefix("chr")
        return filter_overlaps(rows.with_columns(chrom, pl.col("start") + 1), LOCUS)

    peaks = merge_intervals(read_intervals("dnase_peaks.k562.bed.gz")).with_columns(
        kind=pl.lit("open_chromatin")
    )
    links = read_intervals("abc_enhancer_gene.k562.bed.gz").select(
        *("chrom", "start", "end"),
        kind=pl.when(pl.col("class") == "promoter").then("class").otherwise(pl.lit("enhancer")),
        gene="target_gene",
        score=pl.col("abc_score").round(3),
    )
    return pl.concat([peaks, links], how="diagonal")


def select_proxy_rsids(alleles, pairs):
    lead = alleles.filter(rsid=LEAD)["key"].item()
    close = pairs.filter(
        pl.any_horizontal(pl.col("key", "proxy") == lead), pl.col("r2") >= NEIGHBOUR_R2
    )
    linked = alleles.filter(pl.col("key").is_in([*close["key"], *close["proxy"]]))
    return linked["rsid"].drop_nulls().unique(maintain_order=True)


def write_table(name, table):
    table = table.rename({"key": "variant"}, strict=False).sort(pl.all())
    text = table.write_csv(separator="\t").encode()
    packed = gzip.compress(text, mtime=0) if name.endswith(".gz") else text
    VARIANTS.with_name(name).write_bytes(packed)
    print(f"{name}: {table.height:,} rows, {len(packed):,} bytes")


def main(directory):
    alleles = read_known_alleles(directory)
    pairs = build_linkage_table(directory, alleles)
    write_table("alleles.tsv", alleles.select("key", "rsid"))
    write_table("consequences.tsv.gz", build_consequence_table(directory, alleles))
    write_table("frequencies.tsv.gz", build_frequency_table(directory, alleles))
    write_table("linkage.tsv.gz", pairs)
    write_table("eqtls.tsv", build_eqtl_table(directory, alleles))
    write_table("elements.tsv", build_element_table(directory))
    write_table("genes.tsv", build_gene_table(directory))
    title = f"# {LEAD} and the variants with r2 >= {NEIGHBOUR_R2} to it in Europeans"
    VARIANTS.write_text("\n".join([title, *select_proxy_rsids(alleles, pairs), ""]))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
