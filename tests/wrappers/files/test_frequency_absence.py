"""Absence, FILTER and clinical verdicts under the `mendelian` rules, on synthetic files."""

import pytest

import varweigh

ABSENT = "absent from a large population study"
HEADER = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"


def write_vcf(path, records, *header_lines):
    rows = ("\t".join(record.split()) for record in records)
    path.write_text("\n".join(["##fileformat=VCFv4.2", *header_lines, HEADER, *rows, ""]))
    return str(path)


def rank_alleles(alleles, sources, **options):
    config = {"assembly": "GRCh38", "sources": sources}
    table = varweigh.rank(alleles, config=config, rules="mendelian", **options).table
    return {row["variant"]: row for row in table.to_dicts()}


def test_sites_absence_requires_rare_alleles_of_a_large_sample_on_both_sides(tmp_path):
    records = [
        "1 100 . A G . PASS AC=1;AN=100000",
        "1 140 . A G . PASS AC=1;AN=100000",
        "1 160 . A G . AC0 AC=0;AN=100000",
        *(f"1 {position} . A G . PASS AC=1;AN=500" for position in (1000, 1020)),
        *(f"1 {position} . A G . PASS AC=9000;AN=100000" for position in (2000, 2020)),
    ]
    sources = {"sites": {"kind": "sites", "path": write_vcf(tmp_path / "sites.vcf", records)}}
    unknown = ["1:170:A:G", "1:500:A:G", "1:1010:A:G", "1:2010:A:G", "2:120:A:G", "1:120:AC:GT"]
    rows = rank_alleles(["1:100:A:G", "1:120:A:G", "1:160:A:G", *unknown], sources)
    novel, failed = rows["1:120:A:G"], rows["1:160:A:G"]
    assert (novel["frequency"], novel["evidence"]) == (0, ABSENT)
    assert novel["score"] == rows["1:100:A:G"]["score"] > 0
    assert (failed["frequency_filter"], failed["score"]) == ("AC0", 0)
    assert [rows[allele]["frequency"] for allele in unknown] == [None] * len(unknown)


@pytest.mark.parametrize(
    ("field", "expected_positions"),
    [
        ("gnomADg_AF", [10, 20]),
        ("gnomADe_AF", [10]),
        ("gnomAD_genomes_AF", [10]),
        ("gnomADm_AF", []),
        ("AF", []),
    ],
)
def test_empty_annotation_is_absence_where_the_study_has_coverage(
    tmp_path, field, expected_positions
):
    records = [
        "1 10 . A G . . CSQ=G|missense_variant|GENE|",
        "1 20 . A G . . CSQ=G|intron_variant|GENE|",
        "1 30 . A G . . CSQ=G|missense_variant|GENE|0.1&0.2",
        "1 40 . A G . . .",
        "MT 50 . A G . . CSQ=G|missense_variant|GENE|",
    ]
    description = f"Format: Allele|Consequence|SYMBOL|{field}"
    header = f'##INFO=<ID=CSQ,Number=.,Type=String,Description="{description}">'
    path = write_vcf(tmp_path / "annotated.vcf", records, header)
    alleles = [f"{record.split()[0]}:{record.split()[1]}:A:G" for record in records]
    rows = rank_alleles(alleles, {"annotations": {"kind": "annotated-vcf", "path": path}})
    absent = sorted(allele for allele, row in rows.items() if row["max_frequency"] == 0)
    assert absent == [f"1:{position}:A:G" for position in expected_positions]


def test_reviewed_pathogenic_verdict_outweighs_frequency(tmp_path):
    counts = "AC=1000;AN=100000;AC_afr=900;AN_afr=16000"
    sites = write_vcf(tmp_path / "sites.vcf", [f"1 {pos} . A G . . {counts}" for pos in (10, 20)])
    verdicts = [
        "1 10 1 A G . . CLNSIG=Pathogenic;CLNREVSTAT=reviewed_by_expert_panel",
        "1 20 2 A G . . CLNSIG=Pathogenic;CLNREVSTAT=no_assertion_criteria_provided",
    ]
    sources = {
        "sites": {"kind": "sites", "path": sites},
        "clinvar": {"kind": "clinvar", "path": write_vcf(tmp_path / "clinvar.vcf", verdicts)},
    }
    rows = rank_alleles(["1:10:A:G", "1:20:A:G"], sources, where="max_frequency > 0.05")
    reviewed, unreviewed = rows.values()
    assert reviewed["status"] == "ranked"
    assert reviewed["score"] > 10
    assert unreviewed["score"] < 0
    assert "too common in AFR" in unreviewed["evidence"]


@pytest.mark.parametrize("is_complete", [True, False])
def test_table_absence_requires_a_complete_table_of_a_large_sample(tmp_path, is_complete):
    sites = {100: 100_000, 140: 100_000, 1000: 5000, 1020: 5000}
    rows = [f"chr1,{position},A,G,{1 / size},{size}" for position, size in sites.items()]
    names = ["chrom", "pos", "ref", "alt", "frequency", "allele_number"]
    (tmp_path / "sites.csv").write_text("\n".join([",".join(names), *rows]))
    source = {"kind": "table", "path": str(tmp_path / "sites.csv"), "gives": "Frequency"}
    source |= {"columns": {name: name for name in names}, "complete": is_complete}
    alleles = ["1:100:A:G", "1:120:A:G", "1:500:A:G", "1:1010:A:G"]
    rows = rank_alleles(alleles, {"table": source})
    expected = [1e-5, 0 if is_complete else None, None, None]
    assert [rows[allele]["frequency"] for allele in alleles] == expected
