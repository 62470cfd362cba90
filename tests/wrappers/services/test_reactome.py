"""Reactome. Responses are synthetic, except those from `load_response`."""

from support.services import MockService

from varweigh.wrappers.services.reactome import Reactome

HBB = {"key": "HBB", "uniprot_id": "P68871"}


def test_reactome_parses_recorded_pathways(load_response):
    replies = {
        "/data/mapping": load_response("reactome/pathways_for_P68871"),
        "/data/database": "97",
    }
    service = MockService(Reactome, replies)
    result = service.query("lookup", HBB)
    assert len(result.values("PathwayMembership", "pathway")) == 10
    assert result.values("Pathway", "name", "release", id="R-HSA-1237044") == {
        ("Erythrocytes take up carbon dioxide and release oxygen", "97")
    }
    (call,) = service.get_calls("/data/mapping")
    assert call.target == "/data/mapping/UniProt/P68871/pathways?species=9606"


def test_reactome_recorded_404_means_no_records(load_response):
    result = MockService(Reactome, load_response("reactome/query_not_found")).query("lookup", HBB)
    assert result.outcomes == {"HBB": "nothing_there"}


def test_reactome_distinguishes_wrong_url_from_missing_accession():
    result = MockService(Reactome, {}).query("lookup", HBB, "LINC1")
    assert result.outcomes == {"HBB": "failed", "LINC1": "not_covered"}
