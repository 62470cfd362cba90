"""Format an `Explanation` as plain text."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from varweigh.formats.outputs.terminal import strip_control_characters
from varweigh.mediator.results.explanation import (
    Evidence,
    ExplainedFinding,
    Explanation,
    Premise,
)
from varweigh.mediator.results.study_explanation_text import (
    format_candidate,
    format_colocalizations,
    format_posterior,
)

_HIDDEN_FIELDS = ("variant", "assembly", "chrom", "pos", "ref", "alt", "superseded")
_MAX_RECORDS_PER_ENTITY = 12
_INDENT = " " * 9


def format_explanation(explanation: Explanation, *, show_rank: bool = True) -> str:
    """Format `explanation` in titled sections. `show_rank` adds the rank to its heading."""
    sections = {
        "Counted": [
            *(
                line
                for finding in explanation.get_counted_findings()
                for line in _format_counted_finding(finding, explanation.method)
            ),
            *_format_total(explanation),
        ],
        "Posterior": list(format_posterior(explanation.row)),
        "Colocalisation": list(format_colocalizations(explanation)),
        "Best candidate": list(format_candidate(explanation)),
        "Set aside": list(_format_excluded_findings(explanation)),
        "Conflicts": [f"  {text}" for text in explanation.conflicts],
        "Undecided": [f"  {text}" for text in explanation.undecided],
        "Other records": list(_format_other_records(explanation)),
        "Sources": list(_format_lookups(explanation)),
    }
    lines = list(_format_heading(explanation, show_rank))
    for title, body in sections.items():
        lines += ["", title, *body] if body else []
    return "\n".join(map(strip_control_characters, lines))


def _format_heading(explanation: Explanation, show_rank: bool) -> Iterator[str]:
    row = explanation.row
    names = (row.rsid, row.variant, row.gene, row.consequence, row.protein_change, row.transcript)
    yield "  ".join(filter(None, names)) if row.variant else row.input
    if row.score is not None:
        rank_text = f", rank {row.rank}" if show_rank and row.rank else ""
        locus_text = f" in locus {row.locus}" if rank_text and row.locus else ""
        probability_text = "" if row.probability is None else f", probability {row.probability:.2g}"
        score_text = f"Score {row.score:.2f} by {explanation.method}"
        yield f"{score_text}{probability_text}{rank_text}{locus_text}"
    if explanation.claim:
        yield f"Claim: {explanation.claim}"
    if explanation.terms:
        yield "Terms: " + ", ".join(
            f"{name} = {value:.3g}" for name, value in explanation.terms.items()
        )
    if explanation.method == "combined" and explanation.terms:
        yield "The leaf has what the allele would score with no predictions, and these move it."
    if row.candidate_genes:
        yield f"Candidate genes: {row.candidate_genes}"
    if row.genotype:
        family_fields = {
            "fits": row.inheritance,
            "possibly": row.inheritance_possible,
            "partners": row.partners,
        }
        clauses = (f"{label} {', '.join(names)}" for label, names in family_fields.items() if names)
        yield "; ".join((f"Genotype: {row.genotype}", *clauses))
    if row.status != "ranked" or row.reason:
        label = "Note" if row.status == "ranked" else row.status.replace("_", " ").capitalize()
        yield f"{label}: {row.reason}"


def _format_factors(finding: ExplainedFinding, method: str) -> str:
    if method != "evidence":  # the paper's methods ignore reliability and relevance
        is_leaf = finding.line == "class"
        if is_leaf or method == "probabilistic":
            return f"{'weight' if is_leaf else 'value'} {finding.strength:.2g}"
        return f"value {finding.strength:+.2f} from the middle of its scale"
    factors = f"strength {finding.strength:+.2f} x reliability {finding.reliability:.2f}"
    factors += f" x relevance {finding.relevance:.2f}"
    standalone_points = finding.strength * finding.reliability * finding.relevance
    if standalone_points and abs(finding.points - standalone_points) > 1e-4:
        factors += f" x share {finding.points / standalone_points:.2f}"
    return factors


def _format_counted_finding(finding: ExplainedFinding, method: str) -> Iterator[str]:
    yield f"  {finding.points:+6.2f} {finding.label} (rule {finding.rule}, line {finding.line})"
    yield _INDENT + _format_factors(finding, method)
    if finding.because:
        yield f"{_INDENT}because: {finding.because}"
    for premise in finding.premises:
        yield from _format_proof(premise, _INDENT)


def _format_total(explanation: Explanation) -> Iterator[str]:
    if explanation.get_counted_findings():
        yield f"  {sum(finding.points for finding in explanation.findings):+6.2f} in all"
    elif explanation.row.score is not None:
        yield "  Nothing: no rule found evidence for or against."


def _format_proof(premise: Premise, indent: str) -> Iterator[str]:
    if premise.record:
        yield f"{indent}- {_format_record(premise.record)}"
    else:
        yield f"{indent}- {premise.fact}, by rule {premise.rule}"
        for child in premise.premises:
            yield from _format_proof(child, indent + "  ")


def _format_value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _format_record(record: Evidence) -> str:
    values = {
        name: value
        for name, value in record.values.items()
        if name not in _HIDDEN_FIELDS and value is not False
    }
    if values.get("match") == "allele":
        del values["match"]
    if values.get("p_value"):
        values.pop("neg_log_p", None)
    values_text = ", ".join(f"{name} = {_format_value(value)}" for name, value in values.items())
    provenance = record.provenance
    citation_fields = [
        provenance["reporters"].replace(",", " and "),
        provenance.get("release") or provenance.get("retrieved", "")[:10],
    ]
    citation_fields += [
        provenance.get("accession"),
        *provenance.get("origins", ())[:3],
        f"belief {provenance['belief']:.2f}",
    ]
    prefix = "superseded: " if record.values.get("superseded") else ""
    return f"{prefix}{record.entity} {values_text} [{'; '.join(filter(None, citation_fields))}]"


def _format_excluded_findings(explanation: Explanation) -> Iterator[str]:
    for first, *others in explanation.group_excluded_findings():
        count_text = f" ({len(others) + 1} findings)" if others else ""
        yield f"  {first.label}, strength {first.strength:+.2f}{count_text}: {first.reason}"


def _format_other_records(explanation: Explanation) -> Iterator[str]:
    counted_nodes = explanation.get_counted_nodes()
    unused_records = [
        record
        for record in explanation.records
        if record.node not in counted_nodes
        and record.entity != "Variant"
        and not record.is_colocalization
    ]
    for entity, group in groupby(unused_records, lambda record: record.entity):
        records = sorted(group, key=lambda record: -record.get_sort_value())
        if entity == "Consequence":
            term_counts = Counter(
                (record.values.get("gene", "no gene"), record.values["term"]) for record in records
            )
            yield from (
                f"  Consequence {gene} {term} (x{count})"
                for (gene, term), count in sorted(term_counts.items())
            )
            continue
        yield from (f"  {_format_record(record)}" for record in records[:_MAX_RECORDS_PER_ENTITY])
        if len(records) > _MAX_RECORDS_PER_ENTITY:
            omitted_count = len(records) - _MAX_RECORDS_PER_ENTITY
            yield f"  and {omitted_count} more of {entity}; --format json lists all"


def _format_lookups(explanation: Explanation) -> Iterator[str]:
    sources_by_outcome: dict[tuple[str, str | None], set[str]] = {}
    for lookup in explanation.lookups:
        sources_by_outcome.setdefault((lookup.outcome, lookup.reason), set()).add(lookup.source)
    answered_sources = sources_by_outcome.get(("answered", None), set())
    for (outcome, reason), sources in sorted(sources_by_outcome.items(), key=str):
        if names := sorted(sources - answered_sources if outcome == "nothing_there" else sources):
            yield f"  {outcome.replace('_', ' ')}: {', '.join(names)}" + (
                f" ({reason})" if reason else ""
            )
