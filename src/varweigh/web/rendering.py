"""Rendering of the server's page templates."""

from typing import Any

from varweigh.reports.result_summary import ResultSummary
from varweigh.reports.templating import create_environment, render_template
from varweigh.service.run_store import StoredRun
from varweigh.web.labels import FIELD_LABELS, replace_cli_options

_ENVIRONMENT = create_environment("varweigh.web", format_message=replace_cli_options)


def render_page(template: str, /, run: StoredRun | None = None, **values: Any) -> str:
    """Render a template of `web/templates`, which may extend those of the reports."""
    if run:
        values |= {"run": run, "result": run.result, "summary": ResultSummary(run.result)}
    return render_template(template, _ENVIRONMENT, field_labels=FIELD_LABELS, **values)
