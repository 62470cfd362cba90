"""The packaged bundles, installed from a loopback mirror of real excerpts."""

import gzip
import json
import re

import pytest
from support.mirror import Mirror, build_twobit
from support.synthetic_genome import SEQUENCE, format_vcf

from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.reference_data.catalogue import PACKAGED_CATALOGUE, Conversion
from varweigh.reference_data.conversion import convert_file

EXCERPTS = {
    "basic.annotation.gtf.gz": "public-files/gencode/chr21_gencode.gtf",
    "clinvar.vcf.gz": "public-files/clinvar/clinvar_slice.vcf.gz",
    "AlphaMissense_hg38.tsv.gz": "public-files/alphamissense/grch38/alphamissense.tsv.gz",
    "constraint_metrics.tsv": "public-files/gnomad-constraint/gnomad.v4.1.1.constraint_metrics_reduced.first60.tsv",  # noqa: E501
    "chr21.vcf.bgz": "public-files/gnomad-v4.1-exomes/gnomad.exomes.v4.1.sites.chr21.slice.vcf.bgz",
    "hgnc_complete_set.txt": "public-files/hgnc/hgnc_reduced_set.txt",
    "hp.obo": "public-files/hpo/hp_subset.obo",
    "phenotype.hpoa": "public-files/hpo/phenotype_subset.hpoa",
    "genes_to_phenotype.txt": "public-files/hpo/genes_to_phenotype_subset.txt",
    "gene-validity/download": "public-files/clingen/clingen_gene_disease_summary_reduced.csv",
    "submissions-export-tsv": "rare-disease/genes/gencc_submissions.excerpt.tsv.gz",
    "GRCh38_to_GRCh37.chain.gz": "reference/grch37-chr22-20m/hg38ToHg19.over.chain.gz",
    "hg19ToHg38.over.chain.gz": "reference/grch37-chr22-20m/hg19ToHg38.over.chain.gz",
}
EXCERPTS["chr21.vcf.bgz.tbi"] = EXCERPTS["chr21.vcf.bgz"] + ".tbi"
PATHOGENIC, MISSENSE = "7:117509032:A:C", "21:10541128:C:A"


@pytest.fixture
def mirror(shared, data_directory):
    # An excerpt does not have the checksum or the size of the published file.
    text = re.sub(r"(?m)^(sha256|md5|size) = .*\n", "", PACKAGED_CATALOGUE.read_text())
    (data_directory / "catalogue.toml").write_text(text)
    files = {name: (shared / "data" / path).read_bytes() for name, path in EXCERPTS.items()}
    with Mirror(files | {"hg38.2bit": build_twobit("chr1", SEQUENCE)}) as server:
        yield server


def list_file_states(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def test_install_rank_update_remove(cli, mirror, data_directory, tmp_path):
    result = cli("data", "install", "exome", "--mirror", mirror.url)
    assert result.status == 0, result.err
    assert "CC BY 4.0" in result.err
    assert all(path.stat().st_mode & 0o004 for path in data_directory.rglob("*"))

    states = list_file_states(data_directory)
    rows = [
        (*allele.split(":")[:2], ".", *allele.split(":")[2:], ".")
        for allele in (PATHOGENIC, MISSENSE)
    ]
    (vcf := tmp_path / "calls.vcf").write_text(format_vcf(rows))
    result = cli("rank", vcf, "--offline", "--format", "tsv")
    assert result.status == 0, result.err
    assert [row["variant"] for row in result.rows] == [PATHOGENIC, MISSENSE]
    assert result.rows[1]["gene"] == "TPTE"
    document = cli("rank", vcf, "--local", "--format", "json").out
    for text in ("GENCODE 50 basic", "2026-08-22", "0.0985"):
        assert text in document
    assert json.loads(json.loads(document)["run"]["configuration"])["genome"] == "genome.fa.gz"
    # A run writes nothing to the data directory, so a shared copy can be read-only.
    assert list_file_states(data_directory) == states

    mirror.files["hp.obo"] = mirror.files["hp.obo"].replace(b"2026-06-23", b"2026-09-01")
    result = cli("data", "update", "--mirror", mirror.url)
    assert re.findall(r"Installed .*", result.err) == ["Installed hpo (2026-09-01)."]
    listed = {row["name"]: row["installed"] for row in cli("data", "list", "--format", "tsv").rows}
    assert (listed["clinvar"], listed["clingen"], listed["revel"]) == (
        "2026-08-22",
        "2026-08-25",
        "",
    )

    assert cli("data", "remove", "exome").status == 0
    assert list((data_directory / "GRCh38").iterdir()) == []


def test_installed_gene_tables_are_read(cli, mirror):
    cli("data", "install", "hgnc", "hpo", "clingen", "gencc", "--mirror", mirror.url)
    retrieval = Mediator(local=True).retrieve_graph(["ABCD1", "FGFR2", "BUB1B"], ["GeneDisease"])
    reporters = run_blocking(retrieval).graph["GeneDisease"]["reporters"]
    assert set(",".join(reporters).split(",")) == {"hpo", "clingen", "gencc"}


def test_remote_data_set_is_queried_on_the_mirror(cli, mirror):
    assert cli("data", "install", "gnomad", "--mirror", mirror.url).status == 0
    mediator = Mediator({"installed_data": True})
    assert [source.get_address()[:16] for source in mediator.sources.values()] == [
        "http://127.0.0.1"
    ]
    retrieval = mediator.retrieve_graph(["21:5031911:G:C"], ["Frequency", "Prediction"])
    graph = run_blocking(retrieval).graph
    assert graph["Prediction"].filter(method="cadd")["score"].item() == 0.358
    assert set(graph["Frequency"]["release"]) == {"gnomAD 4.1"}


def test_services_are_planned_only_for_what_is_not_installed(cli, mirror):
    def list_sources(**options):
        plan = QueryPlan(Mediator(offline=True, **options).sources, ["Constraint"])
        steps = plan.get_observation_steps("gene")
        return [step.source.name for step in steps if "Constraint" in step.entities]

    cli("data", "install", "gnomad-constraint", "--mirror", mirror.url)
    assert list_sources() == ["gnomad-constraint"]
    assert list_sources(assembly="GRCh37") == ["gnomad"]


def test_commercial_run_ignores_a_restricted_chain(cli, mirror):
    cli("data", "install", "chain-to-grch38", "--mirror", mirror.url)
    assert list(Mediator(local=True).get_source_set().chains) == ["GRCh38"]
    assert not Mediator(local=True, commercial=True).get_source_set().chains


def test_remote_genotypes_give_ld_among_founders(cli, mirror, shared, data_directory):
    import pysam

    excerpt = shared / "data/public-files/1000g-high-coverage/1000GP.chr22.vcf.gz"
    index_path = data_directory / "panel.tbi"
    pysam.tabix_index(str(excerpt), preset="vcf", index=str(index_path))
    with pysam.VariantFile(str(excerpt)) as vcf:
        founders = list(vcf.header.samples)[:300]
    table = "FamilyID SampleID FatherID MotherID Sex Population Superpopulation\n"
    table += "".join(f"F {sample} 0 0 1 GBR EUR\n" for sample in founders)
    mirror.files |= {
        "ped_population.txt": f"{table}F CHILD {founders[0]} 0 2 GBR EUR\n".encode(),
        "phased_panel.vcf.gz": excerpt.read_bytes(),
        "phased_panel.vcf.gz.tbi": index_path.read_bytes(),
    }
    assert cli("data", "install", "1000genomes", "--mirror", mirror.url).status == 0
    panel = gzip.decompress(next(data_directory.rglob("rows.tsv.gz")).read_bytes()).decode()
    assert panel.splitlines()[1:] == [f"{sample}\tGBR\tEUR" for sample in founders]
    retrieval = Mediator({"installed_data": True}).retrieve_graph(
        ["22:16571233:G:A"], ["Linkage", "Frequency"]
    )
    graph = run_blocking(retrieval).graph
    assert set(graph["Linkage"]["population"]) == {"EUR"}
    assert graph["Frequency"].is_empty()


def test_published_twobit_file_is_converted(shared, tmp_path):
    path = shared / "data/public-files/2bit/GCF_000861205.1.2bit"
    convert_file(path, Conversion(format="2bit"), "GRCh38", output := tmp_path / "genome.fa.gz")
    name, *lines = gzip.decompress(output.read_bytes()).decode().split()
    assert (name, len("".join(lines))) == (">NC_001430.1", 7390)
    # The conserved start of an enterovirus genome.
    assert lines[0].startswith("TTAAAACAGC")
