"""The entities of the mediated schema.

Each model defines its frame's columns, its JSON Schema and its XSD. Positions are
1-based and closed, on the forward strand of the query's assembly. Effects are per ALT allele.
"""

from varweigh.schema.entities.association_study import Colocalization, Proximity, StudyStatistic
from varweigh.schema.entities.base import (
    INHERITANCE_MODELS,
    Assembly,
    DiseaseMode,
    ExperimentalContext,
    GeneObservation,
    IdentifiedEntity,
    InheritanceModel,
    Match,
    Observation,
    Record,
    Significance,
    Validity,
    VariantObservation,
    Zygosity,
)
from varweigh.schema.entities.gene_observations import (
    Constraint,
    DiseasePhenotype,
    Expression,
    GeneDisease,
    Interaction,
    PathwayMembership,
)
from varweigh.schema.entities.identified import (
    Disease,
    Gene,
    Pathway,
    Phenotype,
    Trait,
    Transcript,
    Variant,
)
from varweigh.schema.entities.patient import (
    Candidate,
    DiseaseMatch,
    Genotype,
    Inheritance,
    PhenotypeMatch,
)
from varweigh.schema.entities.variant_observations import (
    Association,
    Citation,
    ClinicalAssertion,
    Consequence,
    Frequency,
    Linkage,
    MotifChange,
    Prediction,
    Qtl,
    RegulatoryFeature,
    Selection,
)

__all__ = [
    "BUILTIN_REFERENCES",
    "CONTEXT_FIELDS",
    "ENTITIES",
    "FAMILY_ENTITIES",
    "GENE_ACCESSIONS",
    "INHERITANCE_MODELS",
    "INPUT_ENTITIES",
    "REFERENCES",
    "Assembly",
    "Association",
    "Candidate",
    "Citation",
    "ClinicalAssertion",
    "Colocalization",
    "Consequence",
    "Constraint",
    "Disease",
    "DiseaseMatch",
    "DiseaseMode",
    "DiseasePhenotype",
    "ExperimentalContext",
    "Expression",
    "Frequency",
    "Gene",
    "GeneDisease",
    "GeneObservation",
    "Genotype",
    "IdentifiedEntity",
    "Inheritance",
    "InheritanceModel",
    "Interaction",
    "Linkage",
    "Match",
    "MotifChange",
    "Observation",
    "Pathway",
    "PathwayMembership",
    "Phenotype",
    "PhenotypeMatch",
    "Prediction",
    "Proximity",
    "Qtl",
    "Record",
    "RegulatoryFeature",
    "Selection",
    "Significance",
    "StudyStatistic",
    "Trait",
    "Transcript",
    "Validity",
    "Variant",
    "VariantObservation",
    "Zygosity",
]

FAMILY_ENTITIES = frozenset({"Genotype", "Inheritance"})
"""The entities that come from the input's calls, and not from a source."""

ENTITIES: dict[str, type[Record]] = {
    model.__name__: model
    for model in (
        *(Variant, Gene, Transcript, Trait, Pathway),
        *(Consequence, Prediction, Frequency, ClinicalAssertion, Association, Qtl),
        *(RegulatoryFeature, MotifChange, Linkage, Selection, Citation),
        *(Expression, Constraint, Interaction, PathwayMembership),
        *(StudyStatistic, Colocalization),
        *(Genotype, Inheritance),
        Proximity,
        *(Disease, Phenotype, GeneDisease, DiseasePhenotype),
        *(DiseaseMatch, PhenotypeMatch, Candidate),
    )
}

INPUT_ENTITIES = frozenset(
    {"Candidate", "DiseaseMatch", "PhenotypeMatch", "StudyStatistic", "Colocalization", "Proximity"}
)
"""The entities that come from the input, and are never requested from a source."""

REFERENCES = {
    "variant": "Variant",
    "proxy": "Variant",
    "gene": "Gene",
    "partner": "Gene",
    "transcript": "Transcript",
    "trait": "Trait",
    "pathway": "Pathway",
}
"""Foreign keys: in any entity, a field with one of these names holds an id of the given entity."""

BUILTIN_REFERENCES = {"disease": "Disease", "phenotype": "Phenotype"}
"""Foreign keys of the built-in entities only: users' entities have plain fields of these names."""

GENE_ACCESSIONS = ("ensembl_id", "entrez_id", "uniprot_id")
"""The fields of a `Gene` that hold alternative identifiers."""

CONTEXT_FIELDS = tuple(ExperimentalContext.model_fields)
