"""Conversion of published files to indexed ones, with no external program."""

import gzip
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from varweigh.errors import SourceError
from varweigh.io import delimited
from varweigh.io.bgzf import BLOCK_HEADER, check_eof_marker
from varweigh.io.lines import LineReader
from varweigh.io.parquet import is_parquet_name
from varweigh.io.text import open_text
from varweigh.io.values import format_contig, parse_integer
from varweigh.reference_data.archives import iter_members
from varweigh.reference_data.catalogue import Conversion
from varweigh.reference_data.sorted_files import build_tabix_index, iter_sorted_chunks, write_bgzf
from varweigh.reference_data.twobit import iter_fasta_chunks
from varweigh.schema.entities import Assembly

OUTPUT_NAMES = {"2bit": "genome.fa.gz", "gtf": "genes.gtf.gz", "table": "rows.tsv.gz"}
"""The formats that are rewritten. The others are indexed in place."""
_HEAD_BYTES = 2**16
_FORMAT_ERRORS = (ValueError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile)
_TEXT = pl.col("text")


def get_output_name(path: Path, conversion: Conversion) -> str:
    return OUTPUT_NAMES.get(conversion.format, path.name)


def convert_file(path: Path, conversion: Conversion, assembly: Assembly, output: Path) -> None:
    """Write the indexed form of `path` to `output`, which must exist if it is indexed in place."""
    import pysam

    pysam.set_verbosity(0)
    try:
        match conversion.format:
            case "2bit":
                with path.open("rb") as stream:
                    write_bgzf(output, iter_fasta_chunks(stream))
                pysam.FastaFile(str(output)).close()  # writes the .fai and .gzi
            case "gtf":
                _convert_gtf(path, output)
                pysam.tabix_index(str(output), preset="gff")
            case "table":
                _convert_table(path, conversion, assembly, output)
            case "vcf":
                _require_complete_bgzf(output)
                pysam.tabix_index(str(output), preset="vcf")
            case "bgzf-table":
                _require_complete_bgzf(output)
                build_tabix_index(output, 1, 1, zero_based=False)
    except (*_FORMAT_ERRORS, pl.exceptions.PolarsError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        reason = str(error).partition("\n")[0]
        raise SourceError(f"Cannot convert {path.name} as {conversion.format}: {reason}") from error


def read_head(path: Path) -> str:
    """Return the start of the text in `path`, which may be gzipped."""
    with path.open("rb") as stream:
        if not stream.peek(2).startswith(b"\x1f\x8b"):
            return stream.read(_HEAD_BYTES).decode(errors="replace")
        try:
            return gzip.GzipFile(fileobj=stream).read(_HEAD_BYTES).decode(errors="replace")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SourceError(f"{path.name} is truncated or damaged: {error}") from error


def is_bgzf(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(BLOCK_HEADER))[12:14] == b"BC"


def _require_complete_bgzf(path: Path) -> None:
    if not is_bgzf(path):
        raise ValueError("it is not compressed with bgzip")
    with path.open("rb") as stream:
        check_eof_marker(stream, BLOCK_HEADER, path.name)


def _convert_gtf(path: Path, output: Path) -> None:
    is_comment, cells = _TEXT.str.starts_with("#"), _TEXT.str.split_exact("\t", 3).struct
    with (
        path.open("rb") as stream,
        open_text(stream, path.name, max_bytes=sys.maxsize) as text,
    ):
        header = "".join(f"{line}\n" for line in text.head.filter(is_comment)["text"])
        batches = (
            block.filter(~is_comment, _TEXT != "").select(
                "text", chrom=cells[0], start=cells[3].cast(pl.Int64)
            )
            for block in text
        )
        write_bgzf(output, chain([header.encode()], iter_sorted_chunks(batches, output.parent)))


def _convert_table(path: Path, conversion: Conversion, assembly: Assembly, output: Path) -> None:
    """Apply the query. A result that starts with `chrom pos` or `chrom start end` is indexed."""
    query = conversion.query.replace("{assembly}", assembly)
    # The query's identifiers locate a header that is commented out, or that follows a title.
    column_names = ["chrom", *_list_identifiers(query)]
    results = (
        _rename_columns(batch, column_names)
        .with_columns(member=pl.lit(name))
        .sql(query, table_name="rows")
        for name, stream in iter_members(path, conversion.members)
        for batch in _iter_table_batches(name, stream, column_names)
    )
    results = (rows.drop("member", strict=False) for rows in results if not rows.is_empty())
    if (first_rows := next(results, None)) is None:
        raise ValueError("it has no rows that the data set's query selects")
    batches, columns = chain([first_rows], results), first_rows.columns
    header = "\t".join(columns).encode() + b"\n"
    is_interval = columns[:3] == ["chrom", "start", "end"]
    if not is_interval and columns[:2] != ["chrom", "pos"]:
        chunks = (rows.write_csv(separator="\t", include_header=False).encode() for rows in batches)
        write_bgzf(output, chain([header], chunks))
        return
    position_columns = columns[1 : 3 if is_interval else 2]
    lines = (_format_lines(rows, position_columns) for rows in batches)
    write_bgzf(output, chain([b"#" + header], iter_sorted_chunks(lines, output.parent)))
    build_tabix_index(output, 1, 2 if is_interval else 1, zero_based=is_interval)


def _list_identifiers(query: str) -> list[str]:
    """Return the words and quoted names in `query`, except for the aliases that it defines."""
    identifier = r'(?:"[^"]+"|[^\W\d]\w*)'
    matches = re.findall(rf"(?i:AS)\s+{identifier}|({identifier})", query)
    return [match.strip('"') for match in matches if match]


def _rename_columns(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Give each column that differs from one of `names` only in case or punctuation that name."""
    unmatched = {delimited.normalize_column_name(c): c for c in rows.columns if c not in names}
    renames = {
        unmatched[key]: name
        for name in reversed(names)
        if name not in rows.columns and (key := delimited.normalize_column_name(name)) in unmatched
    }
    return rows.rename(renames)


def _format_lines(rows: pl.DataFrame, position_columns: list[str]) -> pl.DataFrame:
    """Return `chrom start text`, with `position_columns` as the plain integers that tabix reads."""
    rows = rows.with_columns(format_contig(pl.col("chrom")))
    for name in position_columns:
        parsed = rows.with_columns(parse_integer(pl.col(name).cast(pl.String)).alias(name))
        if (invalid := rows.filter(parsed[name].is_null())).height:
            row = str(invalid.row(0, named=True))[:200]
            raise ValueError(f"`{name}` is not an integer in the row {row}")
        rows = parsed
    line = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator="\t")
    return rows.select("chrom", start=position_columns[0], text=line)


def _iter_table_batches(
    name: str, stream: IO[bytes], column_names: list[str]
) -> Iterator[pl.DataFrame]:
    if is_parquet_name(name):
        yield pl.read_parquet(stream.read())
        return
    # A query names the columns of a file with no header by their indexes, as in "1".
    has_header = not any(map(str.isdigit, column_names))
    with open_text(stream, name, max_bytes=sys.maxsize) as text:
        table = delimited.detect_table(text, column_names, header=has_header)
        if not table.sample:
            return
        if table.separator == "\t":
            table = replace(table, text=_remove_quotes(table.text))
        for rows in table.iter_batches():
            if (invalid := rows.drop_nulls(delimited.ROW_ERROR)).height:
                line, error = invalid[delimited.LINE, delimited.ROW_ERROR].row(0)
                raise ValueError(f"line {line} of {name}: {error}")
            yield rows.select(pl.col(table.columns))


def _remove_quotes(text: LineReader) -> LineReader:
    """Published TSV files do not escape quotes, so an unbalanced one would join several rows."""
    unquoted = _TEXT.str.replace_all('"', "", literal=True)
    rest: Iterable[pl.DataFrame] = (block.with_columns(unquoted) for block in text.rest)
    return replace(text, head=text.head.with_columns(unquoted), rest=rest)
