"""Saved runs: a zip of a JSON manifest and Parquet tables. Loading one executes no code."""

import io
import json
import zipfile
from collections.abc import Collection, Iterable
from typing import IO

import polars as pl
from pydantic import BaseModel

from varweigh.formats.outputs.tables import encode_parquet
from varweigh.schema.document import (
    FORMAT_VERSION,
    OPTIONAL_TABLES,
    TABLE_MODELS,
    Document,
    build_entity_registry,
    migrate_tables,
    require_format_version,
)
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.results import RankingOptions, RunMetadata

_LARGE_TABLE_BYTES = 10_000_000


def write_archive(document: Document, stream: IO[bytes], **batches: Iterable[pl.DataFrame]) -> None:
    """Write `document`. Each of `batches` replaces the table of that name."""
    manifest = {
        "format": FORMAT_VERSION,
        "run": document.run.model_dump(),
        "options": document.options.model_dump(),
        "entities": list(document.records),
    }
    if document.attachments:
        manifest["attachments"] = list(document.attachments)
    records = {f"records/{entity}": frame for entity, frame in document.records.items()}
    with zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, which makes the archive reproducible.
        text = json.dumps(manifest, indent=1)
        archive.writestr(zipfile.ZipInfo("manifest.json"), text, zipfile.ZIP_DEFLATED)
        for name, frame in {**document.tables, **records}.items():
            if name in batches:
                content = encode_parquet(batches[name])
            else:
                frame.write_parquet(buffer := io.BytesIO())
                content = buffer.getbuffer()
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), content)
        for name, attachment in document.attachments.items():
            archive.writestr(zipfile.ZipInfo(name), attachment)


def _decode_parquet(content: bytes) -> pl.DataFrame:
    """Read a Parquet file. In a large one, the columns with only nulls are not allocated."""
    table = pl.scan_parquet(content)
    if len(content) < _LARGE_TABLE_BYTES:
        return table.collect()
    counts = table.count().collect(engine="streaming").row(0, named=True)
    schema = table.collect_schema()
    return table.with_columns(
        pl.lit(None, schema[n]).alias(n) for n in schema if not counts[n]
    ).collect()


def read_archive(
    stream: IO[bytes], name: str = "The saved run", skipped_tables: Collection[str] = ()
) -> Document:
    """Read a saved run, in which `skipped_tables` are left empty."""
    with zipfile.ZipFile(stream) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        require_format_version(manifest["format"], name)

        def read_member(member: str, model: type[BaseModel]) -> pl.DataFrame:
            is_absent = member in OPTIONAL_TABLES and f"{member}.parquet" not in archive.namelist()
            if is_absent or member in skipped_tables:
                return cast_to_schema(model, pl.DataFrame())
            return cast_to_schema(model, _decode_parquet(archive.read(f"{member}.parquet")))

        tables = {member: read_member(member, model) for member, model in TABLE_MODELS.items()}
        tables = migrate_tables(manifest["format"], tables)
        catalogue = build_entity_registry(tables["declarations"])
        records = {
            entity: read_member(f"records/{entity}", catalogue.require(entity))
            for entity in manifest["entities"]
        }
        attachments = {member: archive.read(member) for member in manifest.get("attachments", ())}
    run, options = RunMetadata(**manifest["run"]), RankingOptions(**manifest["options"])
    return Document(run, options, tables, records, attachments)
