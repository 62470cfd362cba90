"""Forward chaining: converts the firings of each stratum into facts and findings."""

import numpy as np
import polars as pl

from varweigh.rules.compiler.program import Relation, Rule, RuleSet, Stratum
from varweigh.rules.engine.conditions import DTYPES
from varweigh.rules.engine.matching import Firings
from varweigh.rules.engine.proofs import HASH_RANGE, ProofStore, build_sort_key
from varweigh.rules.engine.recursive_proofs import find_best_proofs
from varweigh.rules.engine.tables import RelationTable, TableRegistry, WorkLimit, collect
from varweigh.schema.derivation import Derivation, Fact, Finding, RuleWeight
from varweigh.schema.encoding import TextEncoder
from varweigh.schema.frames import get_frame_schema
from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, find_distinct_rows, find_group_maxima
from varweigh.schema.supporting_records import SupportingRecords
from varweigh.schema.text_columns import to_categorical

_UNDECIDED_SCHEMA = pl.Schema(dict.fromkeys(("subject", "rule", "entity"), pl.String))
# The cost of evaluating one firing in Python, in polars row equivalents.
_PYTHON_COST = 20


class ForwardChainer:
    """Accumulates facts, findings and undecided firings. Strata must be added in order."""

    def __init__(self, rule_set: RuleSet, graph: Graph, work_limit: WorkLimit) -> None:
        self.rule_set = rule_set
        self.work_limit = work_limit
        self.tables = TableRegistry(graph)
        self.proofs = ProofStore(rule_set, self.tables, work_limit)
        self.facts: list[pl.DataFrame] = []
        self.weighted_firings: list[tuple[RuleWeight, pl.DataFrame]] = []
        self.undecided: list[pl.DataFrame] = []
        self.relations: dict[str, pl.DataFrame] = {}
        for relation in rule_set.relations.values():
            schema = {"node": pl.Int64(), "subject": pl.String(), "reliability": pl.Float64()}
            schema |= {name: DTYPES[ref.kind] for name, ref in relation.arguments.items()}
            self._register_table(relation, pl.DataFrame(schema=schema))

    def build_derivation(self) -> Derivation:
        undecided = _concat_frames(self.undecided, _UNDECIDED_SCHEMA)
        if self.undecided:
            undecided = undecided.unique().sort(_UNDECIDED_SCHEMA.names())
        facts = _concat_frames(self.facts, get_frame_schema(Fact))
        findings = _build_findings(self.weighted_firings, self.tables.graph.encoding.alleles)
        return Derivation(self.rule_set.scheme, facts, findings, undecided, self.relations)

    def add_firings(self, stratum: Stratum, rule_firings: Firings) -> None:
        rule_firings = [
            (rule, self._remove_undecided(rule, firings)) for rule, firings in rule_firings
        ]
        rule_firings = [
            (rule, self.proofs.attach_proofs(rule, rows, stratum.recursive))
            for rule, rows in rule_firings
            if rows.height
        ]
        if rule_firings and stratum.relations:
            self.work_limit.consume_scan(self.proofs.size, rule_firings[0][0])
        if rule_firings and stratum.recursive:
            rule_firings = self._merge_recursive_firings(stratum, rule_firings)
        elif rule_firings and stratum.relations:
            self._merge_firings(self.rule_set.relations[stratum.relations[0]], rule_firings)
        for rule, firings in rule_firings:
            if rule.weighing:
                has_null_values = rule.along and firings["value"].has_nulls()
                valid_firings = firings.drop_nulls("value") if has_null_values else firings
                self.weighted_firings.append((rule.weighing, valid_firings))

    def _remove_undecided(self, rule: Rule, firings: pl.DataFrame) -> pl.DataFrame:
        """Record the firings that depend on an incomplete table, and return the others."""
        if "incomplete_entity" not in firings:
            return firings
        undecided = firings.drop_nulls("incomplete_entity")
        if undecided.height:
            self.undecided.append(
                undecided.select(
                    pl.col("subject").cast(pl.String),
                    rule=pl.lit(rule.name),
                    entity="incomplete_entity",
                )
            )
        return firings.filter(pl.col("incomplete_entity").is_null())

    def _hash_firings(
        self, rule_firings: Firings, excluded_tables: tuple[str, ...], *extra_columns: str
    ) -> pl.LazyFrame:
        return pl.concat(
            firings.lazy().select(
                pl.col("subject").cast(pl.String),
                *("premises", "records", "reliability", *extra_columns),
                rule=pl.lit(rule.name),
                content_hash=self.proofs.hash_firing(rule, excluded_tables),
            )
            for rule, firings in rule_firings
        )

    def _merge_firings(self, relation: Relation, rule_firings: Firings) -> None:
        """Merge firings with equal subject and arguments into one fact with the best proof."""
        keys = _get_key_columns(relation)
        firings = collect(self._hash_firings(rule_firings, (), *keys[1:]))
        _, facts = find_distinct_rows(firings[keys])
        best_rows = self._find_best_proofs(firings, facts)
        nodes = np.empty(best_rows.size, np.int64)
        nodes[facts[best_rows]] = self.proofs.size + np.arange(best_rows.size)
        is_best = pl.zeros(firings.height, pl.Boolean, eager=True).scatter(best_rows, True)
        firings = firings.with_columns(best=is_best, node=nodes[facts])
        self.proofs.add(self._record_facts(relation, firings))

    def _find_best_proofs(self, firings: pl.DataFrame, facts: Array) -> Array:
        """Return the row of the most reliable firing of each of `facts`, in ascending order."""
        order = build_sort_key(pl.col("reliability"), pl.col("content_hash"))
        costs, hashes = np.divmod(firings.select(order).to_series().to_numpy(), HASH_RANGE)
        # Of equal proofs, the table and the explanation show the preferred transcript's.
        preferences = SupportingRecords(firings).compute_preferences(self.tables.graph)
        keys = (-values.astype(np.int64) for values in (costs, preferences, hashes))
        return find_group_maxima(facts, *keys)

    def _merge_recursive_firings(self, stratum: Stratum, rule_firings: Firings) -> Firings:
        """Select the best proof of each recursive fact, and return the firings with full proofs."""
        relations = [self.rule_set.relations[name] for name in stratum.relations]
        fact_hashes: dict[int, int] = {}
        for rule, firings in rule_firings:
            fact_hash = _hash_fact(self.rule_set.relations[rule.relation or ""])
            fact_hashes.update(firings.select("node", fact_hash).iter_rows())
            self.work_limit.consume(_PYTHON_COST * firings.height, rule)
        proofs = find_best_proofs(
            collect(self._hash_firings(rule_firings, stratum.relations, "node")),
            fact_hashes,
            self.proofs.list_reliabilities(),
            lambda rows: self.work_limit.consume(rows, rule_firings[-1][0], queries=0),
        ).select("rule", "records", "reliability", "best")
        proved_firings = []
        for rule, firings in rule_firings:
            proved_firings.append((rule, firings.with_columns(proofs.head(firings.height))))
            proofs = proofs.slice(firings.height)
        facts = []
        for relation in relations:
            columns = [*_get_key_columns(relation), "node", "premises", *proofs.columns]
            if relation_firings := [
                rows[columns] for rule, rows in proved_firings if rule.relation == relation.name
            ]:
                facts.append(self._record_facts(relation, pl.concat(relation_firings)))
        self.proofs.add(pl.concat(facts).sort("node"))
        return proved_firings

    def _record_facts(self, relation: Relation, firings: pl.DataFrame) -> pl.DataFrame:
        """Store the firings of `relation`, and return its facts in the form of `ProofStore.add`."""
        arguments = {name: f".{name}" for name in relation.arguments}
        facts = firings.filter("best")
        self._register_table(relation, facts.select("node", "subject", "reliability", **arguments))
        labelled_firings = firings.lazy().with_columns(
            relation=pl.lit(relation.name), statement=_format_fact(relation)
        )
        self.facts.append(collect(labelled_firings.select(get_frame_schema(Fact).names())))
        return facts.select("node", "reliability", "records", content_hash=_hash_fact(relation))

    def _register_table(self, relation: Relation, facts: pl.DataFrame) -> None:
        self.relations[relation.name] = facts
        table = facts[["node", "subject", *relation.arguments]]
        table.columns = ["node", relation.about, *relation.arguments]
        self.tables[relation.name] = RelationTable(table)


def _get_key_columns(relation: Relation) -> list[str]:
    return ["subject", *(f".{name}" for name in relation.arguments)]


def _hash_fact(relation: Relation) -> pl.Expr:
    return pl.struct(_get_key_columns(relation)).hash()


def _format_fact(relation: Relation) -> pl.Expr:
    arguments = [pl.format("gene = {}", "subject")] if relation.about == "gene" else []
    for name, ref in relation.arguments.items():
        value = pl.col(f".{name}")
        if ref.kind == "number":
            value = value.round_sig_figs(6).cast(pl.String).str.strip_suffix(".0")
        arguments.append(pl.format(f"{name} = {{}}", value.cast(pl.String).fill_null("missing")))
    if not arguments:
        return pl.lit(relation.name)
    return pl.format(f"{relation.name}({', '.join(['{}'] * len(arguments))})", *arguments)


def _build_findings(
    weighted_firings: list[tuple[RuleWeight, pl.DataFrame]], encoder: TextEncoder
) -> pl.DataFrame:
    """Build the findings of all rules at once: polars' call overhead dominates for small rules."""
    if not weighted_firings:
        return pl.DataFrame(schema=get_frame_schema(Finding))
    values, strengths = [], []
    for weighing, firings in weighted_firings:
        if weighing.curve:
            values.append(firings["value"].to_numpy())
            knots, points = np.transpose(weighing.curve)
            strengths.append(np.interp(values[-1], knots, points))
        else:
            values.append(np.full(firings.height, np.nan))
            strengths.append(np.full(firings.height, weighing.points))
    rule_indices = np.repeat(
        np.arange(len(weighted_firings), dtype=np.uint32),
        [len(rule_values) for rule_values in values],
    )
    weighings, frames = zip(*weighted_firings, strict=True)
    columns = ["reliability", "premises", "records"]
    findings: pl.DataFrame = pl.concat(firings[columns] for firings in frames).with_columns(
        variant=pl.concat(encoder.convert(firings["subject"]) for firings in frames),
        rule=to_categorical(pl.Series(item.rule for item in weighings)).gather(rule_indices),
        line=to_categorical(pl.Series(item.line for item in weighings)).gather(rule_indices),
        strength=pl.Series(np.concatenate(strengths).round(12) + 0.0),
        value=pl.Series(np.concatenate(values), nan_to_null=True),
    )
    return findings[get_frame_schema(Finding).names()]


def _concat_frames(frames: list[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    return pl.concat(frames) if frames else pl.DataFrame(schema=schema)
