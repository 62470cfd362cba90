"""The records that derive from the input's calls, pedigree and phenotypes."""

from typing import Literal

from varweigh.schema.entities.base import (
    DiseaseMode,
    GeneObservation,
    InheritanceModel,
    Record,
    Validity,
    VariantObservation,
    Zygosity,
)


class DiseaseMatch(GeneObservation):
    """The consensus of a gene's links to one disease, and its match to the patient."""

    identity = ("gene", "disease", "mode")
    disease: str
    name: str | None = None
    mode: DiseaseMode | None = None
    validity: Validity | None = None
    log_ratio: float | None = None
    """The sum of `PhenotypeMatch.log_ratio`. None if the disease or the patient has no terms."""
    term_count: int | None = None
    """The number of the patient's terms."""
    coverage: float | None = None
    """The share of the information in the disease's terms that the patient's terms match."""


class PhenotypeMatch(Record):
    """The match of one of the patient's terms to a disease. No source gives or receives it."""

    identity = ("disease", "phenotype")
    disease: str
    phenotype: str
    name: str | None = None
    match: Literal["exact", "related", "none"]
    """`exact` if the disease has the term or a descendant; `related` if an ancestor supports it."""
    shared_term: str | None = None
    """The name of the ancestor that the term shares with the disease."""
    log_ratio: float
    """ln of the term's likelihood in this disease over its mean likelihood in all diseases."""


class Candidate(VariantObservation):
    """A gene, a disease, a model and one or two alleles. Only candidate rules read it."""

    identity = ("variant", "second_allele", "disease", "model", "mode")
    prior = 1.0
    gene: str | None = None
    second_allele: str | None = None
    model: InheritanceModel | None = None
    fit: Literal["yes", "possible", "no"] | None = None
    """`no` if every model is excluded, and None if there are no calls."""
    allele_score: float | None = None
    """The allele's score. For a pair, it and the call's fields have the worse of two values."""
    higher_allele_score: float | None = None
    consequence: str | None = None
    milder_effect: bool | None = None
    """Whether the allele's score is for a loss of function in an overlapping gene only."""
    max_frequency: float | None = None
    zygosity: Zygosity | None = None
    """The proband's, as are `depth`, `quality` and `allele_balance`."""
    depth: int | None = None
    quality: float | None = None
    allele_balance: float | None = None
    unaffected_carriers: int | None = None
    """The number of unaffected relatives who are called with the allele."""
    disease: str | None = None
    """None stands for a disease that no source lists. `DiseaseMatch` describes the other fields."""
    mode: DiseaseMode | None = None
    mode_fits: bool | None = None
    """Whether `model` agrees with the disease's `mode`."""
    validity: Validity | None = None
    log_ratio: float | None = None
    term_count: int | None = None
    coverage: float | None = None


class Genotype(VariantObservation):
    """One family member's call, from the input VCF. No source gives or receives it."""

    identity = ("variant", "sample")
    sample: str
    role: Literal["proband", "father", "mother", "sibling", "child", "relative"]
    zygosity: Zygosity
    call: str | None = None
    """GT for this allele, in which any other allele is 0: 0/1, 1/1, 1, ./1 or ./."""
    affected: bool | None = None
    sex: Literal["male", "female"] | None = None
    father: str | None = None
    mother: str | None = None
    depth: int | None = None
    quality: float | None = None
    """GQ."""
    allele_balance: float | None = None
    """The fraction of the reads that have this allele."""
    reliable: bool | None = None
    """Whether depth, quality and allele balance suffice for an inheritance model to fit."""
    phase_set: str | None = None
    haplotype: int | None = None
    """Which copy, 0 or 1, has the allele within `phase_set`."""


class Inheritance(VariantObservation):
    """An inheritance model that the family's calls do not exclude."""

    identity = ("variant", "model")
    model: InheritanceModel
    fit: Literal["yes", "possible"]
    gene: str | None = None
    partners: list[str] | None = None
    """For `compound_het`, the other alleles in `gene`, best first."""
