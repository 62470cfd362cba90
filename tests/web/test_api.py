import csv
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import polars as pl
import pytest
from lxml import etree
from support.synthetic_genome import VARIANTS, format_vcf
from support.web import get_run_id, run_server

import varweigh

EDITED_RULES = "extends functional\nrule missense\n  weigh consequence -1\n"


def parse_tsv_rows(response):
    return list(csv.DictReader(io.StringIO(response.text), delimiter="\t"))


@pytest.fixture(scope="module")
def region_run_id(client):
    return get_run_id(client.post("/api/rank", json={"inputs": ["22:20740001-20850200", "rs1"]}))


def test_rank_concurrent_requests_match_cli(client, cli):
    cases = [
        ({"inputs": ["rs12628193"], "ld": 0.8}, ["rs12628193", "--ld", "0.8"]),
        ({"inputs": ["SCARF2"], "tissue": "LCL"}, ["SCARF2", "--tissue", "LCL"]),
        ({"method": "combined", "formula": 3}, ["--method", "combined", "--formula", "3"]),
        ({"rules": "mendelian", "without": ["ld"]}, ["--rules", "mendelian", "--without", "ld"]),
        (
            {"inputs": ["rs874100", "?"], "where": ["score>9"]},
            ["rs874100", "?", "--where", "score>9"],
        ),
    ]
    expected = [
        cli("rank", "--example", *arguments, "--format", "json").out for _, arguments in cases
    ]
    with ThreadPoolExecutor(20) as pool:
        responses = pool.map(
            lambda case: client.post("/api/rank?wait=100", json=case[0]), cases * 4
        )
    assert len(set(expected)) == len(cases)
    assert [response.text for response in responses] == expected * 4


def test_result_validates_against_published_schemas(client):
    response = client.post("/api/rank", json={"inputs": ["rs874100"]})
    jsonschema.validate(response.json(), client.get("/api/schema").json())
    xml = client.get(f"/api/runs/{get_run_id(response)}", headers={"accept": "application/xml"})
    xsd = etree.XMLSchema(etree.fromstring(client.get("/api/schema?format=xml").content))
    xsd.assertValid(etree.fromstring(xml.content))


def test_explain_query_and_sources_as_json_and_xml(client, cli):
    path = "rs874100 -> *4 -> Gene"
    (explanation,) = client.post("/api/explain", json={"variant": "rs874100"}).json()[
        "explanations"
    ]
    assert [explanation] == json.loads(
        cli("explain", "rs874100", "--example", "--format", "json").out
    )
    answers = client.post("/api/query", json={"path": path}).json()["answers"]
    assert answers == json.loads(cli("query", path, "--example", "--format", "json").out)

    def select_xpath(response, path):
        return etree.fromstring(response.content).xpath(path)

    explain_response = client.post("/api/explain?format=xml", json={"variant": "rs874100"})
    assert select_xpath(
        explain_response, "explanations/item/findings/item[@counted='true']/@rule"
    ) == ["missense"]
    query_response = client.post("/api/query?format=xml", json={"path": path})
    assert select_xpath(query_response, "answers/item/@answer") == [
        answer["answer"] for answer in answers
    ]
    assert "geuvadis" in select_xpath(client.get("/api/sources?format=xml"), "sources/item/@source")
    error_response = client.post("/api/explain?format=xml", json={"variant": "SCARF2"})
    assert "one variant" in select_xpath(error_response, "@error")[0]


def test_rows_sort_filter_and_page(client, region_run_id):
    def get_rows(**parameters):
        return client.get(f"/api/runs/{region_run_id}/rows", params=parameters).json()

    all_rows = pl.DataFrame(get_rows(size=1000)["rows"], infer_schema_length=None)
    assert [row["rank"] for row in get_rows(page=3, size=10)["rows"]] == list(range(21, 31))
    assert get_rows(page=9999)["rows"][-1]["input"] == "rs1"
    top_row = get_rows(sort="frequency", descending=True)["rows"][0]
    assert top_row["frequency"] == all_rows["frequency"].max()
    positions = [int(row["variant"].split(":")[1]) for row in get_rows(sort="variant")["rows"]]
    assert positions == sorted(positions)
    assert get_rows(where="score > 2")["total"] == all_rows.filter(pl.col("score") > 2).height > 0
    assert [row["rsid"] for row in get_rows(find="ALA819")["rows"]] == ["rs874100"]
    assert get_rows(status="not_found")["total"] == 1
    assert "Did you mean 'score'" in get_rows(sort="scor")["error"]
    assert "Did you mean 'score'" in get_rows(where="scor > 1")["error"]


def test_explain_rejects_region(client, region_run_id):
    response = client.get(
        f"/api/runs/{region_run_id}/explain", params={"variant": "22:20740001-20850200"}
    )
    assert "Specify one of them" in response.json()["error"]


def test_stored_run_downloads_after_restart(tiny, tmp_path, cli):
    vcf = tmp_path / "input.vcf"
    vcf.write_text(format_vcf(VARIANTS.values()))
    with run_server(tmp_path / "runs", {"config": tiny.config}) as client:
        first = client.post(
            "/api/rank/file?format=tsv", files={"file": ("input.vcf", vcf.read_text())}
        )
    assert first.text == cli("rank", vcf, "--config", tiny.config, "--format", "tsv").out
    run_directory = tmp_path / "runs" / get_run_id(first)
    assert [
        directory.stat().st_mode & 0o077 for directory in (run_directory, run_directory.parent)
    ] == [0, 0]

    # This server has different sources, so the responses must come from the stored run.
    with run_server(tmp_path / "runs") as client:

        def download(format):
            return client.get(f"/api/runs/{run_directory.name}", params={"format": format})

        assert "ALPHA" in client.get(f"/runs/{run_directory.name}").text
        assert download("tsv").text == first.text
        assert (
            download("vcf").text == cli("rank", vcf, "--config", tiny.config, "--format", "vcf").out
        )
        variants = [row["variant"] for row in parse_tsv_rows(first)]
        readers = {"csv": pl.read_csv, "parquet": pl.read_parquet}
        for format, read in readers.items():
            assert read(download(format).content)["variant"].to_list() == variants
        assert download("xlsx").content[:2] == b"PK"
        assert all(variants[0] in download(format).text for format in ("graphml", "html", "xml"))
        assert {entry["file"] for entry in download("json").json()["inputs"]} == {"input.vcf"}
        (tmp_path / "saved.run").write_bytes(download("run").content)
        assert varweigh.load(tmp_path / "saved.run").table["variant"].to_list() == variants
        assert client.delete(f"/api/runs/{run_directory.name}").status_code == 204
        assert (download("tsv").status_code, run_directory.exists()) == (404, False)


def test_annotated_upload_is_used_as_source(tmp_path):
    header = '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL">'
    vcf = format_vcf([("1", 100, ".", "A", "G", "CSQ=G|stop_gained|ALPHA")], header)
    with run_server(tmp_path, {"offline": True}) as client:
        response = client.post("/api/rank/file?format=tsv", files={"file": ("a.vcf", vcf)})
    assert [(row["gene"], row["consequence"]) for row in parse_tsv_rows(response)] == [
        ("ALPHA", "stop_gained")
    ]


def test_upload_error_uses_client_file_name(client):
    response = client.post("/api/rank/file", files={"file": ("../input.txt", b"# nothing\n")})
    assert response.status_code == 422
    assert response.json()["error"].startswith("../input.txt is empty")


def test_rescore_sends_no_request_and_preserves_parent_run(ensembl, tmp_path):
    cache = {"cache": {"folder": tmp_path / "cache"}}
    with run_server(tmp_path / "runs", {"config": ensembl.mediator["config"] | cache}) as client:
        body = {"inputs": ["rs10", "rs11"], "rules_text": EDITED_RULES.replace("-1", "+20")}
        first = client.post("/api/rank?format=tsv", json=body)
        shutil.rmtree(tmp_path / "cache")
        call_count, run_url = len(ensembl.calls), f"/api/runs/{get_run_id(first)}"
        edit = EDITED_RULES.replace("-1", "-20")
        rescored = client.post(f"{run_url}/rescore?format=tsv", json={"rules_text": edit})
        assert [row["rsid"] for row in parse_tsv_rows(first)] == ["rs10", "rs11"]
        assert [row["rsid"] for row in parse_tsv_rows(rescored)] == ["rs11", "rs10"]
        assert client.get(f"{run_url}?format=tsv").text == first.text
        assert len(ensembl.calls) == call_count


def test_rule_files_are_available_by_name(tmp_path):
    (tmp_path / "lab.rules").write_text(EDITED_RULES)
    with run_server(tmp_path / "runs", rule_files=[tmp_path / "lab.rules"]) as client:
        assert "lab" in client.get("/api/sources").json()["rule_sets"]
        response = client.post("/api/explain", json={"variant": "rs874100", "rules": "lab"})
    assert response.json()["explanations"][0]["row"]["score"] < 0


def test_rule_check_reports_error_lines(client):
    body = client.post(
        "/api/rules/check", json={"text": EDITED_RULES.replace("consequence", "x")}
    ).json()
    assert [diagnostic["line"] for diagnostic in body["mistakes"]] == [3]
    body = client.post("/api/rules/check", json={"text": EDITED_RULES}).json()
    assert not body["mistakes"]
    assert any("no source gives Prediction" in note for note in body["idle"])


def test_xml_root_elements_are_stable(client, region_run_id):
    responses = {
        "Sources": client.get("/api/sources?format=xml"),
        "Rows": client.get(f"/api/runs/{region_run_id}/rows?format=xml"),
        "JobState": client.get(f"/api/jobs/{region_run_id}?format=xml"),
        "Explained": client.post("/api/explain?format=xml", json={"variant": "rs874100"}),
        "Answers": client.post("/api/query?format=xml", json={"path": "rs874100 -> Consequence"}),
        "RuleCheck": client.post("/api/rules/check?format=xml", json={"text": EDITED_RULES}),
        "Refusal": client.get("/api/runs/missing?format=xml"),
    }
    tags = [etree.fromstring(response.content).tag for response in responses.values()]
    assert tags == list(responses)


@pytest.mark.parametrize(
    "fields",
    [
        {"tissue": "x" * 201},
        {"population": "x" * 201},
        {"without": ["x" * 201]},
        {"where": ["score > 0"] * 21},
        {"clump_kb": 10_001},
        {"offline": True},
    ],
)
def test_rank_rejects_oversized_and_operator_options(client, fields):
    response = client.post("/api/rank", json=fields)
    assert response.status_code == 422
    assert response.json()["error"].startswith(next(iter(fields)))
