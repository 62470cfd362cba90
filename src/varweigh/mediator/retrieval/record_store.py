"""Storage of validated source responses, before duplicates are merged."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import polars as pl

from varweigh.schema.frames import (
    MATCH_SCHEMA,
)
from varweigh.schema.lookups import concat_lookups
from varweigh.schema.text_columns import decode_text, find_distinct_text

GENE_SPAN_SCHEMA = pl.Schema(
    dict.fromkeys(("source", "id", "ensembl_id", "chrom"), pl.String)
    | dict.fromkeys(("start", "end"), pl.Int64)
)


@dataclass
class RecordStore:
    """Record and lookup frames, in plan order regardless of the order of arrival."""

    records: defaultdict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    """The frames of each entity. Their text may be encoded (see `schema.text_columns`)."""
    lookups: list[pl.DataFrame] = field(default_factory=list)
    """Batches: see `schema.lookups`."""
    matches: list[pl.DataFrame] = field(default_factory=list)
    """`MATCH_SCHEMA` frames: the alleles or genes that each key resolved to."""
    unoriented: list[pl.DataFrame] = field(default_factory=list)
    """`Variant` records from a source that does not distinguish REF from ALT."""
    unresolved_proxies: list[pl.DataFrame] = field(default_factory=list)
    """`Linkage` records whose proxy is an rsID that no source resolved."""
    gene_spans: list[pl.DataFrame] = field(default_factory=list)
    """`GENE_SPAN_SCHEMA` frames: the genes of alleles' consequences, by accession."""

    _derived: dict[str, tuple[list[pl.DataFrame], Any]] = field(default_factory=dict, compare=False)

    @classmethod
    def concat(cls, stores: Iterable[RecordStore]) -> RecordStore:
        combined = cls()
        for store in stores:
            combined.add(store)
        return combined

    def add(self, other: RecordStore) -> None:
        for entity, frames in other.records.items():
            self.records[entity] += frames
        self.lookups += other.lookups
        self.matches += other.matches
        self.unoriented += other.unoriented
        self.unresolved_proxies += other.unresolved_proxies
        self.gene_spans += other.gene_spans

    def get_distinct_values(self, entity: str, name: str) -> pl.Series:
        """Return the sorted distinct values of the string field `name` of `entity`."""
        frames = self.records.get(entity, [])

        def find_values() -> pl.Series:
            values = (find_distinct_text(frame[name]) for frame in frames)
            return pl.concat([pl.Series(name, dtype=pl.String), *values]).unique().sort()

        return self.memoize(f"{entity}.{name}", frames, find_values)

    def memoize[T](self, key: str, frames: list[pl.DataFrame], compute: Callable[[], T]) -> T:
        """Return `compute()`, reusing the last result for `key` if it had the same `frames`."""
        entry = self._derived.get(key)
        if entry is None or [*map(id, entry[0])] != [*map(id, frames)]:
            entry = self._derived[key] = list(frames), compute()
        return cast(T, entry[1])

    def select_fields(self, entity: str, **schema: type[pl.DataType]) -> pl.DataFrame:
        """Return the fields in `schema` of all records of `entity`."""
        frames = [decode_text(frame.select(*schema)) for frame in self.records.get(entity, ())]
        return pl.concat([pl.DataFrame(schema=schema), *frames])

    def get_lookups(self) -> pl.DataFrame:
        return concat_lookups(self.lookups)

    def get_gene_spans(self) -> pl.DataFrame:
        return pl.concat([GENE_SPAN_SCHEMA.to_frame(), *self.gene_spans])

    def get_matches(self) -> pl.DataFrame:
        empty = MATCH_SCHEMA.to_frame()
        return pl.concat([empty, *self.matches]).unique(maintain_order=True)

    def filter_alleles(
        self, alleles: pl.Series, *, include_resolution_lookups: bool = False
    ) -> RecordStore:
        """Return the records and lookups of `alleles`, and all records that have no allele.

        `include_resolution_lookups` also keeps the lookups that have no subject.
        """
        allele_ids = alleles.implode()
        subset = RecordStore(gene_spans=list(self.gene_spans))
        for entity, frames in self.records.items():
            name = "id" if entity == "Variant" else "variant"
            subset.records[entity] = [
                frame.filter(pl.col(name).is_in(allele_ids)) if name in frame.columns else frame
                for frame in frames
            ]
        is_relevant = pl.col("subject").is_in(allele_ids).fill_null(include_resolution_lookups)
        subset.lookups = [frame.filter(is_relevant) for frame in self.lookups]
        return subset
