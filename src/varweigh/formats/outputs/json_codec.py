"""JSON serialization of results, and its JSON Schema."""

import io
import json
from collections.abc import Mapping
from types import GenericAlias
from typing import IO, Any, Literal, cast

import polars as pl
from pydantic import BaseModel, ConfigDict, create_model

from varweigh.schema.document import (
    FORMAT_VERSION,
    HEADER_MODELS,
    OPTIONAL_TABLES,
    SERIALIZED_NAMES,
    TABLE_MODELS,
    Document,
    build_entity_registry,
    build_frame,
    migrate_tables,
    require_format_version,
)
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.results import RankingOptions, RunMetadata

_CHUNK_ROWS = 5_000


def write_json(document: Document, stream: IO[bytes]) -> None:
    stream.write(f'{{"format":{FORMAT_VERSION}'.encode())
    for name in HEADER_MODELS:
        stream.write(f',\n"{name}":{getattr(document, name).model_dump_json()}'.encode())
    stream.write(b",\n")
    _write_members(document.tables, stream)
    stream.write(b',\n"records":{')
    _write_members(document.records, stream)
    stream.write(b"}}\n")


def _write_members(frames: Mapping[str, pl.DataFrame], stream: IO[bytes]) -> None:
    # polars serializes each frame: a pydantic model per record is about 100 times slower.
    for index, (name, frame) in enumerate(frames.items()):
        stream.write((b",\n" if index else b"") + f'"{name}":['.encode())
        # write_json locks its frame and then waits for the GIL, which deadlocks with any thread
        # that reads it meanwhile. A slice shares the data and has a lock of its own.
        for slice_index, rows in enumerate(frame.iter_slices(_CHUNK_ROWS)):
            rows.write_json(buffer := io.BytesIO())
            stream.write(b"," if slice_index else b"")
            stream.write(buffer.getbuffer()[1:-1])
        stream.write(b"]")


def read_json(stream: IO[bytes], name: str = "The document") -> Document:
    data = json.load(stream)
    require_format_version(data["format"], name)
    data = {table: [] for table in OPTIONAL_TABLES} | data
    tables = {table: build_frame(model, data[table]) for table, model in TABLE_MODELS.items()}
    tables = migrate_tables(data["format"], tables)
    catalogue = build_entity_registry(tables["declarations"])
    records = {
        entity: build_frame(catalogue.require(entity), rows)
        for entity, rows in data["records"].items()
    }
    return Document(RunMetadata(**data["run"]), RankingOptions(**data["options"]), tables, records)


def build_json_schema(catalogue: EntityRegistry) -> dict[str, Any]:
    strict = ConfigDict(extra="forbid")
    by_entity: dict[str, Any] = {
        name: (GenericAlias(list, model), []) for name, model in catalogue.items()
    }
    # pydantic names each definition after its class.
    renamed = {
        model: create_model(name, __base__=model, __doc__=model.__doc__)
        for model, name in SERIALIZED_NAMES.items()
    }
    fields: dict[str, Any] = {
        "format": Literal[FORMAT_VERSION],
        **{name: renamed[model] for name, model in HEADER_MODELS.items()},
        **{name: GenericAlias(list, renamed[model]) for name, model in TABLE_MODELS.items()},
        "records": create_model("Records", __config__=strict, **by_entity),
    }
    result = cast(type[BaseModel], create_model("Result", __config__=strict, **fields))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **result.model_json_schema()}
