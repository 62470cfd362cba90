"""The output formats of a result, shared by the command line and the server."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl

from varweigh.io.atomic_write import write_atomically
from varweigh.mediator.results.exports import GRAPH_FORMATS, write_result
from varweigh.mediator.results.result import Result
lazy from varweigh.mediator.pipelines.gene_locations import get_gene_locations


@dataclass(frozen=True)
class OutputFormat:
    media_type: str
    needs_evidence: bool = False
    """Whether the result must be ranked with `keep=True`."""
    needs_genes: bool = False
    """Whether the output has a locus plot, and so uses gene locations."""


_EXPORT_MEDIA_TYPES = {
    "tsv": "text/tab-separated-values",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
    "vcf": "text/plain",
    "json": "application/json",
    "xml": "application/xml",
    "graphml": "application/graphml+xml",
    "run": "application/zip",
}
OUTPUT_FORMATS = {
    **{
        name: OutputFormat(media_type, needs_evidence=name in GRAPH_FORMATS)
        for name, media_type in _EXPORT_MEDIA_TYPES.items()
    },
    "html": OutputFormat("text/html", needs_genes=True),
    "svg": OutputFormat("image/svg+xml", needs_genes=True),
}


def write_output(
    result: Result,
    target: Path | IO[bytes],
    format: str,
    *,
    genes: pl.DataFrame | None = None,
    title: str | None = None,
) -> None:
    """Write `result` to a path or a binary stream in `format`, a key of `OUTPUT_FORMATS`.

    A path is written atomically, and never over an input of `result`. `genes` is the output of
    `fetch_locus_genes`, by default the locations in `result`. `title` heads an HTML report.
    """
    if format in OUTPUT_FORMATS and OUTPUT_FORMATS[format].needs_genes:
        _write_bytes(_render_markup(result, format, genes, title).encode(), target, result)
    elif isinstance(target, Path):
        result.write(target, format)
    else:
        write_result(result, target, format)


def _render_markup(
    result: Result, format: str, genes: pl.DataFrame | None, title: str | None
) -> str:
    # Imported here so that the other formats do not load Jinja.
    from varweigh.reports.figure_catalog import build_figure
    from varweigh.reports.html import render_report

    genes = get_gene_locations(result) if genes is None else genes
    if format == "html":
        return render_report(result, genes, title)
    return build_figure(result, genes, "locus").to_svg()


def _write_bytes(content: bytes, target: Path | IO[bytes], result: Result) -> None:
    if isinstance(target, Path):
        with write_atomically(target, protect=result.files) as file:
            file.write(gzip.compress(content, mtime=0) if target.suffix == ".gz" else content)
    else:
        target.write(content)
