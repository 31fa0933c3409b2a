"""A real browser for the tests of pages. It is offline, and opens them from file://."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")


@contextlib.contextmanager
def chromium():
    """Skips the test where there is no browser, except in CI."""
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


def open_page(context, path):
    tab = context.new_page()
    tab.goto(Path(path).resolve().as_uri())
    return tab


def relabel(tab, label):
    tab.keyboard.press("r")
    tab.keyboard.insert_text(label)
    tab.keyboard.press("Enter")


def save(tab, out):
    with tab.expect_download() as download:
        tab.keyboard.press("s")
    download.value.save_as(out)
    return Path(out)


def saved_review(result, answer, out):
    """Review the page that `review` returned, by keyboard, and give the saved table's path.

    `answer(item)` is True to confirm, False to reject, a class to relabel, or None to skip.
    """
    with chromium() as browser:
        tab = open_page(browser.new_context(offline=True), result.page)
        for verdict in map(answer, result.items):
            if isinstance(verdict, str):
                relabel(tab, verdict)
            else:
                tab.keyboard.press({True: "y", False: "n", None: "ArrowRight"}[verdict])
        return save(tab, out)
