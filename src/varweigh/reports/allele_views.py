"""The view model of an allele, for the pages and the report."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from varweigh.errors import LimitError
from varweigh.mediator.results.explanation import Evidence, ExplainedFinding, Explanation
from varweigh.mediator.results.result import Result
from varweigh.reports.figures.graph import GraphLayout, build_graph_layout
from varweigh.reports.figures.pedigree import PedigreeLayout, build_pedigree_layout
from varweigh.reports.figures.waterfall import Waterfall, build_waterfall

TERM_DEFINITIONS = {
    "Ps": "the prior belief in the allele's record",
    "Pr": "what that record says of its own quality",
    "C": "Pr times the mean of the protein, splice, binding site, conservation and LD terms",
    "L": "the weight of the allele's leaf in the decision tree, divided by 4",
}
_MAX_ALLELES = 50
_HIDDEN_FIELDS = ("variant", "assembly", "chrom", "pos", "ref", "alt")


@dataclass(frozen=True)
class AlleleView:
    explanation: Explanation
    counted_findings: list[ExplainedFinding]
    excluded_findings: list[list[ExplainedFinding]]
    records: dict[str, list[Evidence]]
    waterfall: Waterfall | None
    graph: GraphLayout | None
    unused_records: list[Evidence]
    """The records that are a premise of no finding."""
    lead_name: str | None
    """The rsID or id of the allele's lead, unless it is the lead itself."""
    pedigree: PedigreeLayout | None


def explain_variant(result: Result, name: str) -> list[Explanation]:
    """Explain each allele of `name`. Raise `LimitError` if it matches too many, as a gene may."""
    matches_input = pl.col("input").str.to_lowercase() == name.strip().lower()
    variants = result.entries.filter(matches_input, ~pl.col("is_proxy"))["variant"].unique()
    if len(variants) > _MAX_ALLELES:
        raise LimitError(f"'{name}' matches {len(variants):,} alleles. Specify one of them.")
    return result.explain(name)


def build_allele_views(result: Result, name: str) -> list[AlleleView]:
    return [
        _build_allele_view(result, _add_proxy_names(result, explanation))
        for explanation in explain_variant(result, name)
    ]


def _build_allele_view(result: Result, explanation: Explanation) -> AlleleView:
    row, counted_findings = explanation.row, explanation.get_counted_findings()
    records: dict[str, list[Evidence]] = {}
    for record in sorted(explanation.records, key=lambda r: (r.entity, -r.get_sort_value())):
        if record.entity != "Variant":
            records.setdefault(record.entity, []).append(record)
    used_nodes = {node for finding in explanation.findings for node in _get_nodes(finding)}
    lead = row.lead if row.lead != row.variant else None
    return AlleleView(
        explanation,
        counted_findings,
        explanation.group_excluded_findings(),
        records,
        build_waterfall(explanation) if counted_findings else None,
        build_graph_layout(result.graph, explanation) if row.score is not None else None,
        [record for group in records.values() for record in group if record.node not in used_nodes],
        _get_allele_names(result, [lead])[lead] if lead else None,
        build_pedigree_layout(result, [row.variant]) if row.variant and row.genotype else None,
    )


def _get_nodes(finding: ExplainedFinding) -> set[int]:
    return {node for premise in finding.premises for node in premise.get_record_nodes()}


def _add_proxy_names(result: Result, explanation: Explanation) -> Explanation:
    """Append the proxy's name to the label of each finding that reads a `Linkage` record."""
    linkage = [record for record in explanation.records if record.entity == "Linkage"]
    proxies = {record.node: record.values["proxy"] for record in linkage}
    names = _get_allele_names(result, list(proxies.values())) if proxies else {}
    findings = []
    for finding in explanation.findings:
        labels = sorted(names[proxies[node]] for node in _get_nodes(finding) & proxies.keys())
        label = f"{finding.label} ({', '.join(labels)})" if labels else finding.label
        findings.append(finding.model_copy(update={"label": label}))
    return explanation.model_copy(update={"findings": findings})


def _get_allele_names(result: Result, variants: list[str]) -> dict[str, str]:
    """Map each of `variants` to its rsID, or to itself if it has none."""
    alleles = result.graph["Variant"].filter(pl.col("id").is_in(variants)).drop_nulls("rsid")
    return {variant: variant for variant in variants} | dict(alleles.select("id", "rsid").rows())


def get_display_fields(record: Evidence, page_variant: str | None = None) -> dict[str, Any]:
    """Return the fields of `record` to display, with `variant` only if not `page_variant`."""
    values = record.values
    hidden_fields = {*_HIDDEN_FIELDS} - (
        {"variant"} if values.get("variant") != page_variant else set()
    )
    hidden_fields |= {"match"} if values.get("match") == "allele" else set()
    hidden_fields |= {"neg_log_p"} if values.get("p_value") else {"p_value"}
    return {k: v for k, v in values.items() if k not in hidden_fields and v is not False}
