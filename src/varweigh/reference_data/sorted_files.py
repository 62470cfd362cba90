"""Sorting, BGZF compression and tabix indexing of lines that may not fit in memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import polars as pl

from varweigh.io.bgzf import open_bgzf_writer

_WRITE_BATCH_SIZE = 100_000


def write_bgzf(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as stream, open_bgzf_writer(stream) as writer:
        writer.writelines(chunks)


def iter_sorted_chunks(batches: Iterable[pl.DataFrame], work_directory: Path) -> Iterator[bytes]:
    """Yield the `text` of `batches` as lines, ordered by `chrom` and then `start`.

    Batches are spilled to `work_directory`, so that only one contig is in memory at a time.
    """
    with tempfile.TemporaryDirectory(dir=work_directory) as spill_directory:
        paths_by_contig: defaultdict[str, list[Path]] = defaultdict(list)
        file_numbers = count()
        for batch in batches:
            for (chrom,), rows in batch.group_by("chrom"):
                path = Path(spill_directory, f"{next(file_numbers)}.parquet")
                rows.select("start", "text").write_parquet(path, compression_level=1)
                paths_by_contig[str(chrom)].append(path)
        if not paths_by_contig:
            raise ValueError("it has no data rows")
        for _, paths in sorted(paths_by_contig.items()):
            rows = pl.read_parquet(paths, glob=False).sort("start", maintain_order=True)
            for batch in rows.iter_slices(_WRITE_BATCH_SIZE):
                yield (batch["text"].str.join("\n").item() + "\n").encode()
            for path in paths:
                path.unlink()


def build_tabix_index(path: Path, start_column: int, end_column: int, zero_based: bool) -> None:
    """Index a BGZF table whose first column is the contig. Column indexes are 0-based."""
    import pysam

    pysam.tabix_index(
        str(path), seq_col=0, start_col=start_column, end_col=end_column, zerobased=zero_based
    )
