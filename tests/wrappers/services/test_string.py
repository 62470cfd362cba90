"""STRING. Responses are synthetic, except those from `load_response`."""

import pytest
from support.services import MockService

from varweigh.testing import Response
from varweigh.wrappers.services.string import String, combine_channels

CHANNELS = ("nscore", "fscore", "pscore", "ascore", "escore", "dscore", "tscore")


def test_string_combine_channels_reproduces_recorded_scores(load_response):
    edges = load_response("string/interaction_partners_hbb").body
    for edge in edges + load_response("string/network_braf_trimmed").body:
        assert combine_channels(edge, CHANNELS) == pytest.approx(edge["score"], abs=0.0025)


def test_string_scores_exclude_imported_channels(load_response):
    replies = {
        "/get_string_ids": load_response("string/get_string_ids_P68871"),
        "/interaction_partners": load_response("string/interaction_partners_hbb"),
    }
    service = MockService(String, replies)
    result = service.query("partners", "P68871", {"key": "HBB", "uniprot_id": "P68871"})
    assert result.values("Interaction", "score", "kind", partner="HBA2") == {(0.99, "functional")}
    assert service.get_calls("/interaction")[0].params["identifiers"] == "9606.ENSP00000494175"
    assert service.get_calls("/interaction")[0].params["required_score"] == "700"


def test_string_omits_fuzzy_matches_and_imported_links():
    names = [
        {"queryItem": n, "stringId": f"9606.{n}", "preferredName": "A"} for n in ("A", "globin")
    ]
    edge = dict.fromkeys(CHANNELS, 0) | {"stringId_A": "9606.A"}
    edges = [edge | {"preferredName_B": c, c: 0.9} for c in ("escore", "dscore", "ascore")]
    replies = {"/get_string_ids": names, "/interaction_partners": edges}
    service = MockService(String, replies | {"/version": [{"string_version": "12.5"}]})
    result = service.query("partners", "A", "globin")
    assert result.values("Interaction", "partner", "confidence", "release") == {
        ("ascore", 0.9, "12.5")
    }
    assert result.outcomes["globin"] == "not_covered"
    assert service.get_calls("/get")[0].params["identifiers"] == "A\rglobin"


def test_string_distinguishes_unknown_protein_from_wrong_url():
    unknown = Response([{"Error": "not found", "ErrorMessage": "<p>Sorry</p>"}], 404)
    assert MockService(String, unknown).query("partners", "A").outcomes == {"A": "not_covered"}
    assert MockService(String, {}).query("partners", "A").outcomes == {"A": "failed"}
