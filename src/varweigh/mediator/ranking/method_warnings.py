"""Warnings about options and evidence that a scoring method cannot use."""

from varweigh.mediator.ranking.ranker import Ranker, ScoredGraph


def find_method_warnings(scored: ScoredGraph, ranker: Ranker) -> list[str]:
    method, context = ranker.options.method, ranker.context
    if method == "evidence":
        return context.find_warnings(scored.graph)
    warnings = []
    if dimensions := " and ".join(context.specified_dimensions):
        warnings.append(f"The {method} method ignores the {dimensions}. Only evidence applies it.")
    has_findings = scored.derivations[0].encoded_findings.height
    if method == "probabilistic" and scored.graph["Variant"].height and not has_findings:
        warnings.append(
            "The probabilistic method found no evidence for any allele, so each has the default "
            "score, and tied rows are in position order."
        )
    return warnings
