"""The path query page."""

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from varweigh.service.errors import NotFoundError
from varweigh.service.models import QueryRequest
from varweigh.web.forms import read_form, validate_form
from varweigh.web.labels import FIELD_LABELS
from varweigh.web.pages.context import JOB_WAIT_SECONDS, Page

router = APIRouter(prefix="/query")


@router.get("")
def show_query_form(page: Page) -> Response:
    return page.render("query.html", form=dict(page.request.query_params))


@router.post("")
async def submit_query(page: Page) -> Response:
    async with read_form(page.request, page.service.limits) as (form, _):
        job = page.service.query(validate_form(QueryRequest, {"path": ""} | form, FIELD_LABELS))
    await job.wait(JOB_WAIT_SECONDS)
    return RedirectResponse(f"/query/{job.id}", 303)


@router.get("/{id}")
def show_query_result(id: str, page: Page) -> Response:
    job = page.service.jobs[id]
    if not isinstance(job.request, QueryRequest):
        raise NotFoundError("That job is not a query.")
    return page.render_progress(id) or page.render(
        "query.html",
        form=job.request.model_dump(exclude_none=True),
        response=None if job.error else job.response,
        error=job.error and str(job.error),
        id=id,
    )
