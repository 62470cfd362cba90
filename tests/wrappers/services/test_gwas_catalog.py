"""Responses are synthetic, except those from `load_response`."""

import math
import threading
from dataclasses import replace

import pytest
from support.fake_server import FakeServer
from support.fake_services import SERVICES
from support.services import MockService, make_response_sequence

from varweigh.testing import Loopback, Response, ask, open_source
from varweigh.wrappers.services.gwas_catalog import GwasCatalog
from varweigh.wrappers.source import Environment

KEY = "1:100:A:G"


def query_catalog(associations, rsid, *keys, site=None):
    routes = {"/associations": associations, "/single": site or Response({}, 404)}
    service = MockService(GwasCatalog, routes)
    return service.query("associations", *({"key": key, "rsid": rsid} for key in keys)), service


def as_single_page(response):
    return response.body | {"page": {"totalPages": 1}}


def make_page(effect="G", pages=1, rsid="rs1", **overrides):
    row = {
        "association_id": 1,
        "accession_id": "GCST1",
        "pubmed_id": "9",
        "beta": "0.5 SD increase",
    }
    row |= {"pvalue_mantissa": 1, "pvalue_exponent": -9, "reported_trait": ["Height"]}
    row |= {"snp_allele": [{"rs_id": rsid, "effect_allele": effect}], **overrides}
    return {"_embedded": {"associations": [row]}, "page": {"totalPages": pages}}


def test_association_matches_only_its_effect_allele(load_response):
    result, service = query_catalog(
        load_response("gwas-catalog/associations_rs1801270"),
        "rs1801270",
        "6:36684194:C:A",
        "6:36684194:C:T",
        site=load_response("gwas-catalog/snp_rs1801270"),
    )
    record = result["Association"][0]
    assert (record["beta"], record["match"], record["trait"]) == (
        -0.17416422,
        "allele",
        "EFO_0005763",
    )
    assert record["origins"] == ["pmid:33230300", "study:GCST90292476"]
    assert result.values("Trait", "name", id="EFO_0005763") == {"pulse pressure measurement"}
    assert result.outcomes["6:36684194:C:T"] == "nothing_there"
    assert len(service.get_calls("/associations")) == 1


def test_parses_p_value_below_float_minimum(load_response):
    reply = as_single_page(load_response("gwas-catalog/associations_by_gene_tcf7l2_trimmed"))
    result, _ = query_catalog(reply, "rs7903146", "10:112998590:C:T")
    assert max(result.values("Association", "neg_log_p")) == pytest.approx(1314.523, abs=1e-3)


def test_ref_effect_allele_at_palindromic_site_has_no_beta(load_response):
    reply = as_single_page(load_response("gwas-catalog/associations_rs334_middle_page"))
    result, _ = query_catalog(reply, "rs334", "11:5227002:T:A")
    assert len(result.values("Association", "study")) == 5
    assert {record["origins"][0] for record in result["Association"]} == {"pmid:39024449"}
    # T against A is palindromic, so the effect has no sign.
    assert result.values("Association", "match", "beta") == {("rsid", None)}


def test_parses_odds_ratio_and_p_value(load_response):
    reply = load_response("gwas-catalog/associations_study_odds_ratios")
    result, _ = query_catalog(reply, "rs4918918", "10:95362484:T:C")
    ((beta, neg_log_p),) = result.values("Association", "beta", "neg_log_p")
    assert (beta, neg_log_p) == pytest.approx((-math.log(1.18), 5.5229), abs=1e-4)


def test_empty_result_and_unknown_site(load_response):
    result, _ = query_catalog(load_response("gwas-catalog/associations_empty"), "rs13078086", KEY)
    assert result.outcomes == {KEY: "nothing_there"}
    result, _ = query_catalog(
        make_page("C"), "rs1", KEY, site=load_response("gwas-catalog/snp_not_found")
    )
    assert result.values("Association", "match", "beta") == {("rsid", None)}


@pytest.mark.parametrize(
    ("key", "effect", "site", "expected"),
    [
        (KEY, "G", "A/G", {("allele", 0.5)}),
        (KEY, "A", "A/G", {("rsid", -0.5)}),
        (KEY, "C", "A/G", {("allele", 0.5)}),
        (KEY, "T", "A/G", {("rsid", -0.5)}),
        (KEY, "C", "A/G/C", set()),
        (KEY, "?", "A/G", {("rsid", None)}),
        ("1:100:C:G", "G", "C/G", {("allele", None)}),
        ("1:100:A:AT", "AT", "-/T", {("allele", 0.5)}),
        ("1:100:A:AT", "T", "-/T", {("rsid", None)}),
    ],
)
def test_effect_allele_sets_match_and_sign(key, effect, site, expected):
    result, _ = query_catalog(make_page(effect), "rs1", key, site={"alleles": f"{site} (forward)"})
    assert result.values("Association", "match", "beta") == expected


def test_haplotypes_match_by_rsid_and_interactions_are_omitted():
    pages = make_response_sequence(
        make_page(pages=2, snp_interaction=True), make_page(pages=2, multi_snp_haplotype=True)
    )
    result, service = query_catalog(pages, "rs1", KEY)
    assert result.values("Association", "match", "beta", "trait") == {("rsid", None, "Height")}
    assert [call.params.get("page") for call in service.calls] == [None, "1"]


@pytest.mark.parametrize(
    "reply", [make_page(rsid="rs2", pages=5000), Response("Gone", 410), Response({}, 404)]
)
def test_ignored_filter_or_removed_endpoint_fails_without_retry(reply):
    result, service = query_catalog(reply, "rs1", KEY)
    assert (result.outcomes, len(service.calls)) == ({KEY: "failed"}, 1)


def test_allele_without_rsid_is_not_cached():
    with Loopback(lambda call: make_page()) as server:
        source = open_source(GwasCatalog, url=server.url)
        assert ask(source, "associations", [KEY]).outcomes == {KEY: "not_covered"}
        with_rsid = ask(source, "associations", [{"key": KEY, "rsid": "rs1"}])
        assert with_rsid.outcomes == {KEY: "answered"}


def merge_pages(*pages):
    rows = [row for page in pages for row in page["_embedded"]["associations"]]
    return pages[0] | {"_embedded": {"associations": rows}}


def test_untested_alt_gets_no_associations():
    hits = merge_pages(
        make_page("A"), make_page("?", accession_id="GCST2"), make_page("G", accession_id="GCST3")
    )
    result, _ = query_catalog(hits, "rs1", KEY, "1:100:A:C", site={"alleles": "A/C/G (forward)"})
    assert len(result.values("Association", "study", key=KEY)) == 3
    assert result.outcomes["1:100:A:C"] == "nothing_there"


def test_request_is_unsorted_and_null_risk_allele_is_skipped():
    result, service = query_catalog(make_page(snp_allele=[None, {"rs_id": "rs1"}]), "rs1", KEY)
    assert len(service.calls) == 1 and "sort" not in service.calls[0].params
    assert result.values("Association", "match") == {"rsid"}


def test_missing_counted_rows_are_failure():
    result, _ = query_catalog({"page": {"totalElements": 3, "totalPages": 1}}, "rs1", KEY)
    assert result.outcomes == {KEY: "failed"}


def make_adjacent_keys(start):
    return [{"key": f"6:{start + n}:C:A", "rsid": f"rs{1801270 + n}"} for n in range(300)]


def test_region_query_limits_requests_to_listed_rsids(load_response):
    snps = {"_embedded": {"snps": [load_response("gwas-catalog/snp_rs1801270").body]}}
    routes = {
        "/associations": load_response("gwas-catalog/associations_rs1801270"),
        "/single": snps | {"page": {"totalPages": 1}},
    }
    service = MockService(GwasCatalog, routes)
    result = service.query("associations", *make_adjacent_keys(36684194))
    assert result.values("Association", "key") == {"6:36684194:C:A"}
    assert sorted(set(result.outcomes.values())) == ["answered", "nothing_there"]
    assert [call.params.get("chromosome") for call in service.calls] == ["6", None]
    # Variants from elsewhere mean that the filter was ignored.
    assert set(service.query("associations", *make_adjacent_keys(1000)).outcomes.values()) == {
        "failed"
    }


def test_grch37_positions_are_not_sent(tmp_path):
    empty = {"page": {"totalPages": 0}}
    service = MockService(GwasCatalog, {"/": empty}, Environment("GRCh37", cache=tmp_path))
    service.query("associations", *make_adjacent_keys(1000)[:6])
    assert [call.path for call in service.calls] == ["/associations"] * 6


def make_numbered_page(call):
    return make_page(pages=4, accession_id=f"GCST{call.params.get('page', 0)}")


def test_later_pages_are_requested_concurrently():
    barrier = threading.Barrier(3, timeout=20)

    def handle_call(call):
        if "page" in call.params:
            barrier.wait()
        return make_numbered_page(call)

    result, _ = query_catalog(handle_call, "rs1", KEY)
    assert [record["study"] for record in result["Association"]] == [f"GCST{n}" for n in range(4)]


@pytest.mark.parametrize("failure", [Response("", 503), {"page": {"totalPages": 4}}])
def test_failed_page_keeps_other_pages_and_is_not_cached(failure):
    failures = {"3": failure}
    keys = [{"key": KEY, "rsid": "rs1"}]
    with Loopback(
        lambda call: failures.get(call.params.get("page")) or make_numbered_page(call)
    ) as server:
        source = open_source(GwasCatalog, url=server.url, rate=5000, backoff=0)
        partial = ask(source, "associations", keys)
        failures.clear()
        complete = ask(source, "associations", keys)
    assert (partial.outcomes[KEY], len(partial["Association"])) == ("failed", 3)
    assert (complete.outcomes[KEY], len(complete["Association"])) == ("answered", 4)


@pytest.mark.parametrize(
    "server_options", [{"delay": lambda keys: 33}, {"fault": "stall", "fault_count": 1}]
)
def test_slow_page_succeeds_within_default_timeout_or_on_retry(server_options):
    speed = 200
    with FakeServer(SERVICES["gwas-catalog"], speed=speed, **server_options) as server:
        settings = server.settings | {"timeout": GwasCatalog.limits.timeout / speed}
        result = ask(
            open_source(GwasCatalog, **settings), "associations", [{"key": KEY, "rsid": "rs10"}]
        )
    assert result.outcomes == {KEY: "answered"}


@pytest.mark.parametrize("quota", [100, 40])
def test_default_rate_fits_quota_and_pauses_after_429(quota):
    """A quota of 40 stands for one that other clients at the same address have partly used."""
    speed = 120
    keys = [{"key": f"1:{n}00000:A:G", "rsid": f"rs{n}"} for n in range(1, quota + 21)]
    with FakeServer(replace(SERVICES["gwas-catalog"], rate=quota / 60), speed=speed) as server:
        source = open_source(
            GwasCatalog, url=server.url, rate=GwasCatalog.limits.rate * speed, backoff=0
        )
        assert "failed" not in ask(source, "associations", keys).outcomes.values()
    assert quota < 100 or not server.violations
