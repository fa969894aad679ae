"""Checks of a rendered book, which take its directory. Each returns a list of the errors that it finds."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlparse

from bs4 import BeautifulSoup

FIND_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll("article *, .prev-next-area *")]
    .filter((element) => !element.closest("mjx-assistive-mml, .headerlink, .copybtn, .visually-hidden"))
    .filter((element) => {
        const hidesContent = getComputedStyle(element).overflowX != "visible";
        const isOverflowing = hidesContent && element.scrollWidth > element.clientWidth + 1;
        return isOverflowing || element.getBoundingClientRect().right > document.documentElement.clientWidth;
    })
    .map((element) => `${element.tagName} ${element.textContent.slice(0, 40)}`)"""
CONDITIONS = {
    "an image or its alternative text is missing": "[...document.images].some(e => !e.naturalWidth || !e.alt)",
    "text became a formula": "document.querySelector(':is(.icl-table, .icl-text, .admonition) mjx-container')",
    "a formula is invalid": "document.querySelector('mjx-merror')",
    "text ran as a script": "window.ran",
    "the page scrolls sideways": "document.documentElement.scrollWidth > innerWidth",
}


def read_article(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").article


def find_unlinked_numbers(site):
    front_page = read_article(site / "index.html")
    links = front_page.select("a.icl-number")
    assert links
    articles = {name: read_article(site / name) for name in {urldefrag(link["href"]).url for link in links}}
    errors = []
    for link in links:
        name, anchor = urldefrag(link["href"])
        row = articles[name].find("tr", id=anchor)
        if not row or not any(link.get_text() in cell.get_text() for cell in row.find_all("td")):
            errors.append(f"{link['href']} does not show {link.get_text()}")
        link.decompose()
    return errors + re.findall(r"\S+ \[[-+]\d.*?\]", front_page.get_text())


@contextmanager
def open_page(width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.route(re.compile("^https?://"), lambda route: route.abort())
        yield page


def find_page_errors(site, page):
    """Open every page with its folded parts unfolded, and on a phone open its menu too."""
    errors = []
    links = set()
    anchors = {(path, "") for path in site.rglob("*")}
    for path in sorted([*site.glob("*.html"), *site.glob("[a-z]*/*.html")]):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('article details').forEach(e => e.open = true)")
        page.wait_for_function("[...document.querySelectorAll('.math')].every(e => e.querySelector('mjx-container'))")
        for _ in range(3):  # A table chooses its layout one frame after it is resized.
            page.evaluate("new Promise(requestAnimationFrame)")
        errors += [(path.name, error) for error, script in CONDITIONS.items() if page.evaluate(f"!!({script})")]
        errors += [(path.name, f"clipped: {element}") for element in page.evaluate(FIND_CLIPPED_ELEMENTS)[:3]]
        links |= set(page.evaluate("[...document.querySelectorAll('article a[href]')].map(e => e.href)"))
        anchors |= {(path, name) for name in page.evaluate("[...document.querySelectorAll('[id]')].map(e => e.id)")}
        if page.viewport_size["width"] < 960:
            page.locator("button.primary-toggle:visible").click()
            page.locator("#pst-primary-sidebar-modal .bd-docs-nav a").first.wait_for(timeout=5000)
    local_links = [urldefrag(link) for link in links if link.startswith("file:")]
    return errors + sorted({(Path(unquote(urlparse(url).path)), name) for url, name in local_links} - anchors)
