"""A sites file gives the same records with and without its store."""

import pytest
from support.file_sources import open_file_source, query_records
from support.synthetic_genome import format_vcf


@pytest.mark.parametrize("min_bytes", [0, 2**30], ids=["compiled", "parsed"])
def test_ancestral_base_of_an_untrimmed_snv(tmp_path, monkeypatch, min_bytes):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", min_bytes)
    (path := tmp_path / "sites.vcf").write_text(format_vcf([(1, 100, "rs1", "AT", "GT,A", "AA=g")]))
    source = open_file_source("sites", path)
    records, _ = query_records(source, "Variant", "1:100:A:G", "1:100:AT:A")
    assert records["key", "ancestral"].rows() == [("1:100:A:G", "G"), ("1:100:AT:A", None)]


def test_store_of_another_study_setting_is_not_reused(tmp_path, monkeypatch):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", 0)
    row = (1, 100, "rs1", "A", "G", "AF=0.1;gnomADe_AF=0.2")
    (path := tmp_path / "sites.vcf").write_text(format_vcf([row]))
    # With the first study, both fields name one cohort, so only one of them is stored.
    for study, expected in ("gnomAD exomes", [0.2]), ("ours", [0.1, 0.2]):
        source = open_file_source("sites", path, study=study)
        records, _ = query_records(source, "Frequency", "1:100:A:G")
        assert sorted(records["frequency"]) == expected
