"""Input format detection and dispatch to the parsers. No source is queried."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from varweigh.errors import InputError
from varweigh.formats.inputs.notation import CHROM, RSID
from varweigh.formats.inputs.row_validation import (
    MAX_REGION_LENGTH,
    MAX_ROWS,
    ReadOptions,
    collect_batches,
    kind,
    validate_rows,
)
from varweigh.genomics.assembly import find_declared_assembly, require_supported_assembly
from varweigh.io.delimited import DelimitedFile, detect_table, get_first_rows
from varweigh.io.lines import LineReader
from varweigh.io.resource import LocalResource
from varweigh.io.text import open_text
from varweigh.schema.inputs import InputLayout, ParsedInput
lazy from varweigh.formats.inputs import gwas_catalog, layouts, variant_list, vcf
lazy from varweigh.formats.inputs.column_detection import count_header_names
lazy from varweigh.formats.inputs.spool import read_piped_vcf
lazy from varweigh.formats.inputs.table import read_table

__all__ = ["MAX_REGION_LENGTH", "MAX_ROWS", "read_frame", "read_inputs", "read_stream", "read_text"]

ARGUMENTS = "arguments"
_PATH_PATTERN = re.compile(r"[/\\]|^[~.]|\.[A-Za-z][A-Za-z0-9]*$")
_VARIANT_PATTERN = rf"(?i)^\s*(?:{RSID}\s*$|{CHROM}[-:_\s][0-9]{{3}}|\S+:[cgp]\.)"
_BIM_COLUMNS = {"chrom": "1", "id": "2", "pos": "4", "effect_allele": "5", "other_allele": "6"}
_text = pl.col("text")


def read_inputs(inputs: Any, *, allow_files: bool = True, **options: Any) -> list[ParsedInput]:
    """Read variants, regions, genes, files, '-' for standard input, and data frames.

    Return one `ParsedInput` per file or frame, and one for all other arguments, in input order.
    `options` are the fields of `ReadOptions`. With `allow_files=False`, a string is never
    treated as a path, but a `Path` is.
    """
    read_options = ReadOptions(**options)
    items = [inputs] if isinstance(inputs, str | Path) or _is_frame(inputs) else list(inputs)
    parsed_inputs: dict[Any, ParsedInput | None] = {}
    arguments: list[tuple[int, str]] = []
    for index, item in enumerate(items, start=1):
        if _is_frame(item):
            parsed_inputs[index] = read_frame(item, f"frame {index}", **options)
        elif allow_files and item == "-":
            parsed_inputs["-"] = parsed_inputs.get("-") or _read_source(
                _get_stdin(), "standard input", read_options, is_pipe=True
            )
        elif path := _resolve_path(item, allow_files):
            parsed_inputs[path] = parsed_inputs.get(path) or _read_file(path, read_options)
        else:
            parsed_inputs[ARGUMENTS] = None
            arguments.append((index, "" if item is None else str(item)))
    return [
        parsed or _read_arguments(arguments, read_options, allow_files)
        for parsed in parsed_inputs.values()
    ]


def read_text(text: str, name: str = "pasted text", **options: Any) -> ParsedInput:
    """Parse `text` as the content of a list, VCF or table. No part of it is treated as a path."""
    return read_stream(io.BytesIO(text.encode(errors="replace")), name, **options)


def read_stream(stream: IO[bytes], name: str, **options: Any) -> ParsedInput:
    """Read a binary `stream`, such as an upload or a pipe, in any supported file format."""
    return _read_source(stream, name, ReadOptions(**options))


def read_frame(frame: Any, name: str = "frame", **options: Any) -> ParsedInput:
    """Read a polars or pandas frame as a table. `line` is the 1-based row number."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        # Non-scalar columns are emptied, not dropped: their names bear on the need for consent.
        non_scalar = pl.selectors.nested() | pl.selectors.binary() | pl.selectors.object()
        names = frame.lazy().select(non_scalar).collect_schema().names()
        scalars = frame.lazy().with_columns(pl.lit(None).alias(f"{name} values") for name in names)
        text = scalars.drop(names).cast(pl.String).collect().write_csv(separator="\t")
    else:
        text = frame.to_csv(sep="\t", index=any(frame.index.names))
    parsed = read_text(text, name, **options)
    return replace(parsed, rows=parsed.rows.with_columns(pl.col("line") - 1))


def _is_frame(item: Any) -> bool:
    is_pandas = hasattr(item, "to_csv") and hasattr(item, "columns")
    return is_pandas or isinstance(item, pl.DataFrame | pl.LazyFrame)


def _get_stdin() -> IO[bytes]:
    if sys.stdin is None:
        raise InputError("'-' selects standard input, which is closed.")
    return sys.stdin.buffer


def _resolve_path(item: Any, allow_files: bool) -> Path | None:
    if hasattr(item, "__fspath__"):
        return Path(item)
    if not allow_files or not isinstance(item, str):
        return None
    try:
        path = Path(item).expanduser()
        # A directory whose name is a gene symbol does not shadow the gene.
        exists = path.exists() and not (path.is_dir() and not _PATH_PATTERN.search(item))
    except OSError, ValueError, RuntimeError:
        return None
    return path if exists else None


def _read_arguments(
    arguments: list[tuple[int, str]], options: ReadOptions, allow_files: bool
) -> ParsedInput:
    texts = [
        (index, text.encode(errors="replace").decode())
        for index, text in _join_split_arguments(arguments)
    ]
    lines = pl.DataFrame(texts, {"line": pl.Int64, "text": pl.String}, orient="row")
    rows = variant_list.parse_lines(lines)
    # 'rs1 notes.txt' contains a variant; only an argument with none can be a missing file.
    non_variants = lines.join(
        rows.filter(kind.is_not_null(), kind != "gene"), on="line", how="anti"
    )
    for text in non_variants["text"] if allow_files else ():
        if _PATH_PATTERN.search(text) and not re.match(
            rf"(?i){CHROM}:|\S+:[cgmnpr]\.|[cgp]\.", text
        ):
            raise InputError(f"There is no file '{text[:200]}'. Check its name and directory.")
    parsed = collect_batches(ARGUMENTS, [validate_rows(rows)], options)
    rows = parsed.rows.with_columns(file=pl.lit(None, pl.String))
    return replace(parsed, rows=rows, layout=layouts.classify_arguments(lines["text"]))


def _join_split_arguments(arguments: list[tuple[int, str]]) -> Iterable[tuple[int, str]]:
    """Rejoin a variant such as '22 20779822 G C' that a shell split into several arguments."""
    variant_pattern = re.compile(rf"(?i){CHROM} [0-9,]+(?: [ACGTN]+ [ACGTN,]+)?")
    next_offset = 0
    for offset, (index, text) in enumerate(arguments):
        if offset >= next_offset:
            candidates = (
                " ".join(t for _, t in arguments[offset : offset + n])
                for n in (4, 2)
                if len(text) < 6
            )
            joined_text = next(
                (
                    joined_text
                    for joined_text in candidates
                    if variant_pattern.fullmatch(joined_text)
                ),
                None,
            )
            next_offset = (
                offset + 1 + (joined_text.count(" ") - text.count(" ") if joined_text else 0)
            )
            yield index, joined_text or text


def _read_file(path: Path, options: ReadOptions) -> ParsedInput:
    parsed = _read_source(path, str(path), options, is_pipe=not path.is_file())
    sidecar_paths = [Path(f"{name}-meta.yaml") for name in (path, path.with_suffix(""))]
    if sidecar_path := next(
        (
            candidate
            for candidate in sidecar_paths
            if len(candidate.name) < 250 and candidate.is_file()
        ),
        None,
    ):
        parsed = _apply_sidecar_metadata(parsed, sidecar_path)
    return parsed


def _apply_sidecar_metadata(parsed: ParsedInput, path: Path) -> ParsedInput:
    """Apply the assembly and coordinate base from the GWAS-SSF metadata file at `path`."""
    with open_text(LocalResource(path)) as text:
        lines = text.head["text"].to_list()
    if any(re.match(r"coordinate_system:\W*0-based", line) for line in lines):
        shifted_rows = parsed.rows.with_columns(pl.col("pos") + 1)
        note = f"Its positions start at 0, going by {path.name}."
        parsed = replace(parsed, rows=shifted_rows, understood=(*parsed.understood, note))
    if parsed.assembly or parsed.rows["pos"].is_null().all():
        return parsed
    if assembly := require_supported_assembly(
        find_declared_assembly(lines), parsed.name, path.name
    ):
        note = f"It is on {assembly}, going by {path.name}."
        return replace(parsed, assembly=assembly, understood=(*parsed.understood, note))
    return parsed


def _read_source(
    source: Path | IO[bytes], name: str, options: ReadOptions, *, is_pipe: bool = False
) -> ParsedInput:
    path = source if isinstance(source, Path) and not is_pipe else None
    sheet = options.sheet or (lambda text: _has_variants(text, options))
    with open_text(
        LocalResource(source) if isinstance(source, Path) else source,
        name,
        sheet=sheet,
        max_bytes=options.max_bytes,
    ) as text:
        sample = get_first_rows(text)
        is_vcf = vcf.is_vcf(text)
        if is_vcf and is_pipe:
            parsed = read_piped_vcf(text, options)
        elif is_vcf:
            parsed, is_annotated = vcf.read_vcf(text, options, path)
            if is_annotated and not path:
                note = "Its annotations are not read from a stream. Pass it as a file to use them."
                parsed = replace(parsed, understood=(*parsed.understood, note))
        elif sample.is_empty():
            raise InputError(f"{name} is empty, or holds only comments.")
        else:
            parsed = _read_table_or_list(text, sample, options)
    parse_notes = list(parsed.understood)
    if len(text.sheets) > 1:
        other_sheets = ", ".join(title for title in text.sheets if title != text.sheet)
        parse_notes.append(
            f"Only the sheet '{text.sheet}' is read; --sheet takes any of: {other_sheets}."
        )
    assemblies = parsed.rows["assembly"].drop_nulls().unique()
    if not parsed.assembly and len(assemblies) == 1:
        parsed = replace(parsed, assembly=assemblies[0])
        parse_notes.append(f"It is on {assemblies[0]}, going by its rows.")
    return replace(parsed, path=path, understood=tuple(parse_notes))


def _read_table_or_list(text: LineReader, sample: pl.Series, options: ReadOptions) -> ParsedInput:
    gwas_catalog.reject_study_list(text.name, sample[0])
    table = _detect_table(text, options)
    if gwas_catalog.is_catalog(table) and not options.columns:
        return replace(gwas_catalog.read_catalog(table, options), layout=InputLayout.STATISTICS)
    # After variant lines, a word such as 'Genes' is a list heading, not a table header.
    has_variants_above_header = (
        pl.Series(table.preamble, dtype=pl.String).str.contains(_VARIANT_PATTERN).any()
    )
    header_line = 0 if has_variants_above_header else table.header_line
    if options.columns or (header_line and len(table.columns) > 1):
        return read_table(table, options)
    if sample.str.contains(r"^\S+\s+\S+\s+[-\d.e]+\s+\d+\s+[A-Z\d]+\s+[A-Z\d]+\s*$").all() and (
        sample.str.contains(rf"(?i)^{CHROM}\s+\d*[^\d\s]").all()
    ):
        return read_table(table, replace(options, columns=_BIM_COLUMNS))
    if variant_list.is_bed(sample):
        parsed = variant_list.read_bed(text, options)
        parsed = replace(parsed, layout=layouts.classify_bed(text.head))
    else:
        parsed = variant_list.read_list(text, options, header_line)
        parsed = replace(parsed, layout=layouts.classify_list(text.head, parsed.rows))
    evidence = "a comment in it"
    comments = text.head.head(200).filter(_text.str.starts_with("#"))["text"]
    if assembly := require_supported_assembly(
        find_declared_assembly(comments), text.name, evidence
    ):
        note = f"It is on {assembly}, going by {evidence}."
        return replace(parsed, assembly=assembly, understood=(*parsed.understood, note))
    return parsed


def _detect_table(text: LineReader, options: ReadOptions) -> DelimitedFile:
    def score_header(cells: Sequence[str]) -> int:
        return count_header_names(cells, options)

    return detect_table(text, score_header)


def _has_variants(text: LineReader, options: ReadOptions) -> bool:
    """Return whether a worksheet contains variants, unlike a legend or a table of contents."""
    return bool(text.head["text"].head(200).str.contains(rf"{RSID}|\d{{5}}").any()) and (
        _detect_table(text, options).header_line > 0 or text.head["text"].str.contains(RSID).any()
    )
