"""Ranking options, run metadata and the row models of a result."""

from typing import Literal

from pydantic import Field

from varweigh.schema.derivation import Finding
from varweigh.schema.entities import Assembly
from varweigh.schema.validation import StrictModel

Method = Literal["evidence", "logical", "probabilistic", "combined"]
FinemapMethod = Literal["abf", "susie"]
PosteriorMethod = Literal["supplied", "abf", "susie", "r2_approximation", "uniform"]
Sex = Literal["male", "female"]
RowUnit = Literal["allele", "gene"]
Status = Literal["ranked", "partial", "filtered", "not_found", "refused"]


class RankingOptions(StrictModel):
    """All options that affect a ranking. Rule sets and profiles are stored as text."""

    method: Method = "evidence"
    formula: int = Field(2, ge=1, le=5)
    """Which of the SNPit paper's five formulas `combined` applies to its two scores."""
    rules_name: str | None = None
    rules_text: str | None = None
    """The rules of `evidence`, or the decision tree of `logical` and `combined`."""
    beliefs_text: str | None = None
    """The rules that give the terms of `probabilistic` and `combined`."""
    gene_rules_text: str | None = None
    """The rules that rank the genes of each signal."""
    engine: Literal["polars", "durable"] = "polars"
    tissue: str | None = None
    species: str | None = None
    condition: str | None = None
    assay: str | None = None
    profile_text: str | None = None
    hard: bool = False
    """Exclude findings from a different context instead of reducing their weight."""
    ld: float | None = Field(None, gt=0, le=1)
    population: str = "EUR"
    clump: bool = False
    clump_p1: float = Field(5e-8, gt=0, le=1)
    clump_p2: float = Field(0.01, gt=0, le=1)
    clump_r2: float = Field(0.1, gt=0, le=1)
    clump_kb: int = Field(500, gt=0)
    ped_text: str | None = None
    """The content of the PED file."""
    proband: str | None = None
    subject: str | None = None
    """The phenopacket's subject: the default of `proband`, if the VCF has such a sample."""
    sex: Sex | None = None
    hpo: list[str] | None = None
    """The patient's phenotypes, as HPO ids or names."""
    panel_genes: list[str] | None = None
    candidate_rules_text: str | None = None
    """The rules that score candidates, with a pedigree or phenotypes."""
    keep_filtered: bool = False
    """Also rank the VCF alleles that failed FILTER or have no carrier."""
    finemap: FinemapMethod | None = None
    sample_size: int | None = Field(None, gt=2)
    sort: str | None = None
    """None sorts by `functional_posterior` if there are signals, and otherwise by `score`."""
    by: RowUnit = "allele"
    """Which table the table formats write."""
    where: list[str] = Field([])
    top: int | None = Field(None, ge=1)


class RunMetadata(StrictModel):
    """The provenance of a result."""

    varweigh: str
    assembly: Assembly
    configuration: str
    """The configuration as JSON, with credentials removed from URLs."""
    entities: list[str] = Field([])
    """The entities requested from the sources."""
    notices: list[str] = Field([])
    """Notes on how the inputs were parsed."""
    warnings: list[str] = Field([])


class _StudyFields(StrictModel):
    neg_log_p: float | None = None
    beta: float | None = None
    """Per ALT allele. None if an ambiguous strand leaves the sign unknown."""
    se: float | None = None
    z: float | None = None
    """Per ALT allele, from a study that gives no beta."""
    study_frequency: float | None = None
    """The ALT allele frequency in the input study."""
    posterior: float | None = None
    locus: int | None = None
    lead: str | None = None
    """The lead allele of its clump, or the allele for which it is a proxy."""
    r2: float | None = None
    credible_set: str | None = None
    """The supplied set's name, or `locus` for a member of its signal's 95% set."""
    posterior_method: PosteriorMethod | None = None
    """The origin of `posterior`. None outside a signal."""
    filter: str | None = None
    """The FILTER of the input's VCF record."""


class InputRecord(_StudyFields):
    """One input and one allele that it resolved to, or the reason that resolution failed."""

    input: str
    file: str | None = None
    line: int | None = None
    alt: str | None = None
    """The ALT allele as written in the input, before normalisation."""
    variant: str | None = None
    rsid: str | None = None
    status: Status = "ranked"
    reason: str | None = None
    sample_size: float | None = None
    is_proxy: bool = False
    flags: int | None = None
    """A bit set of `varweigh.schema.flags.Flag`."""
    unresolved_chrom: str | None = None
    unresolved_pos: int | None = None
    """The input's 1-based position, if it gave no allele. A Manhattan plot draws such rows."""


class _RankingFields(StrictModel):
    rank: int | None = None
    """1-based. Where the rows are grouped by signal, the rank within the locus."""
    input: str
    variant: str | None = None
    rsid: str | None = None
    gene: str | None = None
    consequence: str | None = None
    """The Sequence Ontology term that was scored."""
    score: float | None = None
    status: Status
    reason: str | None = None
    evidence: str | None = None
    """The findings that contribute most to the score."""
    transcript: str | None = None
    protein_change: str | None = None
    frequency: float | None = None
    """The ALT allele frequency across all populations of the largest study."""
    candidate_genes: str | None = None
    probability: float | None = None
    """Set only if the rule set is calibrated and has a prior."""
    genotype: str | None = None
    """The proband's call for this allele: 0/1, 1/1, or 1 if it is haploid."""
    inheritance: list[str] | None = None
    """The inheritance models that the family's calls fit."""
    inheritance_possible: list[str] | None = None
    """The inheritance models that the calls can neither confirm nor exclude."""
    partners: list[str] | None = None
    """The alleles with which it may be compound heterozygous, best first."""


class RankedRow(_StudyFields, _RankingFields):
    """One row of the ranked table."""

    functional_posterior: float | None = None
    """`posterior` weighted by the odds that `score` gives, and rescaled within the signal."""

    candidate_score: float | None = None
    """The score of the allele's best candidate, with a pedigree or phenotypes."""
    disease: str | None = None
    """The name of that candidate's disease."""

    hgvs_c: str | None = None
    """The HGVS description on `transcript`: c.172C>T."""
    exon: str | None = None
    """The exon's number in `transcript`, and the exon count: 2/14."""
    intron: str | None = None
    max_frequency: float | None = None
    """The lower 95% bound of the ALT allele frequency in the highest continental population."""
    max_frequency_population: str | None = None
    frequency_filter: str | None = None
    """The FILTER that the source of `frequency` reports, if the site failed."""


class ScoredFinding(Finding):
    """A finding with its contribution to the score."""

    label: str | None = None
    relevance: float = 1.0
    worth: float | None = None
    """The points that it would contribute as the only finding."""
    points: float
    counted: bool
    reason: str | None = None
