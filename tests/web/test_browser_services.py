"""Chromium against one server that has a token, loopback web services and a synthetic ontology."""

import re
from types import SimpleNamespace

import pytest
from support.browser import get_variant_names
from support.synthetic_genome import format_vcf
from support.web import run_server
from support.web_fixtures import run_blocking_ensembl

from varweigh.example import FAMILY
from varweigh.testing import Loopback, Response

TOKEN = "a-token-for-these-tests"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hpo = {
        "kind": "hpo",
        "ontology": FAMILY / "ontology.obo",
        "annotations": FAMILY / "annotations.hpoa",
        "genes": FAMILY / "genes_to_disease.txt",
    }
    with run_blocking_ensembl() as ensembl, Loopback(lambda call: Response("down", 503)) as gtex:
        sources = {"ensembl": ensembl.settings, "gtex": {"url": gtex.url, "retries": 0}, "hpo": hpo}
        mediator = {"config": {"sources": sources}}
        with run_server(tmp_path_factory.mktemp("runs"), mediator, token=TOKEN) as client:
            yield SimpleNamespace(url=str(client.base_url), ensembl=ensembl)


@pytest.fixture
def page(page, server):
    page.goto(f"{server.url}/?token={TOKEN}")
    return page


def submit_rank_form(page):
    page.get_by_role("button", name="Rank", exact=True).click()


def test_token_is_entered_once(browser, server):
    with browser.new_page() as page:
        assert page.goto(server.url).status == 401
        for token, heading in (("an-incorrect-token", "Token needed"), (TOKEN, "Which variants")):
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name="Enter").click()
            assert heading in page.locator("h1").inner_text()
        assert TOKEN not in page.url
        assert page.goto(f"{server.url}/sources").status == 200


def test_running_job_is_listed_cancelled_and_completed(page, server):
    page.goto(f"{server.url}/?text=rs500&without=gtex")
    submit_rank_form(page)
    page.get_by_role("progressbar", name="ensembl").wait_for()
    page.get_by_role("link", name="Your results").click()
    assert "running" in page.locator(".runs").inner_text()
    page.get_by_role("button", name="Cancel rs500").click()
    assert "cancelled" in page.get_by_role("alert").inner_text()
    submit_rank_form(page)
    page.get_by_role("progressbar", name="ensembl").wait_for()
    server.ensembl.release.set()
    assert get_variant_names(page) == ["rs500"]


def test_failing_source_gives_partial_rows_and_double_click_gives_one_result(page):
    page.get_by_label("Paste variants").fill("rs10")
    page.get_by_role("button", name="Rank", exact=True).dblclick(delay=50)
    assert page.locator("#rows .badge").inner_text() == "partial"
    assert re.search("(?s)Partial result.*gtex", page.locator(".notice.warn").first.inner_text())
    assert "failed" in page.locator("#sources tr", has_text="gtex").inner_text()
    page.get_by_role("link", name="Your results").click()
    page.wait_for_selector(".runs")
    assert page.get_by_role("link", name="rs10").count() == 1


def test_vcf_reaches_a_service_only_with_consent(page, server):
    vcf = format_vcf([("1", 170, ".", "A", "G", ".")]).encode()
    file = {"name": "input.vcf", "mimeType": "text/plain", "buffer": vcf}
    call_count = len(server.ensembl.calls)
    page.get_by_label("Or upload a file").set_input_files(file)
    submit_rank_form(page)
    page.locator(".notice", has_text="“Consent”").first.wait_for()
    assert len(server.ensembl.calls) == call_count
    page.goto(f"{server.url}/?without=gtex")
    page.get_by_label("Or upload a file").set_input_files(file)
    page.get_by_label("Consent").check()
    submit_rank_form(page)
    assert len(get_variant_names(page)) == 1
    assert len(server.ensembl.calls) > call_count


def test_family_job_from_phenotype_search_to_pedigree(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="A family").click()
    page.get_by_label("VCF", exact=True).set_input_files(FAMILY / "trio.vcf")
    page.get_by_label("PED file").set_input_files(FAMILY / "trio.ped")
    for text in ("atax", "catar"):
        page.get_by_label("Search the HPO").fill(text)
        page.locator("#phenotype-options button", has_text=text).wait_for()
        page.keyboard.press("Enter")
    assert page.get_by_label("Phenotypes", exact=True).input_value() == "Ataxia\nCataract"
    submit_rank_form(page)
    assert page.locator("#genes tbody b").first.inner_text() == "SYN1"
    gene = page.locator(".gene").first
    assert "father: 0/1 and 0/0" in gene.locator(".pedigree").get_attribute("aria-label")
    assert gene.locator(".matches td", has_text="matched").count() == 2
    assert "no affected person carries it\t1\t9" in page.locator("#filters").inner_text()
    page.wait_for_selector("#genes .scrollable")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
