"""Headless Chromium, for the tests of pages. They are skipped where it is not installed.

    with chromium() as browser:
        tab = browser.open(path_or_url)
        assert "words" in tab.text
        tab.screenshot(tmp_path / "page.png")

Playwright runs an event loop in this thread while the browser is open, so `asyncio.run` does not work inside.
"""

import contextlib
import shutil
from pathlib import Path

import pytest

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Tab:
    """`page` is Playwright's, for clicking, hovering and waiting."""

    def __init__(self, page):
        self.page, self.requests, self.errors = page, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))

    @property
    def text(self):
        """As it is rendered now."""
        return self.page.inner_text("body")

    def wait_for(self, text):
        self.page.get_by_text(text).first.wait_for()

    def screenshot(self, path, whole=True):
        self.page.screenshot(path=path, full_page=whole)


class Browser:
    def __init__(self, process):
        self._process = process

    def open(self, address, width=1200, height=900, dark=False, cookies={}):  # noqa: B006
        url = address.resolve().as_uri() if isinstance(address, Path) else address
        size, scheme = {"width": width, "height": height}, "dark" if dark else "light"
        context = self._process.new_context(viewport=size, color_scheme=scheme)
        context.set_default_timeout(120_000)
        context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies.items()])
        tab = Tab(context.new_page())
        tab.page.goto(url)
        return tab


@contextlib.contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed.")
    with (
        pytest.importorskip("playwright.sync_api").sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program, args=FLAGS)) as process,
    ):
        yield Browser(process)
