import shutil

import pytest
import torch
from playwright.sync_api import expect, sync_playwright

from wsl.core.evidence import Evidence
from wsl.outputs.report import Report

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_page_in_a_browser(results, tmp_path):
    found, collection = results
    evidence = Evidence({(3, 0): torch.rand(4, 6)}, {(3, 0): (2, [0.1, 0.1, 0.5, 0.5])})
    skipped = {"<img src=x onerror=alert(1)>.jpg": "truncated"}
    Report("<i>run", collection, found, skipped, {}, evidence).write(tmp_path / "report")
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda thing: trouble.append(thing))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r))
        page.goto((tmp_path / "report/index.html").as_uri())
        cards = page.locator(".card")
        expect(cards).to_contain_text(["0.25 · ../turned.jpg", "0.90 · a/1.png"])
        expect(cards.first.locator(".nearest")).to_have_attribute("title", "é <b>&.png")
        expect(page.locator("canvas")).to_be_hidden()
        page.check("#heat")
        expect(page.locator("canvas")).to_be_visible()
        page.fill("#score", "0.5")
        expect(cards).to_have_count(1)
        page.select_option("#class", label=f"{collection.classes[1]} (1)")
        expect(cards).to_contain_text(["A/1.jpg"])
        box, picture = (page.locator(name).bounding_box() for name in (".box", ".picture"))
        assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(10 / 64, abs=0.01)
        assert box["height"] / picture["height"] == pytest.approx(36 / 48, abs=0.01)
        expect(page.locator("#skipped")).to_contain_text(next(iter(skipped)))
        assert not trouble
