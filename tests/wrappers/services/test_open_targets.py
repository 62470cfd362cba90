"""Responses are synthetic, except those from `load_response`."""

import json

import graphql
import pytest
from support.services import MockService, make_response_sequence

from varweigh.testing import Response
from varweigh.wrappers.services.open_targets import OpenTargets
from varweigh.wrappers.source import Environment

KEY = "1:100:A:G"
META = {"dataVersion": {"year": "26", "month": "12"}}


def make_response(variant, meta=META):
    return Response({"data": {"k0": variant, "meta": meta}})


def make_sets_response(*rows, count=None):
    return make_response({"credibleSets": {"count": count or len(rows), "rows": rows}})


def make_qtl_set(name, trans=False, **study):
    member = {
        "variant": {"variantId": "1_100_A_G"},
        "posteriorProbability": 0.6,
        "reportedBeta": -0.2,
    }
    study = {
        "id": name,
        "projectId": "GTEx-v10",
        "pubmedId": None,
        "studyType": "eqtl",
        "target": {"id": "ENSG1", "approvedSymbol": "A"},
        "biosample": {"biosampleName": "liver"},
    } | study
    return {"credibleSetId": name, "isTransQtl": trans, "study": study, "locus": {"rows": [member]}}


def rename_fields(data):
    """Give a response of release 26.09 the field names of 26.12."""
    text = json.dumps(data).replace('"variant": {"id"', '"variant": {"variantId"')
    return json.loads(
        text.replace("studyLocusId", "credibleSetId").replace('"beta"', '"reportedBeta"')
    )


def test_parses_recorded_credible_sets(load_response):
    data = load_response("open-targets/variant_credible_sets_rs12740374_spliced").body["data"]
    data = rename_fields(data)
    result = MockService(OpenTargets, make_response(data["variant"], data["meta"])).query(
        "gwas", "1:109274968:G:T"
    )
    record = result["Association"][0]
    # This set's lead is another SNP, and the posterior is this allele's own.
    assert (record["study"], record["posterior"]) == ("GCST90100797", 0.12074579436700254)
    assert (record["gene"], record["gene_score"]) == ("SORT1", 0.9891464710235596)
    assert (record["upstream"], record["release"]) == ("gwas-catalog", "26.09")
    assert record["origins"] == ["pmid:28240269", "study:GCST90100797"]
    assert result.values("Trait", "name", id=record["trait"]) == {"catalase measurement"}
    assert len(result.values("Association", "study")) == 3


def test_unknown_variant_has_no_records(load_response):
    variant = load_response("open-targets/variant_unknown").body["data"]["variant"]
    service = MockService(
        OpenTargets, make_response(variant, load_response("open-targets/meta").body["data"]["meta"])
    )
    assert service.query("gwas", KEY).outcomes == {KEY: "nothing_there"}
    assert service.source.about().release == "26.09"


def test_query_rejection_stops_source(load_response):
    for rejection in (
        load_response("open-targets/error_schema_400"),
        load_response("open-targets/error_bad_variable"),
    ):
        service = MockService(OpenTargets, rejection)
        result = service.query("gwas", KEY, "1:200:A:G")
        assert "rejects the query" in result.reasons[KEY]
        assert len(service.calls) == 1


def test_every_query_executes_against_published_schema(shared, tmp_path):
    schema = graphql.build_schema(
        (shared / "sources" / "open-targets-26.12.graphql").read_text(), assume_valid_sdl=True
    )
    row = make_qtl_set("s1", traitFromSource="Gout", diseases=[])
    row["l2GPredictions"] = {"rows": [{"target": row["study"]["target"], "score": 0.9}]}
    variant = {"variantId": "1_100_A_G", "credibleSets": {"count": 1, "rows": [row]}}
    root = {
        "meta": META,
        "variant": lambda info, variantId: variant if variantId == "1_100_A_G" else None,
        "mapIds": {"mappings": [{"term": "rs1", "hits": [{"id": "1_100_A_G"}]}]},
    }

    def execute_query(call):
        query, variables = call.json["query"], call.json["variables"]
        return graphql.graphql_sync(schema, query, root, variable_values=variables).formatted

    grch38 = MockService(OpenTargets, execute_query)
    grch37 = MockService(OpenTargets, execute_query, Environment("GRCh37", cache=tmp_path))
    for offer, entity in (("gwas", "Association"), ("qtls", "Qtl")):
        for result in (
            grch38.query(offer, *(f"1:{pos}:A:G" for pos in range(95, 106))),
            grch37.query(offer, {"key": KEY, "rsid": "rs1"}),
        ):
            assert "failed" not in result.outcomes.values(), result.reasons
            assert result.values(entity, "key", "posterior", "beta") == {(KEY, 0.6, -0.2)}


@pytest.mark.parametrize("status", [200, 400])
def test_unknown_field_stops_source(status):
    error = {"data": None, "errors": [{"message": 'Unknown field "id" on type "Variant".'}]}
    service = MockService(OpenTargets, Response(error, status))
    assert "rejects the query" in service.query("gwas", KEY, "1:200:A:G").reasons[KEY]
    assert len(service.calls) == 1


def test_missing_counted_sets_are_failure():
    assert MockService(OpenTargets, make_sets_response(count=2)).query("gwas", KEY).outcomes == {
        KEY: "failed"
    }


def test_qtls_share_gtex_origin_and_exclude_trans_sets():
    rows = (
        make_qtl_set("s1"),
        make_qtl_set("s2", trans=True),
        make_qtl_set("s3", projectId="Lab", studyType="pqtl", pubmedId="7"),
    )
    result = MockService(OpenTargets, make_sets_response(*rows)).query("qtls", KEY)
    assert [(r.get("upstream"), r["assay"], r["origins"]) for r in result["Qtl"]] == [
        ("gtex", "eQTL", ["study:s1", "cohort:GTEx"]),
        (None, "pQTL", ["pmid:7", "study:s3", "cohort:Lab"]),
    ]
    assert result.values("Qtl", "gene", "tissue", "beta") == {("A", "liver", -0.2)}


def test_fetches_sets_beyond_first_page():
    pages = make_response_sequence(
        *(
            make_sets_response(*[make_qtl_set(name)] * size, count=501)
            for name, size in (("first", 50), ("s1", 500), ("s2", 1))
        )
    )
    service = MockService(OpenTargets, pages)
    assert service.query("qtls", KEY).values("Qtl", "study") == {"s1", "s2"}
    assert "index: 1, size: 500" in service.calls[2].json["query"]


def test_retains_set_without_mapped_trait_or_gene():
    row = make_qtl_set("f1", projectId="FINNGEN_R12", traitFromSource="Gout", diseases=[])
    result = MockService(OpenTargets, make_sets_response(row)).query("gwas", KEY)
    assert result.values("Association", "trait", "gene", "upstream") == {("Gout", None, "finngen")}


def test_errors_with_http_200_are_failures():
    broken = Response({"data": {"k0": None, "meta": META}, "errors": [{"message": "Timed out"}]})
    assert MockService(OpenTargets, broken).query("gwas", KEY).outcomes == {KEY: "failed"}


def test_region_queries_sets_only_for_indexed_alleles():
    def handle_index_query(call):
        ids = call.json["variables"].items()
        data = {alias: {"variantId": name} if name == "1_100_A_G" else None for alias, name in ids}
        return {"data": data | {"meta": META}}

    service = MockService(
        OpenTargets,
        lambda call: (
            make_sets_response(make_qtl_set("s1"))
            if service.calls[1:]
            else handle_index_query(call)
        ),
    )
    result = service.query("qtls", *(f"1:{pos}:A:G" for pos in range(1, 201)))
    assert result.values("Qtl", "key") == {KEY}
    assert list(result.outcomes.values()).count("nothing_there") == 199
    assert len(service.calls) == 2


def test_grch37_alleles_are_resolved_by_rsid(tmp_path):
    hits = {"rs1": ["1_100_A_C", "1_100_A_G", "OTVAR_1_100_ff"], "rs2": ["1_200_G_A"], "rs3": []}
    mappings = [{"term": term, "hits": [{"id": i} for i in ids]} for term, ids in hits.items()]
    mapped = {"data": {"mapIds": {"mappings": mappings}, "meta": META}}
    replies = make_response_sequence(mapped, make_sets_response(make_qtl_set("s1")), mapped)
    service = MockService(OpenTargets, replies, Environment("GRCh37", cache=tmp_path))
    result = service.query("qtls", *({"key": f"1:{n}:A:G", "rsid": f"rs{n}"} for n in (1, 2, 3, 4)))
    assert list(result.outcomes.values()) == ["answered", "not_covered", "nothing_there", "failed"]
    assert service.calls[1].json["variables"] == {"k0": "1_100_A_G"}
    graphql.parse(service.calls[0].json["query"])
