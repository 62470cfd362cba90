"""The reference pages: the sources and the API."""

from fastapi import APIRouter
from starlette.responses import Response

from varweigh.web.pages.context import Page

router = APIRouter()


@router.get("/sources")
def show_sources(page: Page) -> Response:
    return page.render("sources.html")


@router.get("/docs")
def show_api_reference(page: Page) -> Response:
    request = page.request
    return page.render("docs.html", spec=request.app.openapi(), base=str(request.base_url))
