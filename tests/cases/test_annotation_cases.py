"""Evidence in an input's own fields, on the shared cases and a real exome."""

import pytest
from support.file_sources import open_file_source, query_records


@pytest.mark.parametrize(
    ("name", "control", "evidence"),
    [
        ("dbnsfp", "cache", "too common"),
        ("max_af", "cache", "too common"),
        ("custom", "cache", "too common"),
        ("clinvar_dbnsfp", "clinvar_custom", "reported pathogenic"),
    ],
)
def test_csq_field_names(cli, shared, name, control, evidence):
    options = ("--local", "--rules", "mendelian", "--format", "tsv")
    [row], [expected] = (
        cli("rank", shared / f"cases/csq-field-names/{stem}.vcf", *options).rows
        for stem in (name, control)
    )
    assert row["score"] == expected["score"]
    assert evidence in row["evidence"]


def test_spliceai_info_field(cli, shared):
    directory = shared / "cases/spliceai-info-field"
    config = ("--config", directory / "config.toml")
    [expected] = cli("rank", directory / "plugin.vcf", "--local", "--format", "tsv").rows
    for options in (("--local",), config, (*config, "--without", "input")):
        [row] = cli("rank", directory / "info.vcf", *options, "--format", "tsv").rows
        assert (row["score"], row["gene"]) == (expected["score"], "DGCR8")
        assert "SpliceAI" in row["evidence"]


def test_clinvar_somatic_only(cli, shared):
    config = shared / "cases/clinvar-somatic-only/config.toml"
    result = cli("explain", "22:20100133:G:A", "--config", config, "--rules", "mendelian")
    assert "label = Oncogenic, stars = 2" in result.out
    assert "label = Tier I - Strong, stars = 1" in result.out
    assert "nothing there: clinvar" not in result.out


def test_exome_info_fields(shared):
    path = shared / "data/rare-disease/exome/na12878.vep107.grch38.vcf.gz"
    source, key = open_file_source("annotated-vcf", path), "1:11794419:T:G"
    predictions, frequencies, assertions = (
        query_records(source, entity, key)[0]
        for entity in ("Prediction", "Frequency", "ClinicalAssertion")
    )
    assert predictions.filter(method="cadd")["score"].to_list() == [20.9]
    assert frequencies.select("study", "frequency").rows() == [("gnomAD genomes", 0.26339)]
    assert assertions.select("significance", "trait").rows() == [
        ("conflicting", "Schizophrenia, susceptibility to")
    ]
