"""Parsing of a request's inputs and uploads, with the same readers as the command line."""

import hashlib
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from varweigh.errors import InputError, UsageError
from varweigh.formats.inputs import read_inputs
from varweigh.io.text import read_small_file
from varweigh.mediator.inputs.loading import parse_inputs
from varweigh.schema.inputs import ParsedInput
from varweigh.schema.results import RankingOptions
from varweigh.service.jobs import Submission
from varweigh.service.models import RankRequest
from varweigh.service.settings import Limits

PASTED_TEXT_NAME = "pasted text"
_SMALL_BYTES, _MEDIUM_BYTES = 50_000, 1_000_000
_SMALL_ALLELES, _MEDIUM_ALLELES = 200, 10_000
# Estimates, used only to choose a queue.
_ALLELES_PER_GENE, _BASES_PER_ALLELE = 2_000, 20
_PARSING_OPTIONS = {"finemap", "clump_p1", "clump_p2", "clump_kb", "ped_text", "proband", "subject"}


@dataclass(frozen=True)
class Upload:
    name: str
    """The client's file name, for display only and never used as a path."""
    stream: IO[bytes]


def save_input_files(
    request: RankRequest, upload: Upload | None, directory: Path
) -> dict[Path, str]:
    """Write the pasted text and `upload` to `directory`, and return each path's display name.

    A VCF must be a file in order to serve as a source and to be annotated on output.
    """
    files = {}
    if request.text and request.text.strip():
        (directory / "pasted").write_bytes(request.text.encode())
        files[directory / "pasted"] = PASTED_TEXT_NAME
    if upload:
        with (directory / "upload").open("wb") as file:
            shutil.copyfileobj(upload.stream, file)
        files[directory / "upload"] = upload.name[:200]
    return files


def describe_submission(
    request: RankRequest, files: dict[Path, str], owner: str | None
) -> Submission:
    """Describe a ranking before its inputs are parsed. Only a browser's files are hashed."""
    upload_name = _find_upload_name(files)
    title = upload_name or textwrap.shorten((request.text or "")[:200], 60) or "Variants"
    digests = tuple(map(_hash_file, files)) if owner else ()
    return Submission(owner, title, upload_name, digests)


def _find_upload_name(files: dict[Path, str]) -> str | None:
    return next((name for name in files.values() if name != PASTED_TEXT_NAME), None)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_upload_text(upload: Upload, directory: Path) -> str:
    """Return the text of a small file, such as a pedigree, using `directory` as scratch space."""
    ((path, name),) = save_input_files(RankRequest(), upload, directory).items()
    with _replace_path_in_errors(path, name):
        return read_small_file(path)


def get_read_options(request: RankRequest) -> dict[str, Any]:
    """Return the keywords that say how to parse a table, which a second pass over it needs too."""
    if invalid_pairs := [pair for pair in request.columns if "=" not in pair]:
        raise InputError(
            f"Columns: write FIELD=NAME, as in effect_allele=A2, not '{invalid_pairs[0]}'."
        )
    columns = dict(pair.split("=", 1) for pair in request.columns)
    return {"columns": columns or None, "sheet": request.sheet}


def read_request_inputs(
    request: RankRequest, files: dict[Path, str], limits: Limits
) -> list[ParsedInput]:
    """Parse `request.inputs` and `files`, the output of `save_input_files`."""
    values = request.model_dump(include=_PARSING_OPTIONS, exclude_none=True)
    options = RankingOptions(**values, clump=request.clump or bool(request.finemap))
    read_options = get_read_options(request) | {
        "assembly": request.assembly,
        "max_rows": limits.clumping_rows if options.clump else limits.alleles,
        "max_bytes": limits.unpacked_bytes,
    }
    parsed_inputs = read_inputs(request.inputs, allow_files=False, **read_options)
    for path, name in files.items():
        with _replace_path_in_errors(path, name):
            (parsed,) = parse_inputs(
                [path], options, large_file_bytes=_MEDIUM_BYTES, **read_options
            )
        notes = tuple(note.replace(str(path), name) for note in parsed.understood)
        rows = parsed.rows.with_columns(file=pl.lit(name))
        parsed_inputs.append(replace(parsed, name=name, rows=rows, understood=notes))
    return parsed_inputs


@contextmanager
def _replace_path_in_errors(path: Path, display_name: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise type(error)(str(error).replace(str(path), display_name)) from None


def classify_by_bytes(request: RankRequest, files: dict[Path, str]) -> str:
    """Return the size class for parsing: small, medium or large."""
    size = sum(map(len, request.inputs)) + sum(path.stat().st_size for path in files)
    return "small" if size <= _SMALL_BYTES else "medium" if size <= _MEDIUM_BYTES else "large"


def classify_inputs(parsed_inputs: Sequence[ParsedInput]) -> str:
    """Return the size class for ranking, from the estimated allele count."""
    kind = pl.col("kind")
    allele_count = (
        pl.when(kind == "gene")
        .then(_ALLELES_PER_GENE)
        .when(kind == "region")
        .then(1 + (pl.col("end") - pl.col("pos")) // _BASES_PER_ALLELE)
        .otherwise(1)
    )
    return classify_by_allele_count(
        sum(item.rows.select(allele_count.sum()).item() for item in parsed_inputs)
    )


def classify_by_allele_count(allele_count: int) -> str:
    return (
        "small"
        if allele_count <= _SMALL_ALLELES
        else "medium"
        if allele_count <= _MEDIUM_ALLELES
        else "large"
    )


def build_title(
    request: RankRequest, files: dict[Path, str], parsed_inputs: Sequence[ParsedInput]
) -> str:
    """Return the upload's name, or else the first inputs."""
    if upload_name := _find_upload_name(files):
        return upload_name
    inputs = pl.concat([pl.Series(dtype=pl.String), *(s.rows["input"] for s in parsed_inputs)])
    inputs = inputs.drop_nulls().unique(maintain_order=True)
    suffix = f" and {len(inputs) - 2:,} more" if len(inputs) > 3 else ""
    example_title = "Synthetic example statistics" if request.clump else "The example locus"
    return ", ".join(inputs.head(2 if suffix else 3).str.head(40)) + suffix or example_title
