"""The cache of a panel's last genotype window, since clumping queries one region repeatedly."""

import threading
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.genomics.genotype_window import GenotypeFile, GenotypeWindow
from varweigh.genomics.ld import Bits
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH, ReferenceSequence

CHUNK_BASES = 2_000_000
"""Leads within this span share one window."""
_READ_SITE_OFFSETS = (-(2**11), 2**13)
"""The range of required sites that a read includes, relative to the first that is requested."""
_MAX_EXTENDED_SITES = 2**15
_MARGIN = MAX_REPEAT_LENGTH  # the distance from a record to its normalized allele
_MAX_REGION_GAP = 2**14
_MAX_POSITION = 2**40


@dataclass(frozen=True)
class _ContigReader:
    """Reads the genotypes of `samples` on `chrom`: only those at the sorted `positions`, if set."""

    file: GenotypeFile
    genome: ReferenceSequence | None
    chrom: str
    samples: Bits
    positions: NDArray[np.int64] | None

    def read_window(self, start: int, end: int) -> GenotypeWindow:
        first, last = max(start - _MARGIN, 0), end + _MARGIN
        starts, ends, positions = np.array([first]), np.array([last]), self.positions
        if positions is not None:
            bounds = positions.searchsorted([first, last + 1])
            positions = positions[slice(*bounds)]
            starts = positions[np.diff(positions, prepend=-np.inf) > _MAX_REGION_GAP] - _MARGIN
            ends = positions[np.diff(positions, append=np.inf) > _MAX_REGION_GAP] + _MARGIN
        regions = pl.DataFrame({"start": starts.clip(first), "end": ends.clip(None, last)})
        genotypes = self.file.fetch_regions(
            regions.select(pl.lit(self.chrom).alias("chrom"), pl.all()),
            None if positions is None else pl.Series(positions),
        )
        return GenotypeWindow.from_sites(genotypes, self.samples, self.genome, start, end)

    def widen_range(self, start: int, end: int) -> tuple[int, int]:
        """Add nearby `positions` to a range that has few of them, since a read has a fixed cost."""
        if self.positions is None:
            return start, end
        indexes = self.positions.searchsorted(start) + np.array(_READ_SITE_OFFSETS)
        first, last = self.positions.take(indexes, mode="clip").tolist()
        # Nothing is required beyond the outermost positions, so the range may be unbounded there.
        return (
            0 if indexes[0] <= 0 else min(start, first),
            _MAX_POSITION if indexes[1] >= len(self.positions) else max(end, last),
        )

    def can_extend(self, window: GenotypeWindow, start: int, end: int, max_distance: int) -> bool:
        if start > window.end or end < window.start:
            return False
        if self.positions is not None:
            is_inside = window.start <= start and end <= window.end
            return is_inside or window.table.height < _MAX_EXTENDED_SITES
        return max(end, window.end) - min(start, window.start) <= 2 * (CHUNK_BASES + max_distance)


class GenotypeCache:
    """Thread-safe."""

    def __init__(self, file: GenotypeFile, genome: ReferenceSequence | None) -> None:
        self._file, self._genome = file, genome
        self._lock = threading.Lock()
        self._key: tuple[str, bytes] | None = None
        self._sites: pl.DataFrame | None = None
        self._reader: _ContigReader
        self._window: GenotypeWindow | None = None

    def load_window(
        self,
        leads: pl.DataFrame,
        max_distance: int,
        samples: Bits,
        sites: pl.DataFrame | None = None,
    ) -> GenotypeWindow:
        """Return the genotypes within `max_distance` bases of `leads`, which are sorted by `pos`.

        `sites` is as in `Request`.
        """
        chrom = leads["chrom"][0]
        start, end = max(leads["pos"][0] - max_distance, 0), leads["pos"][-1] + max_distance
        with self._lock:
            if (key := (chrom, samples.tobytes())) != self._key or sites is not self._sites:
                positions = (
                    None if sites is None else sites.filter(chrom=chrom)["pos"].sort().to_numpy()
                )
                self._reader = _ContigReader(self._file, self._genome, chrom, samples, positions)
                self._key, self._sites, self._window = key, sites, None
            reader, window = self._reader, self._window
            if window is None or not reader.can_extend(window, start, end, max_distance):
                window = reader.read_window(*reader.widen_range(start, end))
            # Read ahead by half the distance: the next lead is usually just beyond this one.
            if start < window.start:
                window = reader.read_window(start - max_distance // 2, window.start - 1).concat(
                    window
                )
            if end > window.end:
                _, end = reader.widen_range(window.end, end + max_distance // 2)
                window = window.concat(reader.read_window(window.end + 1, end))
            self._window = window
            return window
