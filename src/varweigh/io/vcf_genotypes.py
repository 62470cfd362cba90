"""Reader of bit-packed genotypes from a VCF, by region."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.errors import SourceError
from varweigh.genomics.genotype_window import SITE_COLUMNS, GenotypeSites, may_normalize_to
from varweigh.genomics.intervals import filter_overlaps
from varweigh.genomics.ld import (
    Calls,
    get_heterozygous_mask,
    pack_bits,
)
from varweigh.genomics.normalization import (
    IS_SEQUENCE,
)
from varweigh.io import vcf
from varweigh.io.remote_tabix import RemoteIndexedFile
from varweigh.io.resource import Resource

_PLANES = ("alt_bits", "called_bits", "unphased_bits")
_BATCH_BYTES = 4 * 2**20
_MAX_ALTS = 78
_AS_ONE_BYTE = {str(allele): chr(ord("0") + allele) for allele in range(10, _MAX_ALTS + 1)}
_GenotypeCharacters = tuple[pl.DataFrame, NDArray[np.uint8], NDArray[np.uint8]]
"""One row per ALT, and per haplotype the allele character and the separator that precedes it."""


class VcfGenotypes:
    def __init__(self, resource: Resource) -> None:
        self.file = RemoteIndexedFile(resource, self._parse)

    @cached_property
    def samples(self) -> tuple[str, ...]:
        if samples := vcf.Header(tuple(self.file.header)).samples:
            return samples
        raise SourceError(
            f"{self.file.resource} names no samples. Use a VCF with genotypes or a PLINK .bed file."
        )

    def list_contigs(self) -> list[str]:
        return self.file.list_contigs()

    def fetch_regions(
        self, regions: pl.DataFrame, positions: pl.Series | None = None
    ) -> GenotypeSites:
        if positions is None or not self.file.indexed:
            rows = self.file.fetch_regions(regions)
        else:
            batches = (_select_lines(lines, positions) for lines in self.file.fetch_lines(regions))
            rows = filter_overlaps(pl.concat(map(self._parse, _merge_batches(batches))), regions)
        return GenotypeSites(
            rows.select(SITE_COLUMNS), Calls(*(rows[plane].to_numpy() for plane in _PLANES))
        )

    def _parse(self, lines: pl.Series) -> pl.DataFrame:
        rows, alleles, separators = self._parse_fixed_width(lines) or self._parse_variable_width(
            lines
        )
        allele_codes = (rows["allele"].to_numpy() + ord("0")).astype(np.uint8)[:, None]
        alt, called = pack_bits(alleles == allele_codes), pack_bits(alleles != ord("."))
        # The separator precedes a sample's second haplotype.
        unphased = (pack_bits(separators == ord("/")) >> 1) & get_heterozygous_mask(alt, called)
        planes = dict(zip(_PLANES, (alt, called, unphased), strict=True))
        end = pl.col("pos") + pl.col("ref").str.len_bytes() - 1
        return rows.select("chrom", "pos", "ref", "alt", name="id", start="pos", end=end).hstack(
            [pl.Series(name, bits) for name, bits in planes.items()]
        )

    def _parse_fixed_width(self, lines: pl.Series) -> _GenotypeCharacters | None:
        """Parse lines of diploid GT alone, four bytes per sample; otherwise return None."""
        width, text = 2 * len(self.samples), lines.cast(pl.Binary)
        if lines.is_empty() or (text.bin.size() <= 2 * width).any():
            return None
        site_columns = text.bin.head(-2 * width)
        if not site_columns.bin.ends_with(b"\tGT").all():
            return None
        pairs = np.frombuffer(b"".join(text.bin.tail(2 * width).to_list()), "<u2").reshape(
            -1, width
        )
        alleles, separators = (pairs >> 8).astype(np.uint8), pairs.astype(np.uint8)
        if (separators.view("<u2").astype(np.uint8) != ord("\t")).any():
            return None
        records = vcf.parse_records(
            site_columns.cast(pl.String).to_frame("text"), last_column="alt"
        )
        rows = _split_sequence_alleles(records)
        if rows["line"].equals(pl.int_range(1, len(lines) + 1, eager=True)):
            return rows, alleles, separators
        line_indices = rows["line"].to_numpy() - 1
        return rows, alleles[line_indices], separators[line_indices]

    def _parse_variable_width(self, lines: pl.Series) -> _GenotypeCharacters:
        records = vcf.parse_records(lines.to_frame("text"), samples=True)
        rows = _split_sequence_alleles(records.filter(pl.col("format").str.starts_with("GT")))
        texts, sample_count = rows["samples"], len(self.samples)
        cell_counts = texts.str.count_matches("\t", literal=True).fill_null(-1) + 1
        for row in rows.filter(cell_counts != sample_count).head(1).iter_rows(named=True):
            raise SourceError(
                f"{self.file.resource}, at {row['chrom']}:{row['pos']}: the record does not have a "
                f"genotype for each of the {sample_count} samples. It may be truncated."
            )
        if (rows["alts"] > 9).any():
            texts = texts.str.replace_many(_AS_ONE_BYTE)
        text = np.frombuffer("\t".join(["", *texts.to_list()]).encode(), np.uint8)
        tabs = np.flatnonzero(text == ord("\t"))
        first, separator, second = (text.take(tabs + offset, mode="clip") for offset in (1, 2, 3))
        second[(separator != ord("|")) & (separator != ord("/"))] = ord(".")
        shape = (rows.height, 2 * sample_count)
        return rows, np.stack([first, second], 1).reshape(shape), separator.repeat(2).reshape(shape)


def _select_lines(lines: pl.Series, positions: pl.Series) -> pl.Series:
    """Return the `lines` that may have an allele at `positions`, without reading their samples."""
    cells = pl.first().str.split_exact("\t", 4).struct
    sites = (
        lines.to_frame()
        .lazy()
        .select(pos=cells[1].cast(pl.Int64, strict=False), ref=cells[3], alt=cells[4])
    )
    is_selected = sites.select(may_normalize_to(positions).fill_null(True))
    return lines.filter(is_selected.collect(engine="in-memory").to_series())


def _merge_batches(batches: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """Concatenate consecutive `batches` up to `_BATCH_BYTES`, since parsing has a fixed cost."""
    merged = pl.Series("line", [], pl.String)
    for lines in batches:
        # A copy, so that a few lines do not retain their batch's buffer.
        if merged.append(lines.str.pad_end(0)).str.len_bytes().sum() > _BATCH_BYTES:
            yield merged
            merged = merged.clear()
    yield merged


def _split_sequence_alleles(records: pl.LazyFrame) -> pl.DataFrame:
    rows = vcf.split_alleles(records).filter(IS_SEQUENCE, pl.col("allele") <= _MAX_ALTS)
    return rows.collect(engine="in-memory")
