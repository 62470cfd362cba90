"""Loading of a saved run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.results.exports import read_document
from varweigh.mediator.results.result import Result
from varweigh.mediator.study.rare_disease.diseases import detach_diseases
lazy from varweigh.mediator.results.partitioned_run import (
    get_packed_graphs,
    read_attached_family,
    score_packed_graphs,
)
lazy from varweigh.mediator.results.rescoring import rebuild_ranker


def load(path: Path | str, **options: Any) -> Result:
    """Load the saved run at `path` and rescore it, applying `options`. No source is queried."""
    document = read_document(path, skipped_tables=["results"])
    graph = document.to_graph()
    ranker = rebuild_ranker(document.options, graph, options)
    entries, files = document.to_entries(), (Path(path),)
    if not (packed_graphs := get_packed_graphs(document.attachments)):
        return Result.from_graph(document.run, ranker, entries, graph, files)
    # The frame of a genome's entries is released before its calls are decoded.
    sorted_entries, run, attachments = (
        SortedEntries.from_frame(entries),
        document.run,
        document.attachments,
    )
    del document, entries
    family = read_attached_family(attachments, run.assembly)
    partitions = score_packed_graphs(packed_graphs, ranker, family, sorted_entries.allele_count)
    graph, diseases = detach_diseases(graph)
    result = Result(run, ranker, sorted_entries, partitions, None, files, family=family)
    return replace(result, diseases=diseases, signal_graph=graph)
