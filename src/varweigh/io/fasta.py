"""Random access to a reference genome in FASTA format. Positions are 1-based and closed."""

import gzip
import struct
import tempfile
import threading
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from varweigh.errors import ConfigError, SourceError
from varweigh.genomics.assembly import HG19_MITOCHONDRION_LENGTH, infer_assembly
from varweigh.genomics.intervals import find_enclosing_intervals, merge_intervals
from varweigh.genomics.normalization import replace_rows
from varweigh.io.file_cache import get_cache_directory
from varweigh.io.genome_store import GenomeStore
from varweigh.io.resource import Resource
from varweigh.io.store import open_store
from varweigh.io.tabix import copy_strings
from varweigh.io.version_guard import VersionGuard
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import normalize_contig_name

if TYPE_CHECKING:
    import pysam

_MAX_UNCACHED_BYTES = 2**22
_TAIL_BYTES = 100
_MAX_FETCH_GAP = 2_000  # reading across a gap this wide costs about as much as a second fetch
_SPAN_BATCH_SIZE = 50_000  # limits memory: merged spans could otherwise cover the whole genome
_ACGT = bytes(ord(b) if (b := chr(code).upper()) in set("ACGT") else 78 for code in range(256))


class Genome:
    """A plain or bgzipped FASTA file, as a `ReferenceSequence`. Opened lazily; thread-safe."""

    def __init__(self, resource: Resource, cache_root: Path | None = None) -> None:
        self.resource, self._cache_root = resource, cache_root
        store = open_store(resource, cache_root, "bases")
        self._store = store and GenomeStore(store, self.fetch, self._get_length)
        self._guard = VersionGuard(resource)
        self._lock = threading.RLock()
        self._fasta: pysam.FastaFile | None = None
        self._contigs: dict[str, tuple[str, int]] = {}

    def __reduce__(self) -> tuple[type[Genome], tuple[Resource, Path | None]]:
        return Genome, (self.resource, self._cache_root)

    @property
    def version(self) -> str | None:
        """A cache key for data derived from the genome; None if the file does not exist."""
        return self.resource.version if self.resource.exists() else None

    @property
    def lengths(self) -> dict[str, int]:
        self._open()
        return {chrom: length for chrom, (_, length) in self._contigs.items()}

    @property
    def assembly(self) -> Assembly | None:
        return infer_assembly(self.lengths)

    def covers(self, chrom: str) -> bool:
        self._open()
        return normalize_contig_name(chrom) in self._contigs

    def fetch(self, chrom: str, start: int, end: int) -> bytes:
        """Return the bases from `start` to `end` in upper case, with N where they are unknown."""
        fasta = self._open()
        name, length = self._contigs.get(normalize_contig_name(chrom), ("", 0))
        first, last = max(start, 1), min(end, length)
        if first > last:
            return b"N" * (end - start + 1)
        try:
            with self._lock, self._guard:
                text = fasta.fetch(name, first - 1, last).encode()
        except (OSError, ValueError) as error:
            raise self._make_read_error(name, first) from error
        if len(text) != last - first + 1 or b">" in text:
            raise self._make_read_error(name, first)
        return b"N" * (first - start) + text.translate(_ACGT) + b"N" * (end - last)

    def fetch_sequences(self, spans: pl.DataFrame, *, partial: bool = False) -> pl.Series:
        """Return the bases of each `chrom start end`; null if any is N, unless `partial`."""
        start, end = pl.col("start"), pl.col("end")
        rows = spans.select("chrom", "start", "end").with_row_index()
        rows = rows.filter(pl.col("chrom").is_not_null(), end >= start - 1)
        sequences = pl.Series("bases", dtype=pl.String).clear(spans.height)
        if self._store and rows.height:
            sequences = _replace_sequences(
                sequences, rows["index"], self._store.fetch_sequences(rows)
            )
            rows = rows.filter(sequences.is_null().gather(rows["index"]))
        if rows.height > _SPAN_BATCH_SIZE:
            rows = rows.sort("chrom", "start")
        if batches := [self._read(batch) for batch in rows.iter_slices(_SPAN_BATCH_SIZE)]:
            sequences = _replace_sequences(sequences, rows["index"], pl.concat(batches))
        return (
            sequences if partial else sequences.set(sequences.str.contains("N", literal=True), None)
        )

    def _read(self, spans: pl.DataFrame) -> pl.Series:
        start, size = pl.col("start"), pl.col("end") - pl.col("start") + 1
        windows = merge_intervals(spans, _MAX_FETCH_GAP)
        # A Series, because polars would copy a bytes literal several times.
        text = pl.Series([b"".join(self.fetch(*window) for window in windows.iter_rows())])
        origins = windows.select(size.cum_sum() - size - start).to_series()
        bases = pl.lit(text).bin.slice(
            start + origins.gather(find_enclosing_intervals(spans, windows)), size
        )
        return copy_strings(spans.select(bases=bases.cast(pl.String))).to_series()

    def fetch_reference_bases(self, frame: pl.DataFrame) -> pl.Series:
        """Return the bases that each `chrom pos ref` covers: one base if there is no `ref`."""
        length = (
            pl.col("ref").str.len_bytes().cast(pl.Int64).fill_null(1)
            if "ref" in frame.columns
            else 1
        )
        return self.fetch_sequences(
            frame.select("chrom", start="pos", end=pl.col("pos") + length - 1)
        )

    def _get_length(self, chrom: str) -> int:
        self._open()
        return self._contigs.get(normalize_contig_name(chrom), ("", 0))[1]

    def _open(self) -> pysam.FastaFile:
        with self._lock:
            if self._fasta is None:
                fasta = _open_fasta(self.resource, self._cache_root)
                self._contigs = {
                    normalize_contig_name(name): (name, length)
                    for name, length in zip(fasta.references, fasta.lengths, strict=True)
                    if (normalize_contig_name(name), length) != ("MT", HG19_MITOCHONDRION_LENGTH)
                }
                self._fasta = fasta
            return self._fasta

    def _make_read_error(self, name: str, pos: int) -> SourceError:
        return SourceError(
            f"Cannot read {name}:{pos} from {self.resource}: the file is damaged or its index is "
            f"out of date. Try: samtools faidx {self.resource.name}"
        )


def _replace_sequences(sequences: pl.Series, indexes: pl.Series, values: pl.Series) -> pl.Series:
    if len(values) == len(sequences) and indexes.is_sorted():
        return values
    return replace_rows(sequences.to_frame(), indexes, values.to_frame()).to_series()


def _open_fasta(resource: Resource, cache_root: Path | None) -> pysam.FastaFile:
    import pysam

    pysam.set_verbosity(0)
    suffixes = (".fai", ".gzi") if _is_compressed(resource) else (".fai",)
    try:
        if not all(resource.sibling(resource.name + suffix).exists() for suffix in suffixes):
            return _open_unindexed(resource, cache_root)
        if not _is_index_current(resource):
            raise SourceError(
                f"{resource}.fai does not match {resource.name}: it is out of date, or one of them "
                f"is damaged. Try: samtools faidx {resource.name}"
            )
        return pysam.FastaFile(resource.location)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Cannot read the genome {resource}. It must be FASTA with lines of one length, plain "
            "or compressed with bgzip. Ordinary gzip allows no random access, so gunzip it first."
        ) from error


def _open_unindexed(resource: Resource, cache_root: Path | None) -> pysam.FastaFile:
    """Index a local file in the cache or, if it is small, in a temporary directory."""
    import pysam

    def open_symlink(directory: Path) -> pysam.FastaFile:
        # htslib writes a missing index next to the path that it opens.
        if not (link := directory / resource.name).is_symlink():
            link.symlink_to(Path(resource.location).resolve())
        return pysam.FastaFile(str(link))

    is_large = resource.size > _MAX_UNCACHED_BYTES
    if is_large and (cache_directory := get_cache_directory(resource, open_symlink, cache_root)):
        return open_symlink(cache_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        return open_symlink(Path(temporary_directory))


def _is_index_current(resource: Resource) -> bool:
    """Check that the file ends where its index says. With a stale one, htslib reads wrong bases."""
    try:
        rows = _read_index(resource, ".fai").strip().splitlines()
        contigs = ([int(cell) for cell in row.split(b"\t")[1:5]] for row in rows)
        length, offset, line_bases, line_bytes = max(
            (c for c in contigs if c[0]), key=lambda c: c[1]
        )
        line, column = divmod(length - 1, line_bases)
        return len(_read_tail(resource, offset + line * line_bytes + column).rstrip()) == 1
    except OSError, ValueError, LookupError, ZeroDivisionError, EOFError, struct.error, zlib.error:
        return False


def _read_tail(resource: Resource, offset: int) -> bytes:
    """Read up to `_TAIL_BYTES` from `offset` in the uncompressed text."""
    if not _is_compressed(resource):
        return resource.read_range(offset, offset + _TAIL_BYTES)
    # A .gzi file holds a count, then each block's compressed and uncompressed offset.
    blocks = struct.iter_unpack("<QQ", _read_index(resource, ".gzi")[8:])
    block_offset, text_offset = max((b for b in blocks if b[1] <= offset), default=(0, 0))
    with resource.open() as stream:
        stream.seek(block_offset)
        with gzip.open(stream) as text:
            text.seek(offset - text_offset)
            return text.read(_TAIL_BYTES)


def _read_index(resource: Resource, suffix: str) -> bytes:
    with resource.sibling(resource.name + suffix).open() as stream:
        return stream.read()


def _is_compressed(resource: Resource) -> bool:
    return resource.name.endswith((".gz", ".bgz"))
