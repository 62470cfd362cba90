"""The operations that the pages, the HTTP API and the MCP server share."""

from typing import Any

from varweigh.errors import ConfigError, InputError
from varweigh.formats.inputs import read_inputs
from varweigh.mediator.core import Mediator
from varweigh.mediator.results.result import Result
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.mediator.study.rare_disease.phenotype_terms import find_ontology_source
from varweigh.mediator.tasks.query import answer_query
from varweigh.reports.locus_windows import fetch_locus_genes
from varweigh.reports.source_outcomes import summarize_sources
from varweigh.rules.path_query import parse_path
from varweigh.schema.inputs import ParsedInput
from varweigh.service import descriptions, uploads
from varweigh.service.jobs import Job, JobScheduler, Submission
from varweigh.service.models import (
    ExplainRequest,
    ExplainResponse,
    PhenotypesResponse,
    PhenotypeTerm,
    QueryAnswer,
    QueryRequest,
    QueryResponse,
    RankRequest,
    RetrievalRequest,
    RuleCheckResponse,
    ScoringRequest,
)
from varweigh.service.phenotype_search import search_terms
from varweigh.service.rescoring import rescore_run
from varweigh.service.rule_checks import check_rule_text
from varweigh.service.rule_sets import RuleSetRegistry
from varweigh.service.run_store import RunStore, StoredRun, StoredRunMetadata
from varweigh.service.run_views import build_explain_response
from varweigh.service.settings import Settings

_MAX_STORED_TEXT_LENGTH, _MAX_STORED_INPUT_COUNT = 100_000, 1_000


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits = settings, settings.limits
        self.mediator = settings.create_mediator()
        """Used only to describe the sources. Each job creates its own mediator to query them."""
        self._rule_sets = RuleSetRegistry(self.mediator.catalogue, settings.rule_files)
        self.sources = descriptions.describe_sources(self.mediator, list(self._rule_sets.texts))
        self.entities = descriptions.describe_entities(self.mediator)
        self.tissues = descriptions.list_tissues()
        self.store = RunStore(settings.runs, self.limits.stored_bytes)
        self.jobs = JobScheduler(self.limits)

    def rank(
        self,
        request: RankRequest,
        upload: uploads.Upload | None = None,
        *,
        owner: str | None = None,
        is_personal: bool = False,
    ) -> Job:
        """Start a job that ranks `request` and `upload`, and stores the run for `owner`.

        `is_personal` treats the input as personal data, whatever its layout.
        """
        self.store.check_capacity()
        upload_directory = self.store.create_ephemeral_directory()
        files = uploads.save_input_files(request, upload, upload_directory.path)

        async def run_job(job: Job) -> None:
            with upload_directory:
                with self.jobs.acquire_slot(job, uploads.classify_by_bytes(request, files)):
                    inputs = uploads.read_request_inputs(request, files, self.limits)
                policy = ConsentPolicy.from_inputs(inputs, consent=False)
                job.has_personal_input = not policy.may_disclose_keys
                with self.jobs.acquire_slot(job, uploads.classify_inputs(inputs)):
                    mediator = self._create_mediator(
                        request, consent=request.consent, personal=is_personal
                    )
                    read_options = uploads.get_read_options(request)
                    result = await self._rank_inputs(job, mediator, inputs, request, **read_options)
                    genes = await fetch_locus_genes(result, mediator)
                    title = uploads.build_title(request, files, inputs)
                    metadata = StoredRunMetadata(
                        id=job.id, title=title, owner=owner, request=stored_request
                    )
                    job.commit()
                    self.store.add(StoredRun(metadata, result, genes))

        stored_request = _drop_long_inputs(request)
        # If this repeats a job, `run_job` is dropped, which deletes `upload_directory`.
        submission = uploads.describe_submission(request, files, owner)
        return self.jobs.start(run_job, stored_request, submission=submission)

    def rescore(self, run_id: str, request: ScoringRequest, owner: str | None = None) -> Job:
        """Start a job that scores the evidence of run `run_id` again and stores it as a new run."""
        self.store.check_capacity()
        parent = self.store[run_id]

        async def run_job(job: Job) -> None:
            size_class = uploads.classify_by_allele_count(parent.result.rows.height)
            with self.jobs.acquire_slot(job, size_class):
                options = self._rule_sets.build_options(request, parent.result.options.method)
                options["max_rows"] = self._get_rule_row_limit(request, size_class)
                run = rescore_run(parent, job, request, options)
                job.commit()
                self.store.add(run)

        return self.jobs.start(run_job, request, run_id, Submission(owner, parent.metadata.title))

    def explain(self, request: ExplainRequest) -> Job:
        async def run_job(job: Job) -> ExplainResponse:
            inputs = read_inputs([request.variant], allow_files=False)
            if inputs[0].rows.height > 1 or inputs[0].rows["kind"].is_in(("gene", "region")).any():
                raise InputError(
                    "variant must be one variant (an rsID, an allele or an HGVS name), "
                    f"got '{request.variant[:80]}'."
                )
            with self.jobs.acquire_slot(job, "small"):
                result = await self._rank_inputs(
                    job, self._create_mediator(request), inputs, request
                )
                return build_explain_response(result, request.variant)

        return self.jobs.start(run_job, request)

    def query(self, request: QueryRequest, *, is_personal: bool = False) -> Job:
        """Start a path query. `is_personal` treats the start of its path as personal data."""

        async def run_job(job: Job) -> QueryResponse:
            mediator = self._create_mediator(request, personal=is_personal)
            inputs = read_inputs(
                parse_path(request.path, mediator.catalogue).inputs, allow_files=False
            )
            options = request.model_dump(include={"ld", "population", "paths"})
            with self.jobs.acquire_slot(job, uploads.classify_inputs(inputs)):
                result = await answer_query(
                    mediator, request.path, allow_files=False, progress=job.progress, **options
                )
            return QueryResponse(
                total=result.table.height,
                answers=[
                    QueryAnswer(**row)
                    for row in result.table.drop("node").head(request.top).to_dicts()
                ],
                sources=summarize_sources(result.graph),
                notices=result.notices,
                warnings=result.warnings,
                partial=result.is_partial,
            )

        return self.jobs.start(run_job, request)

    def check_rules(self, text: str, run_id: str | None = None) -> RuleCheckResponse:
        """Check the rule set `text` without running it, and against the run `run_id` if given."""
        result = self.store[run_id].result if run_id else None
        return check_rule_text(text, self.mediator, result)

    @property
    def has_ontology(self) -> bool:
        return find_ontology_source(self.mediator.get_source_set()) is not None

    def search_phenotypes(self, text: str) -> PhenotypesResponse:
        """Return the ontology's phenotypes that best match `text`."""
        source = find_ontology_source(self.mediator.get_source_set())
        if source is None:
            raise ConfigError('This server has no source of kind = "hpo", so it has no phenotypes.')
        terms = search_terms(source.get_ontology(), text)
        return PhenotypesResponse(terms=[PhenotypeTerm(**term) for term in terms.to_dicts()])

    def read_upload_text(self, upload: uploads.Upload) -> str:
        with self.store.create_ephemeral_directory() as directory:
            return uploads.read_upload_text(upload, directory)

    def delete_run(self, run_id: str) -> None:
        self.store.delete(run_id)
        self.jobs.discard(run_id)

    def _create_mediator(self, request: RetrievalRequest, **access: bool) -> Mediator:
        mediator = self.settings.create_mediator(
            without=request.without, assembly=request.assembly, **access
        )
        if not mediator.sources:
            raise ConfigError("Every source is excluded by 'without'. Select at least one.")
        return mediator

    async def _rank_inputs(
        self,
        job: Job,
        mediator: Mediator,
        inputs: list[ParsedInput],
        request: ScoringRequest,
        **read_options: Any,
    ) -> Result:
        return await mediator.rank(
            inputs,
            keep=True,
            progress=job.progress,
            allow_files=False,
            max_alleles=self.limits.alleles,
            max_rows=self._get_rule_row_limit(request, uploads.classify_inputs(inputs)),
            **read_options,
            **self._rule_sets.build_options(request),
        )

    def _get_rule_row_limit(self, request: ScoringRequest, size_class: str) -> int:
        """Return the rule row limit: lower for custom rules in small jobs, as many run at once."""
        is_restricted = size_class == "small" and (
            request.rules_text is not None or request.gene_rules_text is not None
        )
        return self.limits.rule_rows // 10 if is_restricted else self.limits.rule_rows


def _drop_long_inputs(request: RankRequest) -> RankRequest:
    """Return the request to store with a run, which prefills a form."""
    is_long = (
        len(request.text or "") > _MAX_STORED_TEXT_LENGTH
        or len(request.inputs) > _MAX_STORED_INPUT_COUNT
    )
    return request.model_copy(update={"text": None, "inputs": []}) if is_long else request
