"""The records that derive from the input's association statistics."""

from typing import ClassVar, Literal

from varweigh.schema.entities.base import (
    ExperimentalContext,
    VariantObservation,
)


class StudyStatistic(VariantObservation):
    """The input's own statistics for an allele. It comes from no source, and is sent to none."""

    identity = ("variant",)
    prior = 1.0
    p_value: float | None = None
    neg_log_p: float | None = None
    beta: float | None = None
    se: float | None = None
    z: float | None = None
    direction: int | None = None
    """+1 if ALT raises the trait or the risk, and -1 if it lowers it."""
    frequency: float | None = None
    posterior: float | None = None
    """Only if the input supplies it."""


class Proximity(VariantObservation):
    """A gene within `reach` of an allele of a signal. Only gene rules see it."""

    identity = ("variant", "gene")
    prior = 1.0
    reach: ClassVar[int] = 750_000
    gene: str
    biotype: str | None = None
    distance: int
    """Bases to the gene's span, and 0 within it."""
    tss_distance: int | None = None
    rank: int | None = None
    """The rank of `distance` among protein-coding genes, from 1. None for any other gene."""


class Colocalization(VariantObservation, ExperimentalContext):
    """A test of whether a signal of the input and a QTL share their causal variant.

    `variant` is the allele of the signal that they most probably share.
    """

    identity = ("variant", "locus", "gene", "tissue", "condition", "assay", "study", "method")
    statement = ("variant", "gene", "study", "tissue")
    prior = 1.0
    gene: str
    locus: int
    method: Literal["coloc_abf", "clpp"]
    probability: float
    """The posterior of one shared causal variant: H4, or the CLPP."""
    distinct_probability: float | None = None
    """H3: the posterior of two distinct causal variants."""
    variant_count: int | None = None
    study: str | None = None
    trait_beta: float | None = None
    qtl_beta: float | None = None
    direction: int | None = None
    """+1 if the allele that raises the trait raises the QTL's phenotype, and -1 if it lowers it."""
