"""Property tests of the engine on seeded random rule sets."""

import math
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from support.random_rules import (
    ALLELES,
    build_graph,
    canonicalize_derivation,
    evaluate_naively,
    generate_case,
    generate_failures,
    list_firings,
)

from varweigh.rules import derive, parse_rules
from varweigh.schema.text_columns import to_categorical


@pytest.mark.parametrize("seed", range(30))
def test_derive_matches_naive_evaluation_with_valid_proofs(seed):
    _, rules, text, records = generate_case(seed)
    graph = build_graph(records)
    derivation = derive(parse_rules(text), graph)
    assert Counter(list_firings(derivation)) == Counter(evaluate_naively(rules, records)), text
    assert derivation.undecided.is_empty()

    reliabilities = {
        node: belief * join
        for frame in graph.records.values()
        for node, belief, join in frame.select("node", "belief", "join").iter_rows()
    }
    facts = derivation.facts.rows(named=True)
    best = {fact["node"]: fact for fact in facts if fact["best"]}
    assert len(best) == derivation.facts["best"].sum() == derivation.facts["node"].n_unique()
    assert sorted(best) == list(range(graph.size, graph.size + len(best)))

    def collect_records(premises, ancestors=()):
        records = set()
        for node in premises:
            assert node not in ancestors, "a fact supports itself"
            records |= (
                {node}
                if node in reliabilities
                else collect_records(best[node]["premises"], (*ancestors, node))
            )
        return records

    for row in facts + derivation.findings.rows(named=True):
        records = collect_records(row["premises"])
        assert row["reliability"] == pytest.approx(
            math.prod(reliabilities[node] for node in records)
        )
        if "records" in row:
            assert sorted(row["records"]) == sorted(records)
        else:
            assert row["reliability"] <= best[row["node"]]["reliability"] + 1e-9


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_failed_lookups_add_no_firings(seed):
    rng, rules, text, records = generate_case(seed)
    derivation = derive(parse_rules(text), build_graph(records, generate_failures(rng)))
    assert Counter(list_firings(derivation)) <= Counter(evaluate_naively(rules, records)), text


@pytest.mark.parametrize("seed", range(2000, 2008))
def test_proofs_are_independent_of_record_and_rule_order(seed):
    rng, rules, text, records = generate_case(seed)
    failed = generate_failures(rng)
    shuffled = {entity: rng.sample(rows, len(rows)) for entity, rows in records.items()}
    reordered = "".join(rule.text for rule in rules) + "line any best\n"
    graph, shuffled_graph = build_graph(records, failed), build_graph(shuffled, failed)
    assert canonicalize_derivation(
        graph, derive(parse_rules(text), graph)
    ) == canonicalize_derivation(shuffled_graph, derive(parse_rules(reordered), shuffled_graph))


@pytest.mark.parametrize("seed", range(3000, 3008))
def test_findings_are_independent_of_other_alleles(seed):
    _, _, text, records = generate_case(seed)
    allele, rule_set = ALLELES[0], parse_rules(text)
    proxies = {row["proxy"] for row in records["Linkage"] if row["variant"] == allele}
    allele_records = {
        entity: [
            row
            for row in rows
            if row.get("variant", allele) == allele
            or (entity != "Linkage" and row["variant"] in proxies)
        ]
        for entity, rows in records.items()
    }
    results = []
    for graph in (build_graph(records), build_graph(allele_records)):
        findings = canonicalize_derivation(graph, derive(rule_set, graph))[1]
        results.append([row for row in findings if row.startswith(f"{{'variant': '{allele}'")])
    assert results[0] == results[1]


@pytest.mark.parametrize("seed", range(5000, 5006))
def test_derivation_is_independent_of_text_encoding(seed):
    rng, _, text, records = generate_case(seed)
    graph = build_graph(records, generate_failures(rng))
    encoded_records = {
        entity: frame.with_columns(map(to_categorical, frame.select(pl.col(pl.String))))
        for entity, frame in graph.records.items()
    }
    expected, actual = (
        canonicalize_derivation(graph, derive(parse_rules(text), source_graph))
        for source_graph in (graph, replace(graph, records=encoded_records))
    )
    assert actual == expected
