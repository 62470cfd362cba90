"""Computes the firings of rules by joining frames.

A binding frame has `subject` and, for each premise so far, its node and the fields that are read
later, such as `0.node` and `0.gene`. A firing frame has `subject`, the nodes, the fact's arguments
(`.gene`), the curve input `value`, and optionally the `incomplete_entity` that makes it undecided.
Join keys share one `Categorical` type. `subject` retains it, except in a recursive stratum.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from varweigh.rules.compiler.program import Aggregate, Premise, Rule, RuleSet, Stratum
from varweigh.rules.engine.conditions import DTYPES, ExpressionCompiler
from varweigh.rules.engine.proofs import NODE_LIST, ProofStore, build_sort_key
from varweigh.rules.engine.tables import (
    MAX_ROUNDS,
    RelationTable,
    TableRegistry,
    WorkLimit,
    collect,
)
from varweigh.rules.language.expressions import Expression
from varweigh.schema.entities import REFERENCES
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.text_columns import decode_text, drop_duplicate_text

Firings = list[tuple[Rule, pl.DataFrame]]

_compile = ExpressionCompiler().compile


class Matcher:
    def __init__(
        self, rule_set: RuleSet, tables: TableRegistry, proofs: ProofStore, work_limit: WorkLimit
    ) -> None:
        self.rule_set = rule_set
        self.tables = tables
        self.proofs = proofs
        self.work_limit = work_limit
        self._encoder = tables.graph.encoding.alleles
        self._incomplete_subjects: dict[str, pl.DataFrame] = {}

    def match_stratum(self, stratum: Stratum) -> Firings:
        """Return the firings of each rule. In a recursive stratum, each has its fact's `node`."""
        if stratum.recursive:
            return list(self._iterate_to_fixpoint(stratum))
        rule_firings = ((rule, self._match_rule(rule, {})) for rule in stratum.rules)
        return [(rule, firings) for rule, firings in rule_firings if firings is not None]

    def _iterate_to_fixpoint(self, stratum: Stratum) -> Iterator[tuple[Rule, pl.DataFrame]]:
        """Run semi-naive evaluation: each round joins only combinations that contain a new fact."""
        facts_by_relation = {name: self.tables[name].frame for name in stratum.relations}
        node_count = self.proofs.size
        agenda: list[tuple[Rule, dict[int, RelationTable]]] = [(rule, {}) for rule in stratum.rules]
        for _ in range(MAX_ROUNDS):
            previous, previous_node_count = (
                {name: RelationTable(frame) for name, frame in facts_by_relation.items()},
                node_count,
            )
            for rule, tables in agenda:
                if rule.relation and (firings := self._match_rule(rule, tables)) is not None:
                    firings, facts = _assign_fact_nodes(
                        decode_text(firings), facts_by_relation[rule.relation], node_count
                    )
                    self.work_limit.consume_scan(facts.height, rule)
                    node_count += facts.height - facts_by_relation[rule.relation].height
                    facts_by_relation[rule.relation] = facts
                    yield rule, firings
            if node_count == previous_node_count:
                return
            self.tables.update(
                {name: RelationTable(frame) for name, frame in facts_by_relation.items()}
            )
            delta = {
                name: RelationTable(facts_by_relation[name].slice(previous[name].frame.height))
                for name in facts_by_relation
            }
            agenda = [
                (
                    rule,
                    {p.step: previous[p.table] for p in recursive_premises[:index]}
                    | {premise.step: delta[premise.table]},
                )
                for rule in stratum.rules
                for recursive_premises in [
                    [p for p in rule.premises if p.table in facts_by_relation]
                ]
                for index, premise in enumerate(recursive_premises)
                if not delta[premise.table].frame.is_empty()
            ]
        raise self.work_limit.build_recursion_error(agenda[0][0])

    def _match_rule(
        self, rule: Rule, table_overrides: Mapping[int, RelationTable]
    ) -> pl.DataFrame | None:
        tables = [table_overrides.get(p.step) or self.tables[p.table] for p in rule.premises]
        if not all(
            tables[p.step].can_match(p.local_conditions) for p in rule.premises if p.is_positive
        ):
            return None
        query = self._scan(rule, rule.premises[0], tables[0], key="subject")
        for premise in rule.premises[1:]:
            if (rows := self._execute(rule, query)).is_empty():
                return None
            query = self._apply_premise(rule, rows, premise, tables[premise.step])
        outputs = {f".{name}": _compile(value) for name, value in rule.arguments.items()}
        if rule.along:
            outputs["value"] = _compile(rule.along).fill_nan(None)
        rows = self._execute(rule, query.with_columns(**outputs) if outputs else query)
        nodes = [f"{premise.step}.node" for premise in rule.premises if not premise.is_negated]
        optional_columns = ["incomplete_entity"] if "incomplete_entity" in rows else []
        return None if rows.is_empty() else rows[["subject", *nodes, *outputs, *optional_columns]]

    def _execute(self, rule: Rule, query: pl.LazyFrame) -> pl.DataFrame:
        rows = collect(query)
        self.work_limit.consume(rows.height, rule)
        return rows

    def _scan(self, rule: Rule, premise: Premise, table: RelationTable, key: str) -> pl.LazyFrame:
        self.work_limit.consume_scan(table.frame.height, rule)
        output_columns = {
            ref.column: ref.name for ref in rule.iter_input_refs() if ref.step == premise.step
        }
        output_columns |= {f"{premise.step}.node": "node", key: premise.key}
        join_keys = {key, *(other.anchor.column for other in rule.premises[1:])}
        columns = {
            column: table.get_column(name, self._encoder.dtype if column in join_keys else None)
            for column, name in output_columns.items()
        }
        return table.scan(premise.local_conditions, output_columns.values()).select(**columns)

    def _apply_premise(
        self, rule: Rule, rows: pl.DataFrame, premise: Premise, table: RelationTable
    ) -> pl.LazyFrame:
        candidates = self._execute(rule, self._scan(rule, premise, table, key="key"))
        if premise.is_positive:
            return self._join(rule, rows, premise, candidates)
        anchor = premise.anchor.column
        # With a null join key, neither presence nor absence can be established.
        query = rows.lazy().drop_nulls(anchor)
        if premise.is_negated and not premise.join_conditions:
            query = query.join(
                candidates.lazy(), left_on=anchor, right_on="key", how="anti", maintain_order="left"
            )
        else:
            keys = sorted(
                {ref.column for ref in premise.iter_input_refs() if ref.step != premise.step}
            )
            pairs = self._join(rule, rows.select(keys).unique(), premise, candidates)
            if premise.aggregate:
                query = self._aggregate(query, pairs, keys, premise, premise.aggregate)
            else:
                query = query.join(pairs, keys, "anti", nulls_equal=True, maintain_order="left")
        if not (incomplete := self.get_incomplete_subjects(premise.table)).is_empty():
            first_entities = incomplete.lazy().group_by("subject").agg(pl.min("entity"))
            query = query.join(
                first_entities,
                left_on=anchor,
                right_on="subject",
                how="left",
                maintain_order="left",
            )
            entity = (
                pl.coalesce("incomplete_entity", "entity")
                if "incomplete_entity" in rows
                else pl.col("entity")
            )
            query = query.with_columns(incomplete_entity=entity).drop("entity")
        return _apply_conditions(query, premise.post_conditions, _compile)

    def _join(
        self, rule: Rule, rows: pl.DataFrame, premise: Premise, candidates: pl.DataFrame
    ) -> pl.LazyFrame:
        query = rows.lazy().join(
            candidates.lazy(),
            left_on=premise.anchor.column,
            right_on="key",
            maintain_order="left_right",
        )
        # The streaming engine stops at the limit, so an oversized join is never materialized.
        pairs = query.head(self.work_limit.remaining_rows + 1).collect(engine="streaming")
        if premise.join_conditions or not premise.is_positive:  # Otherwise the caller counts them.
            self.work_limit.consume(pairs.height, rule)
        return _apply_conditions(pairs.lazy(), premise.join_conditions, _compile)

    def _aggregate(
        self,
        rows: pl.LazyFrame,
        pairs: pl.LazyFrame,
        keys: list[str],
        premise: Premise,
        aggregate: Aggregate,
    ) -> pl.LazyFrame:
        node, function = pl.col(f"{premise.step}.node"), aggregate.function
        value = _compile(aggregate.value) if aggregate.value else pl.lit(1.0)
        order = build_sort_key(
            self.proofs.get_reliability(node), self.proofs.get_content_hash(premise.table, node)
        )
        # Sort by content, so that neither a proof nor a sum depends on input order.
        members = collect(pairs.with_columns(member=value, order=order)).lazy().drop_nulls("member")
        if function in ("min", "max"):
            members = members.sort("member", "order", descending=[function == "max", False])
        else:
            members = members.sort("order", maintain_order=True)
        if aggregate.distinct:
            members = members.unique([*keys, "member"], keep="first", maintain_order=True)
        total = getattr(pl.col("member"), function)().cast(DTYPES["number"])
        totals = members.group_by(keys).agg(
            total.alias(aggregate.result.column),
            node if aggregate.proof_size is None else node.head(aggregate.proof_size),
        )
        rows = rows.join(totals, keys, "left", nulls_equal=True, maintain_order="left")
        if function in ("count", "sum"):
            rows = rows.with_columns(pl.col(aggregate.result.column).fill_null(0.0))
        return rows.with_columns(node.fill_null(pl.lit([], NODE_LIST)))

    def get_incomplete_subjects(self, table: str) -> pl.DataFrame:
        """Return `subject entity`: subjects for which missing records could add rows to `table`."""
        if table not in self._incomplete_subjects:
            if table in self.rule_set.catalogue:
                self._incomplete_subjects[table] = self._find_incomplete_subjects(table)
            else:
                # Process strata in order, to avoid deep recursion on a chain of relations.
                pending_tables = (
                    self.rule_set.get_table_dependencies(table) - self._incomplete_subjects.keys()
                )
                for stratum in self.rule_set.strata:
                    if pending_tables.intersection(stratum.relations):
                        self._propagate_incompleteness(stratum)
        return self._incomplete_subjects[table]

    def _find_incomplete_subjects(self, entity: str) -> pl.DataFrame:
        graph = self.tables.graph
        if subject := graph.catalogue.get_subject_field(entity):
            subject_entity, complete_ids = REFERENCES[subject], graph.get_complete_subjects(entity)
        else:
            failed = graph.get_lookups(entity).filter(outcome="failed")["subject"]
            ids = graph[entity]["id"]
            subject_entity, complete_ids = entity, ids.filter(~ids.is_in(failed.implode()))
        ids = self._collect_referenced_ids(subject_entity)
        incomplete = ids.filter(~ids.is_in(self._encoder.convert(complete_ids).implode()))
        return incomplete.to_frame("subject").with_columns(entity=pl.lit(entity))

    def _collect_referenced_ids(self, target_entity: str) -> pl.Series:
        """Return each `target_entity` ID that a rule can bind."""
        graph = self.tables.graph
        columns = [graph.get_encoded(target_entity)["id"]] + [
            graph.get_encoded(entity)[field]
            for entity in self.rule_set.entities & graph.records.keys()
            for field, referenced_entity in get_reference_fields(graph.catalogue[entity]).items()
            if referenced_entity == target_entity
        ]
        ids = (drop_duplicate_text(ids) for ids in columns if not ids.dtype.is_nested())
        return drop_duplicate_text(pl.concat(map(self._encoder.convert, ids)))

    def _propagate_incompleteness(self, stratum: Stratum) -> None:
        schema = pl.Schema({"subject": self._encoder.dtype, "entity": pl.String()})
        self._incomplete_subjects |= dict.fromkeys(stratum.relations, schema.to_frame())
        has_changed = True
        while has_changed:
            has_changed = False
            for rule in stratum.rules:
                assert rule.relation
                before = self._incomplete_subjects[rule.relation]
                after = pl.concat([before, *self._iter_incomplete_matches(rule)]).unique()
                self._incomplete_subjects[rule.relation] = after
                has_changed |= stratum.recursive and after.height > before.height

    def _iter_incomplete_matches(self, rule: Rule) -> Iterator[pl.DataFrame]:
        """Yield the subjects that satisfy `rule` up to a premise whose table is incomplete."""
        first_premise, *later_premises = rule.premises
        yield self.get_incomplete_subjects(first_premise.table)
        while later_premises and self.get_incomplete_subjects(later_premises[-1].table).is_empty():
            later_premises.pop()
        if not later_premises or not self.tables[first_premise.table].can_match(
            first_premise.local_conditions
        ):
            return
        rows = self._execute(
            rule, self._scan(rule, first_premise, self.tables[first_premise.table], key="subject")
        )
        for premise in later_premises:
            step = self._apply_premise(rule, rows, premise, self.tables[premise.table])
            previous_rows, rows = rows, self._execute(rule, step)
            # One matching record falsifies an `unless`, regardless of missing records.
            join_keys = (rows if premise.is_negated else previous_rows).select(
                "subject", key=premise.anchor.column
            )
            incomplete = self.get_incomplete_subjects(premise.table)
            yield join_keys.unique().join(incomplete, left_on="key", right_on="subject").drop("key")


def _apply_conditions(
    query: pl.LazyFrame, conditions: Sequence[Expression], compile: Callable[[Expression], pl.Expr]
) -> pl.LazyFrame:
    return query.filter(*map(compile, conditions)) if conditions else query


def _assign_fact_nodes(
    firings: pl.DataFrame, existing_facts: pl.DataFrame, first_node: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `firings` with their facts' nodes, and `existing_facts` followed by the new facts."""
    _, about, *arguments = existing_facts.columns
    names = {about: "subject"} | {name: f".{name}" for name in arguments}
    keys, facts = list(names.values()), existing_facts.rename(names)
    decided = (
        firings.filter(pl.col("incomplete_entity").is_null())
        if "incomplete_entity" in firings
        else firings
    )
    new = decided.select(keys).unique(maintain_order=True)
    new = new.join(facts, keys, "anti", nulls_equal=True, maintain_order="left")
    new = new.select(
        pl.int_range(first_node, first_node + new.height, dtype=pl.Int64).alias("node"), *keys
    )
    facts = pl.concat([facts, new])
    numbered_firings = firings.join(facts, keys, "left", nulls_equal=True, maintain_order="left")
    return numbered_firings, facts.rename({new: old for old, new in names.items()})
