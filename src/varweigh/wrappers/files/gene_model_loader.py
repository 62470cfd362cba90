"""Loading of transcript models: by region, or by contig from a compiled store."""

import threading
from functools import cached_property
from pathlib import Path

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.consequences.transcripts import (
    TranscriptModels,
    aggregate_genes,
    build_transcript_models,
)
from varweigh.genomics.intervals import merge_intervals
from varweigh.io import gtf
from varweigh.io.compiled_file import SummarizedFile
from varweigh.io.remote_tabix import open_indexed_file
from varweigh.io.resource import Resource
from varweigh.io.store import MAX_COMPILATION_FACTOR, Store, open_store
from varweigh.io.tabix import copy_strings

_SMALL_FILE_BYTES = 2**20
"""Up to this size, reading the entire file is faster than reading by region."""
_TYPICAL_GENE_LENGTH = 100_000
"""Approximate extra bases read for each region, because overlapping genes are read in full."""
_MAX_REGION_READ_BASES = 300_000_000
"""From this total region length, it is faster to read entire contigs."""
_SUBFEATURE_PATTERN = r"^[^\t]*\t[^\t]*\t(exon|CDS|[^\t]*(UTR|utr|codon))\t"
_START, _END = pl.col("start"), pl.col("end")


class GeneModelLoader:
    """Reads a GTF or GFF3 file. Thread-safe."""

    def __init__(self, resource: Resource, cache_root: Path | None) -> None:
        self._store = open_store(resource, cache_root, "gene models")
        self.file = (
            SummarizedFile(resource, self._store, self.parse_lines)
            if self._store
            else open_indexed_file(resource, self.parse_lines)
        )
        self.cached_genes: pl.DataFrame | None = None
        """The genes loaded so far from a file that is read by region or by contig."""
        self._lock = threading.RLock()
        self._all_models: TranscriptModels | None = None
        self._cached_contigs: tuple[frozenset[str], TranscriptModels] | None = None

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        return gtf.parse_features(lines, self.file.resource, gff3=self._is_gff3)

    def load_models(self, spans: pl.DataFrame, flank: int = 0) -> TranscriptModels:
        """Load complete models of at least the transcripts within `flank` bases of `spans`."""
        with self._lock:
            if self._store:
                if not self.file.indexed and not self._store.has_entry("genes"):
                    self._compile_file(self._store)
                contigs = frozenset(spans["chrom"].unique()) & set(self.file.list_contigs())
                missing = [
                    chrom for chrom in contigs if not self._store.has_entry(f"models of {chrom}")
                ]
                if (
                    not contigs
                    or not missing
                    or not self._should_read_regions(spans, flank, missing)
                ):
                    return self._load_contigs(self._store, contigs)
            elif self._all_models or not self._should_read_regions(spans, flank, []):
                self._all_models = self._all_models or self._read_file()
                return self._all_models
            return self._read_regions(_extend_spans(spans, flank))

    @cached_property
    def all_genes(self) -> pl.DataFrame:
        """All genes. Tabix has no name index, so a large file is scanned once."""
        with self._lock:
            if self._store and self._is_read_by_region:
                return self._store.load_frame("genes", self._scan_genes)
            if store := self._store:
                return store.load_frame("genes", lambda: self._compile_file(store).genes)
            if not self._all_models and self._is_read_by_region:
                return self._scan_genes()
            self._all_models = self._all_models or self._read_file()
            return self._all_models.genes

    def _should_read_regions(self, spans: pl.DataFrame, flank: int, missing: list[str]) -> bool:
        """Return whether reading by region is much faster than compiling the `missing` contigs."""
        if not self._is_read_by_region:
            return False
        regions = _extend_spans(spans, flank)
        base_count: int = regions.select((_END - _START + _TYPICAL_GENE_LENGTH).sum()).item()
        if base_count >= _MAX_REGION_READ_BASES:
            return False
        extents = self.file.get_contig_extents(missing).values()
        missing_base_count = sum(end - start for start, end in extents)
        return not missing or base_count * MAX_COMPILATION_FACTOR < missing_base_count

    def _read_regions(self, regions: pl.DataFrame) -> TranscriptModels:
        gene_spans = merge_intervals(self.file.fetch_regions(regions))
        models = build_transcript_models(self.file.fetch_regions(gene_spans))
        self._cache_genes(models.genes)
        return models

    def _cache_genes(self, genes: pl.DataFrame) -> None:
        frames = [] if self.cached_genes is None else [self.cached_genes]
        self.cached_genes = pl.concat([*frames, genes]).unique(maintain_order=True)

    def _read_file(self) -> TranscriptModels:
        models = build_transcript_models(self.file.read_all())
        if models.transcripts.is_empty():
            raise SourceError(
                f"{self.file.resource} has no exons that belong to a transcript. "
                "Set `path` to a tab-separated GTF or GFF3 file of gene models."
            )
        return models

    def _load_contigs(self, store: Store, contigs: frozenset[str]) -> TranscriptModels:
        """Return the models of `contigs`. The last result is cached for the next partition."""
        if self._cached_contigs is None or not contigs <= self._cached_contigs[0]:
            parts = [self._load_contig(store, chrom) for chrom in sorted(contigs)]
            parts = parts or [build_transcript_models(self.parse_lines(self.file.sample.clear()))]
            self._cached_contigs = contigs, TranscriptModels.concat(parts)
            if self._is_read_by_region and not store.has_entry("genes"):
                self._cache_genes(self._cached_contigs[1].genes)
        return self._cached_contigs[1]

    def _load_contig(self, store: Store, chrom: str) -> TranscriptModels:
        if frames := store.read_frames(f"models of {chrom}"):
            return TranscriptModels(*frames)
        if not self._is_read_by_region:
            return self._compile_file(store).select_contig(chrom)
        store.report_compilation(chrom)
        region = pl.DataFrame({"chrom": chrom, "start": 0, "end": 2**31})
        models = build_transcript_models(self.file.fetch_regions(region))
        _write_models(store, chrom, models)
        return models

    def _compile_file(self, store: Store) -> TranscriptModels:
        """Store every contig of a file that cannot be read by region."""
        store.report_compilation()
        models = self._read_file()
        for chrom in self.file.list_contigs():
            _write_models(store, chrom, models.select_contig(chrom))
        store.write_frames("genes", [models.genes])
        return models

    def _scan_genes(self) -> pl.DataFrame:
        rows = (
            copy_strings(self.parse_lines(lines.filter(~lines.str.contains(_SUBFEATURE_PATTERN))))
            for lines in self.file.iter_lines()
        )
        return aggregate_genes(pl.concat(rows))

    @cached_property
    def _is_gff3(self) -> bool:
        return gtf.is_gff3(self.file.sample)

    @cached_property
    def _is_read_by_region(self) -> bool:
        """Region reads need transcript features: only those overlap an intronic position."""
        is_large = self.file.indexed and self.file.resource.size > _SMALL_FILE_BYTES
        return (
            is_large and self.parse_lines(self.file.sample).select(gtf.SPANS_INTRONS.any()).item()
        )


def _extend_spans(spans: pl.DataFrame, flank: int) -> pl.DataFrame:
    return merge_intervals(spans.with_columns(_START - flank, _END + flank))


def _write_models(store: Store, chrom: str, models: TranscriptModels) -> None:
    frames = (models.genes, models.transcripts, models.exons)
    store.write_frames(f"models of {chrom}", [copy_strings(frame) for frame in frames])
