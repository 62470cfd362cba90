"""Chromium fixtures and page helpers."""

import pytest
from support.web import launch_chromium


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page on which a console error, an alert or an external request fails the test."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(60_000)

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:")):
            errors.append(request.url)

    def handle_dialog(dialog):
        if dialog.type != "beforeunload":
            errors.append(dialog.message)
        dialog.accept()

    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", handle_dialog)
    page.on("request", check_request)
    yield page
    page.close()
    assert not errors


def get_variant_names(page):
    page.wait_for_selector("#rows")
    return page.locator("#rows tbody th a").all_inner_texts()


def download(page, link):
    with page.expect_download() as download_info:
        page.get_by_role("link", name=link).first.click()
    return download_info.value.path().read_text()
