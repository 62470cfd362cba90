"""The result graph: one frame for each entity, whose reference fields are the edges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from varweigh.schema.consequence_order import compute_consequence_keys
from varweigh.schema.encoding import GraphEncoding
from varweigh.schema.entities import ENTITIES, Assembly, Observation
from varweigh.schema.entity_registry import EntityRegistry, get_reference_fields
from varweigh.schema.frames import (
    cast_to_lookups,
    cast_to_schema,
    get_frame_schema,
)
from varweigh.schema.frequency_model import apply_frequency_model
from varweigh.schema.indexes import Array
from varweigh.schema.lookups import concat_lookups, select_batches, split_lookups
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES, UNANSWERED_OUTCOMES, About
from varweigh.schema.text_columns import decode_text, drop_duplicate_text

QUERY_NODE = 0
"""The node number of the query."""


class RecordFrames(Mapping[str, pl.DataFrame]):
    """Frames by entity name. Their encoded text is converted to `String` on first access."""

    def __init__(self, encoded: Mapping[str, pl.DataFrame]) -> None:
        self.encoded = encoded
        self._decoded: dict[str, pl.DataFrame] = {}

    def __getitem__(self, entity: str) -> pl.DataFrame:
        if entity not in self._decoded:
            self._decoded[entity] = decode_text(self.encoded[entity])
        return self._decoded[entity]

    def __contains__(self, entity: object) -> bool:
        return entity in self.encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self.encoded)

    def __len__(self) -> int:
        return len(self.encoded)


@dataclass(frozen=True)
class Graph:
    """Merged records and the lookups that retrieved them. `graph["Qtl"]` returns one frame."""

    catalogue: EntityRegistry
    assembly: Assembly
    records: Mapping[str, pl.DataFrame]
    lookup_batches: Sequence[pl.DataFrame]
    sources: Mapping[str, About] = field(default_factory=dict)
    encoded_records: Mapping[str, pl.DataFrame] = field(init=False, repr=False, compare=False)
    """`records` as they are stored (see `text_columns`), which is faster for bulk operations."""

    def __post_init__(self) -> None:
        records = self.records
        frames = dict(records.encoded if isinstance(records, RecordFrames) else records)
        # Derived here, so that saved runs, rule examples and subsets of sources share the model.
        if "Frequency" in frames:
            frames["Frequency"], summary = apply_frequency_model(frames["Frequency"])
            object.__setattr__(self, "frequency_summary", summary)
        object.__setattr__(self, "encoded_records", frames)
        object.__setattr__(self, "records", RecordFrames(frames))

    @classmethod
    def from_records(
        cls,
        records: Mapping[str, Any],
        lookups: Any = None,
        *,
        catalogue: EntityRegistry | None = None,
        assembly: Assembly = "GRCh38",
        sources: Mapping[str, About] | None = None,
    ) -> Graph:
        """Build a graph by numbering merged `records`, each a frame or a list of dicts."""
        catalogue = catalogue or EntityRegistry()
        batches = split_lookups(cast_to_lookups(_to_frame(lookups)))
        return cls(catalogue, assembly, number_records(records, catalogue), batches, sources or {})

    def __getitem__(self, entity: str) -> pl.DataFrame:
        return self.records[entity] if entity in self.records else self.get_encoded(entity)

    def get_encoded(self, entity: str) -> pl.DataFrame:
        if entity in self.encoded_records:
            return self.encoded_records[entity]
        return pl.DataFrame(schema=get_frame_schema(self.catalogue.require(entity)))

    def get_builtin_records(self, entity: str) -> pl.DataFrame:
        """Return the records of the built-in `entity`: none if a declared entity disables it."""
        if self.catalogue.has_builtin(entity):
            return self[entity]
        return pl.DataFrame(schema=get_frame_schema(ENTITIES[entity]))

    @cached_property
    def encoding(self) -> GraphEncoding:
        return GraphEncoding(self.encoded_records)

    @cached_property
    def frequency_summary(self) -> pl.DataFrame:
        """The summary of `apply_frequency_model`, which `__post_init__` sets if it has rows."""
        return apply_frequency_model(self.get_encoded("Frequency"))[1]

    @cached_property
    def consequence_keys(self) -> Array:
        """An integer for each `Consequence` record. An allele's preferred one has the lowest."""
        return compute_consequence_keys(self.get_encoded("Consequence"), self.encoding)

    @cached_property
    def lookups(self) -> pl.DataFrame:
        return concat_lookups(self.lookup_batches)

    @property
    def size(self) -> int:
        """One more than the highest node number."""
        frames = self.encoded_records.values()
        max_nodes = (frame.select(pl.max("node")).item() for frame in frames)
        return int(max((node for node in max_nodes if node is not None), default=QUERY_NODE)) + 1

    def get_current_records(self, entity: str) -> pl.DataFrame:
        """Return the records of `entity` that are not superseded."""
        return drop_superseded(self[entity])

    def get_lookups(self, entity: str) -> pl.DataFrame:
        """Return the lookups that requested `entity` for an allele or gene."""
        return concat_lookups(select_batches(self.lookup_batches, [entity])).drop_nulls("subject")

    def get_complete_subjects(self, entity: str) -> pl.Series:
        """Return the ids of the alleles or genes whose `entity` records are complete.

        At least one of their lookups was conclusive, and none failed or was skipped. The ids may be
        encoded.
        """
        if entity in self.catalogue.input_entities:
            return self.get_encoded("Variant")["id"]
        conclusive, inconclusive = (
            self.find_subjects(select_batches(self.lookup_batches, [entity]), outcomes)
            for outcomes in (CONCLUSIVE_OUTCOMES, UNANSWERED_OUTCOMES)
        )
        return conclusive.filter(~conclusive.is_in(inconclusive.implode()))

    def find_subjects(self, batches: Sequence[pl.DataFrame], outcomes: Sequence[str]) -> pl.Series:
        """Return the distinct subjects that have one of `outcomes`, as `encoding.alleles` codes."""
        subjects = [pl.Series("subject", dtype=pl.String)]
        subjects += (batch["subject"].filter(batch["outcome"].is_in(outcomes)) for batch in batches)
        return drop_duplicate_text(pl.concat(map(self.encoding.alleles.convert, subjects)))

    def edges(self) -> pl.DataFrame:
        """Return `tail head q field`: edges from subject to observation to referenced entity."""
        edge_frames = [pl.DataFrame(schema=_EDGE_SCHEMA)]
        for name in self.records:
            model = self.catalogue[name]
            if issubclass(model, Observation):
                edge_frames += [
                    self._build_edges(name, *join) for join in get_reference_fields(model).items()
                ]
        return pl.concat(edge_frames)

    def _build_edges(self, entity: str, reference: str, target_entity: str) -> pl.DataFrame:
        targets = self[target_entity].select(pl.col("id").alias(reference), target="node")
        pairs = self[entity].select("node", "join", reference)
        pairs = pairs.join(targets, on=reference, maintain_order="left")
        if reference == self.catalogue.get_subject_field(entity):
            return pairs.select(tail="target", head="node", q="join", field=pl.lit(reference))
        return pairs.select(tail="node", head="target", q=pl.lit(1.0), field=pl.lit(reference))


_EDGE_SCHEMA = pl.Schema({"tail": pl.Int64, "head": pl.Int64, "q": pl.Float64, "field": pl.String})


def number_records(
    records: Mapping[str, Any], catalogue: EntityRegistry
) -> dict[str, pl.DataFrame]:
    """Convert `records` to frames with consecutive `node` numbers, in catalogue order."""
    frames, next_node = {}, QUERY_NODE + 1
    for name, model in catalogue.items():
        if name in records and len(records[name]):
            frame = cast_to_schema(model, _to_frame(records[name]), keep_encoded=True)
            nodes = pl.int_range(next_node, next_node + frame.height, dtype=pl.Int64)
            frames[name] = frame.with_columns(node=nodes)
            next_node += frame.height
    return frames


def drop_superseded(records: pl.DataFrame) -> pl.DataFrame:
    return records.filter(~pl.col("superseded")) if "superseded" in records.columns else records


def _to_frame(rows: Any) -> pl.DataFrame:
    return rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
