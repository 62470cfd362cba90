import re

import pytest
from lxml import html
from support.web import run_server, select_texts, submit_form

from varweigh.testing import Loopback, Response


@pytest.mark.parametrize("method", ["evidence", "logical", "probabilistic", "combined"])
def test_pages_render_for_each_method(client, method):
    first = submit_form(client, text="rs874100\nrs1\n22:5:A:T", tissue="LCL", formula="2")
    response = submit_form(
        client, f"{first.url.path}/rescore", method=method, formula="3", where=""
    )
    facts = select_texts(response, "//ul[@class='facts']/li")
    assert (facts[1].partition(",")[0], facts[3:]) == (method, [])
    page = client.get(f"{response.url.path}/variant?name=rs874100")
    assert f"by {method}, rank 1" in select_texts(page, "//p[@class='score-summary']")[0]
    assert "https://www.ncbi.nlm.nih.gov/snp/rs874100" in page.text
    for name in ("rs1", "22:5:A:T", "unheard of"):
        assert "Not found" in client.get(f"{response.url.path}/variant", params={"name": name}).text
    rules = client.get(f"{response.url.path}/rules.txt").text
    edited = submit_form(client, f"{response.url.path}/rules", rules_text=rules + "\n# a note\n")
    assert "No rank or score changed" in edited.text
    assert "# a note" in client.get("/", params={"again": edited.url.path[6:38]}).text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": ""}, "Paste some variants"),
        ({"text": "rs874100", "ld": "high"}, "LD proxies: Input should be a valid number"),
        ({"text": "rs874100", "where": "scor > 1"}, "Did you mean 'score'?"),
        ({"text": "rs874100", "clump": "true"}, "“Clump” requires p-values"),
        ({"text": "rs874100", "use": ()}, "Every source is excluded"),
    ],
)
def test_rank_form_preserves_fields_on_error(client, fields, message):
    response = submit_form(client, tissue="liver", **fields)
    assert message in select_texts(response, "//*[@role='alert']")[0]
    form = html.fromstring(response.text).forms[0].fields
    assert (form["text"], form["tissue"]) == (fields["text"], "liver")


def test_editor_and_filter_errors_preserve_input(client):
    run_url = submit_form(client, text="rs874100").url.path
    response = submit_form(client, f"{run_url}/rules", rules_text="extends functional\nrule mine\n")
    assert "line 2" in select_texts(response, "//*[@role='alert']")[0]
    assert select_texts(response, "//textarea") == ["extends functional rule mine"]
    response = client.get(run_url, params={"where": "score >", "region": "nowhere"})
    assert len(select_texts(response, "//*[@role='alert']")) == 2


def test_pages_report_failed_and_excluded_sources(ensembl, tmp_path):
    with Loopback(lambda call: Response("down", 503)) as failing_server:
        sources = {"ensembl": ensembl.settings, "gtex": {"url": failing_server.url, "retries": 0}}
        with run_server(
            tmp_path, {"config": {"sources": sources | {"ucsc": {"url": failing_server.url}}}}
        ) as client:
            response = submit_form(client, text="rs10", use=["ensembl", "gtex"])
            page = client.get(f"{response.url.path}/variant?name=rs10")
    (notice,) = select_texts(response, "//div[@class='notice warn']")
    assert re.search("Partial result.*Could not ask gtex.*Left out by choice: ucsc", notice)
    assert "could not ask gtex" in select_texts(page, "//div[@class='notice warn']")[0]


def test_run_list_is_filtered_by_owner_cookie(tmp_path):
    with run_server(tmp_path) as client:
        submit_form(client, text="rs882745")
        client.cookies.clear()
        assert "None yet" in client.get("/runs").text
        run_url = submit_form(client, text="rs874100").url.path
        assert select_texts(client.get("/runs"), "//td/a") == ["rs874100"]
        assert "None yet" in submit_form(client, f"{run_url}/delete").text
        assert client.get(run_url).status_code == 404


def test_query_sources_and_docs_pages_render(client):
    assert "SCARF2" in select_texts(
        submit_form(client, "/query", path="rs874100 -> *4 -> Gene"), "//td/b"
    )
    assert (
        "Did you mean 'Gene'"
        in select_texts(submit_form(client, "/query", path="rs1 -> Gen"), "//main")[0]
    )
    assert "geuvadis" in select_texts(client.get("/sources"), "//th")
    documented = select_texts(client.get("/docs"), "//summary/code")
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        assert {f"{method.upper()} {path}" for method in methods} <= set(documented)
