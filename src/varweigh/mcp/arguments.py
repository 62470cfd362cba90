"""The arguments of the tools: the service's requests, with paths and smaller limits."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from varweigh.rules.loader import MAX_TEXT
from varweigh.schema.options import OptionsModel
from varweigh.service.models import Name, QueryRequest, RankRequest, ScoringRequest, Text
from varweigh.service.run_tables import TableName

RowCount = Annotated[int, Field(ge=1, le=100)]


class RunArguments(OptionsModel):
    run_id: Name
    """From the reply of `rank` or `apply_rules`."""


class ScoringArguments(ScoringRequest):
    rules_file: Path | None = None
    """The path of a rule file, instead of `rules` or `rules_text`."""
    top: RowCount = 10
    """The maximum number of rows of each table in the reply."""


class RankArguments(RankRequest, ScoringArguments):
    file: Path | None = None
    """The path of a VCF, summary statistics, credible sets or a list of variants."""
    ped: Path | None = None
    """The path of the PED file of the VCF's samples."""
    phenopacket: Path | None = None
    """The path of a GA4GH phenopacket or family."""
    panel: Path | None = None
    """The path of a gene panel."""
    consent: SkipJsonSchema[bool] = False

    @field_validator("consent")
    @classmethod
    def _reject_consent(cls, consent: bool) -> bool:
        if consent:
            raise ValueError("only the user can consent, by starting the server with --consent")
        return consent


class ApplyRulesArguments(ScoringArguments, RunArguments):
    pass


class RowsArguments(RunArguments):
    table: TableName = "alleles"
    locus: int | None = Field(None, ge=1, le=10**6)
    """Only the rows of this locus."""
    where: Text = ""
    """A condition, such as `frequency < 0.01`. A scored allele passes if its value is unknown."""
    offset: int = Field(0, ge=0, le=10**9)
    """The number of matching rows to skip."""
    top: RowCount = 20
    """The maximum number of rows."""


class ExplainArguments(RunArguments):
    name: Text
    """An rsID, an allele or a gene symbol of the run."""
    include_records: bool = False
    """Also list the records that no rule used, and each lookup."""


class QueryArguments(QueryRequest):
    top: RowCount = 20
    """The maximum number of answers."""


class PhenotypesArguments(OptionsModel):
    text: Name
    """Words of a phenotype's name or synonym, or part of its id."""


class CheckRulesArguments(OptionsModel):
    rules_text: str | None = Field(None, max_length=MAX_TEXT)
    """The text of a rule set, which may extend a built-in one."""
    rules_file: Path | None = None
    """The path of a rule file, instead of `rules_text`."""
    run_id: Name | None = None
    """A run. `notes` then says why a new or changed rule cannot fire on its evidence."""
