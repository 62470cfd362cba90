import csv
import io

from support.web import get_run_id, run_server, select_texts

from varweigh.example import FAMILY

VCF = (
    "##fileformat=VCFv4.2\n"
    "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT kid dad mum\n"
    "1 1017 . C T . PASS . GT 0/1 0/0 0/0\n"
).replace(" ", "\t")
PED = "F kid dad mum 1 2\nF dad 0 0 1 1\nF mum 0 0 2 1\n"


def test_pedigree_applies_through_the_api_and_the_form(tiny, tmp_path):
    files = {"file": ("trio.vcf", VCF)}
    with run_server(tmp_path, {"config": tiny.config}) as client:
        response = client.post("/api/rank/file?format=tsv", data={"ped_text": PED}, files=files)
        (row,) = csv.DictReader(io.StringIO(response.text), delimiter="\t")
        assert (row["genotype"], row["inheritance"]) == ("0/1", "de_novo,autosomal_dominant")
        assert client.get(f"/runs/{get_run_id(response)}").status_code == 200
        assert client.get(f"/api/runs/{get_run_id(response)}?format=vcf").status_code == 200
        assert 'name="ped_text"' in client.get("/?study=family").text
    assert not list(tmp_path.glob(".partial-*"))


def test_family_page_is_unchanged_after_a_restart(tmp_path):
    data = {"ped_text": (FAMILY / "trio.ped").read_text(), "hpo": "Ataxia"}
    mediator = {"config": FAMILY / "config.toml"}
    with run_server(tmp_path, mediator) as client:
        files = {"file": (FAMILY / "trio.vcf").read_bytes()}
        url = f"/runs/{get_run_id(client.post('/api/rank/file', data=data, files=files))}"
        expected = client.get(url).text
    with run_server(tmp_path, mediator) as client:
        assert client.get(url).text == expected
        assert "<title>father</title>" in client.get(f"{url}/pedigree.svg?gene=SYN1").text


def test_family_page_names_phenotypes_and_warns_of_missing_frequencies(tmp_path):
    files = {"file": (FAMILY / "trio.vcf").read_text().replace("gnomADg_AF", "unread")}
    with run_server(tmp_path, {"config": FAMILY / "config.toml"}) as client:
        response = client.post("/api/rank/file", data={"hpo": "HP:9000004"}, files=files)
        page = client.get(f"/runs/{get_run_id(response)}")
    assert "No source has a frequency" in select_texts(page, "//*[@role='status']")[0]
    assert select_texts(page, "//ul[@class='facts']/li")[-1] == "Ataxia"
