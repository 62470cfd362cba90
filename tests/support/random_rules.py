"""Random rule sets and graphs, with a naive evaluator that shares no code with the engine.

Each condition is generated twice: as text for the parser and as a Python function.
"""

import math
import operator
import random
from dataclasses import dataclass, field

from varweigh.schema.graph import Graph

ALLELES = ["1:10:A:G", "1:20:C:T", "1:30:G:A"]
GENES = ["A1", "B-2", "C3", "D4"]
NUMBERS = [0.0, 0.25, 0.5, 1.0, 2.0]
WORDS = ["liver", "Liver", "Whole Blood", "skin"]
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATORS |= {"=": operator.eq, "!=": operator.ne}

ENTITIES = {
    "Qtl": ("variant", {"gene": "gene", "tissue": "text", "beta": "number"}),
    "Association": ("variant", {"gene": "gene", "study": "text", "posterior": "number"}),
    "Linkage": ("variant", {"proxy": "allele", "r2": "number"}),
    "Expression": ("gene", {"tissue": "text", "tpm": "number"}),
    "Interaction": ("gene", {"partner": "gene", "assay": "text", "score": "number"}),
}
# Name: (subject, arguments, stratum level). Only lower levels may be negated.
RELATIONS = {
    "near": ("gene", {"to": "gene"}, 0),
    "hub": ("gene", {}, 0),
    "sized": ("gene", {"n": "number"}, 1),
    "hits": ("variant", {"gene": "gene"}, 1),
    "scored": ("variant", {"n": "number", "site": "text"}, 2),
    "plain": ("variant", {}, 3),
}


def generate_records(rng):
    pools = {"gene": GENES, "allele": ALLELES, "text": [*WORDS, None], "number": [*NUMBERS, None]}
    records = {}
    for entity, (about, fields) in ENTITIES.items():
        subjects = ALLELES if about == "variant" else GENES
        distinct_rows = {
            (rng.choice(subjects), *(rng.choice(pools[kind]) for kind in fields.values())): None
            for _ in range(rng.randint(3, 8))
        }
        # Deduplicate by identity, which excludes Interaction.score and Qtl.beta, as merging does.
        distinct_rows = {row[:3]: row for row in distinct_rows}.values()
        records[entity] = [
            dict(zip((about, *fields), row, strict=True))
            | {"belief": rng.choice([0.5, 0.8, 0.8, 1.0]), "join": rng.choice([1.0, 1.0, 0.9])}
            for row in distinct_rows
        ]
    for row in records["Association"][::3]:
        row["gene"] = None
    return records


def build_graph(records, failed=()):
    """Build a graph without the records of the `failed` (entity, subject) lookups."""
    lookups = [
        {"source": "s", "gives": [entity], "subject": subject}
        | {"outcome": "failed" if (entity, subject) in failed else "answered"}
        for entity in ENTITIES
        for subject in ALLELES + GENES
    ]
    retrieved = {
        entity: [row for row in rows if (entity, row[ENTITIES[entity][0]]) not in failed]
        for entity, rows in records.items()
    }
    return Graph.from_records(retrieved, lookups)


def generate_failures(rng):
    pairs = [(entity, subject) for entity in ENTITIES for subject in ALLELES + GENES]
    return set(rng.sample(pairs, 7))


@dataclass
class Step:
    mode: str
    table: str
    variable: str
    anchor: str
    test: object
    total: tuple = ()
    after: object = lambda env: True


@dataclass
class Rule:
    name: str
    relation: str
    steps: list = field(default_factory=list)
    arguments: dict = field(default_factory=dict)
    text: str = ""


def _propagate_none(function, *operands):
    def evaluate(env):
        values = [operand(env) for operand in operands]
        return None if None in values else function(*values)

    return evaluate


def _generate_number(rng, names):
    name = rng.choice(names)
    if rng.random() < 0.75:
        return name, operator.itemgetter(name)
    other = rng.choice(names)
    text, function = rng.choice(
        [
            ("abs({} - {})", lambda a, b: abs(a - b)),
            ("{} + 2 * {}", lambda a, b: a + 2 * b),
            ("{} / {}", lambda a, b: a / b if b else None),
            ("min({}, -{})", lambda a, b: min(a, -b)),
        ]
    )
    return text.format(name, other), _propagate_none(
        function, *map(operator.itemgetter, (name, other))
    )


def _generate_condition(rng, local_fields, scope, depth=0):
    roll = rng.random()
    if roll < 0.15 and depth < 2:
        text, test = _generate_condition(rng, local_fields, scope, depth + 1)
        return f"not ({text})", _propagate_none(operator.not_, test)
    if roll < 0.4 and depth < 2:
        (a, first), (b, second) = (
            _generate_condition(rng, local_fields, scope, depth + 1) for _ in range(2)
        )
        word, dominant_value = rng.choice([("and", False), ("or", True), ("or", True)])

        def evaluate_connective(env):
            values = first(env), second(env)
            return (
                dominant_value
                if dominant_value in values
                else None
                if None in values
                else not dominant_value
            )

        return f"({a} {word} {b})", evaluate_connective
    return _generate_comparison(rng, rng.choice(list(local_fields)), local_fields | scope)


def _generate_comparison(rng, name, scope):
    kind, get = scope[name], operator.itemgetter(name)
    same_kind_names = [other for other in scope if scope[other] == kind and other != name]
    if rng.random() < 0.1 or kind == "allele":
        return f"{name} is not missing", lambda env: env[name] is not None
    if kind == "number":
        sign, bound = rng.choice(list(OPERATORS)), rng.choice(NUMBERS)
        left, value = _generate_number(rng, [name])
        if same_kind_names and rng.random() < 0.4:
            right, other = _generate_number(rng, same_kind_names)
            return f"{left} {sign} {right}", _propagate_none(OPERATORS[sign], value, other)
        return f"{left} {sign} {bound}", _propagate_none(lambda x: OPERATORS[sign](x, bound), value)
    if same_kind_names and rng.random() < 0.4:
        sign, other = rng.choice(["=", "!="]), rng.choice(same_kind_names)
        return f"{name} {sign} {other}", _propagate_none(
            OPERATORS[sign], get, operator.itemgetter(other)
        )
    if rng.random() < 0.2:
        return f"{name} contains l", _propagate_none(lambda text: "l" in text.lower(), get)
    words = ["a1", "b-2"] if kind == "gene" else ["liver", "whole blood"]
    words_text = ", ".join(f'"{word}"' if " " in word else word.upper() for word in words)
    return f"{name} in ({words_text})", _propagate_none(lambda text: text.lower() in words, get)


def _choose_table(rng, about, level, mode, scope, concluded):
    """Return a random table that the rule can read, and its join anchor."""
    genes = [name for name, kind in scope.items() if kind == "gene"]
    proxies = [name for name, kind in scope.items() if kind == "allele"]
    options = []
    for table, (subject, *rest) in (ENTITIES | {n: RELATIONS[n] for n in concluded}).items():
        if table in RELATIONS and rest[1] > level - (mode != "and"):
            continue
        weight = 2 if table in RELATIONS else 1
        if subject == about:
            options += [(table, "subject")] * weight
        if subject == "gene" and genes:
            options += [(table, rng.choice(genes))] * weight
        if table in ("Qtl", "Association") and proxies:
            options += [(table, rng.choice(proxies))] * 2
    return rng.choice(options)


def _append_step(rng, rule, scope, concluded):
    about, _, level = RELATIONS[rule.relation]
    mode = rng.choice(["and", "and", "and", "unless", "let"]) if rule.steps else "and"
    table, anchor = _choose_table(rng, about, level, mode, scope, concluded)
    subject, fields = (ENTITIES | RELATIONS)[table][:2]
    variable = f"v{len(rule.steps)}"
    local_fields = {f"{variable}.{name}": kind for name, kind in fields.items()}
    step = Step(mode, table, variable, anchor, lambda env: True)
    tests = [] if anchor == "subject" else [f"{subject} = {anchor}"]
    if local_fields and rng.random() < 0.5:
        text, step.test = _generate_condition(rng, local_fields, scope)
        tests.append(text)
    text = f"{table} {variable}" + (f" with {' and '.join(tests)}" if tests else "")
    if mode == "and":
        scope |= local_fields
    if mode == "let":
        numbers = [name for name in local_fields if local_fields[name] == "number"]
        totals = [("count", None), *(("count distinct", name) for name in local_fields)]
        totals += [(f, name) for f in ("min", "max", "sum", "mean") for name in numbers]
        step.total = function, value = rng.choice(totals)
        after, step.after = _generate_comparison(rng, f"t{variable}", {f"t{variable}": "number"})
        text = f"t{variable} = {function} {value or ''} of {text}\n  and {after}"
        scope[f"t{variable}"] = "number"
    rule.text += f"  {mode if rule.steps else 'when'} {text}\n"
    rule.steps.append(step)


def generate_rules(rng, size=9):
    """Return `size` random rules and their shuffled source text."""
    rules, concluded = [], []
    for relation in sorted(rng.choices(list(RELATIONS), k=size), key=lambda r: RELATIONS[r][2]):
        about, arguments, _ = RELATIONS[relation]
        while True:
            rule, scope = Rule(f"r{len(rules)}", relation), {}
            for _ in range(rng.randint(1, 3)):
                _append_step(rng, rule, scope, concluded)
            if set(arguments.values()) <= set(scope.values()):
                break
        for name, kind in arguments.items():
            rule.arguments[name] = rng.choice([n for n in scope if scope[n] == kind])
        arguments_text = ", ".join(f"{name} = {value}" for name, value in rule.arguments.items())
        rule.text = f"rule {rule.name} about {about.title()}\n{rule.text}"
        rule.text += f"  then {relation}({arguments_text})\n"
        if about == "variant":
            rule.text += "  weigh any +1\n"
        rules.append(rule)
        concluded += [relation] * (relation not in concluded)
    return rules, "line any best\n" + "".join(rule.text for rule in rng.sample(rules, len(rules)))


def _compute_aggregate(function, values):
    values = [value for value in values if value is not None]
    if function.startswith("count"):
        return len(set(values) if "distinct" in function else values)
    if function == "sum":
        return math.fsum(values)
    functions = {"min": min, "max": max, "mean": lambda matches: math.fsum(matches) / len(matches)}
    return functions[function](values) if values else None


def _iter_bindings(steps, tables, env):
    if not steps:
        yield env
        return
    step, about = steps[0], (ENTITIES | RELATIONS)[steps[0].table][0]
    if env[step.anchor] is None:
        return
    matches = [
        env | {f"{step.variable}.{name}": value for name, value in row.items()}
        for row in tables[step.table]
        if row[about] == env[step.anchor]
    ]
    matches = [match for match in matches if step.test(match)]
    if step.mode == "unless":
        matches = [] if matches else [env]
    if step.mode == "let":
        function, value = step.total
        total = _compute_aggregate(function, [match[value] if value else 1 for match in matches])
        matches = [match for match in [env | {f"t{step.variable}": total}] if step.after(match)]
    for match in matches:
        yield from _iter_bindings(steps[1:], tables, match)


def evaluate_naively(rules, records):
    """Return every firing as (rule, subject, arguments), iterating all rules to a fixpoint."""
    tables = records | {name: [] for name in RELATIONS}
    for level in range(4):
        changed = True
        while changed:
            firings = [
                (rule, subject, {name: env[value] for name, value in rule.arguments.items()})
                for rule in rules
                if RELATIONS[rule.relation][2] <= level
                for subject in ALLELES + GENES
                for env in _iter_bindings(rule.steps, tables, {"subject": subject})
            ]
            changed = False
            for rule, subject, arguments in firings:
                fact = {RELATIONS[rule.relation][0]: subject} | arguments
                if fact not in tables[rule.relation]:
                    tables[rule.relation].append(fact)
                    changed = True
    return [
        (rule.name, subject, _normalize_arguments(arguments))
        for rule, subject, arguments in firings
    ]


def _normalize_arguments(arguments):
    rounded = {n: round(v, 9) if isinstance(v, float) else v for n, v in arguments.items()}
    return tuple(sorted(rounded.items()))


def list_firings(derivation):
    """Return the firings of `derivation` in the format of `evaluate_naively`."""
    arguments_by_node = {
        row["node"]: _normalize_arguments({name: row[name] for name in frame.columns[3:]})
        for frame in derivation.relations.values()
        for row in frame.iter_rows(named=True)
    }
    rows = derivation.facts.select("rule", "subject", "node").iter_rows()
    return [(rule, subject, arguments_by_node[node]) for rule, subject, node in rows]


def generate_case(seed):
    rng = random.Random(seed)
    return rng, *generate_rules(rng), generate_records(rng)


def canonicalize_derivation(graph, derivation):
    """Return facts, findings and undecided firings with node numbers replaced by content."""
    content_by_node = dict(derivation.facts.select("node", "statement").iter_rows())
    for entity, frame in graph.records.items():
        fields = graph.catalogue[entity].identity
        content_by_node |= {
            node: repr(values) for node, *values in frame.select("node", *fields).iter_rows()
        }

    def format_rows(frame, *node_columns):
        for row in frame.iter_rows(named=True):
            row |= {
                name: sorted(content_by_node[node] for node in row[name]) for name in node_columns
            }
            numbers = {name: round(v, 9) for name, v in row.items() if isinstance(v, float)}
            yield repr(row | numbers)

    return (
        sorted(format_rows(derivation.facts.drop("node"), "premises")),
        sorted(format_rows(derivation.findings, "premises", "records")),
        derivation.undecided.rows(),
    )
