"""Saving, rescoring and explaining a run whose evidence is too large for one graph."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import polars as pl

from varweigh.errors import LimitError
from varweigh.formats.outputs.tables import encode_parquet
from varweigh.genomics.inheritance import Person
from varweigh.io.stored_frame import FrameSpool
from varweigh.mediator.execution.packed_graphs import unpack_graph
from varweigh.mediator.execution.partitions import PartitionResult, score_partition
from varweigh.mediator.ranking.ranker import Ranker, ScoredGraph
from varweigh.mediator.study.family.calls import Family
from varweigh.schema.entities import FAMILY_ENTITIES, Assembly

_PARTITION_PREFIX, _CALLS_NAME, _PEOPLE_NAME = "partitions/", "calls.parquet", "people.json"


class PackedEvidence:
    """The packed graphs of `partitions`. At most one is unpacked at a time."""

    def __init__(self, partitions: Sequence[PartitionResult], ranker: Ranker) -> None:
        self._partitions, self._ranker = partitions, ranker
        self._unpacked: tuple[bytes, ScoredGraph] | None = None
        self.graphs = [partition.packed_graph for partition in partitions]

    def score_allele(self, allele_id: str) -> ScoredGraph:
        """Return the scored graph of the partition that has `allele_id`."""
        packed_graph = next(
            partition.packed_graph
            for partition in self._partitions
            if (partition.annotations.load(["variant"])["variant"] == allele_id).any()
        )
        if self._unpacked is None or self._unpacked[0] is not packed_graph:
            self._unpacked = packed_graph, self._ranker.score(unpack_graph(packed_graph)[0])
        return self._unpacked[1]

    def build_attachments(self, family: Family | None) -> dict[str, bytes]:
        attachments = {
            f"{_PARTITION_PREFIX}{index}.run": graph for index, graph in enumerate(self.graphs)
        }
        if family:
            rows = (batch.to_rows() for batch in family.iter_batches())
            attachments[_CALLS_NAME] = bytes(encode_parquet(rows))
            attachments[_PEOPLE_NAME] = json.dumps(list(map(asdict, family.people))).encode()
        return attachments


def score_packed_graphs(
    packed_graphs: Sequence[bytes], ranker: Ranker, family: Family | None, allele_count: int
) -> list[PartitionResult]:
    if family and ranker.entities & FAMILY_ENTITIES:
        raise LimitError(
            "This run is stored in partitions, but rules that read genotypes need all the evidence "
            "at once. Use other rules, or split the input."
        )
    partitions, spool = [], FrameSpool(allele_count)
    for packed_graph in packed_graphs:
        graph, alleles = unpack_graph(packed_graph)
        partition = score_partition(graph, ranker, alleles).spool_annotations(spool)
        partitions.append(replace(partition, packed_graph=packed_graph))
    return partitions


def get_packed_graphs(attachments: Mapping[str, bytes]) -> list[bytes]:
    return [graph for name, graph in attachments.items() if name.startswith(_PARTITION_PREFIX)]


def read_attached_family(attachments: Mapping[str, bytes], assembly: Assembly) -> Family | None:
    if _CALLS_NAME not in attachments:
        return None
    people = [Person(**fields) for fields in json.loads(attachments[_PEOPLE_NAME])]
    return Family.from_rows(people, pl.scan_parquet(attachments[_CALLS_NAME]), assembly)
