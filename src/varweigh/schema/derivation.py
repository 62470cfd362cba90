"""Facts and findings derived from a graph: the rule engine's output and the scorer's input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

from varweigh.schema.text_columns import decode_text
from varweigh.schema.validation import StrictModel

CurvePoint = tuple[float, float]


class EvidenceLine(StrictModel):
    """A line of evidence. `counts` selects how its findings are aggregated."""

    name: str
    counts: Literal["best", "blend", "studies"]
    studies: int | None = None
    includes: tuple[str, ...] = ()
    """Names of the lines whose evidence this line's classifications already incorporate."""


class RuleWeight(StrictModel):
    """The points that one rule assigns to its findings."""

    rule: str
    line: str
    points: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    """(value, points) pairs for interpolation, used if `points` is None."""
    share: float = 1.0
    """The rule's relative weight in a blend."""
    replaces: tuple[str, ...] = ()
    """Rules whose findings are excluded for any allele on which this rule fires."""
    label: str | None = None
    because: str | None = None


class ScoringScheme(StrictModel):
    """The scoring parameters of a rule set."""

    name: str
    claim: str | None = None
    prior: float | None = None
    """Prior probability that converts a score to a probability. Set only by calibration."""
    lines: tuple[EvidenceLine, ...] = ()
    weighings: tuple[RuleWeight, ...] = ()


class Fact(StrictModel):
    """One firing of an asserting rule. Firings that assert the same fact share a node."""

    node: int
    """Node numbers continue after those of the graph's records."""
    relation: str
    subject: str
    """The id of the allele or gene that the fact describes."""
    statement: str
    """Display form, such as nonsynonymous(gene = SCARF2)."""
    rule: str
    premises: list[int]
    """Nodes of records and of other facts."""
    reliability: float
    best: bool
    """Whether this is the fact's most reliable proof. Chains of best proofs end at records."""


class Finding(StrictModel):
    """One firing of a scoring rule."""

    variant: str
    rule: str
    line: str
    strength: float
    """Signed points, before reliability and relevance."""
    value: float | None = None
    """The input value of the rule's curve."""
    reliability: float
    """The probability that every supporting record is correct and joined to the allele."""
    premises: list[int]
    records: list[int]
    """Nodes of the distinct supporting records, through the best proof of each fact."""


@dataclass(frozen=True)
class Derivation:
    scheme: ScoringScheme
    facts: pl.DataFrame
    """Rows of `Fact`."""
    encoded_findings: pl.DataFrame
    """Rows of `Finding`, whose text may be encoded (see `text_columns`)."""
    undecided: pl.DataFrame
    """Columns `subject rule entity`: firings blocked by an inconclusive lookup of `entity`."""
    relations: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Each relation's distinct facts: `node subject reliability` and one column per argument."""

    @cached_property
    def findings(self) -> pl.DataFrame:
        return decode_text(self.encoded_findings)
