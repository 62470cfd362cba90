"""Field names and formats of annotators, on synthetic VCFs."""

import gzip
import io
import sys
import tempfile

import pytest
from support.file_sources import open_file_source, query_records
from support.synthetic_genome import format_info_line, format_vcf

from varweigh.errors import SourceError
from varweigh.formats.inputs.dispatch import read_stream

KEY, OTHER_KEY = "1:1017:C:T", "1:1017:C:G"
SPLICEAI = (
    "SpliceAI=T|ALPHA|0.00|0.10|0.93|0.01|-12|8|2|-30,T|BETA|0.02|0.00|0.00|0.00|1|2|3|4,"
    "G|ALPHA|0.00|0.00|0.00|0.40|1|2|3|4,G|BETA|.|.|.|.|.|.|.|."
)
SPLICEAI_RECORDS = [(KEY, "ALPHA", 0.93), (KEY, "BETA", 0.02), (OTHER_KEY, "ALPHA", 0.4)]


@pytest.fixture
def write_vcf(tmp_path):
    def write_file(info, *meta, alt="T"):
        path = tmp_path / "input.vcf"
        path.write_text(format_vcf([("1", 1017, ".", "C", alt, info)], *meta))
        return path

    return write_file


@pytest.fixture(params=["CSQ", "INFO"])
def write_fields(request, write_vcf):
    def write_file(fields, consequence="missense_variant"):
        entry = {"ALLELE": "T", "consequence": consequence, "Symbol": "ALPHA"}
        info = []
        if request.param == "CSQ":
            entry |= fields
        else:
            info = [f"{name}={value}" for name, value in fields.items()]
        line = format_info_line("CSQ", ".", "String", "Format: " + "|".join(entry))
        return write_vcf(";".join([*info, "CSQ=" + "|".join(map(str, entry.values()))]), line)

    return write_file


def select_rows(path, entity, *columns, kind="annotated-vcf", **settings):
    source = open_file_source(kind, path, **settings)
    return query_records(source, entity, KEY, OTHER_KEY)[0].select(columns).rows()


def test_score_field_names(write_fields):
    methods = {
        **dict.fromkeys(("CADD_phred", "cadd", "CADD_SNV", "CADD13_PHRED"), "cadd"),
        **dict.fromkeys(("REVEL", "dbNSFP_REVEL_score"), "revel"),
        **dict.fromkeys(("AlphaMissense_score", "AM_PATHOGENICITY"), "alphamissense"),
        **dict.fromkeys(("GERP++_RS", "dbNSFP_GERP___RS"), "gerp"),
        **{"CADD_raw": "cadd_raw", "M-CAP_score": "mcap", "Polyphen2_HVAR_score": "polyphen"},
        "SpliceAI_DS_max": "spliceai",
    }
    scores = {name: index / 100 for index, name in enumerate(methods)}
    path = write_fields(scores | {"REVEL_rankscore": 0.99, "alt": "A", "ref": "G"})
    assert set(select_rows(path, "Prediction", "method", "score")) == {
        (method, scores[name]) for name, method in methods.items()
    }


@pytest.mark.parametrize(
    ("name", "study", "population"),
    [
        ("gnomAD_exomes_NFE_AF", "gnomAD exomes", "NFE"),
        ("gnomAD4.1_joint_AF", "gnomAD joint", "ALL"),
        ("gnomAD2.1.1_exomes_non_neuro_AF", "gnomAD exomes (non_neuro)", "ALL"),
        ("GNOMADG_AF", "gnomAD genomes", "ALL"),
        ("gnomAD_genome_ALL", "gnomAD genomes", "ALL"),
        ("gnomad41_exome_AF_afr", "gnomAD exomes", "AFR"),
        ("gnomADg_AF_grpmax", "gnomAD genomes", "MAX"),
        ("AF_joint_nfe", "gnomAD joint", "NFE"),
        ("dbNSFP_1000Gp3_EUR_AF", "1000 Genomes", "EUR"),
        ("1000g2015aug_all", "1000 Genomes", "ALL"),
        ("ExAC_ALL", "ExAC", "ALL"),
        ("esp6500siv2_all", "ESP", "ALL"),
        ("max_af", "maximum of studies", "MAX"),
    ],
)
def test_frequency_field_names(write_fields, name, study, population):
    records = select_rows(
        write_fields({name: 0.3}), "Frequency", "study", "population", "frequency"
    )
    assert records == [(study, population, 0.3)]


@pytest.mark.parametrize(("frequency", "expected"), [(0.01, "FIN"), (0.4, "MAX")])
def test_maximum_frequency_population(write_fields, frequency, expected):
    path = write_fields({"MAX_AF": frequency, "MAX_AF_POPS": "gnomADe_FIN"})
    assert select_rows(path, "Frequency", "population") == [(expected,)]


@pytest.mark.parametrize(
    ("consequence", "expected"), [("missense_variant", [(True,)]), ("intron_variant", [])]
)
def test_empty_dbnsfp_frequency_is_absence_only_for_its_alleles(
    write_fields, consequence, expected
):
    path = write_fields({"gnomAD_genomes_AF": "."}, consequence)
    assert select_rows(path, "Frequency", "absent") == expected


def test_clinvar_field_names(write_fields):
    path = write_fields(
        {"clinvar_clnsig": "Pathogenic", "clinvar_review": "reviewed_by_expert_panel"}
        | {"clinvar_trait": "Alpha_syndrome", "ClinVar_ONC": "Benign"}
    )
    assert select_rows(path, "ClinicalAssertion", "kind", "significance", "stars", "trait") == [
        ("germline", "pathogenic", 3, "Alpha syndrome"),
        ("oncogenicity", "other", None, None),
    ]


def test_site_level_info_is_not_assigned_to_one_alt(write_vcf):
    path = write_vcf("CLNSIG=5;CADD=30;REVEL=0.1,0.9;gnomADg_AF=0.4", alt="T,G")
    assert select_rows(path, "Prediction", "key", "score") == [(KEY, 0.1), (OTHER_KEY, 0.9)]
    assert select_rows(path, "Frequency", "key") == []
    assert (
        select_rows(path, "ClinicalAssertion", "significance", "match")
        == [("pathogenic", "rsid")] * 2
    )


def test_spliceai_entries_match_allele_and_gene(write_vcf):
    path, columns = write_vcf(SPLICEAI, alt="T,G"), ("key", "gene", "score")
    assert select_rows(path, "Prediction", *columns) == SPLICEAI_RECORDS
    settings = {"kind": "vcf", "scores": {"spliceai": "spliceai"}}
    assert select_rows(path, "Prediction", *columns, **settings) == SPLICEAI_RECORDS


def test_vcf_source_reads_part_of_delimited_value(write_vcf):
    line = format_info_line("X", ".", "String", "Format: Allele|Gene|Score")
    path = write_vcf("X=G|ALPHA|0.2,T|ALPHA|0.7", line, alt="T,G")

    def select_scores(column):
        return select_rows(path, "Prediction", "key", "score", kind="vcf", scores={"x": column})

    assert select_scores("X[3]") == select_scores("x[score]") == [(KEY, 0.7), (OTHER_KEY, 0.2)]
    with pytest.raises(SourceError, match="part of X named 'Scor'"):
        select_scores("X[Scor]")


def test_bcsq_consequences(write_vcf):
    path = write_vcf(
        "BCSQ=missense|ALPHA|ENST01|protein_coding|+|3P>3S|1017C>T,@1016,"
        "*synonymous|ALPHA|ENST01|protein_coding|+|3P|1017C>G,intron|BETA||NMD",
        alt="T,G",
    )
    assert select_rows(path, "Consequence", "key", "term", "biotype", "protein_change") == [
        (KEY, "missense_variant", "protein_coding", "p.Pro3Ser"),
        (KEY, "intron_variant", "nonsense_mediated_decay", None),
        (OTHER_KEY, "synonymous_variant", "protein_coding", "p.Pro3="),
        (OTHER_KEY, "intron_variant", "nonsense_mediated_decay", None),
    ]


def test_annovar_blocks_match_their_alt(write_vcf):
    path = write_vcf(
        "AF=0.5,0.5;ANNOVAR_DATE=2020-06-08;Func.refGene=exonic;Gene.refGene=ALPHA;"
        "ExonicFunc.refGene=stopgain;AAChange.refGene=ALPHA:NM_1:exon1:c.C7T:p.Q3X,"
        "ALPHA:NM_2:exon2:c.C10T:p.Q4X;AF=.;AF_popmax=.;CADD_phred=35;ALLELE_END;"
        "ANNOVAR_DATE=2020-06-08;Func.refGene=intronic;Gene.refGene=ALPHA\\x3bBETA;"
        "ExonicFunc.refGene=.;AAChange.refGene=.;AF=0.01;AF_popmax=.;CADD_phred=2;ALLELE_END",
        alt="T,G",
    )
    assert select_rows(path, "Consequence", "key", "term", "gene", "protein_change") == [
        (KEY, "stop_gained", "ALPHA", "p.Gln3Ter"),
        (KEY, "stop_gained", "ALPHA", "p.Gln4Ter"),
        (OTHER_KEY, "intron_variant", "ALPHA", None),
        (OTHER_KEY, "intron_variant", "BETA", None),
    ]
    assert select_rows(path, "Prediction", "key", "score") == [(KEY, 35), (OTHER_KEY, 2)]
    assert select_rows(path, "Frequency", "key", "frequency") == [(OTHER_KEY, 0.01)]


def test_rank_lists_unread_evidence_fields(cli, write_fields):
    path = write_fields({"BayesDel_score": 1, "REVEL": 0.5, "REVEL_rankscore": 0.5, "DP": 9})
    assert "are not read: BayesDel_score. " in cli("rank", path, "--local").err


def test_transcript_fields_are_read_without_a_feature_id(write_vcf):
    line = format_info_line("CSQ", ".", "String", "Format: Consequence|Allele|SYMBOL|EXON|LoF")
    path = write_vcf("CSQ=stop_gained|T|ALPHA|5/5|LC", line)
    assert select_rows(path, "Consequence", "exon", "escapes_nmd", "loftee") == [
        ("5/5", True, "LC")
    ]


@pytest.mark.parametrize("name", ["AF_grpmax", "AF_popmax", "grpmax_AF"])
def test_maximum_frequency_is_read_without_a_study_name(write_vcf, name):
    path = write_vcf(f"ANN=T|missense_variant;AF=0.5;{name}=0.2")
    assert select_rows(path, "Frequency", "population", "frequency") == [("MAX", 0.2)]


def test_piped_vcf_ranks_as_its_file(cli, write_fields, monkeypatch, tmp_path):
    path = write_fields({"REVEL": 0.95})
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(path.read_bytes())))
    )
    piped, expected = (cli("rank", name, "--local", "--format", "tsv") for name in ("-", path))
    assert piped.rows == expected.rows
    assert "REVEL" in piped.rows[0]["evidence"]
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--cache", None), ("--everything", True), ("--canonical --gtf genes.gtf.gz", None)],
)
def test_minor_transcript_depends_on_no_other_record(tmp_path, options, expected):
    names = "Format: Allele|Consequence|SYMBOL|Feature|CANONICAL"
    meta = format_info_line("CSQ", ".", "String", names), f"##VEP-command-line='vep {options}'"
    records = [
        ("1", 1017, ".", "C", "T", "CSQ=T|stop_gained|ALPHA|ENST1|"),
        ("1", 5000, ".", "C", "T", "CSQ=T|stop_gained|BETA|ENST2|YES"),
    ]
    for count in (1, 2):
        (path := tmp_path / f"{count}.vcf").write_text(format_vcf(records[:count], *meta))
        assert select_rows(path, "Consequence", "minor_transcript") == [(expected,)]


def test_streamed_annotations_are_reported(write_vcf):
    with write_vcf("ANN=T|intron_variant").open("rb") as stream:
        assert "not read from a stream" in read_stream(stream, "stdin").understood[-1]
