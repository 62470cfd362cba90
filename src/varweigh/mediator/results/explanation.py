"""Models of an allele's explanation: its findings, their proofs and the lookups behind them."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from varweigh.formats.outputs import notebook
from varweigh.mediator.study.gene_ranking import GeneExplanation
from varweigh.schema.provenance import Lookup
from varweigh.schema.results import RankedRow


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Evidence(_FrozenModel):
    """A source record, split into its values and its provenance."""

    node: int
    entity: str
    values: dict[str, Any]
    provenance: dict[str, Any]

    @property
    def is_colocalization(self) -> bool:
        """Whether the entity is the built-in `Colocalization`, and not a declared one."""
        is_test = self.values.get("method") in ("coloc_abf", "clpp")
        return (
            self.entity == "Colocalization"
            and is_test
            and {"locus", "gene", "probability"} <= self.values.keys()
        )

    def get_sort_value(self) -> float:
        """Return -log10 p, else r2, else 0: the key that orders the records of one entity."""
        return float(self.values.get("neg_log_p") or self.values.get("r2") or 0)


class Premise(_FrozenModel):
    """A node of a proof tree: either a `record`, or a `fact` with its `rule` and `premises`."""

    record: Evidence | None = None
    fact: str | None = None
    rule: str | None = None
    premises: list[Premise] = []

    def describe_records(self) -> list[str]:
        """Return the entity, sources and values of each record at the leaves of this proof."""
        if not (record := self.record):
            return [text for premise in self.premises for text in premise.describe_records()]
        values = ", ".join(f"{name} = {value}" for name, value in record.values.items())
        return [f"{record.entity} from {record.provenance['reporters']}: {values}"]

    def get_record_nodes(self) -> set[int]:
        """Return the node ids of the records at the leaves of this proof."""
        return (
            {self.record.node}
            if self.record
            else {node for premise in self.premises for node in premise.get_record_nodes()}
        )


class ExplainedFinding(_FrozenModel):
    """A finding: points = strength * reliability * relevance * its share of its line."""

    rule: str
    label: str
    line: str
    strength: float
    reliability: float
    relevance: float
    points: float
    counted: bool
    reason: str | None
    because: str | None
    premises: list[Premise]


class Explanation(_FrozenModel):
    row: RankedRow
    method: str
    claim: str | None = None
    terms: dict[str, float] = {}
    """Ps, Pr, C and L, under the paper's methods."""
    findings: list[ExplainedFinding] = []
    conflicts: list[str] = []
    undecided: list[str] = []
    records: list[Evidence] = []
    """Every source record about the allele, whether or not a rule used it."""
    lookups: list[Lookup] = []
    candidate: GeneExplanation | None = None
    """The allele's best candidate, which decides its rank with a pedigree or phenotypes."""

    def get_counted_findings(self) -> list[ExplainedFinding]:
        return [finding for finding in self.findings if finding.counted]

    def get_counted_nodes(self) -> set[int]:
        """Return the node ids of the records that support a counted finding."""
        return {
            node
            for finding in self.get_counted_findings()
            for premise in finding.premises
            for node in premise.get_record_nodes()
        }

    def group_excluded_findings(self) -> list[list[ExplainedFinding]]:
        """Group the uncounted findings by rule and reason, which merges equivalent transcripts."""
        groups: dict[tuple[str, str | None], list[ExplainedFinding]] = {}
        for finding in self.findings:
            if not finding.counted:
                groups.setdefault((finding.rule, finding.reason), []).append(finding)
        return list(groups.values())

    def _repr_html_(self) -> str:
        row = self.row
        counted = [
            finding.model_dump(include={"points", "label", "rule", "because"})
            | {"records": [text for p in finding.premises for text in p.describe_records()]}
            for finding in self.get_counted_findings()
        ]
        excluded = [
            group[0].model_dump(include={"label", "strength", "reason"})
            for group in self.group_excluded_findings()
        ]
        lookups = dict.fromkeys((item.source, item.outcome, item.reason) for item in self.lookups)
        notes = [row.reason, self.claim, *self.conflicts, *self.undecided]
        return notebook.render_block(
            notebook.render_heading(row.rsid, row.variant or row.input, row.gene, row.consequence),
            notebook.render_table(f"Row, by {self.method}", [row.model_dump() | self.terms]),
            notebook.render_notes(filter(None, notes)),
            notebook.render_table("Counted", counted),
            notebook.render_table("Set aside", excluded),
            self.candidate._repr_html_() if self.candidate else "",
            notebook.render_table(
                "Sources",
                [{"source": s, "outcome": o, "reason": r} for s, o, r in sorted(lookups, key=str)],
            ),
        )
