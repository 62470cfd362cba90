"""The most reliable proofs of mutually recursive facts.

Dijkstra's algorithm is generalized from paths to proofs. Facts are finalized by descending
reliability, and a firing is queued only when all its facts are final, so no proof is cyclic.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from varweigh.rules.engine.proofs import NODE_LIST


def find_best_proofs(
    firings: pl.DataFrame,
    fact_hashes: Mapping[int, int],
    node_reliabilities: Sequence[float],
    consume_work: Callable[[int], None],
) -> pl.DataFrame:
    """Add `best`, and extend `records` and `reliability` through the facts in `fact_hashes`.

    `firings` has `node premises records content_hash`. `node_reliabilities` is indexed by node.
    `consume_work` receives the number of records that each firing inherits.
    """
    facts, firing_hashes = firings["node"].to_list(), firings["content_hash"].to_list()
    dependencies = [
        [node for node in row if node in fact_hashes] for row in firings["premises"].to_list()
    ]
    records: list[list[int]] = firings["records"].to_list()
    reliability = [0.0] * firings.height
    is_best = [False] * firings.height
    dependent_rows = defaultdict(list)
    for row, nodes in enumerate(dependencies):
        for node in set(nodes):
            dependent_rows[node].append(row)

    best_proofs: dict[int, tuple[int, int]] = {}  # (row, height) by fact node.
    heap: list[tuple[float, int, int, int]] = []

    def enqueue_firing(row: int) -> None:
        subproofs = [best_proofs[node] for node in dependencies[row]]
        inherited = [record for proof, _ in subproofs for record in records[proof]]
        consume_work(len(inherited))
        records[row] = list(dict.fromkeys(records[row] + inherited))
        reliability[row] = math.prod(node_reliabilities[record] for record in records[row])
        height = 1 + max((height for _, height in subproofs), default=0)
        content_hash = hash(
            (firing_hashes[row], *(fact_hashes[node] for node in dependencies[row]))
        )
        # Round, so that the order of multiplication does not break ties.
        heapq.heappush(heap, (-float(f"{reliability[row]:.9e}"), height, content_hash, row))

    for row, nodes in enumerate(dependencies):
        if not nodes:
            enqueue_firing(row)
    while heap:
        _, height, _, row = heapq.heappop(heap)
        if facts[row] not in best_proofs:
            best_proofs[facts[row]], is_best[row] = (row, height), True
            for dependent_row in dependent_rows[facts[row]]:
                if all(node in best_proofs for node in dependencies[dependent_row]):
                    enqueue_firing(dependent_row)
    return firings.with_columns(
        records=pl.Series(records, dtype=NODE_LIST),
        reliability=pl.Series(reliability, dtype=pl.Float64),
        best=pl.Series(is_best),
    )
