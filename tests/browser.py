"""Headless Chromium for tests marked `browser`."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pytest

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass
class Visit:
    """A Playwright page, with what went wrong on it."""

    page: object
    # Console errors, uncaught exceptions and dialogs.
    errors: list = field(default_factory=list)
    # Every address asked for, the page's own included.
    requests: list = field(default_factory=list)

    @property
    def outside_requests(self):
        return [url for url in self.requests if _is_outside(url)]


def _is_outside(url):
    parts = urlsplit(url)
    return parts.scheme not in ("file", "data", "blob", "about") and parts.hostname not in _LOOPBACK


@pytest.fixture(scope="module")
def chromium():
    """For one module only: Playwright's event loop must not outlive it, or other tests cannot run theirs."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(path_or_url)` opens it in a fresh profile. Requests to other hosts are recorded and stopped."""
    contexts = []

    def open_page(address, **options):
        contexts.append(chromium.new_context(**{"viewport": {"width": 1400, "height": 900}} | options))
        contexts[-1].route(_is_outside, lambda route: route.abort())
        page = contexts[-1].new_page()
        seen = Visit(page)
        page.on("request", lambda request: seen.requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("dialog", lambda dialog: (seen.errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.goto(address.resolve().as_uri() if isinstance(address, Path) else address)
        return seen

    yield open_page
    for context in contexts:
        context.close()
