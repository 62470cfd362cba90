"""Construction of the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from varweigh._version import __version__
from varweigh.service.service import Service
from varweigh.service.settings import Settings
from varweigh.web import api, pages
from varweigh.web.error_handlers import build_error_response, register_error_handlers
from varweigh.web.security import SecurityMiddleware

_DESCRIPTION = (
    "Rank, explain and query variants, as JSON or XML. Each of these starts a job and waits for "
    "it: the response is the result (200) or the job to poll (202). If the server has a token, "
    "send it as `Authorization: Bearer TOKEN`."
)


def create_app(settings: Settings) -> FastAPI:
    """Create the ASGI application. Run it in one process: jobs and rate limits are per process."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.jobs.close()

    app = FastAPI(
        title="varweigh",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=lifespan,
        # FastAPI's own documentation pages load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.include_router(api.router)
    app.include_router(pages.router, include_in_schema=False)
    app.mount(
        "/static",
        StaticFiles(packages=[("varweigh.web", "static"), ("varweigh.reports", "static")]),
    )
    register_error_handlers(app)
    app.add_middleware(SecurityMiddleware, settings=settings, build_error=build_error_response)
    return app
