import re
import runpy
from pathlib import Path

import polars as pl
import pytest
from support import synthetic_genome
from support.file_sources import get_reply, open_file_source, query_records

from varweigh.errors import SourceError
from varweigh.genomics.normalization import normalize_alleles
from varweigh.schema.identifiers import format_allele_id, parse_allele_id
from varweigh.wrappers.files import gene_model_loader

ALPHA = "ENST90000000001"
BASE = "-" + synthetic_genome.SEQUENCE  # indexed by 1-based position


def format_allele(pos, ref_length, alt):
    """Return the ID of the allele that replaces `ref_length` bases at `pos` with `alt`."""
    anchor = int(ref_length != len(alt))
    ref = BASE[pos - anchor : pos + ref_length]
    return f"1:{pos - anchor}:{ref}:{ref[:anchor]}{alt}"


def format_mirrored_allele(pos, ref_length, alt):
    return format_allele(
        16261 - (pos + ref_length - 1), ref_length, synthetic_genome.reverse_complement(alt)
    )


def left_align(keys, genome):
    """Normalize allele IDs, as the mediator does before it queries a source."""
    alleles = pl.DataFrame({"key": keys}).select(parse_allele_id(pl.col("key")))
    return normalize_alleles(alleles, genome).select(format_allele_id()).to_series().to_list()


def summarize_consequences(source, keys, *columns):
    records, _ = query_records(source, "Consequence", *dict.fromkeys(keys))
    term = pl.col("term").str.strip_suffix("_variant").sort().str.join(" ")
    rows = records.group_by("key").agg(term, *(pl.first(name) for name in columns))
    by_key = {key: tuple(rest) for key, *rest in rows.rows()}
    return [by_key[key] for key in keys]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return synthetic_genome.write_reference_files(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def genes(files):
    return open_file_source("gene-models", files.genes, files.genome)


CASES = {
    (1005, 1, "N"): ("5_prime_UTR", None),
    (1011, 1, "G"): ("start_lost", "p.Met1?"),
    (1011, 3, ""): ("inframe_deletion start_lost", "p.Met1?"),
    (1009, 4, ""): ("5_prime_UTR start_lost", "p.Met1?"),
    (1012, 0, "A"): ("start_retained", None),
    (1016, 1, "C"): ("synonymous", "p.Ala2="),
    (1017, 1, "T"): ("missense", "p.Pro3Ser"),
    (1016, 2, "AT"): ("missense", "p.Pro3Ser"),
    (1019, 2, "CC"): ("missense", "p.Trp4Arg"),
    (1022, 1, "A"): ("stop_gained", "p.Trp4Ter"),
    (1020, 3, ""): ("inframe_deletion", "p.Trp4del"),
    (1020, 0, "GGGTTT"): ("inframe_insertion", "p.Pro3_Trp4insGlyPhe"),
    (1020, 0, "TAA"): ("stop_gained", "p.Trp4Ter"),
    (1021, 0, "TTC"): ("protein_altering", "p.Trp4delinsPheArg"),
    (1026, 1, ""): ("frameshift", "p.Arg6ValfsTer?"),
    (1026, 0, "G"): ("frameshift", "p.Arg6AlafsTer2"),
    (1131, 3, ""): ("inframe_deletion splice_region", "p.Ala23del"),
    (1131, 0, "GCA"): ("inframe_insertion splice_region", "p.Ala23dup"),
    (1039, 1, "T"): ("missense splice_region", "p.Asp10Val"),
    (1041, 0, "T"): ("frameshift splice_region", "p.Gln11SerfsTer16"),
    (1041, 1, "A"): ("splice_donor", None),
    (1043, 1, "C"): ("intron splice_donor_region", None),
    (1045, 1, "A"): ("intron splice_donor_5th_base", None),
    (1048, 1, "N"): ("intron splice_region", None),
    (1070, 1, "G"): ("intron", None),
    (1084, 1, "N"): ("intron splice_polypyrimidine_tract", None),
    (1097, 1, "G"): ("intron splice_polypyrimidine_tract splice_region", None),
    (1100, 1, "C"): ("splice_acceptor", None),
    (1099, 4, ""): ("coding_sequence splice_acceptor", None),
    (1201, 1, "T"): ("missense splice_region", "p.Glu24Val"),
    (1218, 1, "C"): ("stop_lost", "p.Ter30GlnextTer2"),
    (1220, 1, "G"): ("stop_retained", "p.Ter30="),
    (1220, 2, ""): ("3_prime_UTR stop_lost", None),
    (1230, 1, "N"): ("3_prime_UTR", None),
    (990, 280, ""): ("transcript_ablation", None),
}


@pytest.mark.parametrize("format_key", [format_allele, format_mirrored_allele])
def test_consequence_terms_on_both_strands(genes, format_key):
    keys = left_align([format_key(*case) for case in CASES], genes.genome)
    records = summarize_consequences(genes, keys, "protein_change")
    assert dict(zip(CASES, records, strict=True)) == CASES


def test_flanking_intergenic_and_non_coding_consequences(genes):
    expected = {
        1000: ("upstream_gene", "ALPHA", 1),
        1261: ("downstream_gene", "ALPHA", 1),
        20260: ("upstream_gene", "BETA", 5000),
        20261: ("intergenic", "BETA", 5001),
        8050: ("non_coding_transcript_exon", "LINC1", None),
        8150: ("intron non_coding_transcript", "LINC1", None),
    }
    keys = [format_allele(pos, 1, "N") for pos in expected]
    assert summarize_consequences(genes, keys, "gene", "distance") == list(expected.values())


def test_allele_outside_file_extent_is_not_covered(genes):
    records, outcomes = query_records(genes, "Consequence", "1:9000000:A:C", "2:1017:C:T")
    assert records.is_empty()
    assert outcomes == {
        "1:9000000:A:C": ("not_covered", "outside the file, which spans 1:1001-15260"),
        "2:1017:C:T": ("not_covered", "the file has no contig 2"),
    }


def test_consequences_without_genome_use_position_only(files):
    cases = [(1017, 1, "T"), (1026, 1, ""), (1020, 3, ""), (1021, 0, "TTC"), (1041, 1, "A")]
    records = summarize_consequences(
        open_file_source("gene-models", files.genes),
        [format_allele(*c) for c in cases],
        "protein_change",
    )
    terms = [
        "coding_sequence",
        "frameshift",
        "inframe_deletion",
        "inframe_insertion",
        "splice_donor",
    ]
    assert records == [(term, None) for term in terms]


def test_genome_of_different_assembly_is_ignored(files, tmp_path):
    (path := tmp_path / "genes.gtf").write_text(
        "#!genome-build GRCh38.p14\n" + synthetic_genome.format_gtf()
    )
    source = open_file_source("gene-models", path, files.genome, query_assembly="GRCh37")
    assert {offer.assemblies for offer in source.offers()} == {("GRCh38",)}
    assert summarize_consequences(source, ["1:1017:C:T"]) == [("coding_sequence",)]


def test_mitochondrial_codon_table(tmp_path):
    (tmp_path / "mt.fa").write_text(f">chrM\n{synthetic_genome.SEQUENCE}\n")
    (tmp_path / "mt.gtf").write_text(synthetic_genome.format_gtf("M"))
    source = open_file_source("gene-models", tmp_path / "mt.gtf", tmp_path / "mt.fa")
    records = summarize_consequences(
        source, ["MT:1022:G:A", "MT:1024:A:G", "MT:1013:G:A"], "protein_change"
    )
    assert records == [
        ("synonymous", "p.Trp4="),
        ("stop_gained", "p.Lys5Ter"),
        ("start_retained", "p.Met1="),
    ]


def test_cds_start_nf_prevents_start_lost(files, tmp_path):
    (path := tmp_path / "genes.gtf").write_text(
        synthetic_genome.format_gtf().replace(";\n", '; tag "cds_start_NF";\n')
    )
    source = open_file_source("gene-models", path, files.genome)
    assert summarize_consequences(source, ["1:1011:A:G"], "protein_change") == [
        ("missense", "p.Met1Val")
    ]


def format_gff3(gene, transcript, parent, chrom="1"):
    rows = [("gene", 1001, 1260, ".", gene), ("mRNA", 1001, 1260, ".", transcript)]
    rows += [("exon", *exon, ".", parent) for exon in synthetic_genome.EXONS]
    rows += [
        ("CDS", start, 1220 if end == 1217 else end, p, parent)
        for start, end, p in synthetic_genome.CDS
    ]
    rows += [("region", 1, 30000, ".", "ID=region"), ("five_prime_UTR", 1001, 1010, ".", parent)]
    lines = (
        f"{chrom}\tx\t{t}\t{s}\t{e}\t.\t+\t{p}\t{attributes}\n" for t, s, e, p, attributes in rows
    )
    return "##gff-version 3\n" + "".join(lines) + "###\n"


def drop_features(text, *kinds):
    return "".join(line for line in text.splitlines(True) if line.split("\t")[2] not in kinds)


DIALECTS = {
    "ensembl 75": re.sub(
        r'synthetic(.*) transcript_biotype "(\w+)";', r"\2\1", synthetic_genome.format_gtf()
    ),
    "gencode": re.sub(r'(ENS\w+)"', r'\1.7"', synthetic_genome.format_gtf("chr1")).replace(
        "_biotype", "_type"
    ),
    "ucsc": drop_features(
        re.sub(r' \w+_biotype "\w+";', "", synthetic_genome.format_gtf("chr1")),
        "gene",
        "transcript",
    ),
    "coding parts only": drop_features(synthetic_genome.format_gtf(), "exon"),
    "windows": "\ufeff" + synthetic_genome.format_gtf().replace("\n", "\r\n\r\n"),
    "ensembl gff3": format_gff3(
        "ID=gene:ENSG90000000001;Name=ALPHA;biotype=protein_coding",
        f"ID=transcript:{ALPHA};Parent=gene:ENSG90000000001;Name=ALPHA-201;biotype=protein_coding",
        f"Parent=transcript:{ALPHA}",
    ),
    "refseq gff3": format_gff3(
        "ID=gene-ALPHA;Dbxref=GeneID:1;Name=ALPHA;gene=ALPHA;gene_biotype=protein_coding",
        f"ID=rna-1;Parent=gene-ALPHA;gene=ALPHA;transcript_id={ALPHA}",
        "ID=part;Parent=rna-1",
        "NC_000001.10",
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_gtf_and_gff3_dialects_agree(files, tmp_path, dialect):
    (path := tmp_path / "genes.txt").write_bytes(DIALECTS[dialect].encode())
    source = open_file_source("gene-models", path, files.genome)
    keys = ["1:1017:C:T", "1:1070:A:G", "1:1220:A:G"]
    assert summarize_consequences(
        source, keys, "protein_change", "gene", "transcript", "biotype"
    ) == [
        (*case, "ALPHA", ALPHA, "protein_coding")
        for case in (("missense", "p.Pro3Ser"), ("intron", None), ("stop_retained", "p.Ter30="))
    ]
    assert query_records(source, "Gene", "alpha", takes="gene")[0]["id"].to_list() == ["ALPHA"]


def test_consequence_reply_includes_genes_and_transcripts(genes):
    records = get_reply(genes, "Consequence", "1:1017:C:T").records
    assert records["Transcript"].select("id", "gene").rows() == [(ALPHA, "ALPHA")]
    gene = records["Gene"].select("id", "ensembl_id", "chrom", "start", "end", "strand")
    assert gene.rows() == [("ALPHA", "ENSG90000000001", "1", 1001, 1260, 1)]


def test_gene_lookup_by_name_and_region(genes):
    records, _ = query_records(genes, "Gene", "Beta", "ENSG90000000003.2", "NOSUCH", takes="gene")
    assert records.select("key", "id").rows() == [("Beta", "BETA"), ("ENSG90000000003.2", "LINC1")]
    records, outcomes = query_records(
        genes, "Gene", "1:1260-8001", "1:9000-9100", "7:1-9", takes="region"
    )
    assert records["id"].to_list() == ["ALPHA", "LINC1"]
    assert list(outcomes) == ["7:1-9"]


@pytest.mark.parametrize("compilation_factor", [0, 4], ids=["by region", "by contig"])
def test_large_indexed_file_is_not_scanned(files, genes, tmp_path, monkeypatch, compilation_factor):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", 0)
    monkeypatch.setattr(gene_model_loader, "_SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(gene_model_loader, "MAX_COMPILATION_FACTOR", compilation_factor)
    (path := tmp_path / "genes.gtf").write_text(synthetic_genome.format_gtf())
    path = synthetic_genome.compress_and_index(path, "gff")
    assert (
        query_records(open_file_source("gene-models", path), "Gene", "beta", takes="gene")[0].height
        == 1
    )

    source = open_file_source("gene-models", path, files.genome)
    monkeypatch.setattr(source.file, "iter_lines", None)  # a full scan would now fail
    for key in "1:1070:A:G", "1:25000:A:C", "1:1017:C:T":
        assert query_records(source, "Consequence", key)[0].equals(
            query_records(genes, "Consequence", key)[0]
        )
    assert query_records(source, "Gene", "ALPHA", takes="gene")[0].height == 1
    assert query_records(source, "Gene", "LINC1", "NOSUCH", takes="gene")[0].height == 1


def test_unindexed_file_is_parsed_once(files, genes, tmp_path, monkeypatch):
    keys = "1:1070:A:G", "1:25000:A:C", "1:1017:C:T", "7:5:A:C"
    expected, expected_outcomes = query_records(genes, "Consequence", *keys)
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", 0)
    (path := tmp_path / "genes.gtf").write_text(synthetic_genome.format_gtf())
    for is_compiled in False, True:
        source = open_file_source("gene-models", path, files.genome)
        if is_compiled:
            monkeypatch.setattr(source.file, "iter_lines", None)
        records, outcomes = query_records(source, "Consequence", *keys)
        assert records.equals(expected)
        assert outcomes == expected_outcomes
        assert query_records(source, "Consequence", "7:5:A:C")[0].is_empty()
        assert query_records(source, "Gene", "LINC1", "NOSUCH", takes="gene")[0].height == 1


@pytest.mark.parametrize(
    "text", ["", "chrom,start,end\n1,2,3\n", synthetic_genome.format_gtf().replace("\t", " ")]
)
def test_file_without_gene_models_raises(tmp_path, text):
    (tmp_path / "genes.gtf").write_text(text)
    with pytest.raises(SourceError, match="GTF or GFF3"):
        query_records(
            open_file_source("gene-models", tmp_path / "genes.gtf"), "Consequence", "1:1017:C:T"
        )


@pytest.mark.parametrize("span", ["1140\t1101", "11x1\t1140", "1101\t99999999999"])
def test_invalid_exon_coordinates_raise(tmp_path, span):
    (path := tmp_path / "genes.gtf").write_text(
        synthetic_genome.format_gtf().replace("1101\t1140", span)
    )
    with pytest.raises(SourceError, match="invalid start or end"):
        query_records(open_file_source("gene-models", path), "Consequence", "1:1017:C:T")


def open_real_gene_models(shared, directory, name):
    directory = shared / "data/reference" / directory
    return open_file_source("gene-models", directory / name, directory / "genome.fa.gz")


@pytest.mark.parametrize("name", ["genes.ensembl75.gtf.gz", "genes.refgene.gtf.gz"])
def test_real_consequences_are_assigned_per_gene(shared, name):
    source = open_real_gene_models(shared, "grch37-chr22-20m", name)
    records, _ = query_records(source, "Consequence", "22:20779822:G:C", "22:20100133:G:A")
    assert set(records.filter(term="missense_variant")["gene"]) == {"SCARF2", "TRMT2A"}
    assert set(records.filter(gene="RANBP1")["term"]) == {"upstream_gene_variant"}
    assert set(records.filter(gene="DGCR8")["term"]) == {"downstream_gene_variant"}
    assert "p.Pro611Ser" in records.filter(gene="TRMT2A")["protein_change"]


def test_real_mitochondrial_variants(shared):
    source = open_real_gene_models(shared, "mt-rcrs", "genes.ensembl107.gtf.gz")
    records, _ = query_records(source, "Consequence", "MT:5921:A:G", "MT:5949:G:A")
    terms = records.filter(gene="MT-CO1").sort("key")["term"]
    assert terms.to_list() == ["synonymous_variant", "stop_gained"]


def test_real_gff3_without_genome(shared):
    source = open_file_source(
        "gene-models", shared / "data/reference/grch38-chr21-app/genes.gff3.gz"
    )
    records, _ = query_records(source, "Consequence", "21:25891784:C:A")
    app = records.filter(transcript="ENST00000346798").select("gene", "term")
    assert app.rows() == [("APP", "coding_sequence_variant")]


@pytest.mark.parametrize(
    "name", ["chr22 known", "chr22 exome", "chr22 designed edges", "chr1 ClinVar", "MT"]
)
def test_agreement_with_vep(shared, name):
    script = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/consequences.py"))
    alleles, pairs = script["compare_with_vep"](shared / "data/reference", name)
    same = script["is_concordant"]("term")
    assert alleles.filter(~same, kind="SNVs").is_empty()
    snv_pairs = pairs.filter(kind="SNVs")
    assert snv_pairs.filter(~script["is_concordant"]("numbers")).is_empty()
    hgvs_matches = snv_pairs.drop_nulls("hgvs_c").select(script["is_concordant"]("hgvs_c"))
    assert hgvs_matches.to_series().mean() > 0.99
    assert pairs.filter(pl.col("kind") != "indels in repeats").select(same.mean()).item() > 0.995
    # VEP classifies an indel in a repeat where it is written, which may be either placement.
    repeat_pairs = pairs.filter(kind="indels in repeats")
    matches_alternative = pl.col("most_severe").eq_missing(pl.col("alternative_term_predicted"))
    discordant = repeat_pairs.filter(~script["is_concordant"]("most_severe"), ~matches_alternative)
    assert discordant.height <= 0.01 * repeat_pairs.height
