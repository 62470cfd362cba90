"""Data that release 0.1.0 (4972ece) wrote must stay readable. Never regenerate fixtures/.

All of it is synthetic or from the bundled example. In cache/, a loopback server supplied the
`mygene` and `lab` responses. service_cache/ holds empty responses, which the release's cache
class stored under the keys that each built-in service read during an offline query.
"""

import asyncio
import csv
import io
import json
import shutil
from pathlib import Path

import httpx
import pytest

import varweigh
from varweigh.web import Settings, create_app

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
RUN_FILES = ["format1.run", "format1.json", "format1.xml"]
REVISED_SERVICES = {
    "ensembl": "separate ClinVar labels were read as one joint label",
    "gnomad": "filtered calls and absent alleles had no record",
    "gtex": "the Y copy of a pseudoautosomal gene was read",
    "myvariant": "GERP++ and ClinVar's duplications were never received",
    "ncbi": "somatic classifications beside a germline one were dropped",
    "open-targets": "its API has been replaced",
}
"""Services whose cached records are wrong or incomplete, so that `revision` was incremented."""
COLUMNS = ["rank", "input", "variant", "status", "score"]


@pytest.fixture
def data_directory(tmp_path):
    """Return a copy of the fixtures, since the server and the cache may write to theirs."""
    return shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "fixtures")


def get_rows(result):
    return [list(row) for row in result.table.select(COLUMNS).rows()]


def fetch_path(data_directory, path, **params):
    async def send_request():
        app = create_app(Settings(mediator={"example": True}, runs=data_directory / "web"))
        transport = httpx.ASGITransport(app)
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client,
        ):
            return await client.get(path.format(id=EXPECTED["web_id"]), params=params)

    response = asyncio.run(send_request())
    assert response.status_code == 200, response.text
    return response


def query_offline(data_directory, cache_name, case):
    """Use the recorded URL, whose port is in the cache key, and an expiry of 100 years."""
    sources = {
        name: table | {"path": str(data_directory / table["path"])} if "path" in table else table
        for name, table in case["sources"].items()
    }
    cache = {"folder": str(data_directory / cache_name), "hours": 876_000}
    config = {"assembly": "GRCh38", "sources": sources, "cache": cache}
    return varweigh.query(case["query"], config=config, offline=True)


def test_web_result_shows_table(data_directory):
    page = fetch_path(data_directory, "/runs/{id}").text
    rows = fetch_path(data_directory, "/api/runs/{id}/rows").text
    for rsid in ("rs874100", "rs882745"):
        assert rsid in page
        assert rsid in rows
    assert "SCARF2" in page


@pytest.mark.parametrize(
    ("path", "parameter"), [("/runs/{id}/variant", "name"), ("/api/runs/{id}/explain", "variant")]
)
def test_web_result_shows_explanation(data_directory, path, parameter):
    assert "missense" in fetch_path(data_directory, path, **{parameter: "22:20779822:G:C"}).text


def test_web_result_downloads(data_directory):
    text = fetch_path(data_directory, "/api/runs/{id}", format="tsv").text
    rows = csv.DictReader(io.StringIO(text), delimiter="\t")
    assert [[row[name] for name in COLUMNS] for row in rows] == EXPECTED["web_rows"]
    vcf = fetch_path(data_directory, "/api/runs/{id}", format="vcf").text
    assert "22\t20779822\trs874100\tG\tC" in vcf


@pytest.mark.parametrize("name", EXPECTED["cache"])
def test_cached_response_is_read_offline(data_directory, name):
    case = EXPECTED["cache"][name]
    result = query_offline(data_directory, "cache", case)
    assert not result.is_partial
    assert result.table["answer"].to_list() == case["answers"]


@pytest.mark.parametrize("name", EXPECTED["service_cache"])
def test_service_cache_key_changes_only_with_revision(data_directory, name):
    case = EXPECTED["service_cache"][name]
    is_cache_miss = query_offline(data_directory, "service_cache", case).is_partial
    assert is_cache_miss == (name in REVISED_SERVICES)


@pytest.mark.parametrize("name", EXPECTED["service_cache"])
def test_service_cache_miss_is_detected(data_directory, name):
    """The control for the previous test: a key that is not cached makes the result partial."""
    try:
        result = query_offline(data_directory, "empty_cache", EXPECTED["service_cache"][name])
    except varweigh.VarweighError:
        return
    assert result.is_partial


@pytest.mark.parametrize("name", RUN_FILES)
def test_load_preserves_order_statuses_and_scores(name):
    result = varweigh.load(FIXTURE_DIRECTORY / name)
    assert get_rows(result) == EXPECTED["rows"]
    assert result.is_partial == EXPECTED["is_partial"]
    assert any("consent" in warning for warning in result.warnings)


@pytest.mark.parametrize("name", RUN_FILES)
def test_zero_p_value_orders_ties(name):
    table = varweigh.load(FIXTURE_DIRECTORY / name).table
    tied = table.filter(table["rsid"].is_in(["rs2", "rs3"]))
    assert tied["score"].n_unique() == 1
    assert tied["rsid"].to_list() == ["rs3", "rs2"]


@pytest.mark.parametrize("name", RUN_FILES)
def test_rescore_with_another_filter(name):
    path, where = FIXTURE_DIRECTORY / name, "frequency > 0.2"
    assert get_rows(varweigh.load(path, where=where)) == EXPECTED["rescored_rows"]
    assert get_rows(varweigh.load(path).rescore(where=where)) == EXPECTED["rescored_rows"]
