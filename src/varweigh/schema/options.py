"""The options that a user sets: source access, scoring and candidate selection.

The command line and the HTTP API both build these models. An option that is unset or None keeps
its default, or its value in a saved run; `RankingOptions` records the resolved values.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from varweigh.schema.entities import Assembly
from varweigh.schema.results import FinemapMethod, Method, RowUnit, Sex
from varweigh.schema.validation import StrictModel

Fraction = Annotated[float, Field(gt=0, le=1)]


class OptionsModel(StrictModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    def to_keywords(self) -> dict[str, Any]:
        """Return the options that were set, as keyword arguments of the Python API."""
        return self.model_dump(exclude_unset=True, exclude_none=True)


class SourceSelectionOptions(OptionsModel):
    """The source access options that a client of a server may set."""

    assembly: Assembly | None = None
    """The assembly of the input's positions."""
    without: list[str] = Field([])
    """Sources to exclude, along with their records in other sources."""


class SourceAccessOptions(SourceSelectionOptions):
    """Which sources may be queried, and how."""

    offline: bool = False
    """Use only files and cached responses."""
    refresh: bool = False
    """Ignore cached responses."""
    local: bool = False
    """Exclude every web service."""
    commercial: bool = False
    """Exclude data whose licence forbids commercial use."""
    consent: bool = False
    """Allow the variants of a VCF or table that may be personal data to go to web services."""


class MediatorOptions(SourceAccessOptions):
    """The parameters of `Mediator`: source access, and the configuration that lists the sources."""

    config: Path | None = None
    example: bool = False
    personal: bool = False
    """Treat every input as personal data, which no web service receives without consent."""


class ScoringOptions(OptionsModel):
    """How evidence is scored. When a run is rescored, omitted options keep their values."""

    method: Method | None = None
    """The scoring method. The default is `evidence`."""
    formula: int | None = Field(None, ge=1, le=5)
    """How `combined` joins its two scores."""
    rules: str | None = None
    """The name of a rule set."""
    tissue: str | None = None
    """Weight evidence by its match to this tissue. Likewise `species`, `condition` and `assay`."""
    species: str | None = None
    condition: str | None = None
    assay: str | None = None
    hard: bool | None = None
    """Exclude evidence from other contexts instead of down-weighting it."""
    sort: str | None = None
    """The column to rank by. The default is `functional_posterior` with signals, else `score`."""
    by: RowUnit | None = None
    """Whether the table formats have one row for each allele (the default) or for each gene."""
    where: list[str] | None = None
    """Conditions that rows must satisfy, such as `frequency < 0.01`."""


class LocalScoringOptions(ScoringOptions):
    """Adds the scoring options that a server does not expose. `rules` may also be a path."""

    engine: Literal["polars", "durable"] | None = None
    gene_rules: str | None = None
    """The name or path of the rule set that ranks each signal's genes. The default is `genes`."""
    profile: Path | None = None
    """A TOML file of context synonyms and factors."""
    top: int | None = Field(None, ge=1)


class ProxyOptions(OptionsModel):
    """The candidate selection options that apply to any input."""

    population: str = "EUR"
    """The population for LD."""
    ld: Fraction | None = None
    """The minimum r² of the LD proxies to add."""


class CandidateOptions(ProxyOptions):
    """Which alleles are ranked: LD proxies, and the clumping of summary statistics."""

    clump: bool = False
    """Find the loci in summary statistics, and rank within each."""
    finemap: FinemapMethod | None = None
    """Compute the posteriors by this method, even if the input has some. Implies `clump`."""
    sample_size: int | None = Field(None, gt=2)
    """The study's sample size, for `susie`. The default is the median of the input's column."""
    clump_p1: Fraction | None = None
    """The maximum p-value of a lead. The default is 5e-8."""
    clump_p2: Fraction | None = None
    """The maximum p-value of a clump member. The default is 0.01."""
    clump_r2: Fraction | None = None
    """The minimum r² of a clump member with its lead. The default is 0.1."""
    clump_kb: int | None = Field(None, gt=0)
    """The maximum distance of a clump member from its lead, in kilobases. The default is 500."""
    proband: str | None = None
    """The VCF sample of the patient. The default is the pedigree's affected child."""
    sex: Sex | None = None
    """The proband's sex, if no pedigree gives it. The default is inferred from the X calls."""
    hpo: list[str] | None = Field(None, max_length=500)
    """The patient's phenotypes, as HPO ids or exact names."""
    keep_filtered: bool = False
    """Also rank the VCF alleles that failed FILTER or have no carrier."""


class LocalCandidateOptions(CandidateOptions):
    """Adds the candidate selection options that name a file, which a server does not expose."""

    ped: Path | None = None
    """The PED file of the VCF's samples."""
    phenopacket: Path | None = None
    """A GA4GH phenopacket or family, for the phenotypes and the pedigree."""
    panel: Path | None = None
    """A file that lists the only genes to rank."""
    candidate_rules: str | None = None
    """The rule file that scores candidates."""
