"""What every page handler needs: the service, the browser's identity and rendering."""

import secrets
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse, RedirectResponse, Response

from varweigh.service.jobs import Job
from varweigh.web.dependencies import ServiceDependency
from varweigh.web.rendering import render_page
from varweigh.web.security import hash_secret

JOB_WAIT_SECONDS = 1.5
"""A job that finishes within this time skips the progress page."""
_OWNER_COOKIE = "varweigh_browser"
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600


class PageContext:
    def __init__(self, request: Request, service: ServiceDependency) -> None:
        self.request, self.service = request, service
        self._secret = request.cookies.get(_OWNER_COOKIE) or secrets.token_hex(16)
        self.owner = hash_secret(self._secret)

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        html = render_page(template, service=self.service, **values)
        return self._set_owner_cookie(HTMLResponse(html, status))

    def render_progress(self, job_id: str) -> Response | None:
        """Return the progress page if the job `job_id` is waiting or running."""
        job = self.service.jobs.find(job_id)
        if job is None or job.is_finished or job.error:
            return None
        return self.render("progress.html", job=job.get_state())

    def find_failed_job(self, job_id: str) -> Job | None:
        job = self.service.jobs.find(job_id)
        return job if job and job.error else None

    async def start_job(self, start: Callable[..., Job], path_suffix: str = "") -> Response:
        """Start a job owned by this browser, and redirect to its page."""
        job = await run_in_threadpool(start, owner=self.owner)
        await job.wait(JOB_WAIT_SECONDS)
        return self._set_owner_cookie(RedirectResponse(f"/runs/{job.id}{path_suffix}", 303))

    def _set_owner_cookie(self, response: Response) -> Response:
        """Every page sets it, so that both requests of a first double click have one owner."""
        response.set_cookie(
            _OWNER_COOKIE, self._secret, max_age=_COOKIE_MAX_AGE_SECONDS, httponly=True
        )
        return response


Page = Annotated[PageContext, Depends()]
