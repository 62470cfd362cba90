"""Agreement of the `gene-models` source with Ensembl VEP, and its speed.

    python benchmarks/consequences.py REFERENCE_DIRECTORY [--show N] [--snvs N]

The directory holds the reference slices, each with VEP's output under truth/. Alleles are
normalised first, as in a real run, so an indel that VEP saw elsewhere in a repeat may be classed
differently.
"""

import argparse
import random
import time
from pathlib import Path

import polars as pl

from varweigh.genomics.consequences.indel_shifting import shift_indels_right
from varweigh.genomics.normalization import normalize_alleles
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.io.vcf import extract_info, is_sequence, read_vcf
from varweigh.schema.identifiers import format_allele_id
from varweigh.schema.terms import TERMS
from varweigh.schema.text_columns import decode_text
from varweigh.wrappers.files.base import FileSourceSettings
from varweigh.wrappers.files.gene_models import GeneModelSource
from varweigh.wrappers.source import Environment, Request

CHR22, GTF = "grch37-chr22-20m", "genes.ensembl75.gtf.gz"
SETS = {
    "chr22 known": (CHR22, GTF, "vep.known_variants.vcf.gz"),
    "chr22 exome": (CHR22, GTF, "vep.exome_cohort.vcf.gz"),
    "chr22 designed edges": (CHR22, GTF, "vep.designed_edges.vcf.gz"),
    "chr1 ClinVar": ("grch37-chr1-1m", GTF, "vep.clinvar.vcf.gz"),
    "MT": ("mt-rcrs", "genes.ensembl107.gtf.gz", "vep.vcf.gz"),
}
PARTITION = 100_000


def open_source(directory: Path, genes: str) -> GeneModelSource:
    environment = Environment("GRCh37", genome=Genome(LocalResource(directory / "genome.fa.gz")))
    return GeneModelSource("genes", FileSourceSettings(path=directory / genes), environment)


def predict_consequences(source: GeneModelSource, keys: pl.DataFrame) -> pl.DataFrame:
    response = source.offers()[0].ask(Request(keys, "GRCh37", frozenset({"Consequence"})))
    return decode_text(response.records["Consequence"])


def compare_with_vep(reference: Path, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return VEP's and the predicted terms, by allele and by allele and transcript."""
    slice_name, genes, truth = SETS[name]
    source = open_source(reference / slice_name, genes)
    header, rows = read_vcf(LocalResource(reference / slice_name / "truth" / truth))
    fields = header.info["CSQ"]["Description"].split("Format: ")[1].split("|")
    rows = (
        rows.filter(is_sequence(pl.col("alt"))).with_columns(key=format_allele_id()).unique("key")
    )
    keys = normalize_alleles(rows, source.genome)
    is_snv = pl.col("ref").str.len_bytes() + pl.col("alt").str.len_bytes() == 2
    in_repeat = pl.int_range(pl.len()).is_in(
        shift_indels_right(keys, source.genome)["row"].cast(pl.Int64).implode()
    )
    kind = pl.when(is_snv).then(pl.lit("SNVs")).when(in_repeat).then(pl.lit("indels in repeats"))
    kinds = keys.select("key", kind=kind.otherwise(pl.lit("others")))

    def get_csq_field(name: str) -> pl.Expr:
        return pl.col("CSQ").str.split("|").list.get(fields.index(name)).replace("", None)

    vep_terms = (
        rows.select("key", "allele", extract_info("CSQ").str.split(","))
        .explode("CSQ")
        .filter(get_csq_field("ALLELE_NUM").cast(pl.Int64) == pl.col("allele"))
        .select(
            "key",
            transcript=get_csq_field("Feature"),
            term=get_csq_field("Consequence").str.split("&"),
            protein_change=get_csq_field("HGVSp").str.extract(":(.*)").str.replace("%3D", "="),
            exon=get_csq_field("EXON"),
            intron=get_csq_field("INTRON"),
            hgvs_c=get_csq_field("HGVSc").str.extract(":(.*)"),
            distance=get_csq_field("DISTANCE").cast(pl.Int64),
            alternative_term=pl.lit(None, pl.String),
        )
        .explode("term")
    )

    def join_summaries(by: list[str], *summaries: pl.Expr) -> pl.DataFrame:
        vep, predicted = (
            frame.group_by(by).agg(summaries)
            for frame in (vep_terms, predict_consequences(source, keys))
        )
        joined = vep.join(
            predicted, by, "full", suffix="_predicted", coalesce=True, nulls_equal=True
        )
        return joined.join(kinds, "key").sort(by)

    term = pl.col("term").cast(pl.Enum(TERMS))
    return join_summaries(["key"], term.min().cast(pl.String)), join_summaries(
        ["key", "transcript"],
        term.sort().cast(pl.String).str.join("&"),
        pl.first("protein_change", "distance", "hgvs_c"),
        term.min().cast(pl.String).alias("most_severe"),
        pl.col("alternative_term").cast(pl.String).max(),
        pl.concat_str(pl.col("exon", "intron").first().fill_null("-"), separator=" ").alias(
            "numbers"
        ),
    )


def is_concordant(column: str) -> pl.Expr:
    return pl.col(column).eq_missing(pl.col(f"{column}_predicted"))


def format_concordance(frame: pl.DataFrame, column: str) -> str:
    same = frame.filter(is_concordant(column)).height
    if not frame.height:
        return "-"
    # Rounded down, so that 100% means all.
    return f"{same:,} of {frame.height:,} ({1000 * same // frame.height / 10}%)"


def report_agreement(reference: Path, show: int) -> None:
    print(
        "| Set | Alleles | Most severe term | All terms on a transcript | Protein change "
        "| Exon and intron | HGVS c. |"
    )
    print("|---|---|---|---|---|---|---|")
    differences = []
    for name in SETS:
        alleles, pairs = compare_with_vep(reference, name)
        differences.append(
            pairs.filter(~is_concordant("term"), pl.col("kind") != "indels in repeats")
        )
        for kind in alleles["kind"].unique().sort():
            kind_alleles, kind_pairs = alleles.filter(kind=kind), pairs.filter(kind=kind)
            protein_pairs = kind_pairs.filter(pl.col("protein_change").is_not_null())
            shares = (
                format_concordance(kind_alleles, "term"),
                format_concordance(kind_pairs, "term"),
                format_concordance(protein_pairs, "protein_change"),
                format_concordance(kind_pairs.filter(pl.col("numbers") != "- -"), "numbers"),
                format_concordance(kind_pairs.drop_nulls("hgvs_c"), "hgvs_c"),
            )
            print(f"| {name} | {kind} | {' | '.join(shares)} |")
    kinds = pl.concat(differences).group_by("term", "term_predicted")
    counted = kinds.agg(pl.len(), pl.first("key", "transcript")).sort("len", "key", descending=True)
    for vep, predicted, count, key, transcript in counted.head(show).iter_rows():
        print(f"{count:4} VEP {vep}; varweigh {predicted}; e.g. {key[:40]} {transcript}")


def report_speed(reference: Path, count: int) -> None:
    source = open_source(reference / CHR22, GTF)
    rng = random.Random(1)
    positions = sorted(rng.choices(range(20_000_001, 20_509_000), k=count // 2))
    positions += sorted(rng.choices(range(20_610_000, 21_000_000), k=count - len(positions)))
    keys = pl.DataFrame({"chrom": "22", "pos": positions, "alt": rng.choices("ACGT", k=count)})
    keys = keys.with_columns(ref=source.genome.fetch_reference_bases(keys)).with_columns(
        key=format_allele_id()
    )
    wall, cpu = time.perf_counter(), time.process_time()
    rows = sum(
        predict_consequences(source, partition).height for partition in keys.iter_slices(PARTITION)
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{count:,} SNVs gave {rows:,} consequences in {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path)
    parser.add_argument("--show", type=int, default=0, help="list this many kinds of disagreement")
    parser.add_argument("--snvs", type=int, default=1_000_000, help="how many to time; 0 for none")
    arguments = parser.parse_args()
    report_agreement(arguments.reference, arguments.show)
    if arguments.snvs:
        report_speed(arguments.reference, arguments.snvs)
