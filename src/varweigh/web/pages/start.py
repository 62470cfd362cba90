"""The start page, with a form for each kind of study."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from varweigh.errors import InputError, UsageError
from varweigh.service.models import RankRequest
from varweigh.service.uploads import PASTED_TEXT_NAME, Upload
from varweigh.web.error_handlers import get_http_status
from varweigh.web.forms import clear_unused_formula, read_form, validate_form
from varweigh.web.labels import FIELD_LABELS
from varweigh.web.pages.context import Page, PageContext

router = APIRouter()

_TEXT_FIELDS_BY_FILE = {"ped_file": "ped_text", "phenopacket_file": "phenopacket_text"}
_FIELDS_BY_STUDY = {
    "family": ("ped_text", "hpo", "proband", "panel_genes", "keep_filtered"),
    "gwas": ("clump", "finemap", "sample_size", "sort"),
}
_MISSING_INPUT_MESSAGES = {
    "variants": "Paste some variants, a region or a gene, or choose a file.",
    "gwas": "Choose a file of summary statistics, or paste some.",
    "family": "Choose the family's VCF.",
}
_PAGE_FIELDS = ("study", "expected_file", "omit_file")
"""The form fields that are no part of a `RankRequest`."""


def render_start_page(
    page: PageContext, form: dict[str, Any], status: int = 200, **values: Any
) -> Response:
    return page.render("start.html", status, form=form, study=_select_study(form), **values)


def _select_study(form: dict[str, Any]) -> str:
    if (study := form.get("study")) in _MISSING_INPUT_MESSAGES:
        return str(study)
    studies = (study for study, names in _FIELDS_BY_STUDY.items() if any(map(form.get, names)))
    return next(studies, "variants")


@router.get("/")
def show_rank_form(page: Page, again: str = "") -> Response:
    if not again:
        return render_start_page(page, dict(page.request.query_params))
    run = page.service.store[again]
    request, file_names = run.metadata.request, set(run.result.entries["file"].unique())
    form = request.model_dump(exclude_none=True, exclude={"consent"})
    if run.metadata.title in file_names:
        form["expected_file"] = run.metadata.title
    is_text_lost = PASTED_TEXT_NAME in file_names and not request.text
    return render_start_page(page, form, is_text_lost=is_text_lost)


@router.post("/rank")
async def submit_ranking(page: Page) -> Response:
    service, file_fields = page.service, ("file", *_TEXT_FIELDS_BY_FILE)
    async with read_form(page.request, service.limits, file_fields) as (form, uploads):
        # A browser submits only the checked boxes.
        selected_sources = form.pop("use", [])
        form["without"] = [
            name for name in service.mediator.sources if name not in selected_sources
        ]
        upload = uploads.get("file")
        try:
            for name in uploads.keys() & _TEXT_FIELDS_BY_FILE.keys():
                text = await run_in_threadpool(service.read_upload_text, uploads[name])
                form[_TEXT_FIELDS_BY_FILE[name]] = text
            _check_inputs(form, upload, service.mediator.example)
            fields = {name: value for name, value in form.items() if name not in _PAGE_FIELDS}
            request = validate_form(RankRequest, clear_unused_formula(fields), FIELD_LABELS)
            return await page.start_job(partial(service.rank, request, upload))
        except UsageError as error:
            form |= {"expected_file": upload.name} if upload else {}
            return render_start_page(page, form, get_http_status(error), error=str(error))


def _check_inputs(form: dict[str, Any], upload: Upload | None, has_example: bool) -> None:
    """Raise `InputError` if `form` has no input, or lacks the file that it had before."""
    if upload:
        return
    if (name := form.get("expected_file")) and not form.get("omit_file"):
        raise InputError(f"Choose {name[:200]} again, or tick “{FIELD_LABELS['omit_file']}”.")
    study = _select_study(form)
    if not (form.get("text") or (has_example and study == "gwas")):
        raise InputError(_MISSING_INPUT_MESSAGES[study])
