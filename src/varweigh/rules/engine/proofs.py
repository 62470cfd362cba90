"""The supporting records and reliability of firings, and the order of alternative proofs."""

import operator
import zlib
from functools import cache, reduce

import polars as pl

from varweigh.rules.compiler.program import Rule, RuleSet
from varweigh.rules.engine.tables import TableRegistry, WorkLimit, collect
from varweigh.schema.text_columns import decode_text

NODE_LIST = pl.List(pl.Int64)

# Reliabilities equal to about eight digits tie, so that rounding error cannot affect the order.
_LOG_RELIABILITY_SCALE = 2.0**26
HASH_RANGE = 2**32


def build_sort_key(reliability: pl.Expr, content_hash: pl.Expr) -> pl.Expr:
    """Return an integer key that sorts by descending `reliability`, then by `content_hash`."""
    cost = (
        (reliability.log() * -_LOG_RELIABILITY_SCALE)
        .clip(0, HASH_RANGE - 1)
        .round()
        .cast(pl.UInt64)
    )
    return cost * HASH_RANGE + content_hash % HASH_RANGE


class ProofStore:
    """Stores by node the reliability, the content hash and, for facts, the supporting records.

    Unlike a node number, a content hash is independent of input order.
    """

    def __init__(self, rule_set: RuleSet, tables: TableRegistry, work_limit: WorkLimit) -> None:
        self.tables = tables
        self.work_limit = work_limit
        self.catalogue = rule_set.catalogue
        self.get_entity_dependencies = cache(rule_set.get_entity_dependencies)
        self.first_fact_node = self.size = tables.graph.size
        self._reliability = pl.zeros(self.size, pl.Float64, eager=True)
        self._fact_hashes = pl.Series(dtype=pl.UInt64)
        self._records = pl.Series(dtype=NODE_LIST)
        for entity in rule_set.entities & tables.graph.records.keys():
            frame = tables[entity].frame
            reliability = pl.col("belief") * (pl.col("join") if "join" in frame else 1.0)
            self._reliability.scatter(frame["node"], frame.select(reliability).to_series())

    def add(self, facts: pl.DataFrame) -> None:
        """Append `facts` (`reliability content_hash records`), which must be sorted by node."""
        self._reliability = pl.concat([self._reliability, facts["reliability"]])
        self._fact_hashes = pl.concat([self._fact_hashes, facts["content_hash"]], rechunk=True)
        self._records = pl.concat([self._records, facts["records"]], rechunk=True)
        self.size += facts.height

    def get_reliability(self, node: pl.Expr) -> pl.Expr:
        return pl.lit(self._reliability).gather(node)

    def get_content_hash(self, table: str, node: pl.Expr) -> pl.Expr:
        if table not in self.catalogue:
            return pl.lit(self._fact_hashes).gather(node - self.first_fact_node)
        # Alternative proofs concern the same allele, so its ID does not distinguish them.
        identity_fields = [name for name in self.catalogue[table].identity if name != "variant"]
        frame = self.tables[table].frame

        def hash_records(nodes: pl.Series) -> pl.Series:
            rows = frame.select(identity_fields)[frame["node"].search_sorted(nodes)]
            return decode_text(rows).hash_rows()

        return node.map_batches(hash_records, pl.UInt64, is_elementwise=True)

    def hash_firing(self, rule: Rule, excluded_tables: tuple[str, ...] = ()) -> pl.Expr:
        seed = zlib.crc32(rule.name.encode())
        hashes = [
            self.get_content_hash(premise.table, pl.col(f"{premise.step}.node")).hash(
                seed + premise.step
            )
            for premise in rule.premises
            if premise.is_positive and premise.table not in excluded_tables
        ]
        return reduce(operator.xor, hashes, pl.lit(seed, pl.UInt64))

    def attach_proofs(self, rule: Rule, firings: pl.DataFrame, recursive: bool) -> pl.DataFrame:
        """Add `premises records reliability` to `firings`, which has a node column per premise."""
        steps = [premise for premise in rule.premises if not premise.is_negated]
        nodes = [pl.col(f"{premise.step}.node") for premise in steps]
        entity_sets = [self.get_entity_dependencies(premise.table) for premise in steps]
        may_share_records = sum(map(len, entity_sets)) > len(frozenset().union(*entity_sets))
        if recursive or may_share_records or any(premise.aggregate for premise in steps):
            firings = firings.with_columns(premises=_concat_premise_nodes(rule))
            return firings.hstack(self._collect_distinct_records(rule, firings["premises"]))
        records = [
            node if premise.table in self.catalogue else self._get_supporting_records(node)
            for premise, node in zip(steps, nodes, strict=True)
        ]
        has_facts = any(premise.table not in self.catalogue for premise in steps)
        query = firings.lazy().with_columns(
            premises=_concat_premise_nodes(rule),
            reliability=reduce(operator.mul, map(self.get_reliability, nodes)),
        )
        return collect(
            query.with_columns(records=pl.concat_list(records) if has_facts else "premises")
        )

    def _get_supporting_records(self, fact: pl.Expr) -> pl.Expr:
        return pl.lit(self._records).gather(fact - self.first_fact_node)

    def _collect_distinct_records(self, rule: Rule, premises: pl.Series) -> pl.DataFrame:
        """Return `records reliability` for each node list, ignoring facts not yet added."""
        node = pl.col("node")
        pairs = premises.rename("node").to_frame().with_row_index().explode("node")
        if not self._records.is_empty():
            fact = pl.when(node.is_between(self.first_fact_node, self.size - 1)).then(node)
            lengths = pl.lit(self._records.list.len()).gather(fact - self.first_fact_node)
            self.work_limit.consume_scan(pairs.select(lengths.cast(pl.Int64).sum()).item(), rule)
            pairs = pairs.with_columns(
                node=pl.coalesce(self._get_supporting_records(fact), pl.concat_list(node))
            )
            pairs = pairs.explode("node")
        query = (
            pairs.lazy()
            .unique(maintain_order=True)
            .with_columns(node=pl.when(node < self.first_fact_node).then(node))
            .with_columns(reliability=self.get_reliability(node))
            .group_by("index", maintain_order=True)
            .agg(records=node.drop_nulls(), reliability=pl.col("reliability").product())
        )
        return collect(query.drop("index"))

    def list_reliabilities(self) -> list[float]:
        return self._reliability.to_list()


def _concat_premise_nodes(rule: Rule) -> pl.Expr:
    steps = [premise for premise in rule.premises if not premise.is_negated]
    nodes = [pl.col(f"{premise.step}.node") for premise in steps]
    if len(steps) == 1 or any(premise.aggregate for premise in steps):
        return pl.concat_list(nodes)
    return pl.concat_arr(nodes).arr.to_list()  # Equivalent to concat_list, three times as fast.
