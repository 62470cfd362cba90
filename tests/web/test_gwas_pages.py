"""The GWAS overview, the locus page and their API."""

import pytest
from lxml import html
from support.slices import UNPHASED, build_chr22_config
from support.web import get_run_id, run_server, select_texts, submit_form


@pytest.fixture(scope="module")
def run_url(client):
    return submit_form(client, study="gwas", clump="true", tissue="LCL").url.path


def test_overview_has_every_association_and_links_to_its_locus(client, run_url):
    response = client.get(run_url)
    row_count = client.get(f"/api{run_url}/rows").json()["total"]
    assert f"{row_count} rows have a p-value" in select_texts(response, "//*[@id='manhattan']")[0]
    links = html.fromstring(response.text).xpath("//*[@id='locus-summary']//a/@href")
    assert links[0] == f"{run_url}/loci/1"
    assert client.get(f"{run_url}/loci/2").status_code == 404
    assert f"{run_url}/gene?name=SCARF2" in html.fromstring(response.text).xpath(
        "//*[@id='rows']//@href"
    )
    assert client.get(f"{run_url}/gene?name=NOSUCH").status_code == 404


def test_locus_page_shows_one_qtl_dataset_at_a_time(client, run_url):
    response = client.get(f"{run_url}/loci/1", params={"gene": "ZNF74", "tissue": "LCL"})
    expected = {"QTL of ZNF74 in LCL", "Locus 1 and ZNF74 in LCL", "open chromatin, K562"}
    assert expected | {"with functional evidence"} <= set(select_texts(response, "//text"))
    assert "Paths: signal → allele → link → gene" in select_texts(response, "//h3")
    assert select_texts(response, "//*[@class='term']//a")[0] == "rs874100"


def test_api_lists_loci_and_genes(client, run_url):
    (locus,) = client.get(f"/api{run_url}/loci").json()["rows"]
    page = client.get(f"/api{run_url}/genes", params={"locus": 1, "size": 2}).json()
    assert [row["rank"] for row in page["rows"]] == [1, 2]
    assert page["rows"][0]["gene"] == locus["gene"] == "SCARF2"
    lines = client.get(f"/api{run_url}", params={"format": "tsv", "by": "gene"}).text.splitlines()
    assert len(lines) == page["total"] + 1
    assert "rank 1 in locus 1" in select_texts(client.get(f"{run_url}/gene?name=scarf2"), "//h2")[0]


@pytest.mark.parametrize(
    "kind", ["manhattan", "locus", "credible_set", "colocalization", "waterfall", "graph"]
)
def test_figure_names_method_rules_and_tissue(client, run_url, kind):
    svg = client.get(f"{run_url}/{kind}.svg", params={"name": "rs874100"}).text
    assert "Method: evidence. Rules: gwas. Tissue: LCL." in svg


@pytest.mark.parametrize(("format", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_figure_formats(client, run_url, format, signature):
    assert client.get(f"{run_url}/credible_set.{format}").content.startswith(signature)


def test_report_has_the_overview_and_the_locus(client, run_url):
    page = html.fromstring(client.get(f"/api{run_url}?format=html").text)
    assert {"manhattan", "locus", "credible_set", "colocalization"} <= set(
        page.xpath("//svg/@class")
    )
    assert "#locus-1" in page.xpath("//@href")


def test_overlapping_locus_has_its_own_lead_rows_and_exons(shared, tmp_path):
    statistics = shared / "data/reference/grch37-chr22-20m/gwas.bolt-lmm.tsv"
    with run_server(tmp_path, {"config": build_chr22_config(shared, panel=UNPHASED)}) as client:
        files = {"file": statistics.read_bytes()}
        run_id = get_run_id(client.post("/api/rank/file", data={"clump": "true"}, files=files))
        response = client.get(f"/runs/{run_id}/loci/2")
    assert any(text.startswith("r² to rs9680797") for text in select_texts(response, "//text"))
    assert set(select_texts(response, "//*[@id='rows']//tr/td[1]")) == {"2"}
    assert select_texts(response, "//path[@class='exons']")


def test_locus_page_renders_without_functional_posteriors(client, run_url):
    rescored_url = submit_form(client, f"{run_url}/rescore", method="logical").url.path
    texts = select_texts(client.get(f"{rescored_url}/loci/1"), "//text")
    assert "statistics alone" in texts
    assert "with functional evidence" not in texts
