"""The table of sources in docs/sources.md agrees with the wrappers."""

import re
from pathlib import Path

import pytest

from varweigh.testing import open_source
from varweigh.wrappers.builtin import DEFAULT_SOURCES, SERVICES
from varweigh.wrappers.registry import SourceRegistry

SOURCES_PAGE = Path(__file__).parents[3] / "docs" / "sources.md"


def read_documented_rows():
    table = SOURCES_PAGE.read_text().partition("| Source | Offer |")[2].partition("\n\n")[0]
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


@pytest.mark.parametrize("name", SERVICES)
def test_documented_table_matches_offers(name, tmp_path):
    source = open_source(SourceRegistry(tmp_path).find_class(name))
    rows = [row for row in read_documented_rows() if row[0] == name]
    expected = set()
    for offer in source.offers():
        default = f"for {offer.fallback_for}" if offer.fallback_for else "yes"
        entities = [
            entity
            for entity in offer.gives
            if source.environment.catalogue.get_subject_field(entity)
        ]
        expected.add(
            (
                offer.name,
                offer.takes,
                ", ".join(sorted(entities or offer.gives[:1])),
                ", ".join(assembly[-2:] for assembly in offer.assemblies),
                default if name in DEFAULT_SOURCES else "no",
            )
        )
    assert {(row[1], *row[3:6], row[7]) for row in rows if row[3]} == expected
    assert all(row[2] and re.match("real|contract", row[9]) for row in rows)
    assert rows[0][6] and rows[0][8]
    metadata = source.about()
    assert metadata.citation and metadata.homepage and (metadata.licence or source.settings.licence)
