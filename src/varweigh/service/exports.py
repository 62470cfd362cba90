"""A stored run as a file: an output format, or a figure."""

from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, get_args

from varweigh.errors import UsageError
from varweigh.reports import html
from varweigh.reports.figure_catalog import (
    FIGURE_MEDIA_TYPES,
    FigureFormat,
    FigureKind,
    FigureSelection,
    build_figure,
)
from varweigh.reports.writers import OUTPUT_FORMATS, write_output
from varweigh.service.run_store import StoredRun

Format = Literal["json", "xml", "tsv", "csv", "xlsx", "parquet", "vcf", "graphml", "html", "run"]
MEDIA_TYPES = {name: OUTPUT_FORMATS[name].media_type for name in get_args(Format)}
MAX_REPORT_ROWS = html.MAX_ROWS
_MAX_MEMORY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Export:
    name: str
    extension: str
    media_type: str
    file: IO[bytes]
    """The content. The caller must close it."""


def list_formats(run: StoredRun) -> list[str]:
    return [format for format in MEDIA_TYPES if not _find_format_error(run, format)]


def export_run(run: StoredRun, format: str) -> Export:
    if error := _find_format_error(run, format):
        raise error
    file = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115  closed by the caller
    try:
        write_output(run.result, file, format, genes=run.genes, title=run.metadata.title)
    except BaseException:
        file.close()
        raise
    return Export(f"varweigh-{run.metadata.title}", format, MEDIA_TYPES[format], file)


def export_figure(
    run: StoredRun, kind: FigureKind, format: FigureFormat, selection: FigureSelection
) -> Export:
    content = build_figure(run.result, run.genes, kind, selection).encode(format)
    subject = "-".join(map(str, selection.model_dump(exclude_defaults=True).values()))
    return Export(f"{kind}-{subject}", format, FIGURE_MEDIA_TYPES[format], BytesIO(content))


def export_rules(name: str, text: str) -> Export:
    return Export(name, "rules", "text/plain", BytesIO(text.encode()))


def _find_format_error(run: StoredRun, format: str) -> UsageError | None:
    if format == "vcf" and not run.result.vcf:
        return UsageError("VCF output adds annotations to the input, which must be one VCF.")
    return None
