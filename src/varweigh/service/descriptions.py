"""Descriptions of what a server offers: its sources, their entities, and the known tissues."""

from collections.abc import Sequence

from varweigh.mediator.core import Mediator
from varweigh.mediator.tasks.listing import list_sources
from varweigh.schema.entities import INPUT_ENTITIES, Record
from varweigh.schema.frames import get_allowed_values
from varweigh.schema.terms import METHODS, TERMS
from varweigh.scoring.profile import Profile
from varweigh.service.models import SourceRow, SourcesResponse

_VOCABULARIES = {("Consequence", "term"): TERMS, ("Prediction", "method"): tuple(METHODS)}


def describe_sources(mediator: Mediator, rule_sets: list[str]) -> SourcesResponse:
    # SourceRow has no address field, which would reveal the server's file paths.
    sources = list_sources(mediator, include_unused=False)
    rows = [
        SourceRow(**row, remote=mediator.sources[row["source"]].discloses_keys)
        for row in sources.select(SourceRow.model_fields.keys() - {"remote"}).to_dicts()
    ]
    load_errors = mediator.get_source_set().load_errors
    return SourcesResponse(sources=rows, rule_sets=rule_sets, warnings=load_errors)


def describe_entities(mediator: Mediator) -> dict[str, dict[str, Sequence[str] | None]]:
    """Map each entity that a query can reach to its fields, and each field to its known values."""
    available = {"Variant", "Gene", *mediator.get_source_set().get_available_entities()}
    return {
        name: {
            field: _VOCABULARIES.get((name, field)) or get_allowed_values(model, field)
            for field in model.model_fields
            if field not in (*Record.model_fields, "join")
        }
        for name, model in sorted(mediator.catalogue.items())
        if name in available - INPUT_ENTITIES
    }


def list_tissues() -> list[str]:
    tissue = Profile.load_default().tissue
    return sorted({*tissue.synonyms, *tissue.groups}, key=str.lower)
