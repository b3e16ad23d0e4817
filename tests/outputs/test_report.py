"""Looking through the report, in a real browser."""

import shlex
from dataclasses import replace

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from scipy.stats import binomtest

from wsl.core.boxes import Detections
from wsl.core.collection import Clip, Collection, Photo
from wsl.core.evidence import Evidence
from wsl.core.masks import MASK_SIDE, Segmented
from wsl.outputs import report as report_module
from wsl.outputs.commands import export_command, training_command
from wsl.outputs.doubts import doubtful_tags
from wsl.outputs.folders import DIGESTS, MANIFEST, written_files
from wsl.outputs.report import Report


@pytest.fixture
def many(monkeypatch, tmp_path):
    """Photos without pictures, of a cat or a dog in turn. The scores rise with their numbers."""
    monkeypatch.setattr(report_module.Report, "_write_pictures", lambda *_: None)
    photos = [Photo(n, f"it's\\{n}.jpg", tmp_path, 400, 300, f"{n:016}") for n in range(200)]
    image = torch.arange(200)
    labels = torch.nn.functional.one_hot(image % 2).to(torch.int8)
    collection = Collection("here", photos, ["cat", "dog"], [1, 2], labels)
    boxes = torch.tensor([[10.0, 20, 200, 150]] * 200)
    return Report("many", collection, Detections(image, image % 2, boxes, image / 200), {}, {})


def test_boxes_evidence_and_awkward_text(results, page, show):
    found, collection = results
    evidence = Evidence({(3, 0): torch.rand(4, 6)}, {(3, 0): (2, [0.1, 0.1, 0.5, 0.5])})
    skipped = {"<img src=x onerror=alert(1)>.jpg": "truncated"}
    command = ["data.path=</script><b>$(x) it's.csv", "out=runs/a"]
    show(Report("<i>run", collection, found, skipped, {}, evidence, command=command))
    cards = page.locator(".card")
    expect(cards).to_contain_text(["0.25 · ../turned.jpg", "0.90 · a/1.png"])
    expect(cards.first.locator(".nearest")).to_have_attribute("title", "é <b>&.png")
    expect(page.locator("#skipped")).to_contain_text(next(iter(skipped)))
    expect(page.locator("#kept")).to_contain_text("Keeps 3 of 5 boxes, 1 of them")
    expect(page.locator("canvas")).to_have_count(0)
    page.check("#heat")
    expect(page.locator("canvas")).to_be_visible()
    expect(page.locator("#legend")).to_contain_text("like “../x”")
    page.fill("#score", "0.75")
    expect(page.locator("#kept")).to_contain_text("Keeps 2 of 5")
    words = shlex.split(page.inner_text("#export-command"))
    assert words == ["python", "train.py", *command, "export=coco", "threshold=0.75"]
    page.select_option("#class", index=1)
    box, picture = (page.locator(name).bounding_box() for name in (".box", ".picture"))
    assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(10 / 64, abs=0.01)
    assert box["height"] / picture["height"] == pytest.approx(36 / 48, abs=0.01)
    page.click(".card .frame")
    expect(page.locator("#stage .box")).to_contain_text(collection.classes[1:3])
    assert page.evaluate("document.querySelector('#stage img').decode().then(() => true)")
    page.go_back()
    page.fill("#search", "É <B")
    expect(cards).to_contain_text(["é <b>&.png"])


def test_the_view_and_the_place_are_kept(many, page, show):
    show(many)
    page.click("#next-page")
    page.evaluate("scrollTo(0, 900)")
    page.fill("#score", "0.8")
    assert page.evaluate("scrollY") == 900
    page.locator(".card .frame").nth(13).click()
    page.reload()
    expect(page.locator("#photo-name")).to_have_text("it's\\122.jpg")
    expect(page.locator("#stage")).to_contain_text("The picture images/122.jpg is missing")
    page.keyboard.press("Escape")
    expect(page.locator("#count")).to_have_text("49 to 96 of 100 photos")
    expect(page.locator("#min-score")).to_have_text("0.80")
    page.select_option("#class", index=1)
    expect(page.locator(".card").first).to_be_in_viewport(ratio=1)
    expect(page.locator(".card").first).to_contain_text("it's\\1.jpg")
    page.goto(page.url.partition("#")[0] + "#class=fish&page=99&photo=7.5&score=x&list=no")
    expect(page.locator("#count")).to_have_text("97 to 100 of 100 photos")


def test_a_missing_data_file_says_so(many, page, show):
    copy = show(replace(many, evidence=Evidence({(0, 0): torch.rand(2, 2)})))
    (copy / "data/heat-0.js").unlink()
    page.check("#heat")
    expect(page.locator("body > .trouble")).to_contain_text("data/heat-0.js is missing")
    (copy / "data/photos.js").unlink()
    page.reload()
    expect(page.locator("body > .trouble")).to_contain_text("data/photos.js is missing")


def test_an_open_photo_shows_the_masks_of_unchanged_boxes(results, page, show):
    found, collection = results
    found = found[torch.arange(5).flip(0)]
    mask = torch.zeros(5, MASK_SIDE, MASK_SIDE, dtype=torch.uint8)
    mask[2, :3, 1:6], mask[3, 60:] = 255, 255
    show(Report("run", collection, Segmented(**vars(found), mask=mask), {}, {}), "photo=1")
    masks = page.locator("#stage .mask")
    expect(masks).to_have_count(2)
    alphas = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
    for canvas, own in zip(masks.all(), mask[[3, 2]], strict=True):
        assert canvas.evaluate(f"{alphas}.filter((_, i) => i % 4 == 3)") == own.flatten().tolist()
    for key, count in (("b", 2), ("ArrowRight", 1), ("m", 0)):
        page.keyboard.press(key)
        expect(masks).to_have_count(count)


def test_tags_to_check(many, page, show):
    doubts = doubtful_tags(many.collection, many.found, 0.5, {(8, 1): 0.6, (6, 1): 0.9, (7, 1): 1})
    assert doubts[:3] == [(6, 1, "missing"), (8, 1, "missing"), (0, 0, "wrong")]
    assert {doubt.image for doubt in doubts} == set(range(50))
    show(replace(many, missing_tags={(100, 1): 0.9}), "list=doubts")
    expect(page.locator(".card")).to_contain_text(["Not tagged “dog”", "Tagged “cat”, but nothing"])


def test_a_spot_check_gives_wilsons_interval(many, page, show):
    show(many)
    page.click("#start-check")
    for key in ["r"] * 6 + ["w", "Backspace", "r", "w"]:
        page.keyboard.press(key)
    page.reload()
    page.click("#start-check")
    for _ in range(2):
        page.click("#wrong")
    low, high = binomtest(7, 10).proportion_ci(method="wilson")
    text = f"7 of 10 are right: 70%. Of all 50, probably between {low:.0%} and {high:.0%}"
    expect(page.locator("#check-text")).to_contain_text(text)
    assert len(set(page.evaluate("check.drawn"))) == 10
    kinds = page.evaluate("[...answers.values()].flat().map(({kind}) => kind).sort()")
    assert kinds == ["right box"] * 7 + ["wrong box"] * 3
    page.click("#check-more")
    expect(page.locator("#check-text")).to_contain_text("11 of 20")


def test_a_copied_report_of_video_has_its_clips(page, show, tmp_path):
    (tmp_path / "run/clips").mkdir(parents=True)
    Image.new("P", (32, 24)).save(tmp_path / "run/clips/gym_run.gif")
    clips = [Clip(n, f"{n}.mp4", tmp_path, 320, 240, f"{n}", 0, 2) for n in range(2)]
    collection = Collection("here", clips, ["run"], [1], torch.tensor([[1], [0]]))
    first = torch.zeros(1, dtype=torch.long)
    found = Detections(first, first, torch.tensor([[0.0, 0, 0, 99, 99, 1]]), torch.ones(1))
    show(
        Report("video", collection, found, {}, {}, clips={(0, 0): "clips/gym_run.gif"}), "list=all"
    )
    expect(page.locator(".card").last).to_contain_text("No picture")
    page.locator(".card .frame").first.click()
    expect(page.locator("#stage img")).to_have_js_property("naturalWidth", 32)
    expect(page.locator("#accept")).to_be_hidden()
    page.keyboard.press("a")
    assert page.evaluate("reviews.size") == 0


def test_a_report_without_boxes(many, page, show):
    show(replace(many, found=Detections.join([])))
    expect(page.locator("#count")).to_have_text("This class has no boxes.")


def test_a_report_that_lost_its_hidden_files_is_still_known(results, tmp_path):
    found, collection = results
    evidence = Evidence({(3, 0): torch.rand(4, 6)})
    Report("run", collection, found, {}, {}, evidence).write(folder := tmp_path / "report")
    listed = set(written_files(folder))
    for name in (MANIFEST, DIGESTS):
        (folder / name).unlink()
    assert set(written_files(folder)) == listed


def test_the_commands_follow_the_runs_own():
    command = ["wsl-train", "data.path=/home/me/a.csv", "corrected=x.json", "overwrite=true"]
    start = "wsl-train data.path=/path/to/a.csv corrected="
    for out, then in (("a/", "a-corrected"), ("a-corrected", "a-corrected-2")):
        assert training_command([*command, f"out={out}"]) == f"{start}corrections.json out={then}"
    exporting = export_command([*command, "threshold=0.3", "export=[yolo]"], stills=True)
    assert exporting == f"{start}x.json 'export=[yolo]'"
    assert export_command(["predict.py", "run=a"], True) == "python predict.py run=a export=coco"
    assert export_command(["eval.py", "run=a"], True) is export_command([], True) is None
    assert training_command(["predict.py"]) is training_command(["experiment=webly"]) is None
