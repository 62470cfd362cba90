"""Query a file source as the mediator does, and check its reply against the schema."""

from pkgutil import resolve_name

import polars as pl

from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.frames import cast_to_schema
from varweigh.wrappers.builtin import FILE_KINDS
from varweigh.wrappers.source import Environment, Request
from varweigh.wrappers.validation import build_key_frame


def open_file_source(kind, path, genome=None, query_assembly="GRCh37", catalogue=None, **settings):
    source_class = resolve_name(FILE_KINDS[kind])
    environment = Environment(
        query_assembly, catalogue or EntityRegistry(), genome and Genome(LocalResource(genome))
    )
    return source_class(kind, source_class.settings_model(path=path, **settings), environment)


def get_reply(source, entity, *keys, takes="allele"):
    offer = next(
        offer for offer in source.offers() if offer.takes == takes and entity in offer.gives
    )
    return offer.ask(
        Request(build_key_frame(takes, keys), offer.assemblies[0], frozenset(offer.gives))
    )


def query_records(source, entity, *keys, takes="allele"):
    """Return the `entity` records, cast to the schema, and remarks as key -> (outcome, reason)."""
    reply = get_reply(source, entity, *keys, takes=takes)
    model, records = source.environment.catalogue[entity], reply.records[entity]
    assert set(records.columns) <= {"key", *model.model_fields}
    remarks = reply.remarks if isinstance(reply.remarks, pl.DataFrame) else pl.DataFrame()
    outcomes = {row["key"]: (row["outcome"], row["reason"]) for row in remarks.to_dicts()}
    assert len(outcomes) == remarks.height
    return cast_to_schema(model, records).with_columns(records["key"]), outcomes
