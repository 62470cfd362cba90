"""Format the sections of an `Explanation` that come from the user's study."""

from collections.abc import Iterator

from varweigh.mediator.results.explanation import (
    Explanation,
)
from varweigh.mediator.results.gene_explanation_text import format_gene_explanation
from varweigh.mediator.study.association.posteriors import METHOD_DESCRIPTIONS
from varweigh.schema.results import RankedRow
from varweigh.scoring.evidence import ODDS_PER_POINT

_MAX_LISTED_TESTS = 12


def format_posterior(row: RankedRow) -> Iterator[str]:
    """Format the steps from the statistical posterior to the functional one."""
    if row.posterior is None or row.posterior_method is None:
        return
    membership = f"credible set {row.credible_set}" if row.credible_set else "no credible set"
    yield f"  {row.posterior:9.3g} statistical, {METHOD_DESCRIPTIONS[row.posterior_method]}"
    yield f"            signal {row.locus}, led by {row.lead}; in {membership}"
    if not row.functional_posterior or row.score is None:
        return
    odds = ODDS_PER_POINT**row.score
    yield f"  x {odds:7.3g} the odds from its score, {ODDS_PER_POINT}^{row.score:.2f}"
    normalizer = row.posterior * odds / row.functional_posterior
    yield f"  / {normalizer:7.3g} to retain the sum of the signal's posteriors"
    yield f"  = {row.functional_posterior:7.3g} functional posterior"


def format_colocalizations(explanation: Explanation) -> Iterator[str]:
    """Format the tests in which this allele is the most probable shared one, best first."""
    tests = sorted(
        (record.values for record in explanation.records if record.is_colocalization),
        key=lambda test: -test["probability"],
    )
    for test in tests[:_MAX_LISTED_TESTS]:
        context = [test[name] for name in ("tissue", "condition", "assay", "study") if name in test]
        name = "CLPP" if test["method"] == "clpp" else "H4"
        text = f"  {name} {test['probability']:.3f}  {', '.join([test['gene'], *context])}"
        if "distinct_probability" in test:
            text += f"; H3 {test['distinct_probability']:.3f}"
        text += f"; {test['variant_count']:,} shared variant{'s' * (test['variant_count'] > 1)}"
        if "trait_beta" in test and "qtl_beta" in test:
            text += f"; per ALT, trait {test['trait_beta']:+.3g} and QTL {test['qtl_beta']:+.3g}"
        elif "direction" in test:
            text += f"; {'same' if test['direction'] > 0 else 'opposite'} direction as the trait"
        yield text
    if (omitted_count := len(tests) - _MAX_LISTED_TESTS) > 0:
        yield f"  and {omitted_count} more; --format json lists all"


def format_candidate(explanation: Explanation) -> Iterator[str]:
    if explanation.candidate:
        lines = format_gene_explanation(explanation.candidate).splitlines()
        yield from (f"  {line}" for line in lines if line)
