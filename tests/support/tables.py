"""Open a source from a TOML configuration, and query it."""

import tomllib
from types import SimpleNamespace

import polars as pl

from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment, Request
from varweigh.wrappers.validation import build_key_frame


def open_toml_source(directory, toml, kind="table", genome=None, catalogue=None):
    environment = Environment(
        "GRCh37", catalogue or EntityRegistry(), genome and Genome(LocalResource(genome))
    )
    config = {"kind": kind} | tomllib.loads(toml)
    return open_sources({"lab": config}, environment, directory)[0]["lab"]


def create_table_source(directory, text, toml, name="lab.tsv", **options):
    """Write the space-separated `text` as a TSV file, and open it as a source."""
    lines = ("\t".join(line.split()) for line in text.strip().splitlines())
    (directory / name).write_text("\n".join(lines) + "\n")
    return open_toml_source(directory, f'path = "{name}"\n{toml}', **options)


def query_entity(source, entity, *keys, takes="allele", key_columns=None, **options):
    """Return `.records` of `entity`, `.gaps` (reason by `not_covered` key) and the `.reply`.

    `key_columns` holds additional columns of the keys, such as their rsIDs.
    """
    offer = next(
        offer for offer in source.offers() if offer.takes == takes and offer.gives[0] == entity
    )
    frame = build_key_frame(takes, keys).with_columns(
        pl.Series(name, values) for name, values in (key_columns or {}).items()
    )
    reply = offer.ask(Request(frame, offer.assemblies[0], frozenset(offer.gives), **options))
    remarks = pl.DataFrame(reply.remarks).to_dicts()
    assert len({row["key"] for row in remarks}) == len(remarks)
    uncovered = {row["key"]: row["reason"] for row in remarks if row["outcome"] == "not_covered"}
    records = reply.records[entity]
    assert set(records.columns) <= {"key", *source.environment.catalogue[entity].model_fields}
    return SimpleNamespace(records=records, gaps=uncovered, reply=reply)
