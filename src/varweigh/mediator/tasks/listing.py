"""List the key types, entities and metadata of the sources, without querying them."""

from typing import Any

import polars as pl

from varweigh.mediator.configuration.source_set import get_source_metadata
from varweigh.mediator.core import Mediator
from varweigh.wrappers.builtin import SERVICES
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment

_COLUMNS = (
    *("source", "in_use", "takes", "gives", "address"),
    *("title", "release", "licence", "commercial"),
)


def list_sources(mediator: Mediator, include_unused: bool) -> pl.DataFrame:
    """Return a row for each source in use, and with `include_unused` for each other service."""
    sources = dict(mediator.sources)
    if include_unused:
        unused_services: dict[str, dict[str, Any]] = {
            name: {} for name in SERVICES if name not in sources
        }
        environment = Environment(mediator.get_source_set().assembly)
        sources |= open_sources(unused_services, environment, mediator.config.folder)[0]
    rows = []
    for name, source in sources.items():
        metadata, offers = get_source_metadata(source), source.offers()
        entities = list(dict.fromkeys(entity for offer in offers for entity in offer.gives))
        rows.append(
            {
                "source": name,
                "in_use": "yes" if name in mediator.sources else "no",
                "takes": ", ".join(dict.fromkeys(offer.takes for offer in offers)),
                "gives": ", ".join(
                    list(filter(mediator.catalogue.get_subject_field, entities)) or entities
                ),
                "address": source.get_address(),
                "title": metadata.title,
                "release": metadata.release,
                "licence": metadata.licence,
                "commercial": "yes" if metadata.commercial else "no",
            }
        )
    return pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String))
