"""Lookup of lines by rsID. Tabix indexes only positions, so large files get a cached index."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from varweigh.io.file_cache import get_cache_directory
from varweigh.io.tabix import IndexedFile, copy_strings

_MAX_SCAN_BYTES = 16 * 2**20
_MAX_PREFILTER_RSIDS = 2000  # up to this count, a substring search is faster
_RUN_SIZE = 4_000_000  # rsIDs per sorted run; all of dbSNP would not fit in memory
_ROW_GROUP_SIZE = 16_384  # rsIDs read per lookup

# ClinVar and dbSNP also store rsIDs in the INFO field RS.
_NAMES = pl.col("line").str.extract_all(r"[rR][sS][0-9]+|RS=[0-9|,]+")
_NUMBERS = _NAMES.list.join(" ").str.extract_all("[0-9]+").cast(pl.List(pl.Int64), strict=False)


def find_rsid_lines(rsids: pl.Series, file: IndexedFile, cache: Path | None) -> pl.Series:
    """Return the lines of `file` that contain any of `rsids` in any column."""
    digits = rsids.str.slice(2)
    numbers = digits.cast(pl.Int64, strict=False).drop_nulls().implode()
    positions = _lookup_positions(numbers, file, cache)
    batches = file.iter_lines() if positions is None else file.fetch_lines(positions)
    if len(rsids) <= _MAX_PREFILTER_RSIDS:
        batches = (lines.filter(lines.str.contains_any(digits.to_list())) for lines in batches)
    has_rsid = _NUMBERS.list.eval(pl.element().is_in(numbers)).list.any()
    matches = (copy_strings(lines.to_frame().filter(has_rsid)) for lines in batches)
    return pl.concat([pl.DataFrame(schema={"line": pl.String}), *matches]).to_series()


def _lookup_positions(
    numbers: pl.Series, file: IndexedFile, cache: Path | None
) -> pl.DataFrame | None:
    """Return `chrom start end` of the lines with these rsID `numbers`; None if a scan is needed."""
    if not file.indexed or file.resource.size <= _MAX_SCAN_BYTES:
        return None
    purpose = f"rsids {file.index_header}"  # the positions are those of the indexed columns
    if directory := get_cache_directory(file.resource, partial(_write_runs, file), cache, purpose):
        with suppress(OSError, pl.exceptions.PolarsError):
            runs = pl.scan_parquet(sorted(directory.iterdir()), glob=False)
            matches = runs.filter(pl.col("number").is_in(numbers))
            return matches.select("chrom", "start", end="start").collect()
    return None


def _write_runs(file: IndexedFile, directory: Path) -> None:
    for index, run in enumerate(_iter_runs(file)):
        run.sort("number").write_parquet(
            directory / f"{index}.parquet", row_group_size=_ROW_GROUP_SIZE
        )


def _iter_runs(file: IndexedFile) -> Iterator[pl.DataFrame]:
    frames: list[pl.DataFrame] = []
    for lines in file.iter_lines():
        if sum(frame.height for frame in frames) > _RUN_SIZE:
            yield pl.concat(frames)
            frames = []
        entries = (
            lines.to_frame().select(*file.get_position_columns(), number=_NUMBERS).explode("number")
        )
        frames.append(entries.drop_nulls().unique())
    yield pl.concat(frames)
