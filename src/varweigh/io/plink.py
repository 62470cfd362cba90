"""Reader of bit-packed genotypes from PLINK 1 .bed, .bim and .fam files, by region."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.errors import SourceError
from varweigh.genomics.genotype_window import SITE_COLUMNS, GenotypeSites, may_normalize_to
from varweigh.genomics.ld import (
    FIRST_HAPLOTYPE_MASK,
    ONE,
    Calls,
    as_words,
    pack_bits,
)
from varweigh.genomics.normalization import (
    IS_SEQUENCE,
    ReferenceSequence,
    normalize_alleles,
)
from varweigh.io.delimited import LINE, SPACES, open_table
from varweigh.io.resource import Resource
from varweigh.io.store import open_store
from varweigh.io.tabix import copy_strings
from varweigh.io.version_guard import VersionGuard
from varweigh.schema.identifiers import normalize_contig_name

_BED_MAGIC = b"\x6c\x1b\x01"
_BIM_SCHEMA: dict[Any, Any] = (
    {"row": pl.UInt32, "pos": pl.Int64}
    | dict.fromkeys(("ref", "alt"), pl.Categorical())
    | {"name": pl.String}
)
"""The columns of a .bim file. Alleles are categorical because all rows are held in memory."""


class PlinkGenotypes:
    """A PLINK file set. REF is the allele that matches `genome`, or A2 if `genome` is None."""

    def __init__(
        self, resource: Resource, genome: ReferenceSequence | None, cache_root: Path | None
    ) -> None:
        self._bed_file, self._genome = resource, genome
        stem = PurePath(resource.name).stem
        self._bim_file = resource.sibling(f"{stem}.bim")
        self._fam_file = resource.sibling(f"{stem}.fam")
        self._store = open_store(self._bim_file, cache_root, "bim")
        self._guard = VersionGuard(resource, self._bim_file, self._fam_file)
        self._contigs: dict[str, pl.DataFrame] = {}

    @cached_property
    def samples(self) -> tuple[str, ...]:
        with open_table(self._fam_file, header=False, separator=SPACES) as table:
            return tuple(table.read([table.resolve_column("2")])["2"])

    def list_contigs(self) -> list[str]:
        return list(self._row_counts)

    def fetch_regions(
        self, regions: pl.DataFrame, positions: pl.Series | None = None
    ) -> GenotypeSites:
        table = self._select_variants(regions)
        if positions is not None:
            table = table.filter(may_normalize_to(positions))
        table = table.filter(IS_SEQUENCE)
        with self._guard:
            words = as_words(self._map_bed().take(table["row"].to_numpy(), axis=0))
        # Two bits per sample, low bit first: 00 is A1/A1, 01 A1/A2, 11 A2/A2 and 10 missing.
        low, high = words & FIRST_HAPLOTYPE_MASK, (words >> ONE) & FIRST_HAPLOTYPE_MASK
        sample_mask = pack_bits(np.ones(2 * len(self.samples), np.bool_))
        called = ~((low & ~high) * np.uint64(3)) & sample_mask
        alt = ~(low | (low | high) << ONE) & called
        if self._genome:
            is_a2_ref = normalize_alleles(table, self._genome)["genome_ref"].is_null()
            when_a2_is_ref = pl.when(is_a2_ref)
            table = table.with_columns(
                when_a2_is_ref.then("ref").otherwise("alt"),
                when_a2_is_ref.then("alt").otherwise("ref"),
            )
            alt = np.where(is_a2_ref.to_numpy()[:, None], alt, ~alt & called)
        return GenotypeSites(table.select(SITE_COLUMNS), Calls(alt, called, high & ~low))

    def _select_variants(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Select .bim rows by binary search, since there may be millions of them."""
        frames = [pl.DataFrame(schema=_BIM_SCHEMA | {"chrom": pl.String})]
        for (chrom,), contig_regions in regions.partition_by("chrom", as_dict=True).items():
            if chrom in self._row_counts:
                rows = self._load_contig(chrom)
                rows = rows[_find_indexes(rows["pos"].to_numpy(), contig_regions)]
                frames.append(rows.with_columns(chrom=pl.lit(chrom)))
        return pl.concat(frames).with_columns(pl.col("ref", "alt").cast(pl.String))

    @cached_property
    def _row_counts(self) -> dict[str, int]:
        """The number of variants of each contig."""

        def count_rows() -> pl.DataFrame:
            counts = [(chrom, rows.height) for chrom, rows in self._compile_bim().items()]
            return pl.DataFrame(counts, {"chrom": pl.String, "count": pl.Int64}, orient="row")

        counts = self._store.load_frame("row counts", count_rows) if self._store else count_rows()
        return dict(counts.iter_rows())

    def _load_contig(self, chrom: str) -> pl.DataFrame:
        """Return the variants of `chrom`, sorted by position."""
        if chrom not in self._contigs:
            frames = self._store and self._store.read_frames(f"contig {chrom}")
            self._contigs[chrom] = frames[0] if frames else self._compile_bim()[chrom]
        return self._contigs[chrom]

    def _compile_bim(self) -> dict[str, pl.DataFrame]:
        if self._store:
            self._store.report_compilation()
        self._contigs = contigs = self._read_bim()
        if self._store:
            for chrom, rows in contigs.items():
                self._store.write_frames(f"contig {chrom}", [rows])
        return contigs

    def _read_bim(self) -> dict[str, pl.DataFrame]:
        frames_by_contig: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        row_count = 0
        ref, alt = (pl.col(column).str.to_uppercase() for column in "65")
        with open_table(self._bim_file, header=False) as table:
            for cells in table.iter_batches([table.resolve_column(column) for column in "12456"]):
                pos = cells["4"].cast(pl.Int64, strict=False)
                for line in cells[LINE].filter(pos.is_null()).head(1):
                    raise SourceError(
                        f"{self._bim_file}, line {line}, has no integer position in column 4."
                    )
                rows = cells.select("1", pos=pos, ref=ref, alt=alt, name="2")
                rows = rows.with_row_index("row", row_count).cast(_BIM_SCHEMA)
                row_count += rows.height
                for (name,), contig_rows in rows.partition_by("1", as_dict=True).items():
                    frames_by_contig[normalize_contig_name(name)].append(
                        copy_strings(contig_rows.drop("1"))
                    )
        return {
            chrom: pl.concat(frames_by_contig.pop(chrom), rechunk=True).sort(
                "pos", maintain_order=True
            )
            for chrom in list(frames_by_contig)
        }

    def _map_bed(self) -> NDArray[np.uint8]:
        """Memory-map the .bed file. A persistent map would keep every accessed page resident."""
        shape = (sum(self._row_counts.values()), -(-len(self.samples) // 4))
        is_bed = self._bed_file.read_range(0, 3) == _BED_MAGIC
        if not is_bed or self._bed_file.size != 3 + shape[0] * shape[1]:
            raise SourceError(
                f"{self._bed_file} is not a PLINK file of the {shape[0]:,} variants and "
                f"{len(self.samples):,} samples in its .bim and .fam. Regenerate the three files."
            )
        return np.memmap(self._bed_file.location, np.uint8, "r", 3, shape)


def _find_indexes(positions: NDArray[np.int64], regions: pl.DataFrame) -> NDArray[np.intp]:
    """Return the distinct indexes of the sorted `positions` that are in any of `regions`."""
    regions = regions.sort("start")
    last = np.maximum.accumulate(positions.searchsorted(regions["end"].to_numpy(), "right"))
    first = np.maximum(positions.searchsorted(regions["start"].to_numpy()), np.append(0, last[:-1]))
    counts = (last - first).clip(0)
    return np.asarray(np.arange(counts.sum()) + (first - counts.cumsum() + counts).repeat(counts))
