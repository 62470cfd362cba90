"""A complete result as flat tables, which JSON, XML and saved runs all serialize."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from varweigh.errors import InputError
from varweigh.schema.derivation import Fact
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry
from varweigh.schema.flags import (
    FLAGS_DTYPE,
    derive_format1_flags,
)
from varweigh.schema.frames import (
    cast_to_schema,
    get_frame_schema,
    serialize_lookups,
)
from varweigh.schema.gene_results import GeneRow, LocusRow
from varweigh.schema.graph import Graph
from varweigh.schema.lookups import split_lookups
from varweigh.schema.provenance import About, Lookup
from varweigh.schema.results import (
    InputRecord,
    RankedRow,
    RankingOptions,
    RunMetadata,
    ScoredFinding,
)
from varweigh.schema.validation import StrictModel

FORMAT_VERSION = 2
"""Increment when an older release could misread a document. Older formats must stay readable."""


class SourceRecord(About):
    name: str


class DeclaredField(StrictModel):
    """One field of a user-defined entity."""

    entity: str
    about: Literal["variant", "gene"]
    name: str
    type: Literal["text", "integer", "number", "flag"]


HEADER_MODELS: dict[str, type[BaseModel]] = {"run": RunMetadata, "options": RankingOptions}
TABLE_MODELS: dict[str, type[BaseModel]] = {
    "declarations": DeclaredField,
    "sources": SourceRecord,
    "results": RankedRow,
    "inputs": InputRecord,
    "lookups": Lookup,
    "facts": Fact,
    "findings": ScoredFinding,
    "genes": GeneRow,
    "loci": LocusRow,
}
OPTIONAL_TABLES = frozenset({"genes", "loci"})
"""The tables that format 1 lacks. They are read as empty."""
SERIALIZED_NAMES: dict[type[BaseModel], str] = {
    RunMetadata: "Run",
    RankingOptions: "Options",
    DeclaredField: "DeclaredField",
    SourceRecord: "Source",
    RankedRow: "Row",
    InputRecord: "Entry",
    Lookup: "Lookup",
    Fact: "Fact",
    ScoredFinding: "WeighedFinding",
    GeneRow: "GeneRow",
    LocusRow: "LocusRow",
}
"""Each model's JSON Schema definition name and, for a table, the XML element name of its rows.

These names are part of the format, so they are independent of the class names.
"""


@dataclass(frozen=True, eq=False)
class Document:
    run: RunMetadata
    options: RankingOptions
    tables: Mapping[str, pl.DataFrame]
    """One frame for each name in `TABLE_MODELS`."""
    records: Mapping[str, pl.DataFrame]
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    """By file name, the evidence and calls of a run that is too large for `records`."""

    @classmethod
    def from_graph(
        cls, run: RunMetadata, options: RankingOptions, graph: Graph, **tables: pl.DataFrame
    ) -> Document:
        sources = [{"name": name, **about.model_dump()} for name, about in graph.sources.items()]
        tables |= {
            "declarations": build_frame(
                DeclaredField, list(_iter_declared_fields(graph.catalogue))
            ),
            "sources": build_frame(SourceRecord, sources),
            "lookups": serialize_lookups(graph.lookups),
            "inputs": cast_to_schema(InputRecord, tables["inputs"]),
        }
        return cls(run, options, {name: tables[name] for name in TABLE_MODELS}, graph.records)

    def to_graph(self) -> Graph:
        sources = {row.pop("name"): About(**row) for row in self.tables["sources"].to_dicts()}
        catalogue = build_entity_registry(self.tables["declarations"])
        lookups = self.tables["lookups"].cast({"flags": FLAGS_DTYPE})
        lookups = lookups.with_columns(pl.col("gives").str.split(","))
        return Graph(catalogue, self.run.assembly, self.records, split_lookups(lookups), sources)

    def to_entries(self) -> pl.DataFrame:
        """Return the `inputs` table as an `ENTRY_SCHEMA` frame."""
        return self.tables["inputs"].cast({"flags": FLAGS_DTYPE})

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Document)
            and (self.run, self.options) == (other.run, other.options)
            and self.attachments == other.attachments
            and _has_equal_frames(self.tables, other.tables)
            and _has_equal_frames(self.records, other.records)
        )


def _has_equal_frames(left: Mapping[str, pl.DataFrame], right: Mapping[str, pl.DataFrame]) -> bool:
    return left.keys() == right.keys() and all(left[name].equals(right[name]) for name in left)


def build_frame(model: type[BaseModel], rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=get_frame_schema(model))


def _iter_declared_fields(catalogue: EntityRegistry) -> Iterator[dict[str, Any]]:
    for entity, definition in catalogue.declared.items():
        for name, field_type in definition.fields.items():
            yield {"entity": entity, "about": definition.about, "name": name, "type": field_type}


def build_entity_registry(declarations: pl.DataFrame) -> EntityRegistry:
    """Build the registry of a document from its frame of `DeclaredField` rows."""
    groups = declarations.partition_by("entity", "about", as_dict=True)
    return EntityRegistry(
        {
            entity: EntityDefinition(about=about, fields=dict(fields.select("name", "type").rows()))
            for (entity, about), fields in groups.items()
        }
    )


def migrate_tables(version: int, tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Convert the `tables` of a document in format `version` to the current format."""
    if version > 1:
        return tables
    return tables | {
        name: cast_to_schema(TABLE_MODELS[name], derive_format1_flags(tables[name]))
        for name in ("inputs", "lookups")
    }


def require_format_version(version: object, name: str) -> None:
    """Raise `InputError` unless `version`, read from the document `name`, is supported."""
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{name} is in format {version}, and this varweigh reads up to format "
            f"{FORMAT_VERSION}. Upgrade varweigh to open it."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{name} is not a varweigh result: its format version is {version!r:.40}.")
