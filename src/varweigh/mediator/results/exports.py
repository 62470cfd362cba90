"""Write a ranking in each data format, and read a saved run."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Protocol
lazy import zipfile

import polars as pl

from varweigh.errors import InputError, UsageError, format_suggestion
from varweigh.formats.outputs.tables import FORMATS as TABLE_FORMATS
from varweigh.formats.outputs.tables import (
    infer_format,
    write_batches,
    write_table,
)
from varweigh.io.atomic_write import write_atomically
from varweigh.io.bgzf import open_bgzf_writer
from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.schema.graph import Graph
lazy from varweigh.formats.outputs.archive import read_archive
lazy from varweigh.formats.outputs.json_codec import read_json, write_json
lazy from varweigh.schema.document import Document

GRAPH_FORMATS = ("json", "xml", "graphml", "run")
"""The formats that contain the evidence graph as well as the table."""
FORMATS = (*TABLE_FORMATS, "vcf", *GRAPH_FORMATS)
_DECODING_ERRORS = (
    *(zlib.error, pl.exceptions.PolarsError, OSError, EOFError),
    *(ValueError, LookupError, TypeError, SyntaxError, RuntimeError),
)


class Exportable(Protocol):
    """The data of a ranking that the writers read. Each format computes only what it needs."""

    @property
    def output_table(self) -> pl.DataFrame: ...
    @property
    def genes(self) -> pl.DataFrame: ...
    @property
    def loci(self) -> pl.DataFrame: ...
    @property
    def rows(self) -> pl.DataFrame: ...
    @property
    def entries(self) -> pl.DataFrame: ...
    @property
    def files(self) -> tuple[Path, ...]: ...
    @property
    def vcf(self) -> Path | None: ...
    @property
    def graph(self) -> Graph: ...
    def iter_output_batches(self) -> Iterator[pl.DataFrame]: ...
    def to_document(self) -> Document: ...
    def write_saved_run(self, stream: IO[bytes]) -> None: ...


def export_result(result: Exportable, path: Path, format: str | None = None) -> None:
    """Write `result` atomically to `path`. `format` defaults to the suffix's, then to TSV."""
    format = format or infer_format(path) or "tsv"
    compress = (
        open_bgzf_writer if path.suffix in (".gz", ".bgz") and format != "run" else nullcontext
    )
    with write_atomically(path, protect=result.files) as file, compress(file) as stream:
        write_result(result, stream, format)


def write_result(result: Exportable, stream: IO[bytes], format: str) -> None:
    if format not in FORMATS:
        raise UsageError(f"Unknown format '{format}'. {format_suggestion(format, FORMATS)}")
    match format:
        case "json":
            write_json(result.to_document(), stream)
        case "run":
            result.write_saved_run(stream)
        case "xml":
            from varweigh.formats.outputs.xml_codec import write_xml

            write_xml(result.to_document(), stream)
        case "graphml":
            from varweigh.formats.outputs.graphml import write_graphml

            write_graphml(result.graph, get_input_alleles(result.entries), stream)
        case "vcf":
            _write_vcf(result, stream)
        case "xlsx":
            sheets = {"loci": result.loci} if result.loci.height else {}
            if sheets and result.output_table is not result.genes:
                sheets["genes"] = result.genes
            write_table(result.output_table, stream, format, sheets)
        case _:
            write_batches(result.iter_output_batches(), stream, format)


def get_input_alleles(entries: pl.DataFrame) -> pl.Series:
    """Return the ids of the candidate alleles that are not proxies."""
    return entries.filter(IS_CANDIDATE, ~pl.col("is_proxy"))["variant"]


def _write_vcf(result: Exportable, stream: IO[bytes]) -> None:
    from varweigh.formats.outputs.vcf import write_vcf

    if result.vcf is None:
        raise UsageError("--format vcf annotates the input, which must be one VCF file.")
    links = result.entries.filter(~pl.col("is_proxy")).select("file", "line", "alt", "variant")
    write_vcf(result.vcf, result.rows, links, stream)


def read_document(path: Path | str, skipped_tables: Collection[str] = ()) -> Document:
    """Read a saved run, or a result as JSON or XML. `skipped_tables` may be left empty."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as stream:
            match stream.peek(1)[:1]:
                case b"{":
                    return read_json(stream, str(path))
                case b"<":
                    from varweigh.formats.outputs.xml_codec import read_xml

                    return read_xml(stream, str(path))
            return read_archive(stream, str(path), skipped_tables)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, *_DECODING_ERRORS) as error:
        raise InputError(
            f"{path} is damaged, or is not a saved run. Copy it again, or create one with --save."
        ) from error
