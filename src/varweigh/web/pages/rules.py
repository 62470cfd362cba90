"""The rule editor."""

from functools import partial

from fastapi import APIRouter
from starlette.responses import Response

from varweigh.service.exports import export_rules
from varweigh.service.models import ScoringRequest
from varweigh.service.rule_editor import build_editor_view
from varweigh.service.rule_sets import EDITED_RULES_NAME, get_rules_text
from varweigh.web.dependencies import ServiceDependency
from varweigh.web.downloads import build_download
from varweigh.web.forms import read_form, validate_form
from varweigh.web.labels import FIELD_LABELS
from varweigh.web.pages.context import Page, PageContext

router = APIRouter(prefix="/runs/{id}")


@router.get("/rules")
def show_rule_editor(id: str, page: Page) -> Response:
    if response := page.render_progress(id):
        return response
    if (job := page.find_failed_job(id)) and job.parent_id:
        text = getattr(job.request, "rules_text", None)
        return _render_editor(page, job.parent_id, text, str(job.error))
    return _render_editor(page, id)


def _render_editor(
    page: PageContext, id: str, text: str | None = None, error: str | None = None
) -> Response:
    run = page.service.store[id]
    editor = build_editor_view(page.service.store, run, text)
    return page.render("rules.html", run=run, editor=editor, error=error)


@router.get("/rules.txt")
def download_rules(id: str, service: ServiceDependency) -> Response:
    options = service.store[id].result.options
    return build_download(export_rules(options.rules_name or "rules", get_rules_text(options)))


@router.post("/rules.txt")
async def download_edited_rules(page: Page) -> Response:
    async with read_form(page.request, page.service.limits) as (form, _):
        return build_download(export_rules(EDITED_RULES_NAME, form.get("rules_text", "")))


@router.post("/rules")
async def submit_rules(id: str, page: Page) -> Response:
    async with read_form(page.request, page.service.limits) as (form, _):
        fields = {"rules_text": form.get("rules_text", "")}
    scoring = validate_form(ScoringRequest, fields, FIELD_LABELS)
    return await page.start_job(partial(page.service.rescore, id, scoring), "/rules")
