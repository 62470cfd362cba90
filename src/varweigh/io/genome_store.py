"""A reference genome as memory-mapped chunks, with two bases in each byte."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.io.store import MAX_COMPILATION_FACTOR, Store
from varweigh.schema.indexes import expand_ranges

_CHUNK_BASES = 2**22
_MAX_SPAN_LENGTH = 2**12  # chunks overlap by this many bases, so that a span is in one chunk
_BLOCK_BASES = 2**16  # bases that are decompressed to read one base of a bgzipped file
_ALPHABET = b"NACGT"
_ENCODING = bytes.maketrans(_ALPHABET, bytes(range(len(_ALPHABET))))

type _Indexes = NDArray[np.int64]


class GenomeStore:
    """`fetch(chrom, start, end)` supplies the bases of a chunk, as `Genome.fetch` does."""

    def __init__(
        self,
        store: Store,
        fetch: Callable[[str, int, int], bytes],
        get_length: Callable[[str], int],
    ) -> None:
        self._store, self._fetch, self._get_length = store, fetch, get_length

    def fetch_sequences(self, spans: pl.DataFrame) -> pl.Series:
        """Return the bases of each `chrom start end`; null if the span is not in a stored chunk."""
        starts = spans["start"].cast(pl.Int64).to_numpy() - 1
        lengths = spans["end"].cast(pl.Int64).to_numpy() - starts
        row_groups, code_groups = [], []
        for chrom, index, rows in _group_by_chunk(spans["chrom"], starts, lengths):
            offsets = starts[rows] - index * _CHUNK_BASES
            if (chunk := self._load_chunk(chrom, index, offsets)) is not None:
                row_groups.append(rows)
                code_groups.append(_extract_codes(chunk, offsets, lengths[rows]))
        if not row_groups:
            return pl.Series("bases", dtype=pl.String).clear(spans.height)
        rows = np.concatenate(row_groups)
        text = np.frombuffer(_ALPHABET, np.uint8)[np.concatenate(code_groups)].tobytes()
        text_offsets = np.full(spans.height, -1)
        text_offsets[rows] = lengths[rows].cumsum() - lengths[rows]
        slices = pl.DataFrame({"offset": text_offsets, "length": lengths})
        offset = pl.when(pl.col("offset") >= 0).then("offset")
        # A Series, because polars would copy a bytes literal several times.
        bases = pl.lit(pl.Series([text])).bin.slice(offset, pl.col("length"))
        return slices.select(bases=bases.cast(pl.String)).to_series()

    def _load_chunk(self, chrom: str, index: int, offsets: _Indexes) -> NDArray[np.uint8] | None:
        """Return a chunk; None if it is not stored and `offsets` are too sparse to compile it."""
        name = f"{chrom}:{index}"
        if (content := self._store.read_bytes(name)) is not None:
            return np.frombuffer(content, np.uint8)
        start = index * _CHUNK_BASES
        # Positions beyond a contig are not compiled, or an invalid input could fill the cache.
        base_count = min(self._get_length(chrom) - start, _CHUNK_BASES + _MAX_SPAN_LENGTH)
        requested_bases = np.count_nonzero(np.bincount(offsets // _BLOCK_BASES)) * _BLOCK_BASES
        is_dense = 0 < base_count <= requested_bases * MAX_COMPILATION_FACTOR
        if not is_dense or not self._store.is_writable:
            return None
        self._store.report_compilation(chrom)
        # The final byte of a contig's last chunk encodes NN, which applies to every later position.
        text = self._fetch(chrom, start + 1, start + base_count + base_count % 2 + 2)
        pairs = np.frombuffer(text.translate(_ENCODING), "<u2")
        chunk = (pairs | pairs >> 4).astype(np.uint8)
        self._store.write_bytes(name, chunk.tobytes())
        return chunk


def _group_by_chunk(
    chroms: pl.Series, starts: _Indexes, lengths: _Indexes
) -> Iterator[tuple[str, int, _Indexes]]:
    """Yield the contig, the chunk index and the row indexes of the spans in each chunk."""
    contigs = chroms.unique()
    rows = np.flatnonzero((starts >= 0) & (starts < 2**40) & (lengths <= _MAX_SPAN_LENGTH))
    codes = chroms.cast(pl.Enum(contigs)).to_physical().to_numpy()[rows]
    keys = starts[rows] // _CHUNK_BASES * len(contigs) + codes
    order = keys.argsort(kind="stable")
    rows, keys = rows[order], keys[order]
    boundaries = np.flatnonzero(np.diff(keys, prepend=-1))
    for key, group in zip(keys[boundaries].tolist(), np.split(rows, boundaries)[1:], strict=True):
        index, code = divmod(key, len(contigs))
        yield contigs[code], index, group


def _extract_codes(
    chunk: NDArray[np.uint8], offsets: _Indexes, lengths: _Indexes
) -> NDArray[np.uint8]:
    """Return the concatenated base codes of the spans at `offsets` in `chunk`."""
    positions = expand_ranges(offsets, lengths)
    return chunk.take(positions >> 1, mode="clip") >> ((positions.astype(np.uint8) & 1) << 2) & 15
