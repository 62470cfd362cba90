"""The pages of a stored run: its overview, a locus, a gene and a variant, and their figures."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Query
from starlette.responses import Response

from varweigh.reports.figure_catalog import FigureFormat, FigureKind, FigureSelection
from varweigh.service import exports, run_views
from varweigh.service.models import Name, ScoringRequest, Text
from varweigh.service.run_views import ViewRequest
from varweigh.web.dependencies import ServiceDependency
from varweigh.web.downloads import build_download
from varweigh.web.forms import clear_unused_formula, read_form, validate_form
from varweigh.web.labels import FIELD_LABELS
from varweigh.web.pages.context import Page, PageContext
from varweigh.web.pages.start import render_start_page

router = APIRouter(prefix="/runs/{id}")


class _PageState(ViewRequest):
    def build_url(self, **changes: Any) -> str:
        return "?" + urlencode(self.model_copy(update=changes).model_dump(exclude_defaults=True))


PageState = Annotated[_PageState, Query()]


@router.get("")
def show_result(id: str, state: PageState, page: Page) -> Response:
    if response := page.render_progress(id):
        return response
    if not (job := page.find_failed_job(id)):
        return _render_result(page, id, state)
    form, error = job.request.model_dump(exclude_none=True), str(job.error)
    if job.parent_id:
        return _render_result(page, job.parent_id, _PageState(), error=error, form=form)
    return render_start_page(
        page, form | {"expected_file": job.submission.upload_name}, error=error
    )


def _render_result(page: PageContext, id: str, state: _PageState, **values: Any) -> Response:
    run = page.service.store[id]
    values.setdefault("form", run.result.options.model_dump(exclude_none=True))
    return page.render(
        "results.html",
        run=run,
        state=state,
        view=run_views.build_run_overview(run, state),
        formats=exports.list_formats(run),
        max_report_rows=exports.MAX_REPORT_ROWS,
        **values,
    )


@router.get("/loci/{number}")
def show_locus(
    id: str, number: Annotated[int, Path(ge=1, le=10**9)], state: PageState, page: Page
) -> Response:
    run = page.service.store[id]
    view = run_views.build_locus_view(run, number, state)
    return page.render("locus.html", run=run, state=state, view=view)


@router.get("/gene")
def show_gene(id: str, name: Annotated[Name, Query()], page: Page) -> Response:
    run = page.service.store[id]
    return page.render("gene.html", run=run, genes=run_views.build_gene_views(run, name))


@router.get("/variant")
def show_variant(id: str, name: Annotated[Text, Query()], page: Page) -> Response:
    run = page.service.store[id]
    alleles = run_views.build_variant_views(run, name)
    return page.render("variant.html", run=run, name=name, alleles=alleles)


@router.get("/{kind}.{format}")
def download_figure(
    id: str,
    kind: FigureKind,
    format: FigureFormat,
    selection: Annotated[FigureSelection, Query()],
    service: ServiceDependency,
) -> Response:
    return build_download(exports.export_figure(service.store[id], kind, format, selection))


@router.post("/rescore")
async def rescore(id: str, page: Page) -> Response:
    async with read_form(page.request, page.service.limits) as (form, _):
        # An empty field clears the option.
        cleared = dict.fromkeys(("tissue", "species", "condition", "assay"), "") | {"hard": False}
        scoring = validate_form(ScoringRequest, cleared | clear_unused_formula(form), FIELD_LABELS)
    return await page.start_job(partial(page.service.rescore, id, scoring))
