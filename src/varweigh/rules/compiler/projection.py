"""Finds the properties by which a rule set can tell an allele's consequences apart."""

from varweigh.rules.compiler.program import Premise, Rule, RuleSet
from varweigh.rules.language.expressions import Op, Ref, get_constants, iter_refs
from varweigh.schema.projection import ConsequenceProjection
from varweigh.schema.terms import TERMS


def find_projection(rule_set: RuleSet) -> ConsequenceProjection | None:
    """Return the consequences that determine every fact and score; None if all of them may."""
    fields: set[str] = set()
    retained_terms: set[str] = set()
    read_terms: set[str] = set()
    for rule in rule_set.rules:
        for premise in rule.premises:
            if premise.table != "Consequence":
                continue
            refs = (*rule.iter_input_refs(), *iter_refs(*premise.local_conditions))
            fields |= {ref.name for ref in refs if ref.step == premise.step}
            terms = _get_accepted_terms(premise)
            read_terms.update(map(str.lower, TERMS) if terms is None else terms)
            if _depends_on_each_record(rule, premise, rule_set):
                if terms is None:
                    return None
                retained_terms |= terms
    return ConsequenceProjection(*map(frozenset, (fields, retained_terms, read_terms)))


def _depends_on_each_record(rule: Rule, premise: Premise, rule_set: RuleSet) -> bool:
    """Return whether `rule` depends on how many records match `premise`, or on which ones do."""
    if premise.is_negated:
        return False
    # Any record may be the proof of a fact, and a record that two premises share counts once.
    premise_count = sum(other.table == premise.table for other in rule.premises)
    if premise.aggregate or rule.relation or premise_count > 1:
        return True
    study_lines = {line.name for line in rule_set.scheme.lines if line.counts == "studies"}
    return rule.weighing is not None and rule.weighing.line in study_lines


def _get_accepted_terms(premise: Premise) -> set[str] | None:
    for test in premise.local_conditions:
        if isinstance(test, Op) and test.name == "among":
            field = test.operands[0]
            if isinstance(field, Ref) and field.name == "term":
                return set(map(str, get_constants(test)))
    return None
