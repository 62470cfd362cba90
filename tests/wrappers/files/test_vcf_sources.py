"""The `sites`, `clinvar` and `vcf` sources. Records that are not from `shared` are synthetic."""

import pytest
from support import synthetic_genome
from support.file_sources import get_reply, open_file_source, query_records

from varweigh.errors import ConfigError, InputError, SourceError
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry

FREQUENCY = ("study", "population", "frequency")


@pytest.fixture
def files(tmp_path):
    return synthetic_genome.write_reference_files(tmp_path)


@pytest.fixture(params=["plain", "indexed"])
def sites(request, files):
    path = (
        files.sites
        if request.param == "plain"
        else synthetic_genome.compress_and_index(files.sites)
    )
    return open_file_source("sites", path, files.genome)


@pytest.fixture
def create_vcf_source(files):
    def create_source(kind, rows, *meta, name="synthetic.vcf", **settings):
        (path := files.sites.with_name(name)).write_text(synthetic_genome.format_vcf(rows, *meta))
        return open_file_source(kind, path, files.genome, **settings)

    return create_source


def test_sites_rsid_resolves_to_all_alleles(sites):
    records, outcomes = query_records(sites, "Variant", "rs3", "rs30", takes="rsid")
    assert records.select("key", "pos", "alt").rows() == [("rs3", 1017, "T"), ("rs3", 1017, "G")]
    assert not outcomes


def test_sites_region_and_allele_queries_return_rsids(sites):
    records, outcomes = query_records(
        sites, "Variant", "1:1016-1017", "1:2000-3000", "5:1-9", takes="region"
    )
    assert records["rsid"].to_list() == ["rs2", "rs3", "rs3"]
    assert list(outcomes) == ["5:1-9"]
    assert query_records(sites, "Variant", "1:1041:G:A", "1:1041:G:T")[0]["rsid"].to_list() == [
        "rs5"
    ]


def test_sites_distinguishes_zero_absent_unmeasured_and_uncovered(sites):
    keys = "1:1017:C:G", "1:1017:C:A", "1:1041:G:A", "1:26000:A:C", "2:1017:C:G"
    records, outcomes = query_records(sites, "Frequency", *keys)
    assert records.select("key", "population", "frequency").rows() == [
        ("1:1017:C:G", "ALL", 0.002),
        ("1:1017:C:G", "EUR", 0),
    ]
    assert outcomes == {
        "1:1041:G:A": ("not_covered", "listed with no Frequency"),
        "1:26000:A:C": ("not_covered", "outside the file, which spans 1:500-25000"),
        "2:1017:C:G": ("not_covered", "the file has no contig 2"),
    }


def test_sites_normalizes_file_indels(create_vcf_source):
    source = create_vcf_source(
        "sites", [("chr1", 510, "RS9;rs10", "aca", "a,acaca,*", "AF=0.1,0.2,0.3")]
    )
    records, outcomes = query_records(source, "Frequency", "1:500:TCA:T", "1:500:T:TCA")
    assert (records["frequency"].to_list(), outcomes) == ([0.1, 0.2], {})
    assert (
        query_records(source, "Variant", "rs10", takes="rsid")[0]["rsid"].to_list() == ["rs10"] * 2
    )


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ("AC=1,3;AN=10", [(None, "ALL", 0.3)]),
        ("AC=0,0;AN=0;AF=0,0", []),
        ("AF=0.5,-1", []),
        ("AF=0.5,.", []),
        ("AF=0.5", []),
        ("AC=9,9;AN=10;AC_Adj=1,2;AN_Adj=8", [("ExAC", "ALL", 0.25)]),
        ("AF_nfe=0.1,0.2;AF_popmax=1,1;AF_nfe_XX=1,1;nhomalt=0,0", [("gnomAD", "NFE", 0.2)]),
        (
            "AF_joint=0,0.1;AF_exomes_afr=0,0.2",
            [("gnomAD joint", "ALL", 0.1), ("gnomAD exomes", "AFR", 0.2)],
        ),
        (
            "FREQ=1000Genomes:0.02,.,0.98|TOPMED:0.9,0.1,.|GnomAD_exomes:1,.,0",
            [("1000 Genomes", "ALL", 0.98), ("gnomAD exomes", "ALL", 0)],
        ),
        ("CAF=0.7,0.1,0.2;GMAF=0.3", [("1000 Genomes", "ALL", 0.2)]),
    ],
)
def test_sites_frequency_field_conventions(create_vcf_source, info, expected):
    source = create_vcf_source("sites", [("1", 1017, "rs3", "C", "T,G", info)])
    records, outcomes = query_records(source, "Frequency", "1:1017:C:G")
    assert records.select(FREQUENCY).rows() == expected
    assert bool(outcomes) != bool(expected)


def test_sites_without_frequencies_has_no_frequency_offer(create_vcf_source):
    source = create_vcf_source("sites", [("1", 1017, "rs3", "C", "T", "GMAF=0.1;AA=t|||")])
    assert {offer.gives for offer in source.offers()} == {("Variant",)}
    assert query_records(source, "Variant", "1:1017:C:T")[0]["ancestral"].to_list() == ["T"]


@pytest.mark.parametrize(
    ("meta", "chrom", "expected"),
    [
        ("##reference=file:///refs/Homo_sapiens_assembly38.fasta", "1", "GRCh38"),
        ("##contig=<ID=chr1,length=248956422>", "chr1", "GRCh38"),
        ("##reference=hg38", "NC_000001.10", "GRCh37"),
        ("##source=other", "NC_000001.11", "GRCh38"),
        ("##source=hg38_pipeline", "1", "GRCh37"),
    ],
)
def test_offers_use_detected_assembly(create_vcf_source, meta, chrom, expected):
    source = create_vcf_source("sites", [(chrom, 1017, "rs3", "C", "T", ".")], meta)
    assert {offer.assemblies for offer in source.offers()} == {(expected,)}


def test_unsupported_assembly_raises(create_vcf_source):
    with pytest.raises(InputError, match="NCBI36"):
        create_vcf_source("sites", [("1", 1017, "rs3", "C", "T", ".")], "##reference=hg18").offers()


@pytest.mark.parametrize(
    "table",
    [
        "old,current\nrs100,rs101\nrs101,rs2\nrs4,rs400\nrs8,rs800\n",
        "100\t101\n101\t2\n4\t400\n8\t800\n",
        "note;SNP_ID_CURRENT;SNPs\nx;2;rs100\nx;400;rs4\nx;800;rs8\nx;3;rs3\n",
    ],
)
def test_sites_resolves_merged_rsids(files, table):
    (merges := files.sites.with_name("merges.txt")).write_text(table)
    source = open_file_source("sites", files.sites, merges=merges)
    records, outcomes = query_records(
        source, "Variant", "rs100", "rs2", "rs400", "rs8", takes="rsid"
    )
    expected = {("rs100", "rs2", 1016), ("rs2", "rs2", 1016), ("rs400", "rs400", 1022)}
    assert set(records.select("key", "rsid", "pos").rows()) == expected
    assert outcomes == {
        "rs100": ("answered", "rs100 was merged into rs2"),
        "rs8": ("nothing_there", "rs8 was merged into rs800"),
    }


def test_non_vcf_file_raises(files):
    files.sites.write_text("rsid,af\nrs1,0.1\n")
    with pytest.raises(SourceError, match="not a VCF record: 'rsid,af'"):
        open_file_source("sites", files.sites).offers()


def test_check_counts_rows_duplicates_and_mismatches(create_vcf_source):
    rows = [("1", 1017, ".", "C", "T", "AF=0.1")] * 2 + [("1", 1018, ".", "G", "A,T", ".")]
    report = create_vcf_source("sites", rows).check()
    assert (report.row_count, report.duplicate_count, report.ref_mismatch_count) == (3, 1, 1)
    assert report.record_counts == {"Variant": 4, "Frequency": 1}
    assert "G at 1:1018, where the genome has C" in report.notes[0]
    assert report.sample_keys[0] == "1:1017:C:T"


def test_clinvar_assertion_fields(create_vcf_source):
    info = "CLNSIG=Pathogenic;CLNREVSTAT=reviewed_by_expert_panel;RS=3;"
    info += "CLNDN=not_provided|Synthetic_syndrome%2C_type_1;GENEINFO=LOC1:1|ALPHA:2"
    rows = [("1", 1017, 12, "C", "G", info), ("1", 1017, 13, "C", "T", "CLNSIG=A_new_label")]
    source = create_vcf_source(
        "clinvar", [*rows, ("1", 1017, 14, "C", ".", info)], "##fileDate=2024-05-06"
    )
    records, outcomes = query_records(
        source, "ClinicalAssertion", "1:1017:C:G", "1:1017:C:T", "1:1017:C:A"
    )
    assert records.select(
        "significance", "label", "stars", "trait", "gene", "accession"
    ).rows() == [
        ("pathogenic", "Pathogenic", 3, "Synthetic syndrome, type 1", "ALPHA", "VCV000000012"),
        ("other", "A new label", None, None, None, "VCV000000013"),
    ]
    assert set(records.select("upstream", "date").rows()) == {("clinvar", "2024-05-06")}
    assert (source.about().release, outcomes) == ("2024-05-06", {})
    assert query_records(source, "Variant", "rs3", "rs12", takes="rsid")[0]["alt"].to_list() == [
        "G"
    ]


def test_clinvar_without_clnsig_raises(files):
    with pytest.raises(SourceError, match="no CLNSIG"):
        query_records(open_file_source("clinvar", files.sites), "ClinicalAssertion", "1:1017:C:T")


def test_vcf_info_fields_map_to_entities(create_vcf_source):
    catalogue = EntityRegistry(
        {"Screen": EntityDefinition(fields={"effect": "number", "hit": "flag"})}
    )
    source = create_vcf_source(
        "vcf",
        [("1", 1017, ".", "C", "T,G", "FX=1.5,-2;HIT;CADD=20,."), ("1", 1022, ".", "G", "A", ".")],
        *(
            synthetic_genome.format_info_line("FX"),
            synthetic_genome.format_info_line("CADD"),
            synthetic_genome.format_info_line("HIT", 0, "Flag"),
        ),
        catalogue=catalogue,
        gives="Screen",
        columns={"effect": "fx", "hit": "HIT"},
        scores={"cadd": "CADD"},
    )
    records, _ = query_records(source, "Screen", "1:1017:C:G")
    assert records.select("effect", "hit").rows() == [(-2, True)]
    records, outcomes = query_records(
        source, "Prediction", "1:1017:C:T", "1:1017:C:G", "1:1017:C:A"
    )
    assert records.select("method", "score").rows() == [("cadd", 20)]
    assert outcomes == {"1:1017:C:G": ("not_covered", "listed with no Prediction")}
    assert query_records(source, "Prediction", "2:1:A:C")[0].is_empty()
    assert source.check().record_counts["Prediction"] == 1


def test_vcf_mapping_with_only_constants(files):
    constants = {"kind": "enhancer"}
    source = open_file_source("vcf", files.sites, gives="RegulatoryFeature", constants=constants)
    assert query_records(source, "RegulatoryFeature", "1:1070:A:G")[0]["kind"].to_list() == [
        "enhancer"
    ]


def test_invalid_vcf_mapping_raises(files):
    source = open_file_source("vcf", files.sites, scores={"mine": "EUR_F"})
    with pytest.raises(SourceError, match=r"no INFO field 'EUR_F'. Did you mean 'EUR_AF'"):
        get_reply(source, "Prediction", "1:1017:C:T")
    with pytest.raises(ConfigError, match="remove pos"):
        open_file_source(
            "vcf", files.sites, gives="Frequency", columns={"frequency": "AF", "pos": "P"}
        )
    with pytest.raises(ConfigError, match="records about variants"):
        open_file_source("vcf", files.sites, gives="Expression", columns={"gene": "G", "tpm": "T"})


def test_real_sites(shared):
    source = open_file_source("sites", shared / "data/reference/grch38-chr21-app/known_snvs.vcf.gz")
    records, _ = query_records(source, "Variant", "rs63750264", takes="rsid")
    assert set(records.select("pos", "alt").rows()) == {(25891784, alt) for alt in "AGT"}
    records, _ = query_records(source, "Frequency", "21:25162996:C:T", "21:25162996:C:A")
    assert records.filter(population="AFR").sort("key")["frequency"].to_list() == [0.2557, 0]

    source = open_file_source(
        "sites", shared / "data/reference/grch37-chr22-20m/known_variants.vcf.gz"
    )
    common = query_records(source, "Variant", "rs1209259", takes="rsid")[0].row(0, named=True)
    records, outcomes = query_records(
        source, "Frequency", f"22:{common['pos']}:T:C", "22:20797289:T:C"
    )
    assert records.filter(population="ALL")["frequency"].round(3).to_list() == [0.982]
    assert outcomes["22:20797289:T:C"][0] == "not_covered"


def test_real_dbsnp(shared):
    source = open_file_source(
        "sites", shared / "data/inputs/vcf/dbsnp157.grch37.vcf.gz", query_assembly="GRCh38"
    )
    assert (source.assembly, source.about().release) == ("GRCh37", "dbSNP 157")
    records, _ = query_records(source, "Frequency", "7:126737267:A:T")
    assert dict(records.select("study", "frequency").rows()) == {
        "TOPMed": 3.778e-5,
        "dbGaP_PopFreq": 0,
    }


def test_real_clinvar(shared):
    directory = shared / "data/reference/grch37-chr1-1m"
    new, old = (
        open_file_source("clinvar", directory / f"clinvar.{d}.vcf.gz") for d in (20230710, 20191007)
    )
    expected = {
        "1:865580:G:A": "conflicting",
        "1:911595:A:G": "pathogenic",
        "1:955654:C:T": "likely_benign",
        "1:977433:C:G": "pathogenic",
        "1:977433:C:T": "likely_benign",
    }
    records, _ = query_records(new, "ClinicalAssertion", *expected)
    assert dict(records.select("key", "significance").rows()) == expected
    assert records["label"][0].endswith(": Uncertain significance(1), Likely benign(1)")
    assert records["stars"][1] == 0
    records, _ = query_records(old, "ClinicalAssertion", "1:955654:C:T")
    assert records.select("significance", "date").rows() == [("uncertain", "2019-10-07")]
