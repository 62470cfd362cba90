import pytest
from support.browser import browser, page
from support.web_fixtures import client, ensembl

from varweigh.testing import Loopback

__all__ = ["browser", "client", "ensembl", "page"]

MARKUP = "<img src=x onerror=alert(1)></title></textarea><b id=injected>"


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def markup_mediator(tmp_path):
    """Mediator keywords for a source that returns HTML markup in every text field."""
    records = [{"gene": MARKUP, "tissue": MARKUP, "p": 1e-30, "id": "javascript:alert(1)"}]
    with Loopback(lambda call: records) as server:
        source = {
            "kind": "http",
            "title": MARKUP,
            "release": MARKUP,
            "url": server.url + "/{key}",
            "rate": 1000,
            "takes": "allele",
            "gives": "Qtl",
            "columns": {"gene": "gene", "tissue": "tissue", "p_value": "p", "accession": "id"},
        }
        yield {"config": {"assembly": "GRCh38", "sources": {"lab": source}}}
