"""A synthetic genome for benchmarks, built from varied copies (tiles) of a real megabase.

No two tiles are equal: each has its own substitutions, intron lengths, SNV positions, alleles,
frequencies and peak boundaries. Exon structure, repeats and indels are those of the real slice.
"""

from contextlib import ExitStack

import numpy as np
import polars as pl
import pysam
from processes import SLICE_END, SLICE_START, format_vcf_rows

from varweigh.io.bgzf import open_bgzf_writer

CONTIG_COUNT = 22
ALLELES_PER_TILE = 1500
SCATTERED_STEP = 40
SUBSTITUTION_RATE = 0.01
INSERTIONS_PER_TILE = 200
MAX_INSERTION_LENGTH = 100
MAX_SNV_SHIFT = 100
POPULATION_FIELDS = ["AF", "AFR_AF", "AMR_AF", "EAS_AF", "EUR_AF", "SAS_AF"]
BASES = np.frombuffer(b"ACGT", np.uint8)
GTF_COLUMNS = ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
VCF_COLUMNS = ["chrom", "pos", "id", "ref", "alt", "qual", "filter", "info"]
VCF_HEADER = "".join(
    [
        "##fileformat=VCFv4.2\n##reference=GRCh37\n",
        *(f"##contig=<ID={index + 1}>\n" for index in range(CONTIG_COUNT)),
        *(f'##INFO=<ID={n},Number=A,Type=Float,Description="">\n' for n in POPULATION_FIELDS),
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n",
    ]
)
HEADERS = {
    "genes.gtf.gz": "",
    "genes.gff3": "##gff-version 3\n",
    "known.vcf.gz": VCF_HEADER,
    "dense.vcf.gz": VCF_HEADER,
    "scores.tsv.gz": "#chrom\tpos\tref\talt\tphred\n",
    "peaks.bed.gz": "",
    "input.vcf.gz": VCF_HEADER,
    "scattered.vcf.gz": VCF_HEADER,
}
CONFIG = """assembly = "GRCh37"
genome = "genome.fa.gz"

[sources]
genes = {{ kind = "gene-models", path = "{genes}" }}
known = {{ kind = "sites", path = "{sites}" }}
dnase = {{ kind = "bed", path = "peaks.bed.gz", constants.kind = "open_chromatin" }}
"""
SCORE_CONFIG = """
[sources.scores]
kind = "table"
path = "scores.tsv.gz"
columns = { chrom = "chrom", pos = "pos", ref = "ref", alt = "alt" }
scores = { cadd = "phred" }
"""
_START, _END, _TYPE = pl.col("start"), pl.col("end"), pl.col("type")
_IS_SNV = pl.col("ref").str.len_bytes() + pl.col("alt").str.len_bytes() == 2


class Template:
    """The real slice, with positions that start at 1."""

    def __init__(self, directory):
        with pysam.FastaFile(str(directory / "genome.fa.gz")) as genome:
            text = genome.fetch("22", SLICE_START, SLICE_END).upper()
        self.bases = np.frombuffer(text.encode(), np.uint8)
        self.genes = _read_table(directory / "genes.ensembl75.gtf.gz", GTF_COLUMNS, "start", "end")
        self.known = _read_table(directory / "known_variants.vcf.gz", VCF_COLUMNS, "pos")
        self.peaks = _read_table(
            directory / "dnase_peaks.k562.bed.gz", ["chrom", "start", "end"], "start", "end"
        )
        # Indels stay left-aligned, and start and stop codons intact.
        indels = self.known.filter(~_IS_SNV).select(
            start=pl.col("pos") - 2, end=pl.col("pos") + pl.col("ref").str.len_bytes() + 50
        )
        is_mutable = (self.bases != ord("N")) & ~self._mask(indels)
        codons, exons = (self.genes.filter(_TYPE.str.ends_with(n)) for n in ("codon", "exon"))
        self.substitution_sites = np.flatnonzero(is_mutable & ~self._mask(codons))
        self.insertion_sites = np.flatnonzero(is_mutable & ~self._mask(exons, 30))

    def _mask(self, intervals, margin=0):
        mask = np.zeros(len(self.bases), bool)
        for start, end in intervals["start", "end"].iter_rows():
            mask[max(start - 1 - margin, 0) : end + margin] = True
        return mask


def _read_table(path, columns, *position_columns):
    rows = pl.read_csv(
        path, separator="\t", comment_prefix="#", has_header=False, infer_schema=False,
        quote_char=None,
    )  # fmt: skip
    rows = rows.select(pl.nth(index).alias(name) for index, name in enumerate(columns))
    return rows.with_columns(pl.col(position_columns).cast(pl.Int64) - SLICE_START)


def generate_tile(template, index, chrom, offset):
    """Return the bases of tile `index`, and its rows of each file, `offset` bases into `chrom`."""
    random = np.random.default_rng(index)
    bases = template.bases.copy()
    sites = random.choice(template.substitution_sites, int(SUBSTITUTION_RATE * len(bases)))
    bases[sites] = random.choice(BASES, len(sites))
    sites = np.sort(random.choice(template.insertion_sites, INSERTIONS_PER_TILE))
    sites = sites.repeat(random.integers(MAX_INSERTION_LENGTH, size=len(sites)))
    bases = np.insert(bases, sites, random.choice(BASES, len(sites)))

    def move_rows(rows, *names):
        positions = (rows[n] + sites.searchsorted(rows[n].to_numpy()) + offset for n in names)
        return rows.with_columns(*positions, chrom=pl.lit(chrom))

    def generate_snvs(positions):
        positions = np.unique(positions.clip(offset + 1, offset + len(bases)))
        positions = positions[bases[positions - offset - 1] != ord("N")]
        codes = BASES.searchsorted(bases[positions - offset - 1])
        letters = pl.Series(list("ACGT"))
        alts = letters[(codes + random.integers(1, 4, len(codes))) % 4]
        return pl.DataFrame({"chrom": chrom, "pos": positions, "ref": letters[codes], "alt": alts})

    original = move_rows(template.known, "pos")
    positions = original.filter(_IS_SNV)["pos"].to_numpy()
    snvs = generate_snvs(positions + random.integers(-MAX_SNV_SHIFT, MAX_SNV_SHIFT, len(positions)))
    known = pl.concat([snvs, original.filter(~_IS_SNV).select(snvs.columns)]).sort("pos", "alt")
    known = known.with_columns(id=pl.format("rs{}", pl.int_range(pl.len()) + 10_000 * (index + 1)))
    novel = generate_snvs(offset + random.integers(len(bases), size=ALLELES_PER_TILE // 9))
    novel = novel.join(known, on="pos", how="anti", maintain_order="left")
    sampled = known.drop("id").sample(ALLELES_PER_TILE - novel.height, seed=index)
    alleles = pl.concat([sampled, novel]).sort("pos", "alt")
    dense = pl.concat([known, novel.with_columns(id=pl.lit("."))]).sort("pos", "alt")
    has_frequency = random.random(known.height) < (template.known["info"] != ".").mean()
    known_info = pl.when(pl.lit(pl.Series(has_frequency))).then(_generate_info(known, random))
    genes = _rename_features(move_rows(template.genes, "start", "end"), index)
    peaks = move_rows(template.peaks, "start", "end").with_columns(
        pl.col("start", "end") + pl.Series(random.integers(200, size=template.peaks.height))
    )
    return bases, {
        "genes.gtf.gz": genes,
        "genes.gff3": _convert_to_gff3(genes),
        "known.vcf.gz": format_vcf_rows(known, id="id", info=known_info.fill_null(".")),
        "dense.vcf.gz": format_vcf_rows(dense, id="id", info=_generate_info(dense, random)),
        "scores.tsv.gz": _generate_scores(dense, random),
        "peaks.bed.gz": peaks.sort("start"),
        "input.vcf.gz": format_vcf_rows(alleles),
        "scattered.vcf.gz": format_vcf_rows(alleles.gather_every(SCATTERED_STEP)),
    }


def _generate_info(alleles, random):
    overall = random.beta(0.5, 1.5, alleles.height)
    fields = (
        f"{name}=" + pl.lit(pl.Series(values.clip(0.0002, 1).round(4))).cast(pl.String)
        for name in POPULATION_FIELDS
        for values in [overall * random.uniform(0.5, 1.5, len(overall))]
    )
    return pl.concat_str(fields, separator=";")


def _generate_scores(alleles, random):
    """Return a score for each indel, and for all three SNVs at each SNV's position."""
    snvs = alleles.filter(_IS_SNV).select("chrom", "pos", "ref", alt=list("ACGT")).explode("alt")
    rows = pl.concat([snvs, alleles.filter(~_IS_SNV).select(snvs.columns)])
    rows = rows.filter(pl.col("ref") != pl.col("alt")).sort("pos", "alt")
    return rows.with_columns(phred=(-10 * np.log10(1 - random.random(rows.height))).round(3))


def _rename_features(genes, index):
    attributes = pl.col("attributes").str.replace_all(r'"(ENS[GTEP])000', f'"${{1}}{index:03}')
    return genes.with_columns(attributes.str.replace(r'(gene_name "[^"]+)', f"${{1}}-T{index}"))


def _convert_to_gff3(genes):
    """Return Ensembl-style GFF3 rows for `bcftools csq`, with stop codons merged into the CDS."""

    def extract_attribute(name):
        return pl.col("attributes").str.extract(f'{name} "([^"]+)')

    rows = genes.with_columns(gene=extract_attribute("gene_id"))
    rows = rows.with_columns(transcript=extract_attribute("transcript_id"))
    is_stop, is_forward = _TYPE == "stop_codon", pl.col("strand") == "+"
    stop_start, stop_end = (c.filter(is_stop).first().over("transcript") for c in (_START, _END))
    is_cds = _TYPE == "CDS"
    rows = rows.with_columns(
        start=pl.when(is_cds, stop_end + 1 == _START).then(stop_start).otherwise(_START),
        end=pl.when(is_cds, stop_start - 1 == _END).then(stop_end).otherwise(_END),
    )
    is_left = _START.filter(is_cds).min().over("transcript") > _START
    utr = pl.when(is_left == is_forward).then(pl.lit("five")).otherwise(pl.lit("three"))
    gene = pl.format(
        "ID=gene:{};Name={};biotype={}", "gene", extract_attribute("gene_name"), "source"
    )
    transcript = pl.format(
        "ID=transcript:{};Parent=gene:{};biotype={}", "transcript", "gene", "source"
    )
    rows = rows.filter(~_TYPE.str.ends_with("codon")).with_columns(
        type=pl.when(_TYPE == "UTR").then(utr + "_prime_UTR").otherwise(_TYPE),
        attributes=pl.when(_TYPE == "gene")
        .then(gene)
        .when(_TYPE == "transcript")
        .then(transcript)
        .otherwise("Parent=transcript:" + pl.col("transcript")),
    )
    return rows.select(GTF_COLUMNS)


def write_workload(slice_directory, directory, tile_count):
    """Write the reference files, the inputs and the configurations to `directory`."""
    template = Template(slice_directory)
    with ExitStack() as stack:

        def open_output(name, header=""):
            stream = stack.enter_context((directory / name).open("wb"))
            if name.endswith(".gz"):
                stream = stack.enter_context(open_bgzf_writer(stream))
            stream.write(header.encode())
            return stream

        fasta = open_output("genome.fa.gz")
        streams = {name: open_output(name, header) for name, header in HEADERS.items()}
        contig_tiles = np.array_split(np.arange(tile_count), min(CONTIG_COUNT, tile_count))
        for number, indexes in enumerate(contig_tiles, 1):
            contig = bytearray()
            for index in indexes.tolist():
                bases, tables = generate_tile(template, index, str(number), len(contig))
                contig += bases.tobytes()
                for name, rows in tables.items():
                    text = rows.write_csv(separator="\t", include_header=False, quote_style="never")
                    streams[name].write(text.encode())
            lines = (contig[start : start + 60] for start in range(0, len(contig), 60))
            fasta.write(b">%d\n%s\n" % (number, b"\n".join(lines)))
    _index_files(directory)
    (directory / "unindexed.gtf.gz").hardlink_to(directory / "genes.gtf.gz")
    for name, genes, sites, extra in (
        ("dense", "genes.gtf.gz", "dense.vcf.gz", SCORE_CONFIG),
        ("unindexed", "unindexed.gtf.gz", "known.vcf.gz", ""),
        ("standard", "genes.gtf.gz", "known.vcf.gz", ""),
    ):
        (directory / f"{name}.toml").write_text(CONFIG.format(genes=genes, sites=sites) + extra)


def _index_files(directory):
    pysam.faidx(str(directory / "genome.fa.gz"))
    pysam.tabix_index(str(directory / "scores.tsv.gz"), seq_col=0, start_col=1, end_col=1)
    for preset, pattern in (("vcf", "*.vcf.gz"), ("gff", "*.gtf.gz"), ("bed", "*.bed.gz")):
        for path in directory.glob(pattern):
            pysam.tabix_index(str(path), preset=preset)
