"""Random gene models with many similar transcripts, and random alleles on them."""

import random
from pathlib import Path

CONTIG_LENGTH = 40_000
BIOTYPES = ("protein_coding",) * 4 + ("nonsense_mediated_decay", "retained_intron", "pseudogene")
CONFIG = """assembly = "GRCh38"
genome = "genome.fa"
sources.genes = { kind = "gene-models", path = "genes.gtf" }
"""


def generate_sequence(generator):
    """Return bases with many short repeats, so that indels have several placements."""
    units = ("".join(generator.choices("ACGT", k=generator.randint(1, 3))) for _ in range(30_000))
    return "".join(unit * generator.choice((1, 1, 1, 4)) for unit in units)[:CONTIG_LENGTH]


def generate_exons(generator):
    position, exons = generator.randint(100, CONTIG_LENGTH - 12_000), []
    for _ in range(generator.randint(1, 7)):
        length = generator.choice((3, 20, 60, 150))
        exons.append((position, position + length - 1))
        position += length + generator.choice((2, 14, 40, 300, 1200))
    return exons


def generate_transcript(generator, gene_exons):
    """Return a biotype, and `kind start end` features on some of `gene_exons`."""
    exons = sorted(generator.sample(gene_exons, generator.randint(1, len(gene_exons))))
    features = [("transcript", exons[0][0], exons[-1][1]), *(("exon", *exon) for exon in exons)]
    if (biotype := generator.choice(BIOTYPES)) in BIOTYPES[:5]:
        low, high = exons[0][0] + generator.randint(0, 2), exons[-1][1] - generator.randint(0, 2)
        segments = ((max(start, low), min(end, high)) for start, end in exons)
        features += [("CDS", start, end) for start, end in segments if start <= end]
    return biotype, features


def generate_gtf_rows(generator, gene_number):
    gene_exons, strand = generate_exons(generator), generator.choice("+-")
    # Some genes share a symbol.
    gene = f'gene_id "ENSG9{gene_number:010}"; gene_name "SYN{gene_number % 6}";'
    for index, number in enumerate(generator.sample(range(99), 6)):
        biotype, features = generate_transcript(generator, gene_exons)
        tag = ' tag "Ensembl_canonical";' if index == 0 and gene_number % 2 else ""
        transcript = f'transcript_id "ENST9{gene_number:08}{number:02}";'
        attributes = f'{gene} {transcript} transcript_biotype "{biotype}";{tag}'
        for kind, start, end in features:
            phase = 0 if kind == "CDS" else "."
            yield "1", "synthetic", kind, start, end, ".", strand, phase, attributes


def generate_allele(generator, sequence, rows):
    """Return an allele id; half are near the start or the end of one of `rows`."""
    boundary = generator.choice(generator.choice(rows)[3:5]) + generator.randint(-20, 20)
    position = generator.choice((boundary, generator.randint(1, CONTIG_LENGTH - 500)))
    ref = sequence[position - 1 : position + generator.choice((0, 0, 0, 1, 3, 30, 400))]
    if len(ref) > 1:
        return f"1:{position}:{ref}:{ref[0]}"
    duplication = ref + sequence[position : position + generator.randint(1, 4)]
    return f"1:{position}:{ref}:{generator.choice([*'ACGT'.replace(ref, ''), duplication])}"


def write_random_genes(directory, seed, allele_count):
    """Write the reference files. Return the path of their configuration, and the alleles."""
    generator = random.Random(seed)
    sequence = generate_sequence(generator)
    rows = [row for number in range(8) for row in generate_gtf_rows(generator, number)]
    lines = ("\t".join(map(str, row)) + "\n" for row in sorted(rows, key=lambda row: row[3]))
    Path(directory, "genome.fa").write_text(f">1\n{sequence}\n")
    Path(directory, "genes.gtf").write_text("".join(lines))
    (config := Path(directory, "varweigh.toml")).write_text(CONFIG)
    return config, [generate_allele(generator, sequence, rows) for _ in range(allele_count)]
