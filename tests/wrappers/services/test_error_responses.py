"""A null or an error with HTTP 200 is a failure for every offer of every built-in service."""

import pytest
from support.services import MockService

from varweigh.testing import open_source
from varweigh.wrappers.builtin import SERVICES
from varweigh.wrappers.registry import SourceRegistry

KEYS = {
    "rsid": "rs10",
    "hgvs": "NM_1.1:c.1A>G",
    "region": "1:1-100",
    "allele": {"key": "1:100:A:G", "rsid": "rs10"},
    "gene": {"key": "GENE1", "ensembl_id": "ENSG90000000001", "uniprot_id": "Q90001"},
}
RECORD_FIELDS = ("data", "hits", "pmids", "result", "esearchresult", "_embedded", "dna")
BODIES = (
    "null",
    {"error": "quota exceeded"},
    dict.fromkeys(RECORD_FIELDS),
    dict.fromkeys(RECORD_FIELDS, ()) | {"error": "quota exceeded"},
    {"data": {"k0": None}, "errors": [{"message": "quota exceeded"}]},
    [{"query": "rs10", "input": "rs10", "error": "quota exceeded"}],
)


@pytest.mark.parametrize("name", sorted(SERVICES.keys() - {"jaspar"}))
def test_null_or_error_body_fails(name, tmp_path):
    source_class = SourceRegistry(tmp_path).find_class(name)
    outcomes = {}
    for offer in open_source(source_class).offers():
        for index, body in enumerate(BODIES):
            service = MockService(source_class, {"/": body}, retries=0, release="-")
            (outcomes[offer.name, index],) = service.query(
                offer.name, KEYS[offer.takes]
            ).outcomes.values()
    assert {case: outcome for case, outcome in outcomes.items() if outcome != "failed"} == {}
