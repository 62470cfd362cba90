"""The base class and frame helpers of sources that read one file."""

import re
from functools import cached_property

import polars as pl

from varweigh.genomics.intervals import find_position_pairs
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH, left_align_alleles
from varweigh.io.assembly_detection import detect_file_assembly
from varweigh.io.fasta import Genome
from varweigh.io.remote_tabix import open_indexed_file
from varweigh.io.tabix import BY_START, IndexedFile
from varweigh.schema.entities import Assembly
from varweigh.wrappers.source import PathSettings, Request, Source

ALLELE_COLUMNS = ["chrom", "pos", "ref", "alt"]
SAMPLE_KEY_COUNT = 20
"""The approximate size of `FileReport.sample_keys`."""


class FileSourceSettings(PathSettings):
    normalized: bool = False
    """Whether each VCF record has one trimmed ALT, so that a remote query reads fewer bytes."""


class FileSource[SettingsT: FileSourceSettings](Source[SettingsT]):
    settings_model = FileSourceSettings

    @cached_property
    def file(self) -> IndexedFile:
        return open_indexed_file(self.settings.resource, self.parse_lines)

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        raise NotImplementedError

    def get_address(self) -> str:
        return str(self.settings.path)

    @cached_property
    def assembly(self) -> Assembly:
        """The configured assembly, else the one detected in the file, else the query assembly."""
        if self.settings.assembly:
            return self.settings.assembly
        detected = detect_file_assembly(self.file.header, self.file.sample[:1], self.get_address())
        return detected or self.environment.assembly

    @property
    def genome(self) -> Genome | None:
        return self.environment.genome if self.assembly == self.environment.assembly else None

    def search_header(self, pattern: str) -> str | None:
        """Return group 1 of the first header line that matches `pattern`, or None."""
        matches = (re.match(pattern, line) for line in self.file.header)
        return next((match[1].strip() for match in matches if match), None)


def get_allele_spans(keys: pl.DataFrame) -> pl.DataFrame:
    """Return `key chrom start end` (1-based, closed) of each allele's REF."""
    end = pl.col("pos") + pl.col("ref").str.len_bytes() - 1
    return keys.select("key", "chrom", start="pos", end=end)


def get_search_regions(keys: pl.DataFrame, is_normalized: bool = False) -> pl.DataFrame:
    """Return the allele spans, extended for indels, which a file may not have left-aligned.

    Unless `is_normalized`, an allele may be part of a record that starts anywhere before it.
    """
    is_indel = keys["ref"].str.len_bytes() != keys["alt"].str.len_bytes()
    end = pl.col("end") + is_indel.cast(pl.Int64) * MAX_REPEAT_LENGTH
    regions = get_allele_spans(keys).with_columns(end)
    return regions.with_columns(pl.lit(True).alias(BY_START)) if is_normalized else regions


def match_alleles(request: Request, rows: pl.DataFrame, genome: Genome | None) -> pl.DataFrame:
    """Normalize `rows`, keep those whose `chrom pos ref alt` is requested, and add their `key`."""
    rows = left_align_alleles(rows.rechunk(), genome)
    indexes, key_indexes = find_position_pairs(rows, request.keys)
    alleles = rows["ref", "alt"][indexes]
    keys = request.keys["key", "ref", "alt"][key_indexes]
    is_match = (alleles["ref"] == keys["ref"]) & (alleles["alt"] == keys["alt"])
    # A row has at most one key, so a filter selects the rows, and is faster than an index.
    is_selected = pl.zeros(rows.height, pl.Boolean, eager=True)
    is_selected.scatter(pl.Series(indexes).filter(is_match), True)
    return rows.filter(is_selected).with_columns(keys["key"].filter(is_match))


def mark_not_covered(keys: pl.Series, reason: str) -> pl.DataFrame:
    """Return a `not_covered` remark (`key outcome reason`) for each distinct key."""
    frame = keys.unique(maintain_order=True).to_frame("key")
    return frame.with_columns(outcome=pl.lit("not_covered"), reason=pl.lit(reason))


def exclude_keys(keys: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `keys` whose `key` does not occur in `records`."""
    return keys.filter(~pl.col("key").is_in(records["key"].implode()))
