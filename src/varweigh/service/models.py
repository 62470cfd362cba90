"""Request and response models. No request field is a file path."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from varweigh.formats.inputs.phenopacket import parse_phenopacket
from varweigh.mediator.results.explanation import Explanation
from varweigh.mediator.study.gene_ranking import GeneExplanation
from varweigh.mediator.study.rare_disease.patient_options import merge_phenopacket
from varweigh.mediator.tasks.query import MAX_PATHS
from varweigh.reports.source_outcomes import SourceOutcome
from varweigh.rules.loader import MAX_TEXT
from varweigh.schema.gene_results import GeneRow, LocusRow
from varweigh.schema.options import (
    CandidateOptions,
    ProxyOptions,
    ScoringOptions,
    SourceSelectionOptions,
)
from varweigh.schema.results import RankedRow, Status

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=20_000)]
# FastAPI emits a pydantic warning for a body model whose build is deferred.
_REQUEST_CONFIG = ConfigDict(str_max_length=200, defer_build=False)


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


# The request models repeat a shared option only to bound its size.
class ScoringRequest(ScoringOptions):
    """How evidence is scored. When a run is rescored, omitted options keep their values."""

    model_config = _REQUEST_CONFIG

    rules_text: str | None = Field(None, max_length=MAX_TEXT)
    """The text of a custom rule set, which may extend a built-in one."""
    gene_rules_text: str | None = Field(None, max_length=MAX_TEXT)
    """The text of the rule set that ranks each signal's genes, which may extend `genes`."""
    where: list[Text] | None = Field(None, max_length=20)
    """Conditions that rows must satisfy, such as `frequency < 0.01`."""


class RetrievalRequest(ProxyOptions, SourceSelectionOptions):
    model_config = _REQUEST_CONFIG

    without: list[str] = Field([], max_length=200)
    """Sources to exclude, along with their records in other sources."""


class RankParameters(RetrievalRequest, ScoringRequest, CandidateOptions):
    model_config = _REQUEST_CONFIG

    clump_kb: int | None = Field(None, gt=0, le=10_000)
    """The maximum distance of a clump member from its lead, in kilobases. The default is 500."""
    columns: list[Name] = Field([], max_length=30)
    """Column assignments, such as `effect_allele=A2`."""
    sheet: Name | None = None
    """The worksheet of an Excel upload."""
    ped_text: str | None = Field(None, max_length=MAX_TEXT)
    """The content of the PED file of the VCF's samples."""
    panel_genes: list[str] | None = Field(None, max_length=50_000)
    """Rank only the alleles of these genes."""
    phenopacket_text: str | None = Field(None, max_length=MAX_TEXT)
    """A GA4GH phenopacket or family. Only its subject, phenotypes and pedigree are retained."""
    subject: str | None = Field(None, max_length=MAX_TEXT)
    """The phenopacket's subject: the default of `proband`, if the VCF has such a sample."""
    consent: bool = False
    """Allow the variants of a VCF or table that may be personal data to go to web services."""

    @model_validator(mode="after")
    def _replace_phenopacket(self) -> Self:
        """Requests are stored with their runs, so the diagnosis must not remain in one."""
        if self.phenopacket_text is not None:
            changes = merge_phenopacket(dict(self), parse_phenopacket(self.phenopacket_text))
            vars(self).update(changes, phenopacket_text=None)  # The model is frozen.
            self.model_fields_set.update(changes)
        return self


class RankRequest(RankParameters):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": ["rs874100"], "ld": 0.8}]})

    inputs: list[Text] = Field([])
    """rsIDs, chrom:pos:ref:alt, HGVS, SPDI, regions or genes."""
    text: str | None = Field(None, max_length=10**9)
    """The content of a file: a list, a VCF or summary statistics."""


class ExplainRequest(RetrievalRequest, ScoringRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"variant": "rs874100"}]})

    variant: Text
    """An rsID, an allele or an HGVS name."""


class QueryRequest(RetrievalRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"path": "rs874100 -> *4 -> Gene"}]})

    path: Text
    """START -> STEP -> STEP ..."""
    paths: int = Field(3, ge=1, le=MAX_PATHS)
    """The maximum number of paths for each answer."""
    top: int = Field(1_000, ge=1, le=10_000)
    """The maximum number of answers."""


class RuleCheckRequest(_Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "extends functional"}]})

    text: str = Field(max_length=MAX_TEXT)
    run: Name | None = None
    """A stored run's id. `notes` then says why a new or changed rule cannot fire on it."""


class PageRequest(BaseModel):
    """The filters, sort order and page of a ranked table."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    find: Name = ""
    """Text to search for in the names, genes, consequences and evidence."""
    where: Text = ""
    """A condition, such as `score > 2`."""
    status: Status | Literal[""] = ""
    locus: int | None = Field(None, ge=1, le=10**9)
    """Only the rows of this locus."""
    sort: Name = ""
    """The column to sort by. The default is rank order."""
    descending: bool = False
    page: int = Field(1, ge=1, le=10**6)
    size: int = Field(50, ge=1, le=1_000)


class ResponseModel(_Model):
    xml_tag: ClassVar[str]
    """The root element of the XML form, which is part of the API."""


class RowsResponse(ResponseModel):
    xml_tag = "Rows"

    total: int
    """The number of rows that pass the filters."""
    page: int
    pages: int
    rows: list[RankedRow]


class GenesRequest(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    locus: int | None = Field(None, ge=1, le=10**9)
    """Only the genes of this locus."""
    page: int = Field(1, ge=1, le=10**6)
    size: int = Field(100, ge=1, le=1_000)


class GenesResponse(ResponseModel):
    xml_tag = "Genes"

    total: int
    page: int
    pages: int
    rows: list[GeneRow]


class LociResponse(ResponseModel):
    xml_tag = "Loci"

    rows: list[LocusRow]


class PhenotypeTerm(_Model):
    id: str
    name: str


class PhenotypesResponse(ResponseModel):
    xml_tag = "Phenotypes"

    terms: list[PhenotypeTerm]


class SourceProgress(_Model):
    source: str
    done: int
    total: int
    seconds_left: float


class JobState(ResponseModel):
    xml_tag = "JobState"

    id: str
    state: Literal["waiting", "running", "done", "failed", "cancelled"]
    ahead: int
    """The number of jobs that will start before this one."""
    sources: list[SourceProgress]
    error: str | None
    result: str
    """The URL of the result, available once the state is `done`."""


class ExplainResponse(ResponseModel):
    xml_tag = "Explained"

    explanations: list[Explanation]
    """One explanation for each allele of the variant."""
    genes: list[GeneExplanation] = Field([])
    """Set instead of `explanations` if the name is a ranked gene."""
    warnings: list[str]
    partial: bool


class QueryAnswer(_Model):
    rank: int
    entity: str
    answer: str
    detail: str | None
    reliability: float
    error: float
    exact: bool
    sources: str | None
    paths: list[str]


class QueryResponse(ResponseModel):
    xml_tag = "Answers"

    total: int
    answers: list[QueryAnswer]
    sources: list[SourceOutcome]
    notices: list[str]
    warnings: list[str]
    partial: bool


class SourceRow(_Model):
    source: str
    title: str
    takes: str
    gives: str
    release: str | None
    licence: str | None
    commercial: bool
    remote: bool
    """Whether lookup keys leave the server."""


class SourcesResponse(ResponseModel):
    xml_tag = "Sources"

    sources: list[SourceRow]
    rule_sets: list[str]
    warnings: list[str]

    @property
    def has_remote_source(self) -> bool:
        return any(row.remote for row in self.sources)


class RuleDiagnostic(_Model):
    line: int | None
    message: str


class RuleCheckResponse(ResponseModel):
    xml_tag = "RuleCheck"

    rules: int
    mistakes: list[RuleDiagnostic]
    notes: list[str]
    """Lint warnings, which do not prevent a ranking."""
    idle: list[str]
    """Rules that can never fire with this server's sources."""


class ErrorResponse(ResponseModel):
    xml_tag = "Refusal"

    error: str
