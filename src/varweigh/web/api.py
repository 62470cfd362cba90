"""The HTTP API. The route docstrings are published in the OpenAPI document."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from varweigh._version import __version__
from varweigh.errors import UsageError
from varweigh.formats.outputs.json_codec import build_json_schema
from varweigh.formats.outputs.xml_codec import build_xml_schema
from varweigh.schema.results import RowUnit
from varweigh.service import run_tables
from varweigh.service.exports import MEDIA_TYPES, Format
from varweigh.service.jobs import Job
from varweigh.service.models import (
    ErrorResponse,
    ExplainRequest,
    ExplainResponse,
    GenesRequest,
    GenesResponse,
    JobState,
    LociResponse,
    Name,
    PageRequest,
    PhenotypesResponse,
    QueryRequest,
    QueryResponse,
    RankParameters,
    RankRequest,
    RowsResponse,
    RuleCheckRequest,
    RuleCheckResponse,
    ScoringRequest,
    SourcesResponse,
    Text,
)
from varweigh.service.run_views import build_explain_response
from varweigh.service.service import Service
from varweigh.web.dependencies import ServiceDependency
from varweigh.web.downloads import (
    download_run,
    encode_response,
    get_response_format,
)
from varweigh.web.forms import read_form, validate_form

_FORMAT_DESCRIPTION = "The response format. The default follows the Accept header, or is JSON."


async def _get_model_format(
    request: Request,
    format: Annotated[Literal["json", "xml"] | None, Query(description=_FORMAT_DESCRIPTION)] = None,
) -> str:
    return get_response_format(request)


async def _get_result_format(
    request: Request,
    format: Annotated[Format | None, Query(description=_FORMAT_DESCRIPTION)] = None,
) -> str:
    return get_response_format(request)


ModelFormat = Annotated[str, Depends(_get_model_format)]
ResultFormat = Annotated[str, Depends(_get_result_format)]
Id = Annotated[str, Path(description="A ranking's job and its stored run have the same id.")]
WaitSeconds = Annotated[
    float,
    Query(ge=0, le=300, description="Seconds to wait for the result before returning the job."),
]


def _describe_response(model: type | None, description: str) -> dict[str, Any]:
    if model is None:
        return {
            "description": description,
            "content": {media: {} for media in MEDIA_TYPES.values()},
        }
    return {"description": description, "model": model, "content": {MEDIA_TYPES["xml"]: {}}}


_RESULT = _describe_response(
    None, "The result, as `varweigh rank` writes it. /api/schema describes it."
)
_PENDING = _describe_response(JobState, "Not finished yet. Poll the URL in the Location header.")
_ERROR = _describe_response(ErrorResponse, "The error message.")

router = APIRouter(prefix="/api", responses={"4XX": _ERROR, 502: _ERROR})


async def _wait_for_response(service: Service, job: Job, timeout: float, format: str) -> Response:
    """Return the result of `job`, or its state with status 202 after `timeout` seconds."""
    await job.wait(timeout)
    if job.error:
        raise type(job.error)(*job.error.args)
    if not job.is_finished:
        response = encode_response(job.get_state(), format, 202)
        response.headers["location"] = f"/api/jobs/{job.id}"
        return response
    if job.response is None:
        return await run_in_threadpool(lambda: download_run(service.store[job.id], format))
    if format not in ("json", "xml"):
        raise UsageError(f"format must be json or xml for this job, got '{format}'.")
    return encode_response(job.response, format)


@router.post("/rank", responses={200: _RESULT, 202: _PENDING})
async def rank(
    body: RankRequest, service: ServiceDependency, format: ResultFormat, wait: WaitSeconds = 30
) -> Response:
    """Rank variants, regions or genes.

    The run is stored, at the URL in the Content-Location header.
    """
    return await _wait_for_response(
        service, await run_in_threadpool(service.rank, body), wait, format
    )


def _describe_upload_body() -> dict[str, Any]:
    fields = RankParameters.model_json_schema()
    file = {"type": "string", "format": "binary", "description": "Any file that `rank` reads."}
    schema = fields | {"properties": {"file": file, **fields["properties"]}, "required": ["file"]}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


@router.post(
    "/rank/file", responses={200: _RESULT, 202: _PENDING}, openapi_extra=_describe_upload_body()
)
async def rank_file(
    request: Request, service: ServiceDependency, format: ResultFormat, wait: WaitSeconds = 30
) -> Response:
    """Rank an uploaded file.

    The other fields are those of /api/rank. Repeat a field to pass a list.
    """
    async with read_form(request, service.limits) as (fields, uploads):
        if not (upload := uploads.get("file")):
            raise UsageError("Upload a file in the field 'file', as in curl -F file=@variants.vcf.")
        job = await run_in_threadpool(service.rank, validate_form(RankRequest, fields), upload)
    return await _wait_for_response(service, job, wait, format)


@router.post(
    "/explain",
    responses={200: _describe_response(ExplainResponse, "The explanation."), 202: _PENDING},
)
async def explain(
    body: ExplainRequest, service: ServiceDependency, format: ModelFormat, wait: WaitSeconds = 30
) -> Response:
    """Explain one variant's score.

    Nothing is stored.
    """
    return await _wait_for_response(service, service.explain(body), wait, format)


@router.post(
    "/query",
    responses={200: _describe_response(QueryResponse, "The answers, best first."), 202: _PENDING},
)
async def query(
    body: QueryRequest, service: ServiceDependency, format: ModelFormat, wait: WaitSeconds = 30
) -> Response:
    """Follow a path through the records, and rank its end nodes by reliability."""
    return await _wait_for_response(service, service.query(body), wait, format)


@router.get(
    "/sources", responses={200: _describe_response(SourcesResponse, "The sources and rule sets.")}
)
async def list_sources(service: ServiceDependency, format: ModelFormat) -> Response:
    """List the sources and the rule sets."""
    return encode_response(service.sources, format)


@router.get("/jobs/{id}", responses={200: _describe_response(JobState, "The job's state.")})
async def get_job_state(id: Id, service: ServiceDependency, format: ModelFormat) -> Response:
    """Get a job's state and its progress for each source."""
    return encode_response(service.jobs[id].get_state(), format)


@router.get("/jobs/{id}/result", responses={200: _RESULT, 202: _PENDING})
async def get_job_result(
    id: Id, service: ServiceDependency, format: ResultFormat, wait: WaitSeconds = 0
) -> Response:
    """Get the response of the request that started a job."""
    return await _wait_for_response(service, service.jobs[id], wait, format)


@router.delete(
    "/jobs/{id}",
    responses={200: _describe_response(JobState, "The job's state after the request.")},
)
async def cancel_job(id: Id, service: ServiceDependency, format: ModelFormat) -> Response:
    """Cancel a job.

    A finished job is unchanged.
    """
    service.jobs.cancel(service.jobs[id])
    return encode_response(service.jobs[id].get_state(), format)


@router.get("/runs/{id}", responses={200: _RESULT})
def get_run(
    id: Id,
    service: ServiceDependency,
    format: ResultFormat,
    by: Annotated[RowUnit | None, Query(description="The rows of a table format.")] = None,
) -> Response:
    """Download a stored run."""
    return download_run(service.store[id].with_row_unit(by), format)


@router.delete("/runs/{id}", status_code=204, response_description="Deleted.")
def delete_run(id: Id, service: ServiceDependency) -> None:
    """Delete a stored run and its uploaded file."""
    service.delete_run(id)


@router.get("/runs/{id}/rows", responses={200: _describe_response(RowsResponse, "One page.")})
def list_rows(
    id: Id, view: Annotated[PageRequest, Query()], request: Request, service: ServiceDependency
) -> Response:
    """Filter, sort and page a stored run's table."""
    response = run_tables.list_alleles(service.store[id].result, view)
    return encode_response(response, get_response_format(request))


@router.get("/runs/{id}/genes", responses={200: _describe_response(GenesResponse, "One page.")})
def list_genes(
    id: Id, view: Annotated[GenesRequest, Query()], request: Request, service: ServiceDependency
) -> Response:
    """Page a stored run's ranked genes."""
    response = run_tables.list_genes(service.store[id].result, view)
    return encode_response(response, get_response_format(request))


@router.get("/runs/{id}/loci", responses={200: _describe_response(LociResponse, "The loci.")})
def list_loci(id: Id, service: ServiceDependency, format: ModelFormat) -> Response:
    """List a stored run's signals, each with its best allele and gene."""
    return encode_response(run_tables.list_loci(service.store[id].result), format)


@router.get(
    "/phenotypes", responses={200: _describe_response(PhenotypesResponse, "The best matches.")}
)
def search_phenotypes(
    text: Annotated[Name, Query()], service: ServiceDependency, format: ModelFormat
) -> Response:
    """Search the HPO's terms by part of a name, synonym or id."""
    return encode_response(service.search_phenotypes(text), format)


@router.get(
    "/runs/{id}/explain", responses={200: _describe_response(ExplainResponse, "The explanation.")}
)
def explain_in_run(
    id: Id, variant: Annotated[Text, Query()], service: ServiceDependency, format: ModelFormat
) -> Response:
    """Explain a variant or a gene of a stored run, without querying any source."""
    return encode_response(build_explain_response(service.store[id].result, variant), format)


@router.post("/runs/{id}/rescore", responses={200: _RESULT, 202: _PENDING})
async def rescore(
    id: Id,
    body: ScoringRequest,
    service: ServiceDependency,
    format: ResultFormat,
    wait: WaitSeconds = 30,
) -> Response:
    """Score a stored run's evidence again, without querying any source.

    The result is a new stored run.
    """
    return await _wait_for_response(
        service, await run_in_threadpool(service.rescore, id, body), wait, format
    )


@router.post(
    "/rules/check",
    responses={200: _describe_response(RuleCheckResponse, "The errors and warnings.")},
)
def check_rules(
    body: RuleCheckRequest, service: ServiceDependency, format: ModelFormat
) -> Response:
    """Check a rule set without running it."""
    return encode_response(service.check_rules(body.text, body.run), format)


@router.get(
    "/schema", responses={200: {"description": "The schema.", "content": {MEDIA_TYPES["xml"]: {}}}}
)
def get_schema(service: ServiceDependency, format: ModelFormat) -> Response:
    """Get the JSON Schema, or the XSD, of a result."""
    catalogue = service.mediator.catalogue
    if format == "xml":
        return Response(build_xml_schema(catalogue), media_type=MEDIA_TYPES["xml"])
    return JSONResponse(build_json_schema(catalogue))


@router.get("/health", response_description="The server is up.")
async def check_health() -> dict[str, str]:
    """Check that the server is up.

    This is the only API route that needs no token.
    """
    return {"varweigh": __version__}
