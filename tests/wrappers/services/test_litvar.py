"""LitVar2. Responses are synthetic, except those from `load_response`."""

import pytest
from support.services import MockService

from varweigh.testing import Response
from varweigh.wrappers.services.litvar import LitVar

KEY = "1:100:A:G"


def test_litvar_parses_recorded_publications(load_response):
    service = MockService(LitVar, load_response("litvar/publications_rs146519482"))
    result = service.query("lookup", {"key": KEY, "rsid": "rs146519482"})
    assert len(result["Citation"]) == 30
    assert result.values("Citation", "match", pmid="19759876") == {"rsid"}


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Response({"pmids": [7]}), "answered"),
        (Response({"detail": "Variant not found: litvar@rs1##"}, 400), "nothing_there"),
        (Response({"detail": "Bad request"}, 400), "failed"),
    ],
)
def test_litvar_encodes_id_and_distinguishes_http_400_bodies(reply, outcome):
    service = MockService(LitVar, reply)
    assert service.query("lookup", {"key": KEY, "rsid": "rs1"}).outcomes == {KEY: outcome}
    assert service.calls[0].target == "/variant/get/litvar%40rs1%23%23/publications"
