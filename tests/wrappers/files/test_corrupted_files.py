"""Seeded fuzzing: a corrupted reference file yields a reply or a VarweighError."""

import random
import re

import polars as pl
import pytest
from support import synthetic_genome
from support.file_sources import get_reply, open_file_source

from varweigh.errors import VarweighError
from varweigh.io.chain import open_chain
from varweigh.io.resource import LocalResource

SEED_COUNT = 14
REPLACEMENT_TOKENS = [
    "",
    ".",
    "-1",
    "0",
    "1",
    "1300",
    "99999999999999",
    "9" * 30,
    "\t",
    "\n",
    "é",
    "+",
    "-",
]
REPLACEMENT_TOKENS += [
    "1030",
    "1210",
    "15100",
    ",",
    "|",
    "(",
    "&",
    "nan",
    '"',
    "exon",
    "CDS",
    "<DEL>",
    "ACGT",
]
ALLELES = [
    f"{c}:{pos}:{ref}:{alt[0]}" for c, pos, _, ref, alt, _ in synthetic_genome.VARIANTS.values()
]
ALLELES += ["1:1217:GT:G", "1:1010:AAT:A", "1:15244:G:GT"]
KEYS = {"allele": ALLELES, "rsid": ["rs3"], "region": ["1:1-2000"], "gene": ["alpha"]}

FORMAT = "Format: Allele|ALLELE_NUM|Consequence|SYMBOL|HGVSp|SIFT|AF|CLIN_SIG|MOTIF_NAME|PUBMED"
INFO = "AC=1,2;AN=9;FREQ=a:0.1,0.2,0.7;CLNSIG=Benign;CLNDN=x|y;GENEINFO=A:1;RS=3;"
INFO += "CSQ=T|1|missense_variant|A|P:p.Pro3Ser|tolerated(0.5)|0.1|benign|M|12;ANN=G|intron_variant"
VCF = synthetic_genome.format_vcf(
    [("1", 1016, "rs2", "T", "C", "."), ("1", 1017, "rs3", "C", "T,G", INFO)],
    "##fileDate=20240101",
    "##contig=<ID=1,length=30000>",
    synthetic_genome.format_info_line("CSQ", ".", "String", FORMAT),
)
CHAIN = "chain 9 1 5000 + 0 2000 1 30000 - 1000 2995 1\n1020 10 5\n970\n"


def corrupt_text(text, seed):
    rng, tokens = random.Random(seed), re.split(r"(\W)", text)
    # Odd seeds corrupt only the numbers.
    indexes = [i for i, token in enumerate(tokens) if (token.isdigit() if seed % 2 else token)]
    for index in rng.sample(indexes, 1 + len(indexes) // rng.choice([30, 200])):
        tokens[index] = rng.choice(REPLACEMENT_TOKENS)
    return "".join(tokens)


@pytest.mark.parametrize("kind", ["gene-models", "sites", "clinvar", "annotated-vcf", "chain"])
def test_corrupted_file_raises_only_varweigh_errors(tmp_path, kind):
    genome, path, success_count = (
        synthetic_genome.write_reference_files(tmp_path).genome,
        tmp_path / "corrupted",
        0,
    )
    for seed in range(SEED_COUNT):
        text = {"gene-models": synthetic_genome.format_gtf(), "chain": CHAIN}.get(kind, VCF)
        path.write_text(corrupt_text(text, seed))
        try:
            if kind == "chain":
                open_chain(LocalResource(path)).lift_alleles(
                    pl.DataFrame({"chrom": "1", "pos": 9, "ref": "A", "alt": "C"})
                )
            else:
                source = open_file_source(kind, path, genome)
                for offer in source.offers():
                    get_reply(source, offer.gives[0], *KEYS[offer.takes], takes=offer.takes)
                source.about()
            success_count += 1
        except VarweighError as error:
            assert str(path) in str(error)
    assert success_count
