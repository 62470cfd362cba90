"""Responses are synthetic, except those from `load_response`."""

import graphql
import pytest
from support.services import MockService, make_response_sequence

from varweigh.testing import Response, open_source
from varweigh.wrappers.services.gnomad import Gnomad

KEY = "1:100:A:G"
PASSING_VARIANT = {"exome": {"ac": 1, "an": 4, "filters": []}}


def make_aliased_response(*results, errors=()):
    data = {f"k{number}": value for number, value in enumerate(results)}
    return Response({"data": data, "errors": [{"message": message} for message in errors]})


def test_queries_validate_against_recorded_schema(load_response):
    introspection = load_response("gnomad/introspection_schema").body
    introspection = introspection.get("data", {}).get("__schema", introspection)
    schema = graphql.build_client_schema({"__schema": {"directives": []} | introspection})
    service = MockService(Gnomad, make_aliased_response(None, None))
    for assembly in ("GRCh37", "GRCh38"):
        service.query("variants", KEY, "2:5:AT:A", assembly=assembly)
    service.query("constraint", "BRCA1", "ENSG00000092054")
    assert len(service.calls) == 4
    for call in service.calls:
        assert graphql.validate(schema, graphql.parse(call.json["query"])) == []


def test_joint_counts_exclude_sex_groups(load_response):
    variant = load_response("gnomad/variant_braf_v600e_2026").body["data"]["variant"]
    service = MockService(Gnomad, make_aliased_response(variant))
    result = service.query("variants", "7:140753336:A:T")
    assert service.calls[0].json["variables"] == {"k0": "7-140753336-A-T"}
    assert result.values("Frequency", "study", "frequency", "release", population="ALL") == {
        ("gnomAD joint", 2 / 1612922, "gnomad_r4")
    }
    populations = sorted(record["population"] for record in result["Frequency"])
    assert " ".join(populations) == "AFR ALL AMI AMR ASJ EAS FIN MID NFE REMAINING SAS"


def test_failed_callset_is_separate_and_keeps_filter(load_response):
    variant = load_response("gnomad/variant_filtered_ac0_2026").body["data"]["variant"]
    result = MockService(Gnomad, make_aliased_response(variant)).query(
        "variants", "7:140753125:T:C"
    )
    assert result.values("Frequency", "study", "filter") == {
        ("gnomAD exomes", "AC0"),
        ("gnomAD genomes", None),
    }
    assert result.values(
        "Frequency", "study", "population", "allele_count", study="gnomAD genomes"
    ) == {("gnomAD genomes", name, count) for name, count in (("ALL", 4), ("AFR", 4), ("NFE", 0))}


def test_null_result_with_other_error_is_retried(load_response):
    body = load_response("gnomad/aliased_batch_rs334_rs1801133_partial_error_2026").body
    absent = load_response("gnomad/variant_not_found_2026").body
    mixed = body | {"data": {"k0": body["data"]["sickle"], "k1": body["data"]["multi"]}}
    service = MockService(
        Gnomad, make_response_sequence(mixed, absent | {"data": {"k0": absent["data"]["variant"]}})
    )
    result = service.query("variants", "11:5227002:T:A", KEY)
    assert result.values("Frequency", "allele_count", "absent", population="ALL") == {
        (4272, None),
        (0, True),
    }
    assert (result.outcomes[KEY], len(service.calls)) == ("answered", 2)


def test_parses_recorded_constraint(load_response):
    genes = load_response("gnomad/aliased_gene_constraint_brca1_myh7_2026").body["data"].values()
    result = MockService(Gnomad, make_aliased_response(*genes)).query("constraint", "BRCA1", "MYH7")
    assert result.values("Constraint", "gene", "value", metric="loeuf") == {
        ("BRCA1", 0.927589724465447),
        ("MYH7", 0.662470606603184),
    }
    assert result.values("Gene", "ensembl_id", id="MYH7") == {"ENSG00000092054"}


def test_parses_string_scores_with_licences():
    raw_scores = {
        "spliceai_ds_max": "0.91",
        "pangolin_largest_ds": "-0.5",
        "cadd": "NaN",
        "new": "1",
    }
    scores = [{"id": name, "value": value} for name, value in raw_scores.items()]
    result = MockService(
        Gnomad, make_aliased_response(PASSING_VARIANT | {"in_silico_predictors": scores})
    ).query("variants", KEY)
    assert result.values("Prediction", "method", "score", "commercial") == {
        ("spliceai", 0.91, False),
        ("pangolin", 0.5, True),
    }


@pytest.mark.parametrize(
    "fault",
    [
        make_aliased_response(None, errors=["Query rate limit exceeded."]),
        make_aliased_response(None, errors=["Service overloaded"]),
        Response("<html>Too many requests</html>", 429),
        Response("<html>Back soon</html>"),
    ],
)
def test_rate_limit_or_overload_is_failure_and_retried(fault):
    assert MockService(Gnomad, fault).query("variants", KEY).outcomes == {KEY: "failed"}
    result = MockService(
        Gnomad, make_response_sequence(fault, make_aliased_response(PASSING_VARIANT))
    ).query("variants", KEY)
    assert result.values("Frequency", "frequency") == {0.25}


def test_invalid_id_fails_only_its_key():
    def handle_call(call):
        names = call.json["variables"].values()
        errors = ["Invalid variant ID" if "N" in name else "Variant not found" for name in names]
        return make_aliased_response(*(None for _ in names), errors=errors)

    result = MockService(Gnomad, handle_call).query("variants", KEY, "1:200:A:N")
    assert result.outcomes == {KEY: "answered", "1:200:A:N": "failed"}


def test_unsupported_keys_are_not_covered():
    response = make_aliased_response(None, errors=["Variant not found"])
    result = MockService(Gnomad, response).query("variants", "Y:20000:A:G", "MT:1:A:G")
    assert set(result.outcomes.values()) == {"not_covered"}
    gene = {"gene_id": "ENSG1", "symbol": "A", "gnomad_constraint": None}
    assert MockService(Gnomad, make_aliased_response(gene)).query("constraint", "A").outcomes == {
        "A": "not_covered"
    }


def test_assembly_selects_dataset_and_batches_respect_cost_limit():
    service = MockService(Gnomad, make_aliased_response(*[None] * 25))
    service.query("variants", *(f"1:{pos}:A:G" for pos in range(1, 31)), assembly="GRCh37")
    assert sorted(call.json["query"].count("gnomad_r2_1") for call in service.calls) == [5, 25]


def test_is_ensembl_fallback_by_default():
    assert open_source(Gnomad).offers()[0].fallback_for == "ensembl"
    assert open_source(Gnomad, stand_in=False).offers()[0].fallback_for is None


@pytest.mark.parametrize(
    ("errors", "expected"), [(["Variant not found"], {(KEY, 0, True)}), ([], set())]
)
def test_only_not_found_error_implies_absence(errors, expected):
    result = MockService(Gnomad, make_aliased_response(None, errors=errors)).query("variants", KEY)
    assert result.values("Frequency", "key", "frequency", "absent") == expected
    assert result.outcomes == {KEY: "answered" if expected else "failed"}
