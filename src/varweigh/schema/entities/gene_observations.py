"""The sources' assertions about genes."""

from typing import Literal

from varweigh.schema.entities.base import (
    DiseaseMode,
    ExperimentalContext,
    GeneObservation,
    Validity,
)


class Expression(GeneObservation, ExperimentalContext):
    identity = ("gene", "tissue", "condition", "tpm")
    prior = 0.85
    tpm: float


class Constraint(GeneObservation):
    identity = ("gene", "metric", "value")
    metric: str
    """loeuf, pli, missense_z, ..."""
    value: float


class Interaction(GeneObservation, ExperimentalContext):
    """One report, from at most one publication, of an interaction between two gene products."""

    identity = ("gene", "partner", "kind", "origins", "assay", "tissue", "species", "condition")
    statement = ("gene", "partner", "kind", "origins")
    partner: str
    kind: Literal["physical", "functional", "genetic", "regulatory"] = "physical"
    score: float | None = None


class PathwayMembership(GeneObservation, ExperimentalContext):
    identity = ("gene", "pathway", "species")
    pathway: str


class GeneDisease(GeneObservation):
    """A curated link from a gene to a disease, under one mode of inheritance."""

    identity = ("gene", "disease", "mode", "validity")
    statement = ("gene", "disease")
    disease: str
    mode: DiseaseMode | None = None
    validity: Validity | None = None


class DiseasePhenotype(GeneObservation):
    """A phenotype of one of the gene's diseases."""

    identity = ("gene", "disease", "phenotype")
    disease: str
    phenotype: str
    frequency: float | None = None
    """The fraction of patients who have it."""
