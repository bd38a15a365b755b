"""Opens reports in headless Chromium, and runs commands in this process."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from runners.cli import run_command

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        pytest.skip("needs Chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=found, args=_OFFLINE) as browser,
    ):
        yield browser


@contextlib.contextmanager
def opened(browser, path, width=1200):
    """Fails on any script error, blocked content, request or sideways scroll."""
    address, faults = Path(path).as_uri(), []
    with browser.new_page(viewport={"width": width, "height": 800}) as page:
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url == address or faults.append(sent.url))
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []


def drawn_kinds(page):
    """Draws every chart that is not folded away, and names the kinds that have ink."""
    return set(
        page.evaluate(
            """() => {
              dispatchEvent(new Event("beforeprint"));
              const canvases = [...document.querySelectorAll("canvas")];
              return canvases.filter((c) => c.offsetParent).map((c) => {
                const pixels = c.getContext("2d").getImageData(0, 0, c.width, c.height).data;
                const points = Chart.getChart(c).data.datasets[0].data.length;
                return points && pixels.some(Boolean) ? c.dataset.kind : "blank";
              });
            }"""
        )
    )


@dataclass
class Done:
    status: int
    out: str
    err: str


def command(capfd, *arguments):
    capfd.readouterr()
    status = run_command([*map(str, arguments)])
    return Done(status, *capfd.readouterr())
