"""The list of a browser's jobs and stored runs, and their cancellation and deletion."""

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from varweigh.service.models import QueryRequest
from varweigh.web.dependencies import ServiceDependency
from varweigh.web.pages.context import Page

router = APIRouter()


@router.get("/runs")
def list_runs(page: Page) -> Response:
    jobs = page.service.jobs.list_unfinished(page.owner)
    stored_runs = page.service.store.list_by_owner(page.owner)
    return page.render("runs.html", jobs=jobs, stored_runs=stored_runs)


@router.post("/runs/{id}/delete")
def delete_run(id: str, service: ServiceDependency) -> Response:
    service.delete_run(id)
    return RedirectResponse("/runs", 303)


@router.post("/jobs/{id}/cancel")
async def cancel_job(id: str, service: ServiceDependency) -> Response:
    job = service.jobs[id]
    service.jobs.cancel(job)
    is_edit = job.parent_id and getattr(job.request, "rules_text", None)
    path_template = "/query/{}" if isinstance(job.request, QueryRequest) else "/runs/{}"
    return RedirectResponse(path_template.format(job.id) + "/rules" * bool(is_edit), 303)
