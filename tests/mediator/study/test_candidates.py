"""Candidates of the bundled synthetic family."""

import json
import shutil

import polars as pl
import pytest

import varweigh
from varweigh.errors import ConfigError, InputError, UsageError
from varweigh.example import FAMILY
from varweigh.formats.inputs.panel import read_panel
from varweigh.formats.inputs.phenopacket import parse_phenopacket
from varweigh.io.hpo import load_ontology
from varweigh.io.resource import LocalResource
from varweigh.mediator.execution import partitions
from varweigh.mediator.results.gene_comparison import diff_genes
from varweigh.mediator.study.rare_disease.phenotype_terms import resolve_terms
from varweigh.service.models import RankRequest
from varweigh.testing import Loopback

TERMS = "Ataxia,Cataract,Focal seizure"
ONTOLOGY_FILES = ("ontology.obo", "annotations.hpoa", "genes_to_disease.txt")
PHENOPACKET = {
    "subject": {"id": "child"},
    "phenotypicFeatures": [
        {"type": {"id": "HP:9000011"}},
        {"type": {"id": "HP:9000004"}, "excluded": True},
        {"type": {"id": "HP:9000008"}, "negated": True},
    ],
    "interpretations": [{"diagnosis": {"disease": {"id": "DIAGNOSIS:1"}}}],
}


def rank_family(**options):
    defaults = {"config": FAMILY / "config.toml", "ped": FAMILY / "trio.ped", "hpo": TERMS}
    return varweigh.rank([FAMILY / "trio.vcf"], **defaults | options)


def get_gene(result, gene):
    return result.genes.row(by_predicate=pl.col("gene") == gene, named=True)


def load_files(directory, cache_directory):
    resources = (LocalResource(directory / name) for name in ONTOLOGY_FILES)
    return load_ontology(*resources, cache_directory)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return rank_family()


@pytest.fixture(scope="module")
def ontology(tmp_path_factory):
    return load_files(FAMILY, tmp_path_factory.mktemp("cache"))


def test_matching_compound_heterozygote_and_new_gene_lead(result):
    assert set(result.genes["gene", "inheritance", "disease_id"].head(2).rows()) == {
        ("SYN1", "compound_het", "SYNTHETIC:1"),
        ("SYN9", "de_novo", None),
    }
    assert sorted(get_gene(result, "SYN1")["alleles"]) == ["1:1000:C:T", "1:1500:C:T"]
    assert set(result.table["gene"].head(3)) == {"SYN1", "SYN9"}


def test_unreliable_de_novo_and_cis_pair_lose_points(result):
    assert get_gene(result, "SYN3")["genotype_points"] < 0
    assert get_gene(result, "SYN4")["inheritance"] is None


def test_explanations_add_up(result):
    for row in result.genes.iter_rows(named=True):
        (explanation,) = result.explain_gene(row["gene"])
        total = sum(term.value or 0 for term in explanation.terms)
        parts = row["allele_points"] + row["genotype_points"] + row["phenotype_points"]
        assert (total, parts) == pytest.approx((row["score"], row["score"]), abs=1e-5)


def test_allele_explanation_has_candidate_or_filter_reason(result):
    assert result.explain("1:1500:C:T")[0].candidate.row.inheritance == "compound_het"
    (filtered,) = result.explain("6:1000:C:T")
    assert (filtered.row.status, filtered.candidate) == ("filtered", None)


@pytest.mark.parametrize("format", ["run", "json", "xml"])
def test_saved_run_ranks_and_explains_the_same(result, tmp_path, format):
    result.write(path := tmp_path / f"family.{format}")
    loaded = varweigh.load(path)
    assert loaded.genes.equals(result.genes)
    assert loaded.explain_gene("SYN1") == result.explain_gene("SYN1")
    with pytest.raises(UsageError, match="--hpo"):
        loaded.rescore(hpo="Scoliosis")


def test_phenotypes_change_no_allele_score_and_show_in_diff(result):
    other = rank_family(hpo="Cardiomyopathy")
    assert dict(other.rows["variant", "score"].rows()) == dict(
        result.rows["variant", "score"].rows()
    )
    changes = diff_genes(result.to_document(), other.to_document())
    assert "phenotype points" in changes.filter(gene="SYN2")["because"].item()


def test_candidate_rules_can_be_extended(result, tmp_path):
    path = tmp_path / "penetrance.rules"
    path.write_text("extends candidates\nrule no_model\n  weigh genotype -1\n")
    rescored = result.rescore(candidate_rules=path)
    assert get_gene(rescored, "SYN2")["score"] == pytest.approx(
        get_gene(result, "SYN2")["score"] + 5
    )
    with pytest.raises(ConfigError, match="extends candidates"):
        result.rescore(candidate_rules="mendelian")


def test_panel_filters_other_genes(result):
    rescored = result.rescore(panel_genes=["syn2"])
    assert rescored.genes["gene"].to_list() == ["SYN2"]
    assert rescored.filter_counts["not in a gene of --panel"] == 8
    assert "--panel" in rescored.explain("SYN1")[0].row.reason


def test_filter_that_leaves_nothing_gives_no_gene(result):
    assert result.rescore(where="score > 100").genes.is_empty()


def test_phenotypes_without_pedigree():
    assert rank_family(ped=None).genes["gene"][0] == "SYN1"


def test_phenotypes_require_an_ontology():
    with pytest.raises(ConfigError, match='kind = "hpo"'):
        rank_family(config=None, local=True)


@pytest.mark.parametrize(
    "text",
    ["SYN1\nSYN2\n", "# panel\nSYN1, SYN2", "My panel\n\nNote;Gene Symbol\na;SYN1\nb;SYN2\n"],
)
def test_panel_layouts(tmp_path, text):
    (path := tmp_path / "panel.txt").write_text(text)
    assert read_panel(path) == ["SYN1", "SYN2"]


@pytest.mark.parametrize(
    ("text", "expected_names", "expected_warning"),
    [
        ("hp_9000004 HP:9000008", ["Ataxia", "Cataract"], ""),
        ("developmental delay, severe,Convulsion", ["Seizure", "Developmental delay, severe"], ""),
        ("Seizure;Focal seizure", ["Focal seizure"], ""),
        ("HP:9000099", ["Cataract"], "is obsolete"),
        ("HP:1234567,Ataxia", ["Ataxia"], "not in this HPO release"),
    ],
)
def test_term_resolution(ontology, text, expected_names, expected_warning):
    patient, warnings = resolve_terms(ontology, [text])
    assert ontology.terms["name"].gather(patient.terms).to_list() == expected_names
    assert [expected_warning in warning for warning in warnings] == [True] * bool(expected_warning)


@pytest.mark.parametrize(("text", "message"), [("Ataxya", "mean 'Ataxia'"), ("HP:7", "None of")])
def test_unknown_terms_are_rejected(ontology, text, message):
    with pytest.raises(InputError, match=message):
        resolve_terms(ontology, [text])


def test_cache_follows_the_files_and_ignores_the_patient(tmp_path):
    directory, cache_directory = shutil.copytree(FAMILY, tmp_path / "family"), tmp_path / "cache"
    config = directory / "config.toml"
    config.write_text(f'{config.read_text()}\n[cache]\nfolder = "../cache"\n')

    def read_cache():
        return {path: path.read_bytes() for path in cache_directory.rglob("*") if path.is_file()}

    rank_family(config=config)
    content = read_cache()
    rank_family(config=config, hpo="Scoliosis")
    assert content
    assert read_cache() == content
    with (directory / "genes_to_disease.txt").open("a") as stream:
        stream.write("-\tSYN9\tSYNTHETIC:1\n")
    assert "SYN9" in load_files(directory, cache_directory).links["symbol"]


def test_phenopacket_diagnosis_is_not_retained():
    request = RankRequest(phenopacket_text=json.dumps(PHENOPACKET))
    assert request.hpo == ["HP:9000011"]
    assert "DIAGNOSIS" not in request.model_dump_json()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": ', "not valid JSON or YAML"),
        ("- 1", "one object"),
        ('{"phenotypicFeatures": [{"type": "HP:1"}]}', "phenotypicFeatures.0.type"),
        ('{"id": "x"}', "no observed phenotype"),
    ],
)
def test_malformed_phenopackets(text, message):
    with pytest.raises(InputError, match=message):
        parse_phenopacket(text)


def test_family_phenopacket_supplies_the_pedigree(tmp_path):
    child = {"individualId": "child", "paternalId": "father", "maternalId": "mother"}
    persons = [
        child | {"sex": "UNKNOWN_SEX", "affectedStatus": "AFFECTED"},
        *(
            {"individual_id": name, "affected_status": "UNAFFECTED"}
            for name in ("father", "mother")
        ),
    ]
    path = tmp_path / "family.json"
    path.write_text(json.dumps({"proband": PHENOPACKET, "pedigree": {"persons": persons}}))
    result = rank_family(ped=None, hpo=None, phenopacket=path)
    assert get_gene(result, "SYN9")["inheritance"] == "de_novo"


def test_path_query_reaches_phenotypes():
    answers = varweigh.query("SYN2 -> DiseasePhenotype -> Phenotype", config=FAMILY / "config.toml")
    assert set(answers.table["answer"]) == {"HP:9000011", "HP:9000012"}


def test_requests_do_not_depend_on_phenotypes_or_panel():
    hpo = dict(zip(("ontology", "annotations", "genes"), ONTOLOGY_FILES, strict=True))
    calls = []

    def handle_request(call):
        calls.append(repr((call.target, call.headers, call.body)))
        return []

    with Loopback(handle_request) as server:
        service = {"kind": "http", "url": server.url + "/{key}", "rate": 1000, "takes": "gene"}
        sources = {
            "hpo": {"kind": "hpo"} | {key: FAMILY / name for key, name in hpo.items()},
            "lab": service | {"gives": "Constraint", "columns": {"metric": "m", "value": "v"}},
        }
        options = {"config": {"sources": sources}, "consent": True, "refresh": True}
        rank_family(**options, hpo=None)
        expected_calls = sorted(calls)
        calls.clear()
        rank_family(**options, panel_genes=["SYN1", "UNRELATED"])
    assert expected_calls
    assert sorted(calls) == expected_calls


def test_partitioned_saved_run_keeps_family_and_diseases(result, monkeypatch, tmp_path):
    monkeypatch.setattr(partitions, "MAX_RETAINED_ALLELES", 1)
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", result.rows.height + 1)
    rank_family(keep=True).save(tmp_path / "family.run")
    loaded = varweigh.load(tmp_path / "family.run")
    assert len(loaded.partitions) > 1
    assert loaded.table.equals(result.table)
    assert loaded.genes.equals(result.genes)
    gene = result.genes["gene"][0]
    assert loaded.explain_gene(gene) == result.explain_gene(gene)
