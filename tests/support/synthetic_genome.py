"""A small synthetic genome with genes and variants.

Contig 1 has 30,000 bases:

    ALPHA  + strand  exons 1001-1040, 1101-1140, 1201-1260; coding from 1011 to 1220
    BETA   - strand  the mirror image of ALPHA, 15001-15260 (position p there is 16261 - p)
    LINC1  + strand  a lincRNA, exons 8001-8100 and 8201-8300
    a repeat, T(CA)x6G, at 500-513; unknown bases at 29001-30000
"""

import random
from pathlib import Path
from types import SimpleNamespace

CODING = (
    "ATGGCTCCATGGAAACGTGAACTGTTCGAC",  # Met Ala Pro Trp Lys Arg Glu Leu Phe Asp
    "CAGTACGGTTCAATCAACCATGTTACCTGCGCAGCAGCAG",  # Gln Tyr Gly Ser Ile Asn His Val Thr Cys Ala x3
    "AACTTAGAGGATCCAAGTAA",  # Glu Leu Arg Gly Ser Lys Ter
)
EXONS = ((1001, 1040), (1101, 1140), (1201, 1260))
CDS = ((1011, 1040, 0), (1101, 1140, 0), (1201, 1217, 2))

# name: (chrom, pos, rsid, ref, alt, INFO)
VARIANTS = {
    "repeat": ("1", 500, "rs1", "TCA", "T", "AF=0.3;EUR_AF=0.25"),
    "synonymous": ("1", 1016, "rs2", "T", "C", "AF=0.4;EUR_AF=0.5"),  # p.Ala2=
    "missense": ("1", 1017, "rs3", "C", "T,G", "AF=0.01,0.002;EUR_AF=0.02,0"),  # p.Pro3Ser, Ala
    "stop_gained": ("1", 1022, "rs4", "G", "A", "AF=0.0001;EUR_AF=0.0002"),  # p.Trp4Ter
    "splice_donor": ("1", 1041, "rs5", "G", "A", "."),  # no frequency
    "intron": ("1", 1070, "rs6", "A", "G", "AF=0.98;EUR_AF=0.9"),
    "intergenic": ("1", 25000, "rs7", "A", "C", "AF=0.2;EUR_AF=0.2"),
}


def reverse_complement(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def _build_sequence():
    bases = random.Random(1).choices("ACGT", k=29000) + ["N"] * 1000
    segments = {500: "TCACACACACACAG", 1070: "A", 25000: "A", 1221: "GCTTGA"}
    segments |= {start: coding for (start, *_), coding in zip(CDS, CODING, strict=True)}
    segments |= {1041: "GTAAGT", 1141: "GTAAGT", 1095: "TTTCAG", 1195: "TTTCAG"}
    for start, segment in segments.items():
        bases[start - 1 : start - 1 + len(segment)] = segment
    bases[15000:15260] = reverse_complement("".join(bases[1000:1260]))
    return "".join(bases)


SEQUENCE = _build_sequence()


def format_gtf(chrom="1"):
    coding = [("exon", *exon, ".") for exon in EXONS] + [("CDS", *segment) for segment in CDS]
    coding += [("stop_codon", 1218, 1220, 0), ("gene", 1001, 1260, ".")]
    coding += [("transcript", 1001, 1260, ".")]
    mirrored = [(kind, 16261 - end, 16261 - start, phase) for kind, start, end, phase in coding]
    linc = [(kind, 8001, 8300, ".") for kind in ("gene", "transcript")]
    linc += [("exon", 8001, 8100, "."), ("exon", 8201, 8300, ".")]
    rows = []
    for number, (name, biotype, strand, features) in enumerate(
        [
            ("ALPHA", "protein_coding", "+", coding),
            ("BETA", "protein_coding", "-", mirrored),
            ("LINC1", "lincRNA", "+", linc),
        ],
        start=1,
    ):
        for kind, start, end, phase in features:
            attributes = (
                f'gene_id "ENSG9{number:010}"; gene_name "{name}"; gene_biotype "{biotype}";'
            )
            if kind != "gene":
                attributes += f' transcript_id "ENST9{number:010}"; transcript_biotype "{biotype}";'
            rows.append((chrom, "synthetic", kind, start, end, ".", strand, phase, attributes))
    return "".join("\t".join(map(str, row)) + "\n" for row in sorted(rows, key=lambda r: r[3]))


def format_vcf(rows, *meta):
    """Format (chrom, pos, id, ref, alt, INFO) rows as a VCF, with the `##` lines in `meta`."""
    lines = ["##fileformat=VCFv4.2", *meta, "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"]
    lines += ["\t".join(map(str, (*row[:5], ".", ".", row[5]))) for row in rows]
    return "\n".join(lines) + "\n"


def format_info_line(name, number="A", kind="Float", description="Synthetic"):
    return f'##INFO=<ID={name},Number={number},Type={kind},Description="{description}">'


def compress_and_index(path, preset="vcf", **options):
    """Compress and index a sorted file, and return the compressed file's path."""
    import pysam

    return Path(pysam.tabix_index(str(path), preset=preset, force=True, **options))


def write_reference_files(directory):
    """Write the files, and return their paths as `.genome`, `.genes`, `.sites` and `.config`."""
    texts = {
        "genome": ("genome.fa", f">1\n{SEQUENCE}\n"),
        "genes": ("genes.gtf", format_gtf()),
        "sites": (
            "sites.vcf",
            format_vcf(VARIANTS.values(), format_info_line("AF"), format_info_line("EUR_AF")),
        ),
        "config": (
            "varweigh.toml",
            'assembly = "GRCh38"\ngenome = "genome.fa"\n\n'
            '[sources.genes]\nkind = "gene-models"\npath = "genes.gtf"\n\n'
            '[sources.known]\nkind = "sites"\npath = "sites.vcf"\n',
        ),
    }
    for name, text in texts.values():
        Path(directory, name).write_text(text)
    return SimpleNamespace(**{key: Path(directory, name) for key, (name, _) in texts.items()})
