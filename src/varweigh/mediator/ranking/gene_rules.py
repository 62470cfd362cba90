"""Checks that a rule set suits its use: ranking alleles, or ranking the genes of signals."""

from varweigh.errors import RuleError
from varweigh.rules import RuleSet
from varweigh.rules.compiler.program import Rule
lazy from varweigh.scoring.gene_links import LINK_RELATION


def weighs_genes(rule_set: RuleSet) -> bool:
    return any(rule.weighing and rule.about == "gene" for rule in rule_set.rules)


def check_allele_rules(rule_set: RuleSet) -> None:
    """Raise `RuleError` if `rule_set` weighs a gene, which no allele's score would count."""
    if weighs_genes(rule_set):
        raise RuleError(
            f"The rule set '{rule_set.name}' weighs genes, but --rules scores alleles. Move its "
            "rules about Gene to a file that starts with 'extends genes', and pass that file to "
            "--gene-rules."
        )


def check_gene_rules(rule_set: RuleSet) -> None:
    """Raise `RuleError` unless each weight of `rule_set` is a link strength or a gene's points."""
    for rule in rule_set.rules:
        if problem := _find_problem(rule):
            raise RuleError(f"Gene rule '{rule.name}' {problem}")
    for line in rule_set.scheme.lines:
        if line.counts == "blend" or line.includes:
            raise RuleError(
                f"Line '{line.name}' of the gene rules must be 'best' or 'studies N', "
                "without 'includes'."
            )


def _find_problem(rule: Rule) -> str | None:
    if not (weighing := rule.weighing):
        return None
    is_link = rule.about == "variant"
    if is_link and (rule.relation != LINK_RELATION or "gene" not in rule.arguments):
        return (
            f"weighs an allele but links it to no gene. Add: then {LINK_RELATION}(gene = ...). "
            "To weigh the gene itself, write: rule NAME about Gene g."
        )
    if weighing.replaces:
        return "has 'replaces', which gene rules do not support. Use one 'best' line instead."
    strengths = [strength for _, strength in weighing.curve] or [weighing.points or 0]
    if is_link and not all(0 <= strength <= 1 for strength in strengths):
        return f"has link strengths outside 0 to 1: {', '.join(f'{s:g}' for s in strengths)}."
    return None
