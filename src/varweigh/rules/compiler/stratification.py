"""Validates a rule set and orders its rules into strata."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from varweigh.errors import RuleError, format_suggestion
from varweigh.rules.compiler.program import (
    Relation,
    Rule,
    RuleSet,
    RuleWarning,
    Stratum,
    find_reachable,
)
from varweigh.rules.compiler.rule_compiler import RuleCompiler, get_concluded_relation
from varweigh.rules.language.statements import (
    Block,
    DiagnosticCollector,
    Statement,
    render,
    select_suggestion_candidates,
)
from varweigh.rules.language.weights import read_line, read_prior, read_text, read_weighing
from varweigh.schema.derivation import ScoringScheme
from varweigh.schema.entity_registry import EntityRegistry


def compile_rule_set(
    name: str, blocks: list[Block], catalogue: EntityRegistry, diagnostics: DiagnosticCollector
) -> RuleSet:
    """Compile `blocks` into a rule set, or raise `RuleSetError` with every error."""
    rule_blocks = [block for block in blocks if block.head.keyword == "rule"]
    scheme = _build_scheme(name, blocks, diagnostics)
    relation_names = set(filter(None, map(get_concluded_relation, rule_blocks)))
    compilers = [
        RuleCompiler(block, catalogue, relation_names, diagnostics) for block in rule_blocks
    ]
    dependencies: dict[str | None, set[str]] = {}
    for compiler in compilers:
        dependencies.setdefault(compiler.relation, set()).update(compiler.dependencies)
    scored_relations = find_reachable(
        dependencies,
        *(
            r
            for compiler in compilers
            if compiler.block.find_first("weigh")
            for r in compiler.dependencies
        ),
    )
    for compiler in compilers:
        _check_names(
            compiler,
            relation_names,
            compiler.about == "gene" and compiler.relation not in scored_relations,
        )
        _check_negation(compiler, dependencies)

    relations: dict[str, Relation] = {}
    rules, unresolved = _compile_rules(
        [compiler for compiler in compilers if compiler.is_valid], relations, scheme
    )
    warnings = []
    if not diagnostics.errors:
        for compiler in unresolved:
            undefined = sorted(
                find_reachable(dependencies, *compiler.dependencies) - relation_names
            )
            if undefined:
                reason = f"no rule concludes {' or '.join(undefined)}"
                warnings.append(
                    RuleWarning(compiler.block.name, compiler.block.head.location, reason)
                )
            else:
                cycle = ", ".join(sorted(compiler.dependencies - set(relations)))
                diagnostics.add(compiler.block.head, f"The recursion of {cycle} has no base case.")
    diagnostics.raise_if_errors()
    if not rule_blocks:
        raise RuleError(f"{name} has no rules. Start one with a line 'rule NAME'.")
    return RuleSet(
        name, render(blocks), scheme, catalogue, relations, _stratify(rules), tuple(warnings)
    )


def _build_scheme(
    name: str, blocks: list[Block], diagnostics: DiagnosticCollector
) -> ScoringScheme:
    lines = {block.name: block.head for block in blocks if block.head.keyword == "line"}
    weighted_rules = {block.name: block.head for block in blocks if block.find_first("weigh")}
    fields: dict[str, Any] = {"lines": [], "weighings": []}
    for block in blocks:
        with diagnostics.collect_errors(block.head):
            match block.head.keyword:
                case "claim":
                    fields["claim"] = read_text(block.head)
                case "prior":
                    fields["prior"] = read_prior(block.head)
                case "line":
                    fields["lines"].append(read_line(block.head, lines))
                case "rule" if weighing := read_weighing(block, lines, weighted_rules, diagnostics):
                    fields["weighings"].append(weighing)
    scheme = ScoringScheme(name=name, **fields)
    _check_acyclic({n.name: set(n.includes) for n in scheme.lines}, lines, "includes", diagnostics)
    _check_acyclic(
        {w.rule: set(w.replaces) for w in scheme.weighings}, weighted_rules, "replaces", diagnostics
    )
    return scheme


def _check_acyclic(
    edges: Mapping[str, set[str]],
    statements: Mapping[str, Statement],
    verb: str,
    diagnostics: DiagnosticCollector,
) -> None:
    for name, targets in edges.items():
        if name in find_reachable(edges, *targets):
            diagnostics.add(statements[name], f"'{name}' {verb} itself, directly or transitively.")


def _check_names(compiler: RuleCompiler, relation_names: set[str], allow_undefined: bool) -> None:
    """Report unknown table names.

    `allow_undefined` accepts a relation that an extending rule set may define, unless it resembles
    an existing name. It is set only where a typo cannot affect a score.
    """
    table_names = [*relation_names, *compiler.catalogue]
    for clause in compiler.clause_parser.clauses:
        name = clause.node.text
        if name in table_names:
            continue
        candidates = select_suggestion_candidates(name, table_names)
        if (
            allow_undefined
            and name.islower()
            and not get_close_matches(name, candidates, cutoff=0.75)
        ):
            continue
        category = "entity" if name[0].isupper() else "entity, relation or flag"
        message = f"Unknown {category} '{name}'. {format_suggestion(name, candidates)}"
        compiler.diagnostics.add(clause.statement, message, clause.node.line)
        compiler.is_valid = False


def _check_negation(compiler: RuleCompiler, dependencies: Mapping[str | None, set[str]]) -> None:
    for clause in compiler.clause_parser.clauses:
        name = clause.node.text
        if not clause.is_positive and compiler.relation in find_reachable(dependencies, name):
            compiler.diagnostics.add(
                clause.statement,
                f"'{name}' depends on this rule's conclusion, so it cannot be negated "
                "or aggregated. Conclude a relation with another name.",
            )


def _compile_rules(
    compilers: list[RuleCompiler], relations: dict[str, Relation], scheme: ScoringScheme
) -> tuple[list[Rule], list[RuleCompiler]]:
    """Compile the rules in dependency order. Return them and the compilers left unresolved."""
    weighings = {weighing.rule: weighing for weighing in scheme.weighings}
    rules = []
    while ready := [
        compiler for compiler in compilers if compiler.dependencies <= relations.keys()
    ]:
        compilers = [
            compiler for compiler in compilers if not compiler.dependencies <= relations.keys()
        ]
        rules += [
            compiler.compile(relations, weighings.get(compiler.block.name)) for compiler in ready
        ]
    return list(filter(None, rules)), compilers


def _stratify(rules: list[Rule]) -> tuple[Stratum, ...]:
    """Return a stratum per strongly connected set of relations, then one of weight-only rules."""
    dependencies: dict[str, set[str]] = {}
    for rule in rules:
        if rule.relation:
            dependencies.setdefault(rule.relation, set()).update(p.table for p in rule.premises)
    closure = {
        name: find_reachable(dependencies, name) & dependencies.keys() for name in dependencies
    }
    strata: dict[tuple[str, ...], Stratum] = {}
    # A relation's closure is larger than that of a dependency outside its own component.
    for name in sorted(dependencies, key=lambda name: (len(closure[name]), name)):
        component = tuple(sorted(other for other in closure[name] if name in closure[other]))
        if component not in strata:
            members = tuple(rule for rule in rules if rule.relation in component)
            strata[component] = Stratum(
                members, component, len(component) > 1 or name in dependencies[name]
            )
    return (*strata.values(), Stratum(tuple(r for r in rules if not r.relation), (), False))
