"""The base classes of the entities, and the value types that several share."""

from typing import ClassVar, Literal, get_args

from pydantic import BaseModel, ConfigDict

from varweigh.schema.validation import StrictModel

Assembly = Literal["GRCh37", "GRCh38"]
Match = Literal["allele", "rsid", "position", "interval"]
InheritanceModel = Literal[
    "de_novo",
    "autosomal_dominant",
    "autosomal_recessive",
    "compound_het",
    "x_recessive",
    "x_dominant",
    "y_linked",
    "mitochondrial",
]
INHERITANCE_MODELS: tuple[str, ...] = get_args(InheritanceModel)
DiseaseMode = Literal[
    "autosomal_dominant",
    "autosomal_recessive",
    "x_linked",
    "x_recessive",
    "x_dominant",
    "y_linked",
    "mitochondrial",
]
Validity = Literal["definitive", "strong", "moderate", "limited", "disputed", "refuted"]
Zygosity = Literal["reference", "heterozygous", "homozygous", "hemizygous", "unknown"]
Significance = Literal[
    "pathogenic",
    "likely_pathogenic",
    "uncertain",
    "conflicting",
    "likely_benign",
    "benign",
    "risk_factor",
    "drug_response",
    "other",
]


class Record(StrictModel):
    """One assertion with its provenance. The mediator supplies provenance that a source omits."""

    identity: ClassVar[tuple[str, ...]]
    """Records that are equal in these fields are duplicates, and merge into one node."""
    prior: ClassVar[float] = 0.8
    """Default Ps: from Table 2 of the SNPit paper, or an assumed 0.8."""

    node: int = 0
    """The record's number in its result graph. The query is node 0."""
    source: str = ""
    """The reporter with the highest belief."""
    reporters: str = ""
    """Every source that reported it, sorted and joined by commas."""
    belief: float = 1.0
    """P = Ps * Pr."""
    confidence: float = 1.0
    """Pr: the record's quality according to its source, such as dbSNP's validation status."""
    upstream: str | None = None
    """The originating database, if the source only redistributes the record: 'clinvar'."""
    accession: str | None = None
    """The record's identifier in the originating database."""
    release: str | None = None
    retrieved: str | None = None
    """Time of the service's response or of the file's last modification (ISO 8601, UTC)."""
    licence: str | None = None
    commercial: bool = True
    """False where the licence forbids commercial use."""


class IdentifiedEntity(Record):
    """An entity that observations reference by `id`."""

    identity = ("id",)
    id: str


class Observation(Record):
    """A source's assertion about a variant or a gene."""

    subject: ClassVar[Literal["variant", "gene"]]
    """The field that holds the id of the observed variant or gene."""
    statement: ClassVar[tuple[str, ...]] = ()
    """Records that are equal in these fields are fully dependent, and count as one path."""

    join: float = 1.0
    """Q = Qs * Qr: the belief in the join from its subject."""
    origins: list[str] | None = None
    """Primary evidence: 'pmid:19158676', 'study:GCST000854', 'cohort:GTEx', 'submitter:OMIM'."""


class VariantObservation(Observation):
    subject = "variant"
    variant: str
    match: Match = "allele"
    """The specificity with which the source's key matches the allele."""


class GeneObservation(Observation):
    subject = "gene"
    gene: str


class ExperimentalContext(BaseModel):
    """The conditions of an experiment. None means that the source does not report the field."""

    model_config = ConfigDict(defer_build=True)

    tissue: str | None = None
    species: str | None = None
    condition: str | None = None
    assay: str | None = None
