"""Build the `Explanation` of a ranked row from its scored evidence graph."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from varweigh.errors import UsageError
from varweigh.formats.inputs import read_inputs
from varweigh.mediator.ranking.ranked_table import RankedTable
from varweigh.mediator.ranking.ranker import ScoredGraph
from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.results.explanation import Evidence, ExplainedFinding, Explanation, Premise
from varweigh.mediator.study.gene_ranking import MAX_LISTED_ALLELES
from varweigh.schema.entities import Record
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.frames import serialize_lookups
from varweigh.schema.identifiers import format_allele_id, parse_allele_id
from varweigh.schema.provenance import Lookup
from varweigh.schema.results import RankedRow

_PROVENANCE_FIELDS = (*Record.model_fields, "join", "origins")
_IS_FILTERED = pl.col("status") == "filtered"
_PARSED_VARIANT_SCHEMA = pl.Schema(
    {"id": pl.String, "rsid": pl.String, "kind": pl.String, "chrom": pl.String, "pos": pl.Int64}
)


@dataclass(frozen=True)
class Explainer:
    table: RankedTable
    entries: SortedEntries
    method: str
    get_evidence: Callable[[str], ScoredGraph]
    """Returns the scored graph that contains an allele id."""

    def explain_variant(self, variant: str) -> list[Explanation]:
        """Explain each row that `variant` matches, or return one `not_found` explanation."""
        rows = self.table.filter(self.build_variant_filter(variant)).collect()
        if rows.is_empty():
            # A gene has no row in the gene table if each of its alleles is filtered.
            is_gene = pl.col("gene").str.to_lowercase() == variant.strip().lower()
            rows = self.table.filter(is_gene & _IS_FILTERED).head(MAX_LISTED_ALLELES).collect()
        if rows.is_empty():
            row = RankedRow(input=variant, status="not_found", reason=self._format_missing_reason())
            return [Explanation(row=row, method=self.method)]
        return [self._explain_row(RankedRow(**row)) for row in rows.iter_rows(named=True)]

    def build_variant_filter(self, variant: str) -> pl.Expr:
        """Build a row filter that matches `variant` as input text, rsID, allele or position."""
        parsed = _parse_variant(variant)
        has_text = pl.col("input").str.to_lowercase() == variant.strip().lower()
        has_rsid = pl.col("rsid").is_in(parsed["rsid"].drop_nulls().implode())
        inputs = self.entries.filter(~pl.col("is_proxy") & (has_text | has_rsid))
        text_matches = inputs.filter(has_text)
        allele_ids = pl.concat([inputs["variant"], parsed["id"]])
        is_match = pl.col("variant").is_in(allele_ids.drop_nulls().implode()) | has_rsid
        allele_fields = parse_allele_id(pl.col("variant"))
        for chrom, pos in parsed.filter(kind="position").select("chrom", "pos").rows():
            is_match |= (allele_fields[0] == chrom) & (allele_fields[1] == pos)
        has_same_input = pl.col("input").is_in(text_matches["input"].implode())
        return is_match | (pl.col("variant").is_null() & has_same_input)

    def _format_missing_reason(self) -> str:
        summary_rows = self.entries.filter(has_flag(Flag.SKIPPED_ROWS))
        unresolved_rows = self.table.filter(pl.col("variant").is_null() & _IS_FILTERED)
        hints = "".join(
            f" It may be among the {summary}, too weak to clump."
            for summary in summary_rows["input"]
        )
        if excluded_count := unresolved_rows.height - summary_rows.height:
            return (
                f"No input that was looked up led to it. --clump set {excluded_count:,} aside "
                f"before that: ask for one as the input spells it.{hints}"
            )
        return f"No input led to it.{hints}"

    def _explain_row(self, row: RankedRow) -> Explanation:
        if row.variant is None or row.score is None:
            return Explanation(row=row, method=self.method)
        scored = self.get_evidence(row.variant)
        is_variant = pl.col("variant") == row.variant
        findings = _explain_findings(scored, is_variant)
        records = _select_records(
            scored, is_variant | (pl.col("id") == row.variant), ("variant", "id")
        )
        genes = {record.values.get("gene") for record in records} - {None}
        is_subject = pl.col("subject").is_in([row.variant, *genes])
        return Explanation(
            row=row,
            method=self.method,
            claim=scored.derivations[0].scheme.claim,
            terms=_select_terms(scored, is_variant),
            findings=findings,
            conflicts=_find_conflicts(findings),
            undecided=_format_undecided_rules(scored, is_subject),
            records=records,
            lookups=[
                Lookup(**lookup)
                for lookup in serialize_lookups(scored.graph.lookups.filter(is_subject)).to_dicts()
            ],
        )


def _parse_variant(variant: str) -> pl.DataFrame:
    """Parse `variant` into input rows with an allele `id`. Invalid text gives no rows."""
    try:
        return read_inputs([variant], allow_files=False)[0].rows.with_columns(id=format_allele_id())
    except UsageError:
        return pl.DataFrame(schema=_PARSED_VARIANT_SCHEMA)


def _explain_findings(scored: ScoredGraph, is_variant: pl.Expr) -> list[ExplainedFinding]:
    """Return an allele's findings with their proofs: counted first, then by absolute points."""
    ledger = scored.score_result.ledger.filter(is_variant).sort(
        ~pl.col("counted"),
        -pl.col("points").abs(),
        -pl.col("strength").abs(),
        "rule",
        maintain_order=True,
    )
    proof_builder = _ProofBuilder(scored, ledger)
    rationales = {
        weight.rule: weight.because
        for derivation in scored.derivations
        for weight in derivation.scheme.weighings
    }
    return [
        ExplainedFinding(
            **finding | {"premises": proof_builder.build_premises(finding["premises"])},
            because=rationales.get(finding["rule"]),
        )
        for finding in ledger.iter_rows(named=True)
    ]


def _select_terms(scored: ScoredGraph, is_variant: pl.Expr) -> dict[str, float]:
    terms = scored.score_result.terms
    rows = [] if terms is None else terms.filter(is_variant).drop("variant").to_dicts()
    return {name: value for name, value in rows[0].items() if value is not None} if rows else {}


def _format_undecided_rules(scored: ScoredGraph, is_subject: pl.Expr) -> list[str]:
    undecided = pl.concat(derivation.undecided for derivation in scored.derivations)
    return [
        f"{row['rule']}: it is not known whether there is any {row['entity']}"
        for row in undecided.filter(is_subject).unique().sort(pl.all()).to_dicts()
    ]


def _select_records(
    scored: ScoredGraph, condition: pl.Expr, fields: Iterable[str]
) -> list[Evidence]:
    """Return the records that satisfy `condition`, treating absent `fields` as null."""
    records = []
    for entity, frame in scored.graph.records.items():
        null_columns = [
            pl.lit(None, pl.String).alias(name) for name in fields if name not in frame.columns
        ]
        for row in frame.with_columns(null_columns).filter(condition).iter_rows(named=True):
            values = {name: value for name, value in row.items() if value is not None}
            provenance = {name: values.pop(name) for name in _PROVENANCE_FIELDS if name in values}
            node = provenance.pop("node")
            records.append(Evidence(node=node, entity=entity, values=values, provenance=provenance))
    return records


class _ProofBuilder:
    """Expands node ids into proof trees, using the best proof of each fact."""

    def __init__(self, scored: ScoredGraph, ledger: pl.DataFrame) -> None:
        self._facts = scored.facts.filter("best")
        is_used = pl.col("node").is_in(ledger["records"].explode().drop_nulls().implode())
        self._premises_by_node = {
            record.node: Premise(record=record) for record in _select_records(scored, is_used, ())
        }

    def build_premises(self, nodes: Iterable[int]) -> list[Premise]:
        return [self._build_premise(node) for node in nodes]

    def _build_premise(self, node: int) -> Premise:
        if node not in self._premises_by_node:
            fact = self._facts.row(by_predicate=pl.col("node") == node, named=True)
            self._premises_by_node[node] = Premise(
                fact=fact["statement"],
                rule=fact["rule"],
                premises=self.build_premises(fact["premises"]),
            )
        return self._premises_by_node[node]


def _find_conflicts(findings: list[ExplainedFinding]) -> list[str]:
    """Describe each line of evidence that has findings of strength both <= -1 and >= 1."""
    conflicts = []
    for line in dict.fromkeys(finding.line for finding in findings):
        line_findings = [finding for finding in findings if finding.line == line]
        line_findings.sort(key=lambda finding: finding.strength)
        lowest, highest = line_findings[0], line_findings[-1]
        if lowest.strength <= -1 and highest.strength >= 1:
            conflicts.append(f"{line}: {highest.label} is for, and {lowest.label} against")
    return conflicts
