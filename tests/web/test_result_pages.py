"""What the result pages say, and what they keep between requests."""

import json

import pytest
from lxml import html
from support.web import EXAMPLE_SOURCES, get_run_id, select_texts, submit_form

RULES = "extends functional\nrule mine\n when Linkage with r2 > 0.5\n weigh qtl +1\n"


@pytest.fixture(scope="module")
def run_id(client):
    inputs = ["what?", "22:20740001-20780000"]
    return get_run_id(client.post("/api/rank", json={"inputs": inputs}))


def get_rows(client, run_id, **params):
    return client.get(f"/api/runs/{run_id}/rows", params=params | {"size": 1000}).json()["rows"]


@pytest.mark.parametrize("text", ["3 prime UTR", "upstream gene", "chr22:20,779,822"])
def test_search_matches_displayed_text(client, run_id, text):
    assert 0 < len(get_rows(client, run_id, find=text)) < len(get_rows(client, run_id))


def test_table_condition_agrees_with_the_ranking_filter(client, run_id):
    condition = "score > 0 and posterior < 0.05"
    response = client.post(f"/api/runs/{run_id}/rescore", json={"where": [condition]})
    expected = [row["variant"] for row in response.json()["results"] if row.get("rank")]
    assert expected
    assert [row["variant"] for row in get_rows(client, run_id, where=condition)] == expected


def test_refused_input_is_announced_first_and_sorted_last(client, run_id):
    assert "what?" in select_texts(client.get(f"/runs/{run_id}"), "//*[@id='rejected']")[0]
    assert get_rows(client, run_id, descending=True)[-1]["status"] == "refused"


def test_region_form_retains_the_table_state(client, run_id):
    state = {"find": "intron", "sort": "score", "page": "2"}
    forms = html.fromstring(client.get(f"/runs/{run_id}", params=state).text).forms
    assert state.items() <= dict(next(f for f in forms if f.action == "#locus").fields).items()


def test_changing_the_input_requires_the_upload_again(client):
    data = {"text": "rs874100", "use": EXAMPLE_SOURCES}
    response = client.post("/rank", data=data, files={"file": ("more.txt", "rs882745")})
    client.get(f"/api/jobs/{response.headers['location'][6:]}/result?wait=60")
    page = client.get("/", params={"again": response.headers["location"][6:]})
    form = {
        "text": "rs874100",
        "expected_file": html.fromstring(page.text).forms[0].fields["expected_file"],
    }
    assert "Choose more.txt again" in submit_form(client, **form).text
    assert 'id="rows"' in submit_form(client, **form, omit_file="true").text


def test_edited_rules_survive_a_change_of_method_and_say_why_they_cannot_fire(client):
    response = submit_form(client, text="rs874100")
    response = submit_form(client, f"{response.url.path}/rules", rules_text=RULES)
    assert "Rule mine cannot fire: this result has no Linkage record" in response.text
    for method in ("logical", "probabilistic", "evidence"):
        response = submit_form(client, f"{response.url.path[:38]}/rescore", method=method)
    assert client.get(f"{response.url.path}/rules.txt").text == RULES


def test_repeated_submission_gives_one_run(client):
    client.get("/")
    data = {"text": "rs1558170", "use": EXAMPLE_SOURCES}
    first, second, other = (
        client.post("/rank", data=data | changes).headers["location"]
        for changes in ({}, {}, {"tissue": "LCL"})
    )
    assert first == second != other


def test_variant_page_names_proxies_lead_context_and_unused_records(client):
    request = {"inputs": ["rs12628193"], "ld": 0.8, "method": "probabilistic", "tissue": "LCL"}
    url = f"/runs/{get_run_id(client.post('/api/rank', json=request))}/variant"
    assert (
        "linkage disequilibrium (rs874100)" in client.get(url, params={"name": "rs12628193"}).text
    )
    page = client.get(url, params={"name": "rs874100"})
    assert "Tissue: LCL, which this method ignores" in page.text
    assert "rs12628193" in select_texts(page, "//dd/a")
    assert "the prior belief" in page.text
    assert any(t.startswith("0 Frequency") for t in select_texts(page, "//details/summary"))


def test_api_reference_examples_run(client):
    examples = select_texts(client.get("/docs"), "//details/pre")
    (query,) = (json.loads(text) for text in examples if "path" in text)
    assert client.post("/api/query", json=query).status_code == 200


def test_query_and_sources_pages_list_fields_and_licences(client):
    assert "missense_variant" in select_texts(client.get("/query"), "//*[@id='entities']")[0]
    assert "not stated" not in client.get("/sources").text
