"""Construction of the ranker with which a finished run is scored again."""

from typing import Any

from varweigh.errors import UsageError
from varweigh.mediator.options import build_options
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.ranking.table import (
    check_filters,
)
from varweigh.schema.graph import Graph
from varweigh.schema.results import RankingOptions

# These options select the alleles and the records to fetch, so rescoring cannot change them.
_RETRIEVAL_OPTIONS = (
    "ped_text",
    "proband",
    "sex",
    "hpo",
    "keep_filtered",
    "finemap",
    "sample_size",
    "ld",
    "population",
    "clump",
    "clump_p1",
    "clump_p2",
    "clump_r2",
    "clump_kb",
)


def rebuild_ranker(
    previous_options: RankingOptions,
    graph: Graph,
    changes: dict[str, Any],
    max_rows: int | None = None,
) -> Ranker:
    """Build a ranker from `previous_options` and `changes`, which must not affect retrieval."""
    options = build_options(graph.catalogue, previous_options, **changes)
    for name in _RETRIEVAL_OPTIONS:
        if getattr(options, name) != getattr(previous_options, name):
            flag = "--" + name.removesuffix("_text").replace("_", "-")
            raise UsageError(f"{flag} changes what is fetched. Rank the input again with it.")

    check_filters(options.where)
    return Ranker(options, graph.catalogue, max_rows)
