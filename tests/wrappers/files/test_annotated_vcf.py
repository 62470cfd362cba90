"""The `annotated-vcf` source. Annotations that are not from `shared` are synthetic."""

import polars as pl
import pytest
from support import synthetic_genome
from support.file_sources import get_reply, open_file_source, query_records

from varweigh.errors import SourceError
from varweigh.genomics.normalization import IS_SEQUENCE, trim_alleles
from varweigh.io.resource import LocalResource
from varweigh.io.vcf import read_vcf
from varweigh.schema.identifiers import format_allele_id

KEY = "1:1017:C:T"


@pytest.fixture
def open_annotated_vcf(tmp_path):
    def open_source(ref, alt, info, *meta):
        path = tmp_path / "annotated.vcf"
        path.write_text(synthetic_genome.format_vcf([("chr1", 1017, ".", ref, alt, info)], *meta))
        return open_file_source("annotated-vcf", path)

    return open_source


@pytest.fixture
def open_vep_vcf(open_annotated_vcf):
    def open_source(*entries, ref="C", alt="T", vep='##VEP="v115" ClinVar="202502"'):
        entries = [{"Allele": "T", "Consequence": "missense_variant"} | entry for entry in entries]
        fields = list(dict.fromkeys(name for entry in entries for name in entry))
        text = ",".join("|".join(str(entry.get(name, "")) for name in fields) for entry in entries)
        line = synthetic_genome.format_info_line(
            "CSQ", ".", "String", "From VEP. Format: " + "|".join(fields)
        )
        return open_annotated_vcf(ref, alt, f"AF=0.5;CSQ={text}", line, vep)

    return open_source


@pytest.mark.parametrize(
    ("ref", "alt", "vep_alleles", "expected"),
    [
        ("C", "T,G", ["G", "T"], {"1:1017:C:T": "1", "1:1017:C:G": "0"}),
        ("C", "CC,CCC", ["C", "CC"], {"1:1017:C:CC": "0", "1:1017:C:CCC": "1"}),
        ("CA", "C,CAA,*", ["-", "AA"], {"1:1017:CA:C": "0", "1:1017:C:CA": "1"}),
        ("CA", "C,TA", ["C", "TA"], {"1:1017:CA:C": "0", "1:1017:C:T": "1"}),
        ("CA", "C,CAAA", ["-", "AA"], {"1:1017:CA:C": "0", "1:1017:C:CAA": "1"}),  # --minimal
        ("C", "T", ["G", "T"], {"1:1017:C:T": "1"}),  # split after it was annotated
        ("C", "CAGG", ["TTT", "GGA"], {"1:1017:C:CAGG": "1"}),
        ("CA", "C", ["deletion"], {"1:1017:CA:C": "0"}),
    ],
)
def test_vep_entries_match_their_alt_allele(open_vep_vcf, ref, alt, vep_alleles, expected):
    entries = ({"Allele": allele, "SYMBOL": i} for i, allele in enumerate(vep_alleles))
    records, _ = query_records(open_vep_vcf(*entries, ref=ref, alt=alt), "Consequence", *expected)
    assert sorted(records.select("key", "gene").rows()) == sorted(expected.items())


def test_allele_num_is_ignored_after_site_is_split(open_vep_vcf):
    entries = [{"Allele": "-", "ALLELE_NUM": n, "SYMBOL": n} for n in (1, 2)]
    records, _ = query_records(
        open_vep_vcf(*entries, ref="CAA", alt="CA,C"), "Consequence", "1:1017:CAA:C"
    )
    assert records["gene"].to_list() == ["2"]
    entries = [{"Allele": "GT"[n - 1], "ALLELE_NUM": n, "SYMBOL": n} for n in (1, 2)]
    assert query_records(open_vep_vcf(*entries), "Consequence", KEY)[0]["gene"].to_list() == ["2"]


def test_unannotated_allele_is_not_covered(open_vep_vcf):
    source = open_vep_vcf({"Allele": "G", "gnomADe_AF": ""}, alt="T,G")
    assert query_records(source, "Consequence", KEY)[1] == {
        KEY: ("not_covered", "not annotated in the file")
    }
    records, outcomes = query_records(source, "Frequency", "1:1017:C:G")
    assert records.is_empty() and outcomes["1:1017:C:G"][0] == "not_covered"
    assert {offer.gives[0] for offer in source.offers()} == {"Consequence", "Frequency"}


def test_vep_consequence_fields(open_vep_vcf):
    gene = {"SYMBOL": "ALPHA", "Gene": "ENSG01.2", "Feature_type": "Transcript"}
    source = open_vep_vcf(
        gene
        | {"Feature": "ENST01.3", "HGVSp": "ENSP01.1:p.Pro3%3D", "CANONICAL": "YES"}
        | {"Consequence": "splice_region_variant&synonymous_variant", "MANE_SELECT": "NM_1.2"},
        gene | {"Feature": "ENST02", "Amino_acids": "P/S", "Protein_position": "3/29"},
        gene | {"Feature": "ENST03", "Consequence": "upstream_gene_variant", "DISTANCE": 12},
    )
    records, _ = query_records(source, "Consequence", KEY)
    assert records.select(
        "transcript", "term", "protein_change", "canonical", "distance"
    ).rows() == [
        ("ENST01", "splice_region_variant", "p.Pro3=", True, None),
        ("ENST01", "synonymous_variant", "p.Pro3=", True, None),
        ("ENST02", "missense_variant", "p.Pro3Ser", False, None),
        ("ENST03", "upstream_gene_variant", None, False, 12),
    ]
    frames = get_reply(source, "Consequence", KEY).records
    assert frames["Gene"].select("id", "ensembl_id").rows() == [("ALPHA", "ENSG01")]
    assert frames["Transcript"].filter(id="ENST01")["mane"].to_list() == ["NM_1.2"]


def test_vep_prediction_fields(open_vep_vcf):
    deltas = {f"SpliceAI_pred_DS_{kind}": 0.1 * i for i, kind in enumerate(("AG", "AL", "DG"))}
    source = open_vep_vcf(
        {"SYMBOL": "NEAR", "Consequence": "upstream_gene_variant", "REVEL": 0.9, "CADD_PHRED": 25},
        {"SYMBOL": "ALPHA", "SIFT": "deleterious(0)", "PolyPhen": "unknown", "REVEL": "0.9&.&0.8"}
        | {"am_pathogenicity": 0.7, "am_class": "likely_pathogenic", "CADD_RAW": "-1e-2"}
        | deltas,
    )
    assert set(
        query_records(source, "Prediction", KEY)[0]
        .select("method", "score", "label", "gene")
        .rows()
    ) == {
        ("sift", 0, "deleterious", "ALPHA"),
        ("revel", 0.9, None, "ALPHA"),
        ("revel", 0.8, None, "ALPHA"),
        ("alphamissense", 0.7, "likely_pathogenic", "ALPHA"),
        ("cadd", 25, None, None),
        ("cadd_raw", -0.01, None, None),
        ("spliceai", 0.2, None, "ALPHA"),
    }


def test_frequencies_exclude_sample_af(open_vep_vcf):
    source = open_vep_vcf(
        {"AF": 0.01, "gnomAD_NFE_AF": "0.02&0.02", "gnomADg_AF": "0.1&0.2", "MAX_AF": 1}
    )
    records, _ = query_records(source, "Frequency", KEY)
    assert records.select("study", "upstream", "population", "frequency").rows() == [
        ("1000 Genomes", "1000genomes", "ALL", 0.01),
        ("gnomAD exomes", "gnomad", "NFE", 0.02),
    ]


def test_clinical_assertions_have_date_and_match_level(open_vep_vcf):
    columns = "significance", "upstream", "date", "match", "stars"
    records, _ = query_records(
        open_vep_vcf({"CLIN_SIG": "benign&pathogenic"}), "ClinicalAssertion", KEY
    )
    assert records.select(columns).rows() == [("conflicting", "clinvar", "2025-02", "allele", None)]
    records, _ = query_records(
        open_vep_vcf({"CLIN_SIG": "pathogenic"}, vep="##VEP=v85"), "ClinicalAssertion", KEY
    )
    assert records.select(columns).rows() == [("pathogenic", "clinvar", None, "rsid", None)]
    custom = {
        "ClinVar_CLNSIG": "Benign",
        "ClinVar_CLNREVSTAT": "criteria_provided&_single_submitter",
    }
    records, _ = query_records(open_vep_vcf(custom), "ClinicalAssertion", KEY)
    assert records.select(columns).rows() == [("benign", "clinvar", None, "allele", 1)]


def test_vep_regulatory_motif_citation_and_rsid_fields(open_vep_vcf):
    source = open_vep_vcf(
        {"Feature_type": "RegulatoryFeature", "Feature": "ENSR1", "BIOTYPE": "CTCF_binding_site"}
        | {"Consequence": "regulatory_region_variant", "Existing_variation": "COSV1&rs3"},
        {"Feature_type": "MotifFeature", "MOTIF_NAME": "M1", "TRANSCRIPTION_FACTORS": "A&B"}
        | {"MOTIF_SCORE_CHANGE": -0.1, "HIGH_INF_POS": "Y", "PUBMED": "12&34"}
        | {"Consequence": "TF_binding_site_variant", "Feature": "ENSM1"},
    )

    def select_rows(entity, *columns):
        return query_records(source, entity, KEY)[0].select(columns).rows()

    assert select_rows("RegulatoryFeature", "kind", "feature") == [("ctcf_site", "ENSR1")]
    assert select_rows("MotifChange", "factor", "change", "informative") == [
        (f, -0.1, True) for f in "AB"
    ]
    assert select_rows("Citation", "pmid") == [("12",), ("34",)]
    assert select_rows("Variant", "rsid") == [("rs3",)]
    assert select_rows("Consequence", "transcript", "biotype") == [(None, None)] * 2


@pytest.mark.parametrize(
    "info",
    [
        "ANN=G|intergenic_region|X|A-B|A-B|intergenic_region|A-B|||||||||,"
        "T|stop_gained&unknown_term|X|ALPHA|ENSG01|transcript|ENST01.1|protein_coding|1/3|c.7C>T|"
        "p.Pro3*|||||,T-G|frameshift_variant|X|ALPHA|ENSG01|transcript|ENST01|||||||||",
        "EFF=INTERGENIC(X||||||||||2),STOP_GAINED+UNKNOWN_TERM(X||Cca/Taa|P3*|29|ALPHA|protein_coding|"
        "CODING|ENST01|1|T|WARNING)",
    ],
)
def test_snpeff_ann_and_eff_consequences(open_annotated_vcf, info):
    records, _ = query_records(
        open_annotated_vcf("C", "T,G", info), "Consequence", KEY, "1:1017:C:G"
    )
    assert records.select("key", "term", "gene", "transcript", "protein_change").rows() == [
        (KEY, "stop_gained", "ALPHA", "ENST01", "p.Pro3Ter"),
        (KEY, "sequence_variant", "ALPHA", "ENST01", "p.Pro3Ter"),
        ("1:1017:C:G", "intergenic_variant", None, None, None),
    ]


def test_malformed_line_is_skipped(open_annotated_vcf):
    source = open_annotated_vcf("C", "T", "ANN=T|intron_variant\nnot a record")
    assert query_records(source, "Consequence", KEY)[0]["term"].to_list() == ["intron_variant"]


def test_csq_without_header_line_raises(open_annotated_vcf):
    with pytest.raises(SourceError, match="##INFO header line"):
        query_records(open_annotated_vcf("C", "T", "CSQ=T|missense_variant"), "Consequence", KEY)


@pytest.mark.parametrize(
    "name",
    [
        "inputs/vcf/ceph_trio.vep85_snpeff.grch37.vcf.gz",
        "inputs/vcf/ceph_trio.sv.grch37.vcf.gz",
        "inputs/vcf/hg002.vep115_everything.grch38.vcf.gz",
        "inputs/vcf/snpeff_ann.grch37.vcf",
        "inputs/vcf/snpeff_eff_legacy.grch37.vcf",
        "reference/grch37-chr1-1m/vep_cache_annotated.vcf.gz",
    ],
)
def test_real_vcf_has_consequences_for_every_allele(shared, name):
    path = shared / "data" / name
    keys = set(
        trim_alleles(read_vcf(LocalResource(path))[1].filter(IS_SEQUENCE))
        .select(format_allele_id())
        .to_series()
    )
    source = open_file_source("annotated-vcf", path)
    assert set(query_records(source, "Consequence", *keys)[0]["key"]) == keys
    for entity in source.entities:
        assert not query_records(source, entity, *keys)[0].is_duplicated().any()


def test_real_multiallelic_site_protein_changes(shared):
    source = open_file_source(
        "annotated-vcf", shared / "data/reference/grch38-chr21-app/truth/vep.vcf.gz"
    )
    records, _ = query_records(source, "Consequence", *(f"21:25891784:C:{alt}" for alt in "AGT"))
    changes = records.filter(pl.col("transcript") == "ENST00000346798").sort("key")[
        "protein_change"
    ]
    assert changes.to_list() == ["p.Val717Phe", "p.Val717Leu", "p.Val717Ile"]


def test_summary_explains_alleles_that_the_input_does_not_annotate(tmp_path, cli):
    annotation = "ANN=T|stop_gained|X|ALPHA|ENSG01|transcript|ENST01|||||||||"
    rows = [("1", 1017, ".", "C", "T", annotation), ("1", 2000, ".", "A", "G", ".")]
    (path := tmp_path / "calls.vcf").write_text(
        synthetic_genome.format_vcf(rows, synthetic_genome.format_info_line("ANN"))
    )
    summary = cli("rank", path, "--local", "--assembly", "GRCh37").err
    assert "no gene models cover them: 1, such as 1:2000:A:G" in summary
    assert "varweigh data install base --assembly GRCh37" in summary
