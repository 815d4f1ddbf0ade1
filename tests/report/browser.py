"""Headless Chromium, for the tests and for the README's picture."""

import shutil
from contextlib import contextmanager

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def expect(locator):
    """Playwright is imported late, so that these tests can be collected without it."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)  # The machine may be busy.
    return sync_api.expect(locator)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=QUIET) as it,
    ):
        yield it
