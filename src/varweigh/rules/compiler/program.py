"""The compiled representation of a rule set, which the engines execute."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from varweigh.rules.language.expressions import Expression, Ref, iter_refs
from varweigh.schema.derivation import RuleWeight, ScoringScheme
from varweigh.schema.entity_registry import EntityRegistry

Subject = Literal["variant", "gene"]


@dataclass(frozen=True)
class Aggregate:
    function: str
    value: Expression | None
    distinct: bool
    result: Ref
    proof_size: int | None = None
    """The number of members that suffices as proof, or None for all members."""


@dataclass(frozen=True)
class Premise:
    """Records of an entity, or facts of a relation, whose `key` field equals `anchor`."""

    step: int
    table: str
    key: str
    anchor: Ref
    local_conditions: tuple[Expression, ...] = ()
    """Conditions that read only the fields of this premise."""
    join_conditions: tuple[Expression, ...] = ()
    """Conditions that also read earlier premises."""
    is_negated: bool = False
    aggregate: Aggregate | None = None
    post_conditions: tuple[Expression, ...] = ()
    """Conditions that follow an `unless` or a `let`."""

    @property
    def is_positive(self) -> bool:
        return not self.is_negated and self.aggregate is None

    def iter_input_refs(self) -> Iterator[Ref]:
        """Yield the fields read by the join and the aggregate, excluding `local_conditions`."""
        yield from iter_refs(self.anchor, *self.join_conditions)
        if self.aggregate and self.aggregate.value:
            yield from iter_refs(self.aggregate.value)


@dataclass(frozen=True)
class Example:
    """An `expect` line."""

    location: str
    expected: str
    records: tuple[tuple[str, Mapping[str, Any]], ...]
    points: float | None = None
    fact: tuple[Expression, ...] | None = None
    """Conditions on the expected fact. If this and `points` are None, no result is expected."""


@dataclass(frozen=True)
class Rule:
    name: str
    location: str
    """The file name and line number."""
    about: Subject
    premises: tuple[Premise, ...]
    """The first is positive, and binds the subject."""
    relation: str | None
    arguments: Mapping[str, Expression]
    weighing: RuleWeight | None
    along: Expression | None
    examples: tuple[Example, ...] = ()

    @cached_property
    def ref_count(self) -> int:
        """The number of field references, which estimates the cost per row."""
        local_conditions = [
            condition for premise in self.premises for condition in premise.local_conditions
        ]
        return len([*self.iter_input_refs(), *iter_refs(*local_conditions)])

    def iter_input_refs(self) -> Iterator[Ref]:
        """Yield every field that must be retained through the joins."""
        for premise in self.premises:
            yield from premise.iter_input_refs()
            yield from iter_refs(*premise.post_conditions)
        yield from iter_refs(*self.arguments.values(), *filter(None, [self.along]))


@dataclass(frozen=True)
class Relation:
    name: str
    about: Subject
    arguments: Mapping[str, Ref]


@dataclass(frozen=True)
class Stratum:
    """Rules that run together, after every relation that they negate or aggregate."""

    rules: tuple[Rule, ...]
    relations: tuple[str, ...]
    recursive: bool


class RuleWarning(NamedTuple):
    rule: str
    location: str
    message: str


@dataclass(frozen=True)
class RuleSet:
    name: str
    text: str
    """The source text, with `extends` resolved."""
    scheme: ScoringScheme
    catalogue: EntityRegistry
    relations: Mapping[str, Relation]
    strata: tuple[Stratum, ...]
    unresolved_rules: tuple[RuleWarning, ...]
    """Rules that read a relation that no rule concludes."""

    @property
    def rules(self) -> list[Rule]:
        return [rule for stratum in self.strata for rule in stratum.rules]

    @cached_property
    def entities(self) -> frozenset[str]:
        """The entities that the premises read."""
        return self.get_entity_dependencies(
            *(p.table for rule in self.rules for p in rule.premises)
        )

    @property
    def proxy_entities(self) -> frozenset[str]:
        """The entities that the premises read on LD proxies."""
        return frozenset(
            p.table
            for p in self._find_indirect_premises()
            if p.anchor.referenced_entity == "Variant"
        )

    @property
    def partner_entities(self) -> frozenset[str]:
        """The entities read on genes that are reached only through a partner or proxy.

        If `Interaction` is included, the rules traverse more than one hop.
        """
        return self.get_entity_dependencies(
            *(
                p.table
                for p in self._find_indirect_premises()
                if p.anchor.referenced_entity == "Gene"
            )
        )

    def _find_indirect_premises(self) -> list[Premise]:
        """Return the premises whose join key derives from a `proxy` or `partner` field."""
        # An edge connects each field to its consumer: a later premise or a relation argument.
        data_flow: dict[str, set[str]] = defaultdict(set)
        for rule in self.rules:
            for ref in rule.iter_input_refs():
                if ref.step is not None:
                    field, table = f"{rule.name} {ref.column}", rule.premises[ref.step].table
                    is_hop = table in self.catalogue and ref.name in ("proxy", "partner")
                    data_flow["hop" if is_hop else f"{table}.{ref.name}"].add(field)
                    data_flow[f"{rule.name} {ref.step}"].add(field)
            for premise in rule.premises:
                data_flow[f"{rule.name} {premise.anchor.column}"].add(f"{rule.name} {premise.step}")
            for name, value in rule.arguments.items():
                if isinstance(value, Ref):
                    data_flow[f"{rule.name} {value.column}"].add(f"{rule.relation}.{name}")
        indirect_nodes = find_reachable(data_flow, "hop")
        return [
            p
            for rule in self.rules
            for p in rule.premises
            if f"{rule.name} {p.step}" in indirect_nodes
        ]

    @property
    def scores_candidates(self) -> bool:
        return "Candidate" in self.entities and self.catalogue.has_builtin("Candidate")

    def get_entity_dependencies(self, *tables: str) -> frozenset[str]:
        return frozenset(
            table for table in self.get_table_dependencies(*tables) if table in self.catalogue
        )

    def get_table_dependencies(self, *tables: str) -> set[str]:
        """Return `tables` and their transitive dependencies (entities and relations)."""
        return find_reachable(self._dependency_graph, *tables)

    @cached_property
    def _dependency_graph(self) -> dict[str | None, set[str]]:
        dependencies: dict[str | None, set[str]] = {}
        for rule in self.rules:
            dependencies.setdefault(rule.relation, set()).update(p.table for p in rule.premises)
        return dependencies


def find_reachable(edges: Mapping[Any, set[str]], *starts: str) -> set[str]:
    """Return `starts` and every node reachable from them through `edges`."""
    visited, stack = set(starts), list(starts)
    while stack:
        successors = edges.get(stack.pop(), set()) - visited
        visited |= successors
        stack += successors
    return visited
