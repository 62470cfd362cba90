"""Panels, phenopacket subjects, single samples and overlapping genes, on synthetic calls."""

import json

import polars as pl
import pytest

import varweigh
from varweigh.example import FAMILY
from varweigh.service.models import RankRequest

CONFIG = FAMILY / "config.toml"


@pytest.fixture(scope="module")
def singleton_vcf(tmp_path_factory):
    records = [
        ("1", 1000, {"AAA": "missense_variant", "SYN1": "missense_variant"}, 0.0002),
        ("1", 1500, {"AAA": "intron_variant", "SYN1": "stop_gained"}, 0.0002),
        ("2", 1000, {"SYN2": "stop_gained", "BBB": "missense_variant"}, 0),
        ("2", 1500, {"SYN2": "missense_variant"}, 0.3),
    ]
    lines = [line for line in (FAMILY / "trio.vcf").read_text().splitlines() if line[0] == "#"]
    lines[-1] = lines[-1].removesuffix("\tfather\tmother")
    for chrom, pos, terms, frequency in records:
        csq = ",".join(
            f"T|{term}|{gene}|{gene}-1|protein_coding||{frequency}" for gene, term in terms.items()
        )
        lines.append(f"{chrom}\t{pos}\t.\tC\tT\t.\tPASS\tCSQ={csq}\tGT\t0/1")
    (path := tmp_path_factory.mktemp("singleton") / "child.vcf").write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def result(singleton_vcf, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return varweigh.rank(singleton_vcf, config=CONFIG, by="gene")


def get_gene(result, gene):
    return result.genes.row(by_predicate=pl.col("gene") == gene, named=True)


def test_one_sample_by_gene_pairs_alleles_in_an_overlapping_gene(result):
    assert result.options.rules_name == "mendelian"
    assert result.rows.filter(variant="1:1000:C:T")["gene"].item() == "AAA"
    row = get_gene(result, "SYN1")
    assert (row["inheritance"], row["disease_id"]) == ("compound_het", "SYNTHETIC:1")
    assert get_gene(result, "AAA")["alleles"] == ["1:1000:C:T"]


def test_overlapping_gene_does_not_gain_the_points_of_a_truncation(result):
    assert get_gene(result, "BBB")["allele_points"] < get_gene(result, "SYN2")["allele_points"] - 3
    (explanation,) = result.explain_gene("BBB")
    total = sum(term.value or 0 for term in explanation.terms)
    assert total == pytest.approx(explanation.row.score, abs=1e-5)


def test_common_allele_is_not_a_partner(result):
    partners = dict(result.rows["variant", "partners"].rows())
    assert partners["1:1500:C:T"] == ["1:1000:C:T"]
    assert partners["2:1000:C:T"] is partners["2:1500:C:T"] is None


def test_panel_retains_overlapping_genes_and_names_unknown_ones(singleton_vcf):
    genes = ["syn1", "SYN4", "SYNN2"]
    result = varweigh.rank(singleton_vcf, config=CONFIG, by="gene", panel_genes=genes)
    assert result.genes["gene", "inheritance"].rows() == [("SYN1", "compound_het")]
    (warning,) = (warning for warning in result.warnings if "--panel" in warning)
    assert "source has SYNN2 (SYN2?)." in warning


@pytest.mark.parametrize(("is_trio", "subject"), [(True, "mother"), (False, "patient 1")])
def test_phenopacket_supplies_the_proband_and_sex(singleton_vcf, is_trio, subject):
    features = [{"type": {"id": "HP:9000011"}}]
    text = json.dumps({"subject": {"id": subject, "sex": "FEMALE"}, "phenotypicFeatures": features})
    path = FAMILY / "trio.vcf" if is_trio else singleton_vcf
    (person,) = varweigh.rank(path, config=CONFIG, phenopacket_text=text).family.people
    assert (person.sample, person.sex) == (subject if is_trio else "child", "female")
    request = RankRequest(phenopacket_text=text)
    assert (request.subject, request.sex) == (subject, "female")
