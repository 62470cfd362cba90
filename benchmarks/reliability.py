"""Reliability of every node in cyclic graphs of about 10,000 nodes, beside networkx.

    python benchmarks/reliability.py [--timed-trials 10000]

The peer is plain Monte Carlo: draw the working nodes and edges, then ask networkx what the source
reaches. By default only some of its 10,000 trials are run, and their time is scaled up.
"""

import argparse
import random
import statistics
import time
from collections import Counter

import networkx as nx
import numpy as np

from varweigh import reliability
from varweigh.scoring.reliability.sampling import compute_sampling_error

TRIALS = 10_000


def generate_result_graph(rng: random.Random) -> nx.DiGraph:
    """Return a synthetic result graph: alleles in LD blocks, their records, interacting genes."""
    graph = nx.DiGraph()
    genes = [f"gene {n}" for n in range(300)]

    def add_record(subject: str, *references: str) -> None:
        record = len(graph)
        graph.add_edges_from(
            [(subject, record), *((record, reference) for reference in references)]
        )

    graph.add_nodes_from(["query", *genes])
    for block in range(100):
        alleles = [f"allele {block}.{n}" for n in range(rng.randint(2, 9))]
        graph.add_edge("query", alleles[0])
        for allele in alleles:
            for proxy in alleles:
                if proxy != allele:
                    add_record(allele, proxy)
            for _ in range(3):
                add_record(allele, genes[3 * block + rng.randrange(3)])
            for _ in range(6):
                add_record(allele)
    for _ in range(600):
        one, other = rng.sample(genes, 2)
        add_record(one, other)
        add_record(other, one)
    return graph


def generate_random_graph(rng: random.Random) -> nx.DiGraph:
    """Return the worst case: one strongly connected component with little to reduce."""
    graph = nx.gnm_random_graph(10_000, 30_000, seed=rng, directed=True)
    graph.add_edges_from(("query", node) for node in range(5))
    return graph


def sample_with_networkx(graph: nx.DiGraph, trials: int, rng: random.Random) -> Counter[object]:
    nodes, edges = list(graph.nodes(data="p")), list(graph.edges(data="p"))
    hits: Counter[object] = Counter()
    for _ in range(trials):
        alive = {node for node, p in nodes if rng.random() < p}
        working = nx.DiGraph((a, b) for a, b, p in edges if b in alive and rng.random() < p)
        working.add_node("query")
        hits.update({"query", *nx.descendants(working, "query")})
    return hits


def compare_with_networkx(
    name: str, graph: nx.DiGraph, trial_count: int, rng: random.Random
) -> None:
    for *_, data in [*graph.nodes(data=True), *graph.edges(data=True)]:
        data["p"] = rng.uniform(0.5, 1)
    graph.nodes["query"]["p"] = 1.0

    times = []
    for _ in range(3):
        start = time.process_time()
        results = reliability(graph, "query")
        times.append(time.process_time() - start)
    start = time.process_time()
    hits = sample_with_networkx(graph, trial_count, rng)
    varweigh_seconds, networkx_seconds = (
        statistics.median(times),
        (time.process_time() - start) * TRIALS / trial_count,
    )

    value, error, exact = np.array(list(results.values())).T
    proportion = np.array([hits[node] for node in results]) / trial_count
    is_discordant = np.abs(value - proportion) > error + compute_sampling_error(
        proportion, trial_count
    )
    # Each error is four standard errors, so a right answer strays once in some 15,000 nodes.
    assert is_discordant.mean() < 0.001, f"{is_discordant.sum()} nodes disagree"
    peer_error = compute_sampling_error(value, TRIALS)
    assert (error <= peer_error * 1.0001).all(), "some error is worse than the peer's"
    scaled = "" if trial_count == TRIALS else f", scaled up from {trial_count:,}"
    print(
        f"{name}: {len(graph):,} nodes, {graph.number_of_edges():,} edges, {exact.mean():.0%} exact"
        f"\n  varweigh  {varweigh_seconds:8.3f} s CPU  mean error {error.mean():.4f}  (median of 3)"
        f"\n  networkx  {networkx_seconds:8.1f} s CPU  mean error {peer_error.mean():.4f}  "
        f"({TRIALS:,} trials{scaled})"
        f"\n  {networkx_seconds / varweigh_seconds:,.0f}x faster; "
        f"{is_discordant.sum()} nodes differ by more than their errors"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timed-trials", type=int, default=200, help=f"{TRIALS} runs them all")
    timed_trials = parser.parse_args().timed_trials
    for generate_graph in (generate_result_graph, generate_random_graph):
        generator = random.Random(1)
        compare_with_networkx(
            generate_graph.__name__.replace("_", " "),
            generate_graph(generator),
            timed_trials,
            generator,
        )
