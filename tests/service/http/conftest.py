import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.support import PATIENCE
from tests.support import require_program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=QUIET)


@pytest.fixture
def open_page(browser, server):
    """Whatever the test does, the page may neither throw nor ask another host for anything."""
    contexts, problems = [], []

    def open_at(url=server.url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.goto(url)
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert problems == []
