"""Services declared in TOML, against synthetic responses."""

import math
import tomllib
from pathlib import Path

import pytest

from varweigh.errors import ConfigError
from varweigh.testing import Loopback, Response, ask, open_source
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment
from varweigh.wrappers.templated.bundled import BundledService

G, T = {"key": "1:10:A:G", "rsid": "rs1"}, {"key": "1:10:A:T", "rsid": "rs1"}
OTHER, NO_RSID = {"key": "2:20:C:T", "rsid": "rs2"}, "3:30:G:A"
SCORE = 'scores = { lab = "score" }\n'
BY_RSID = SCORE + 'takes = "rsid"\nurl = "URL/v/{rsid}"\n'


def open_declared_source(text, url="http://127.0.0.1:1"):
    table = {"kind": "http", "rate": 999, "backoff": 0} | tomllib.loads(text.replace("URL", url))
    return open_sources({"lab": table}, Environment(), Path())[0]["lab"]


def query_service(text, keys, reply, **options):
    with Loopback(reply if callable(reply) else lambda call: reply) as server:
        return ask(open_declared_source(text, server.url), "lookup", keys, **options), server.calls


def test_allele_batch_uses_key_template():
    text = """takes = "allele"
        url = "URL/q?build={assembly}"
        spelling = "chr{chrom}-{pos}-{ref}-{alt}"
        batch = 10
        body = { filter = { ids = "{keys}" } }
        records = "data.*.scores"
        key = "$name"
    """
    reply = {
        "data": {
            "CHR2-20-C-T": {"scores": [{"score": 0}]},
            "chr1-10-A-G": {"scores": {"score": "0.5"}},
        }
    }
    result, (call,) = query_service(SCORE + text, [G, T, OTHER], reply)
    assert call.params == {"build": "GRCh38"}
    assert call.json == {"filter": {"ids": ["chr1-10-A-G", "chr1-10-A-T", "chr2-20-C-T"]}}
    assert result.values("Prediction", "key", "score", "match") == {
        ("1:10:A:G", 0.5, "allele"),
        ("2:20:C:T", 0, "allele"),
    }
    assert result.outcomes["1:10:A:T"] == "nothing_there"
    strict, _ = query_service(
        SCORE + text + "lists_misses = true",
        [G, T],
        lambda call: {
            "data": {k: v for k, v in reply["data"].items() if k in call.json["filter"]["ids"]}
        },
    )
    assert strict.outcomes == {"1:10:A:G": "answered", "1:10:A:T": "failed"}


def test_rsid_records_match_allele_and_orient_beta():
    text = """takes = "rsid"
        url = "URL/q"
        form = { ids = "{keys}" }
        batch = 10
        gives = "Association"
        columns = { rsid = "id", effect_allele = "ea", other_allele = "oa", odds_ratio = "or" }"""
    reply = [
        {"id": "rs1", "ea": "G", "oa": "A", "or": 2},
        {"id": "rs2", "ea": "C", "oa": "T", "or": 2},
    ]
    result, (call,) = query_service(text, [G, T, OTHER, NO_RSID], reply)
    assert call.params == {"ids": "rs1,rs2"}
    assert result.values("Association", "key", "beta") == {
        ("1:10:A:G", math.log(2)),
        ("2:20:C:T", -math.log(2)),
    }
    assert result.outcomes[NO_RSID] == "not_covered"


def test_record_without_allele_matches_by_rsid():
    result, _ = query_service(BY_RSID, [G, T], {"score": 1})
    assert result.values("Prediction", "key", "match") == {
        ("1:10:A:G", "rsid"),
        ("1:10:A:T", "rsid"),
    }


def test_position_lookup_matches_listed_alleles():
    text = 'takes = "allele"\nurl = "URL/{chrom}:{pos}"\n'
    text += 'columns = { chrom = "Chrom", pos = "Pos", ref = "Ref", alt = "Alt" }'
    reply = [
        {"Chrom": "chr1", "Pos": "10", "Ref": "A", "Alt": alt, "score": n}
        for n, alt in enumerate("CGT")
    ]
    result, (call,) = query_service(SCORE + text, [G], reply)
    assert (call.path, result.values("Prediction", "score")) == ("/1:10", {1})


def test_rsid_lookup_returns_variants():
    text = 'takes = "rsid"\nurl = "URL/{key}"\ngives = "Variant"\ncolumns = { variant = "id" }'
    result, _ = query_service(text, ["rs1"], [{"id": "1:10:A:G"}])
    assert result.values("Variant", "key", "pos", "alt") == {("rs1", 10, "G")}


def test_gene_lookup_by_accession_reads_scalar_records():
    text = """takes = "gene"
        url = "URL/p/{uniprot_id}"
        records = "pathways"
        gives = "PathwayMembership"
        columns = { pathway = "." }"""
    keys = [{"key": "ALPHA", "uniprot_id": "P1"}, "BETA"]
    result, (call,) = query_service(text, keys, {"pathways": ["a", "b"]})
    assert result.values("PathwayMembership", "gene", "pathway") == {("ALPHA", "a"), ("ALPHA", "b")}
    assert (call.path, result.outcomes["BETA"]) == ("/p/P1", "not_covered")


@pytest.mark.parametrize(
    ("paging", "requests"),
    [
        ('{ page = "page", first = 0 }', 4),
        ('{ page = "page", first = 0, total = "count" }', 3),
        ('{ offset = "from" }', 4),
        ('{ next = "links.next" }', 3),
        ('{ next = "after", cursor = "from" }', 3),
    ],
)
def test_paging_reads_all_records(paging, requests):
    def handle_call(call):
        start = int(call.params.get("from", 2 * int(call.params.get("page", 0))))
        extra_settings = {
            "after": start + 2,
            "links": {"next": f"http://127.0.0.1:1/v?from={start + 2}"},
        }
        rows = [{"score": n} for n in range(5)[start : start + 2]]
        return {"rows": rows, "count": 5} | (extra_settings if start < 4 else {})

    result, calls = query_service(f'{BY_RSID}records = "rows"\npaging = {paging}', [G], handle_call)
    assert ([r["score"] for r in result["Prediction"]], len(calls)) == ([0, 1, 2, 3, 4], requests)


def test_paging_stops_on_repeated_page():
    result, calls = query_service(BY_RSID + 'paging = { page = "p" }', [G], [{"score": 1}])
    assert (len(result["Prediction"]), len(calls)) == (1, 2)


@pytest.mark.parametrize(
    ("extra_settings", "reply", "outcome", "expected_text"),
    [
        ("", Response("", 404), "nothing_there", "404"),
        ('nothing_says = "no such"', Response("wrong path", 404), "failed", "404"),
        ('records = "reslts"', {"results": []}, "failed", "Did you mean 'results'"),
        ('records = "hits?.all"', {}, "nothing_there", ""),
        ("", {"error": "try later"}, "failed", "score"),
        ("", {"score": None}, "nothing_there", "nothing at 'score'"),
        ("", {"score": "high"}, "failed", "high"),
        ('key = "id"', {"id": 1, "score": 1}, "failed", "was sent 'rs1', but `key` finds '1'"),
        ('format = "xml"\nrecords = "/a/b"', '<a xmlns="urn:x"><b/></a>', "failed", "namespaces"),
        ('format = "xml"', "<a><score>1</sc", "failed", "truncated"),
    ],
)
def test_distinguishes_no_records_from_malformed_response(
    extra_settings, reply, outcome, expected_text
):
    result, _ = query_service(BY_RSID + extra_settings, [G], reply)
    assert result.outcomes[G["key"]] == outcome
    assert expected_text in result.reasons.get(G["key"], "")


def test_xml_entities_are_not_resolved(tmp_path):
    (tmp_path / "private").write_text("PRIVATE")
    reply = f"""<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]>
        <a xmlns="urn:x"><s>2</s><l>x&e;</l></a>"""
    text = """takes = "rsid"
        url = "URL/{rsid}"
        format = "xml"
        namespaces = { n = "urn:x" }
        gives = "Prediction"
        columns = { score = "number(n:s) * 2", label = "n:l" }
        constants = { method = "lab" }"""
    assert query_service(text, [G], reply)[0].values("Prediction", "score", "label") == {(4, "x")}


def test_token_is_required_and_sent_as_param_or_header(monkeypatch):
    text = BY_RSID + 'token = { env = "LAB_KEY", %s }'
    result, calls = query_service(text % 'param = "k"', [G], {"score": 1})
    assert ("LAB_KEY" in result.reasons[G["key"]], calls) == (True, [])
    monkeypatch.setenv("LAB_KEY", "a-synthetic-key\n")
    assert query_service(text % 'param = "k"', [G], {"score": 1})[1][0].params == {
        "k": "a-synthetic-key"
    }
    _, (call,) = query_service(text % 'header = "X-Key"', [G], {"score": 1})
    assert (call.headers["x-key"], call.params) == ("a-synthetic-key", {})


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ('url = "URL/{rsId}"', "Did you mean 'rsid'"),
        ('url = "URL/v"', "names no key"),
        ('url = "http://{rsid}.localhost/"', "host"),
        ('url = "file:///etc/{rsid}"', "http://"),
        ('url = "URL/{rsid}"\nbatch = 5', "takes {keys} alone"),
        ('url = "URL/{keys}"\nbatch = 5', "path of a record's key"),
        ('url = "URL/{rsid}"\nformat = "xml"\nrecords = "//["', "not a valid XPath"),
        ('url = "URL/{rsid}"\nrecord = "a"', "Did you mean 'records'"),
        ('url = "URL/{rsid}"\npaging = { first = 0 }', "exactly one of"),
        ('url = "URL/{rsid}"\nheaders = { A = "b\\nC: d" }', "one line"),
        ('url = "URL/{rsid}"\nconnections = 11', "connections"),
    ],
)
def test_invalid_definition_raises_config_error(text, expected_text):
    with pytest.raises(ConfigError, match=r"\[sources\.lab\]") as raised:
        open_declared_source(f'{SCORE}takes = "rsid"\n{text}')
    assert expected_text in str(raised.value)


def test_bundled_service_accepts_url_override(tmp_path):
    class Bundled(BundledService):
        definition_path = tmp_path / "bundled.toml"

    Bundled.definition_path.write_text(
        SCORE
        + 'takes = "rsid"\nurl = "http://127.0.0.1:1"\nroute = "/get/{key}"\nspelling = "@{rsid}##"'
    )
    with Loopback(lambda call: {"score": 3}) as server:
        result = ask(open_source(Bundled, url=server.url + "/api"), "lookup", [G])
    assert (server.calls[0].target, result.values("Prediction", "score")) == (
        "/api/get/%40rs1%23%23",
        {3},
    )


@pytest.mark.parametrize(
    ("settings", "reply", "outcome"),
    [
        ("", "null", "failed"),
        ("", {"score": None, "error": "quota"}, "failed"),
        ("", {"score": None, "error": 0.05}, "nothing_there"),
        ('nothing_says = "unknown"', {"error": "unknown rsID"}, "nothing_there"),
        ('records = "a"', {"a": None}, "failed"),
        ('records = "a.b"', {"a": None}, "failed"),
        ('records = "a.b"', {"a": [{"b": None}]}, "failed"),
        ('records = "a.b?"', {"a": {"b": None}}, "nothing_there"),
        ('records = "a?"', {"errors": [{"message": "quota"}]}, "failed"),
        ('records = "a"', {"a": [], "error": "quota"}, "failed"),
        ('records = "a"', {"a": [], "success": False}, "failed"),
        ('records = "a"', {"a": [], "Status": "ERROR", "message": "quota"}, "failed"),
        ('records = "a"', {"a": [], "error": None, "errors": []}, "nothing_there"),
        (
            'records = "a"\nnothing_says = "unknown"',
            {"a": None, "error": "unknown"},
            "nothing_there",
        ),
        ('format = "xml"\nrecords = "/a/b"', "<a><Error>quota</Error></a>", "failed"),
        ('format = "xml"\nrecords = "/a/b"', "<error>quota</error>", "failed"),
        ('format = "xml"\nrecords = "/a/b"', "<a><errors>0</errors></a>", "nothing_there"),
    ],
)
def test_null_or_error_is_failure_unless_declared_as_miss(settings, reply, outcome):
    assert query_service(BY_RSID + settings, [G], reply)[0].outcomes == {G["key"]: outcome}


@pytest.mark.parametrize(
    "reply",
    [
        {"hits": [{"id": "rs1", "score": 1}], "error": "timeout"},
        {"hits": [{"id": "rs1", "score": 1}, {"id": "rs2", "error": "timeout"}]},
    ],
)
def test_error_beside_records_fails_only_keys_without_records(reply):
    text = 'takes = "rsid"\nurl = "URL/?ids={keys}"\nbatch = 9\nrecords = "hits"\nkey = "id"'
    result, _ = query_service(SCORE + text, [G, OTHER], reply)
    assert result.outcomes == {G["key"]: "answered", OTHER["key"]: "failed"}
    assert "timeout" in result.reasons[OTHER["key"]]
