"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.needs import need

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@contextmanager
def browser_page(width=1400, height=900):
    need(program := shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser.new_page(viewport={"width": width, "height": height})
        browser.close()
