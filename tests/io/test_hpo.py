"""HPO files that were saved again or whose cache is damaged, from the synthetic example."""

import shutil

import pytest

from varweigh.errors import InputError
from varweigh.example import FAMILY
from varweigh.io.hpo import load_ontology
from varweigh.io.resource import LocalResource


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FAMILY, tmp_path / "family")


def load_files(directory):
    names = ("ontology.obo", "annotations.hpoa", "genes_to_disease.txt")
    return load_ontology(*(LocalResource(directory / name) for name in names), directory / "cache")


def write_frequency(directory, frequency):
    header = "database_id\tdisease_name\tqualifier\thpo_id\treference\tfrequency"
    row = f"SYNTHETIC:1\tSynthetic disease\t\tHP:9000011\tPMID:1\t{frequency}"
    (directory / "annotations.hpoa").write_text(f"{header}\n{row}\n")


@pytest.mark.parametrize("frequency", ["1/4", "25%", "0.25"])
def test_frequency_forms(directory, frequency):
    write_frequency(directory, frequency)
    assert load_files(directory).annotations["frequency"].to_list() == [0.25]


@pytest.mark.parametrize("frequency", ["04-Jan", "Jan-45", "2026-01-04 00:00:00"])
def test_count_that_became_a_date_is_an_error(directory, frequency):
    write_frequency(directory, frequency)
    with pytest.raises(InputError, match=f"'{frequency}' for SYNTHETIC:1"):
        load_files(directory)


@pytest.mark.parametrize("entrez_id", ["NCBIGene:901", "901", "901.0"])
def test_entrez_id_forms(directory, entrez_id):
    text = f"ncbi_gene_id\tgene_symbol\tdisease_id\n{entrez_id}\tSYN1\tSYNTHETIC:1\n"
    (directory / "genes_to_disease.txt").write_text(text)
    assert set(load_files(directory).links["entrez_id"]) == {"901"}


def test_damaged_cache_is_rebuilt(directory):
    expected = load_files(directory)
    paths = [path for path in directory.glob("cache/files/*/*/*/*") if path.is_file()]
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[:100])
    assert load_files(directory).profiles.equals(expected.profiles)
