import itertools
import json
import random
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

from varweigh import reliability
from varweigh.errors import InputError


def enumerate_reliabilities(graph, source):
    """Return exact reliabilities by enumerating every state of every node and edge."""
    nodes, edges = list(graph.nodes(data="p", default=1)), list(graph.edges(data="p", default=1))
    probabilities = [p for *_, p in nodes + edges]
    totals = dict.fromkeys(graph, 0.0)
    for state in itertools.product(*[(0, 1) if 0 < p < 1 else (p,) for p in probabilities]):
        weight = np.prod(
            [p if is_up else 1 - p for p, is_up in zip(probabilities, state, strict=True)]
        )
        up_nodes = {node for (node, _), is_up in zip(nodes, state, strict=False) if is_up}
        arcs = [edge[:2] for edge, is_up in zip(edges, state[len(nodes) :], strict=True) if is_up]
        arcs += [] if graph.is_directed() else [(b, a) for a, b in arcs]
        reached = up_nodes & {source}
        while frontier := {b for a, b in arcs if a in reached} & up_nodes - reached:
            reached |= frontier
        for node in reached:
            totals[node] += weight
    return totals


def generate_random_graph(seed):
    """Return up to 24 edges with up to 9 uncertain elements, self-loops and parallel edges."""
    rng = random.Random(seed)
    graph = rng.choice([nx.Graph, nx.DiGraph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])()
    size = rng.randint(1, 11)
    graph.add_nodes_from(range(size))
    for _ in range(rng.randint(size - 1, 2 * size + 2)):
        graph.add_edge(rng.randrange(size), rng.randrange(size))
    elements = [data for *_, data in [*graph.nodes(data=True), *graph.edges(data=True)]]
    for data in rng.sample(elements, min(9, len(elements))):
        data["p"] = 0 if rng.random() < 0.05 else rng.random()
    return graph


def set_edge_probability(graph, p):
    nx.set_edge_attributes(graph, p, "p")
    return graph


def compute_complete_graph_reliability(size, p):
    """Two-terminal reliability of a complete graph, by the size of the source's component."""
    from math import comb

    connected = {}
    for n in range(1, size + 1):
        disconnected = (
            comb(n - 1, k - 1) * connected[k] * (1 - p) ** (k * (n - k)) for k in range(1, n)
        )
        connected[n] = 1 - sum(disconnected)
    return sum(
        comb(size - 2, k - 2) * connected[k] * (1 - p) ** (k * (size - k))
        for k in range(2, size + 1)
    )


def test_random_graphs_equal_enumeration():
    for seed in range(150):
        graph = generate_random_graph(seed)
        results, expected = reliability(graph, 0), enumerate_reliabilities(graph, 0)
        assert all(result.exact and result.error == 0 for result in results.values()), seed
        assert {n: r.value for n, r in results.items()} == pytest.approx(expected, abs=1e-12), seed
        last = len(graph) - 1
        assert reliability(graph, 0, targets=[last])[last].value == pytest.approx(expected[last])


def test_sampling_agrees_with_the_exact_answer(monkeypatch):
    graphs = [nx.gnm_random_graph(14, 28, seed=seed, directed=True) for seed in range(30)]
    for seed, graph in enumerate(graphs):
        rng = random.Random(seed)
        for *_, data in [*graph.nodes(data=True), *graph.edges(data=True)]:
            data["p"] = rng.choice([1, rng.random(), rng.random() ** 0.2])
    exact = [reliability(graph, 0) for graph in graphs]
    monkeypatch.setattr("varweigh.scoring.reliability.solver._BASE_WORK_LIMIT", 30)
    monkeypatch.setattr("varweigh.scoring.reliability.solver._WORK_LIMIT_PER_ARC", 0)
    sampled = 0
    for seed, (graph, expected) in enumerate(zip(graphs, exact, strict=True)):
        for node, result in reliability(graph, 0, trials=50_000, seed=seed).items():
            assert expected[node].exact
            assert abs(result.value - expected[node].value) <= result.error + 1e-12
            sampled += not result.exact
    assert sampled > 100


def test_known_answers(shared):
    cases = json.loads((shared / "data/reliability/known-answers.json").read_text())["cases"]
    assert len(cases) == 27
    for case in cases:
        graph = nx.MultiDiGraph() if case["directed"] else nx.MultiGraph()
        nodes = case.get("node_probabilities", [1] * case["nodes"])
        graph.add_nodes_from((node, {"p": p}) for node, p in enumerate(nodes))
        graph.add_weighted_edges_from(case["edges"], weight="p")
        result = reliability(graph, case["source"])[case["target"]]
        assert abs(result.value - case["exact"]) <= (1e-10 if result.exact else result.error)
        assert result.error < 0.005
        assert result.exact or (len(case["edges"]) >= 30 and not case["directed"]), case["name"]


def test_single_target_uses_full_work_limit():
    result = reliability(set_edge_probability(nx.complete_graph(9), 0.3), 0, targets=[8])
    assert list(result) == [8]
    assert result[8] == (
        pytest.approx(compute_complete_graph_reliability(9, 0.3), abs=1e-12),
        0,
        True,
    )


@pytest.mark.parametrize("p", [0.004, 0.1, 0.5, 0.99])
def test_sampled_value_is_flagged_and_within_error(p):
    results = reliability(set_edge_probability(nx.complete_graph(16), p), 0)
    assert results.pop(0) == (1, 0, True)
    for result in results.values():
        assert not result.exact
        assert abs(result.value - compute_complete_graph_reliability(16, p)) <= result.error < 0.005
        assert result.error > 0


def test_sampling_depends_on_seed_and_trials():
    graph = set_edge_probability(nx.complete_graph(16), 0.1)
    first = reliability(graph, 0, trials=1000)
    assert first == reliability(graph, 0, trials=1000) != reliability(graph, 0, trials=1000, seed=1)
    finer = reliability(graph, 0, trials=100_000)
    assert finer[1].error == pytest.approx(first[1].error / 10, rel=0.15)


def test_sampled_block_preserves_relative_precision():
    graph = set_edge_probability(nx.complete_graph(16).to_directed(), 0.1)
    graph.add_edges_from([("query", 0, {"p": 1e-9}), (5, "leaf", {"p": 0.5})])
    results = reliability(graph, "query")
    assert results[0] == (1e-9, 0, True)
    assert (
        abs(results[5].value - 1e-9 * compute_complete_graph_reliability(16, 0.1))
        <= results[5].error
        < 1e-11
    )
    assert results["leaf"] == pytest.approx(
        (results[5].value / 2, results[5].error / 2, False), abs=0
    )


def test_long_chains_of_bridges_are_exact():
    graph = nx.Graph()
    for offset in range(0, 3000, 3):
        pairs = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]
        graph.add_edges_from(((offset + a, offset + b) for a, b in pairs), p=0.9)
    assert reliability(graph, 0)[3000] == (pytest.approx(0.97848**1000, rel=1e-9, abs=0), 0, True)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_deep_paths_are_exact(kind):
    results = reliability(set_edge_probability(nx.path_graph(5000, kind), 0.999), 0)
    assert results[4999] == (pytest.approx(0.999**4999), 0, True)


def test_accepts_hashable_nodes_and_real_probabilities():
    graph = nx.DiGraph([("q", (1, 2), {"p": np.float32(0.5)}), ((1, 2), 3, {"p": Fraction(1, 2)})])
    graph.add_node("apart")
    values = {node: result.value for node, result in reliability(graph, "q").items()}
    assert values == {"q": 1, (1, 2): 0.5, 3: 0.25, "apart": 0}


@pytest.mark.parametrize("p", [-0.1, 1.5, float("nan"), "0.5", None])
def test_invalid_probability_error_names_element(p):
    with pytest.raises(InputError, match=r"Edge \('a', 'b'\) has p = .* from 0 to 1"):
        reliability(nx.DiGraph([("a", "b", {"p": p})]), "a")
    graph = nx.Graph([("a", "b")])
    graph.nodes["b"]["p"] = p
    with pytest.raises(InputError, match="Node 'b' has p"):
        reliability(graph, "a")


def test_invalid_arguments_raise_input_error():
    graph = nx.path_graph(2)
    with pytest.raises(InputError, match=r"'0' is not a node of the graph\. Its first are: 0, 1"):
        reliability(graph, "0")
    with pytest.raises(InputError, match="7 is not a node"):
        reliability(graph, 0, targets=[7])
    with pytest.raises(InputError, match="trials"):
        reliability(graph, 0, trials=0)
    with pytest.raises(InputError, match="networkx graph, not a dict"):
        reliability({0: [1]}, 0)
