"""Likelihood ratios of reports, for single sources and for dependent pairs of sources."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from varweigh.errors import ConfigError
from varweigh.schema.validation import StrictModel

Claim = Literal["physical", "genetic", "functional", "regulatory", "shared_pathway"]
"""The relation asserted between two genes. Evidence is never combined across claims."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_TOLERANCE = 1e-9


class _Calibrated(StrictModel):
    claim: Claim = "physical"
    tissue: str | None = None
    """Where it was calibrated, if it may not hold elsewhere."""


class Ratio(_Calibrated):
    """P(report | claim true) / P(report | claim false), for one evidence unit from a source."""

    source: str
    value: Positive


class Rates(StrictModel):
    """Probabilities that two sources report a claim, conditional on its truth value."""

    both: float
    first: float
    second: float

    @property
    def cells(self) -> tuple[float, float, float, float]:
        """Probabilities of: both report, only the first, only the second, neither."""
        first, second = self.first - self.both, self.second - self.both
        return self.both, first, second, 1 - self.both - first - second

    @property
    def is_independent(self) -> bool:
        return abs(self.both - self.first * self.second) < _TOLERANCE


class Joint(_Calibrated):
    """The joint distribution of two dependent sources, whose reports share one ratio."""

    sources: tuple[str, str]
    if_true: Rates
    if_false: Rates

    @model_validator(mode="after")
    def _validate_coherence(self) -> Self:
        table_name = f"The joint table of {' and '.join(self.sources)}"
        if self.sources[0] == self.sources[1]:
            raise ConfigError(f"{table_name} needs two different sources.")
        outcomes = ("both report", "only the first reports", "only the second reports", "none does")
        for state, rates in (("if_true", self.if_true), ("if_false", self.if_false)):
            for outcome, cell in zip(outcomes, rates.cells, strict=True):
                if not cell >= -_TOLERANCE:
                    raise ConfigError(
                        f"{table_name} is not coherent: {state} gives a probability of "
                        f"{cell:.4g} that {outcome}. 'both' must lie between first + second - 1 "
                        "and the smaller of the two."
                    )
            if rates.both <= 0:
                raise ConfigError(
                    f"{table_name} would give certainty: {state}.both must be above 0."
                )
        return self

    @property
    def ratio(self) -> float:
        """The likelihood ratio when both sources report the claim."""
        return self.if_true.both / self.if_false.both

    @property
    def marginals(self) -> tuple[float, float]:
        return self.if_true.first / self.if_false.first, self.if_true.second / self.if_false.second

    @property
    def is_independent(self) -> bool:
        """Independence under both truth values; then `ratio` is the product of `marginals`."""
        return self.if_true.is_independent and self.if_false.is_independent


class Calibration(StrictModel):
    default_ratio: Positive = 3.0
    """Ratio of a unit with no calibrated source. Not fitted; the audit reports its use."""
    ratio: tuple[Ratio, ...] = ()
    joint: tuple[Joint, ...] = ()

    @model_validator(mode="after")
    def _validate_uniqueness(self) -> Self:
        pairs = self.list_calibrated_pairs()
        for source, claim in pairs:
            if pairs.count((source, claim)) > 1:
                raise ConfigError(
                    f"'{source}' has more than one ratio or joint table for the claim '{claim}'. "
                    "Keep one: a joint table holds its sources' own ratios too."
                )
        return self

    def list_calibrated_pairs(self) -> list[tuple[str, Claim]]:
        paired = [(source, joint.claim) for joint in self.joint for source in joint.sources]
        return [(ratio.source, ratio.claim) for ratio in self.ratio] + paired
