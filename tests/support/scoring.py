"""Helpers that run synthetic records through the rule engine and scorer."""

from functools import cache

from varweigh.rules import derive, load_rules, parse_rules
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.graph import Graph
from varweigh.scoring.evidence import weigh

A, B = "1:100:A:G", "2:200:C:T"


@cache
def get_rule_set(text):
    return (
        parse_rules(text, EntityRegistry()) if "\n" in text else load_rules(text, EntityRegistry())
    )


def build_graph(variant_records=None, **records):
    """Build a graph with complete lookups. A record's `variant` defaults to allele A."""
    gene_entities = ("Constraint",)
    records = {
        entity: [row if entity in gene_entities else {"variant": A} | row for row in rows]
        for entity, rows in records.items()
    }
    referenced_ids = {
        row.get(f) for rows in records.values() for row in rows for f in ("variant", "proxy")
    }
    ids = sorted({A} | referenced_ids - {None})
    lookup = {"source": "s", "offer": "o", "kind": "allele", "outcome": "answered"}
    lookups = [
        lookup | {"gives": ["Consequence", "Frequency"], "key": i, "subject": i} for i in ids
    ]
    return Graph.from_records(
        {"Variant": variant_records or [{"id": i} for i in ids], **records}, lookups
    )


def weigh_records(text, context=None, **records):
    graph = build_graph(**records)
    return weigh(graph, derive(get_rule_set(text), graph), context)


def score_allele(text, context=None, **records):
    return dict(weigh_records(text, context, **records).scores.iter_rows()).get(A, 0.0)
