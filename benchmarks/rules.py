"""A rule set over 100,000 records, beside CLIPS and durable-rules.

    pip install ".[durable]"
    python benchmarks/rules.py [--rules functional] [--records 100000] [--alone]
                               [--clips-python PYTHON]

The records are synthetic, from a fixed seed, in about the proportions of a real run. Each engine
starts from records in memory and checked rules, and ends with every firing and its premises in
Python's hands. CLIPS is spared the reliabilities and the curves. The firings must be the same.
"""

import argparse
import json
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from varweigh.rules import RuleSet, derive, load_rules
from varweigh.rules.compiler.program import Premise, Rule
from varweigh.rules.language.expressions import Const, Expression, Op, Ref, iter_refs
from varweigh.schema.derivation import Derivation
from varweigh.schema.graph import Graph
from varweigh.schema.terms import METHODS

TERMS = {
    "intron_variant": 45,
    "upstream_gene_variant": 12,
    "downstream_gene_variant": 12,
    "missense_variant": 12,
    "synonymous_variant": 7,
    "non_coding_transcript_exon_variant": 4,
    "3_prime_UTR_variant": 3,
    "5_prime_UTR_variant": 1,
    "splice_region_variant": 1,
    "stop_gained": 1,
    "frameshift_variant": 1,
    "splice_donor_variant": 1,
}
SCALES = {"cadd": 40, "cadd_raw": 6, "gerp": 6, "mpc": 3} | {m: 8 for m in METHODS if "phylop" in m}


def generate_graph(count: int, only_consequences: bool = False) -> Graph:
    rng = np.random.default_rng(1)
    alleles = pl.Series([f"22:{20_000_000 + 7 * n}:G:C" for n in range(max(count // 9, 1))])
    genes = pl.Series([f"GENE{n}" for n in range(len(alleles) // 50 + 1)])

    def generate_records(fraction: float, **makers: Callable[[int], object]) -> pl.DataFrame:
        size = max(round(count * fraction), 1)
        indexes = np.sort(rng.integers(len(alleles), size=size))
        columns = {name: make(size) for name, make in makers.items()}
        return pl.DataFrame(
            {"variant": alleles[indexes], "gene": genes[indexes // 50], "belief": 0.8, **columns}
        )

    def build_sampler(values: object, weights: object = None) -> Callable[[int], pl.Series]:
        pool = pl.Series(list(values))
        p = weights and np.array(list(weights)) / sum(weights)
        return lambda size: pool[rng.choice(len(pool), size, p=p)]

    def generate_ids(size: int) -> pl.Series:
        return "id" + pl.int_range(size, eager=True).cast(pl.String)

    def draw_neg_log_p(size: int) -> object:
        return rng.exponential(6, size)

    fraction = 8 / 9 if only_consequences else 0.5
    records = {
        "Variant": alleles.to_frame("id").with_columns(belief=0.9),
        "Consequence": generate_records(
            fraction,
            term=build_sampler(TERMS, TERMS.values()),
            transcript=generate_ids,
            biotype=build_sampler(["protein_coding", "retained_intron"], [3, 1]),
        ),
    }
    if not only_consequences:
        scale = pl.col("method").replace_strict(SCALES, default=1)
        tissues = build_sampler(["Liver", "Lung", "Whole Blood"])
        records |= {
            "Prediction": generate_records(
                0.25, method=build_sampler(METHODS), score=rng.random
            ).with_columns(pl.col("score") * scale),
            "Frequency": generate_records(0.06, frequency=lambda size: rng.random(size) ** 6),
            "Qtl": generate_records(0.03, tissue=tissues, neg_log_p=draw_neg_log_p),
            "Association": generate_records(0.02, neg_log_p=draw_neg_log_p),
            "RegulatoryFeature": generate_records(
                0.015, kind=build_sampler(["promoter", "enhancer"]), feature=generate_ids
            ),
            "MotifChange": generate_records(
                0.009, factor=generate_ids, change=lambda n: rng.normal(0, 0.1, n)
            ),
            "ClinicalAssertion": generate_records(
                0.005,
                significance=build_sampler(["pathogenic", "benign"]),
                stars=build_sampler(range(4)),
            ),
        }
    gives = "Consequence,Prediction,Frequency,Qtl,Association,ClinicalAssertion,Constraint"
    lookups = pl.concat([alleles, genes]).to_frame("subject")
    return Graph.from_records(
        records, lookups.with_columns(gives=pl.lit(gives.split(",")), outcome=pl.lit("answered"))
    )


def format_clips_literal(value: object) -> str:
    if value is None:
        return "nil"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return f'"{value.lower()}"' if isinstance(value, str) else repr(float(value))


def format_clips_variable(ref: Ref) -> str:
    return "?" + ref.column.replace(".", "_").replace("=", "total_").join("v_")


def format_clips_value(e: Expression) -> str:
    if isinstance(e, Const):
        return format_clips_literal(e.value)
    if isinstance(e, Ref):
        return format_clips_variable(e)
    return f"({e.name} {' '.join(map(format_clips_value, e.operands))})"


def format_clips_test(e: Expression, expected: bool = True) -> str:
    """Return a CLIPS test that holds where `e` is known to equal `expected`."""
    if isinstance(e, Ref | Const):
        return f"(eq {format_clips_value(e)} {format_clips_literal(expected)})"
    if e.name == "not":
        return format_clips_test(e.operands[0], not expected)
    if e.name in ("and", "or"):
        word = "and" if (e.name == "and") == expected else "or"
        parts = " ".join(format_clips_test(part, expected) for part in e.operands)
        return f"({word} {parts} {format_clips_literal(word == 'and')})"
    first, *rest = map(format_clips_value, e.operands)
    if e.name == "missing":
        return f"({'eq' if expected else 'neq'} {first} nil)"
    if e.name == "among":
        test = f"(not (neq {first} {' '.join(rest)}))"
    elif e.name == "contains":
        test = f"(str-index {rest[0]} {first})"
    else:
        signs = {"!=": "<>"} if e.operands[0].kind == "number" else {"=": "eq", "!=": "neq"}
        test = f"({signs.get(e.name, e.name)} {first} {rest[0]})"
    return f"(and {format_clips_not_nil(e)} {test if expected else f'(not {test})'})"


def format_clips_not_nil(e: Expression) -> str:
    return f"(neq nil {' '.join(map(format_clips_variable, iter_refs(e)))})"


def format_clips_pattern(rule: Rule, premise: Premise) -> str:
    """Conditions on the record alone go inside the pattern, where the network filters early."""
    read = {
        r
        for r in (*rule.iter_input_refs(), *iter_refs(*premise.local_conditions))
        if r.step == premise.step
    }
    slots = {ref.name: format_clips_variable(ref) for ref in read} | {
        premise.key: format_clips_variable(premise.anchor)
    }
    if premise.key in {ref.name for ref in read}:
        slots[premise.key] = (
            f"{format_clips_variable(Ref(premise.key, 'text', premise.step))}&{slots[premise.key]}"
        )
    tests = ""
    for test in (*premise.local_conditions, *premise.join_conditions):
        match test:
            case Op("among", (Ref(name, step=premise.step), *members)) if "|" not in slots[name]:
                slots[name] += "&" + "|".join(map(format_clips_value, members))
            case _:
                tests += f"&:{format_clips_test(test)}"
    members = " ".join(f"({name} {value})" for name, value in slots.items())
    return f"({premise.table} {members} (node ?n{premise.step}{tests}))"


def format_clips_rule(rule: Rule, salience: int) -> str:
    parts = []
    for premise in rule.premises:
        if premise.aggregate:
            raise SystemExit(f"Rule {rule.name} aggregates, which is not translated for CLIPS.")
        pattern = format_clips_pattern(rule, premise)
        if premise.is_negated:
            pattern = f"(not {pattern}) (test {format_clips_not_nil(premise.anchor)})"
        parts += [
            pattern,
            *(f"(test {format_clips_test(test)})" for test in premise.post_conditions),
        ]
    subject = format_clips_variable(rule.premises[0].anchor)
    nodes = ' " " '.join(f"?n{premise.step}" for premise in rule.premises if premise.is_positive)
    actions = []
    if rule.relation:
        slots = " ".join(f"({name} {format_clips_value(v)})" for name, v in rule.arguments.items())
        actions.append(f"(assert ({rule.relation} ({rule.about} {subject}) {slots}))")
        actions.append(f'(printout fired "fact {rule.name} " {subject} " " {nodes} crlf)')
    if rule.weighing:
        value = format_clips_value(rule.along) if rule.along else "nil"
        finding = f'(printout fired "finding {rule.name} " {subject} " " {nodes} " " {value} crlf)'
        actions.append(
            f"(if {format_clips_not_nil(rule.along)} then {finding})" if rule.along else finding
        )
    head = f"defrule {rule.name} (declare (salience {salience}))"
    return f"({head} {' '.join(parts)} => {' '.join(actions)})"


def run_clips(python: Path, rule_set: RuleSet, graph: Graph) -> tuple[float, list[str]]:
    """Return the seconds that CLIPS takes under the interpreter `python`, and its firings."""
    start = time.perf_counter()
    fields: dict[str, set[str]] = {}
    for rule in rule_set.rules:
        for premise in rule.premises:
            read = (
                r.name
                for r in (*rule.iter_input_refs(), *iter_refs(*premise.local_conditions))
                if r.step == premise.step
            )
            fields.setdefault(premise.table, {"node"}).update(read, [premise.key])
    for name, relation in rule_set.relations.items():
        fields[name] = {"node", relation.about, *relation.arguments}
    constructs = [
        f"(deftemplate {table} {' '.join(f'(slot {n})' for n in names)})"
        for table, names in fields.items()
    ]
    for level, stratum in enumerate(rule_set.strata):
        constructs += [format_clips_rule(rule, -level) for rule in stratum.rules]
    # Through files, since a call from Python for each fact and firing would slow it severalfold.
    with TemporaryDirectory() as directory:
        Path(directory, "constructs.json").write_text(json.dumps(constructs))
        facts = (format_clips_facts(graph, e, fields[e]) for e in rule_set.entities)
        Path(directory, "facts").write_text("".join(facts))
        seconds = time.perf_counter() - start
        runner = Path(__file__).with_name("clips_runner.py")
        seconds += float(subprocess.check_output([python, runner, directory]))
        return seconds, Path(directory, "fired").read_text().splitlines()


def format_clips_facts(graph: Graph, entity: str, fields: set[str]) -> str:
    frame, slots = graph.get_current_records(entity), []
    for name in fields:
        value = pl.col(name)
        if frame.schema[name] == pl.String:
            value = pl.format('"{}"', value.str.to_lowercase())
        elif frame.schema[name] == pl.Boolean:
            value = value.cast(pl.String).str.to_uppercase()
        slots.append(pl.format(f"({name} {{}})", value.cast(pl.String).fill_null("nil")))
    return frame.select(pl.format(f"({entity} {{}})\n", pl.concat_str(slots)).str.join()).item()


def count_firings(derivation: Derivation) -> Counter:
    facts = derivation.facts.select(pl.lit("fact"), "rule", "subject")
    findings = derivation.findings.select(pl.lit("finding"), "rule", "variant")
    return Counter(
        (kind, rule, subject.lower()) for kind, rule, subject in facts.rows() + findings.rows()
    )


def measure_min_time(function: Callable[[], object], repeats: int = 1) -> tuple[float, object]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rules", default="functional")
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--clips-python", type=Path, help="an interpreter that has clipspy")
    options = parser.parse_args()

    loading, rule_set = measure_min_time(lambda: load_rules(options.rules))
    print(f"{rule_set.name}: {len(rule_set.rules)} rules, parsed in {loading * 1e3:.0f} ms")
    one, partition = generate_graph(9), generate_graph(900_000, only_consequences=True)
    for name, graph in (("one allele", one), ("100,000 alleles, 800,000 consequences", partition)):
        seconds, _ = measure_min_time(lambda graph=graph: derive(rule_set, graph), 3)
        print(f"{name}: {seconds * 1e3:.0f} ms")

    graph = generate_graph(options.records)
    varweigh_seconds, derivation = measure_min_time(lambda: derive(rule_set, graph), 3)
    expected = count_firings(derivation)
    print(
        f"{graph.size - 1:,} records, {expected.total():,} firings: {varweigh_seconds * 1e3:.0f} ms"
    )
    if options.alone:
        return
    if options.clips_python:
        seconds, firings = run_clips(options.clips_python, rule_set, graph)
        assert Counter(tuple(line.split()[:3]) for line in firings) == expected, "CLIPS disagrees"
        print(f"CLIPS: {seconds * 1e3:.0f} ms, {seconds / varweigh_seconds:.1f} times as long")
    start_up, _ = measure_min_time(lambda: derive(rule_set, one, "durable"))
    seconds, firings = measure_min_time(lambda: derive(rule_set, graph, "durable"))
    assert count_firings(firings) == expected, "durable-rules disagrees"
    seconds -= start_up
    print(
        f"durable-rules, less start-up: {seconds * 1e3:.0f} ms, "
        f"{seconds / varweigh_seconds:.1f} times as long"
    )


if __name__ == "__main__":
    main()
