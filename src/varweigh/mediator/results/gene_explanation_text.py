"""Format a `GeneExplanation` as plain text."""

from itertools import groupby

from varweigh.formats.outputs.terminal import strip_control_characters
from varweigh.mediator.study.gene_ranking import GeneExplanation, format_term_value


def format_gene_explanation(explanation: GeneExplanation) -> str:
    row = explanation.row
    probability = "" if row.probability is None else f", probability {row.probability:.2g}"
    locus = f" in locus {row.locus}" if row.locus else ""
    lines = [
        "  ".join(filter(None, (row.gene, row.disease, row.inheritance))),
        f"Score {row.score:.3g}{probability}, rank {row.rank}{locus}",
        explanation.summary,
    ]
    for section, terms in groupby(explanation.terms, lambda term: term.section):
        lines += ["", section]
        for term in terms:
            value = "" if term.value is None else format_term_value(term.value)
            lines.append(f"{value:>8}  " + "  ".join(filter(None, (term.variant, term.label))))
            lines += [f"{'':12}{detail}" for detail in term.details]
    return "\n".join(map(strip_control_characters, lines))
