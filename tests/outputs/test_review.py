"""Correcting boxes in the report, in a real browser, and training on what it saves."""

import json
from dataclasses import replace

import pytest
import torch
from playwright.sync_api import expect

from wsl.core.evidence import Verdict
from wsl.data.answers import KINDS
from wsl.data.corrections import Corrections
from wsl.jobs.train import train
from wsl.outputs.report import Report


@pytest.fixture
def report(results):
    """Photo 1 is 64 x 48, with the boxes (10, 4, 30, 40) and (40, 20, 60, 30)."""
    found, collection = results
    return Report("run", collection, found, {}, {})


def on_screen(page, *points, width=64):
    frame = page.locator("#stage .picture").bounding_box()
    scale = frame["width"] / width
    return [(frame["x"] + x * scale, frame["y"] + y * scale) for x, y in points]


def mouse_drag(page, *points, width=64):
    start, end = on_screen(page, *points, width=width)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def finger_drag(page, *points):
    """Each finger has a start and an end."""
    session, places = page.context.new_cdp_session(page), on_screen(page, *points)
    for kind, now in (("Start", places[::2]), ("Move", places[1::2]), ("End", [])):
        fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(now)]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def save(page, file):
    with page.expect_download() as download:
        page.locator(".save:visible").last.click()
    assert download.value.suggested_filename == "corrections.json"
    download.value.save_as(file)
    page.click("#saved button")
    return file


def saved_boxes(page, file, collection):
    corrections = Corrections.read(save(page, file), collection)
    boxes = corrections.within(collection)
    rows = torch.column_stack([boxes.image, boxes.label, boxes.box]).round().long().tolist()
    return corrections.images.tolist(), rows


@pytest.mark.parametrize("drag", [mouse_drag, finger_drag])
def test_moving_resizing_drawing_and_zooming(report, page, show, tmp_path, drag):
    show(report, "photo=1")
    drag(page, (20, 20), (15, 23))
    drag(page, (25, 43), (28, 90))
    drag(page, (60, 12), (45, 2))
    page.select_option("#label", index=3)
    drag(page, (50, 25), (50, 25))
    page.click("#delete")
    page.click("#draw")
    drag(page, (10, 10), (20, 30))
    if drag is finger_drag:
        drag(page, (30, 24), (26, 24), (34, 24), (38, 24))
    else:
        page.mouse.wheel(0, -400)
    expect(page.locator("#stage")).to_have_class("zoomed")
    before = on_screen(page, (0, 0))
    drag(page, (24, 24), (26, 26))
    assert on_screen(page, (0, 0)) > before
    rows = [[1, 1, 5, 7, 28, 48], [1, 3, 45, 2, 60, 12], [1, 2, 10, 10, 20, 30]]
    assert saved_boxes(page, tmp_path / "c.json", report.collection) == ([1], rows)


def test_the_keyboard_undo_and_a_reload(report, page, show, tmp_path):
    show(report, "list=all")
    page.locator(".card .frame").first.press("Enter")
    press(page, "a b Delete b Delete PageDown n 4 " + "ArrowRight Shift+ArrowDown " * 3)
    press(page, "PageDown a Control+z Control+Shift+z Control+z")
    expect(page.locator("#state")).to_contain_text("Not reviewed")
    page.reload()
    expect(page.locator("#photo-name")).to_have_text("../turned.jpg")
    rows = [[0, 0, 0, 0, 64, 48], [2, 3, 23, 17, 43, 32]]
    assert saved_boxes(page, tmp_path / "c.json", report.collection) == ([0, 1, 2], rows)


def test_only_the_boxes_that_were_seen_are_accepted(report, page, show, tmp_path):
    found = replace(report.found, label=torch.tensor([0, 1, 1, 0, 3]))
    show(replace(report, found=found, threshold=0.85), "list=all&photo=1")
    for weaker, count in ((False, 1), (True, 2)):
        if weaker:
            page.click("#previous")
            page.click("#reset")
            page.click("#weaker")
        expect(page.locator("#stage .box")).to_have_count(count)
        page.click("#accept")
        assert len(saved_boxes(page, tmp_path / "c.json", report.collection)[1]) == count


def test_corrections_last_through_rounds_tabs_and_files(report, page, show, tmp_path):
    collection = report.collection
    show(report, "list=all&photo=0")
    other = page.context.new_page()
    other.goto(page.url.replace("photo=0", "photo=2"))
    press(other, "a")
    press(page, "b Delete")
    expect(page.locator("#viewer .save")).to_contain_text("(2)")
    other.close()
    first = Corrections.read(save(page, tmp_path / "first.json"), collection)
    show(replace(report, title="second", corrections=first), "photo=1")
    press(page, "a")
    assert saved_boxes(page, tmp_path / "second.json", collection)[0] == [0, 1, 2]
    show(replace(report, title="elsewhere"), "photo=0")
    press(page, "a Escape")
    (tmp_path / "bad.json").write_text("[]")
    for name, text in (("bad", "Nothing was taken"), ("second", "Took 2 photos")):
        page.set_input_files("#file", tmp_path / f"{name}.json")
        expect(page.locator("#opened")).to_contain_text(text)
    images, rows = saved_boxes(page, tmp_path / "third.json", collection)
    assert images == [0, 1, 2] and [row[0] for row in rows] == [0, 1, 1]


def saved_answers(page, file, collection):
    own = Corrections.read(save(page, file), collection).answered_within(collection)
    rows = torch.column_stack([own.image, own.label, own.box]).round().long().tolist()
    return sorted((KINDS[kind], *row) for kind, row in zip(own.kind, rows, strict=True))


def test_answers_by_mouse_finger_and_key_last_and_merge(report, page, show, tmp_path):
    collection = report.collection
    show(replace(report, missing_tags={(2, 0): 1.0}), "list=doubts")
    page.locator(".card .doubt button").first.tap()
    page.goto(page.url.replace("list=doubts", "list=all&photo=1"))
    press(page, "b r b w Control+z Control+y p")
    page.touchscreen.tap(*on_screen(page, (50, 10))[0])
    press(page, "PageUp t PageDown PageDown 4 Shift+ArrowLeft Enter Enter Enter")
    page.reload()
    given = [
        ("click", 1, 2, 50, 10, 50, 10),
        ("click", 2, 3, 32, 24, 32, 24),
        ("missing tag", 2, 0, 0, 0, 0, 0),
        ("right box", 1, 1, 10, 4, 30, 40),
        ("wrong box", 1, 2, 40, 20, 60, 30),
        ("wrong tag", 0, 0, 0, 0, 0, 0),
    ]
    assert saved_answers(page, file := tmp_path / "first.json", collection) == given
    assert not len((first := Corrections.read(file, collection)).images)

    show(replace(report, title="second", corrections=first), "photo=1")
    expect(page.locator("#stage .box")).to_have_text([f"✓ {collection.classes[1]} 0.80"])
    page.click("#answer-list button:has-text('pointed')")
    page.click("#accept")
    assert saved_answers(page, file := tmp_path / "second.json", collection) == given[1:]
    assert Corrections.read(file, collection).boxes.box.tolist() == [[10, 4, 30, 40]]

    show(replace(report, title="elsewhere"), "photo=0")
    page.click("#box-right")
    page.click("#close")
    page.set_input_files("#file", tmp_path / "first.json")
    expect(page.locator("#opened")).to_contain_text("Took 5 answers from first.json. Kept your own")
    assert page.evaluate("answers.get(0).map(({kind}) => kind)") == ["right box"]
    old = {"format": "wsl corrections", "format_version": 1}
    (tmp_path / "old.json").write_text(
        json.dumps(old | {"photos": json.loads(file.read_text())["photos"]})
    )
    page.set_input_files("#file", tmp_path / "old.json")
    expect(page.locator("#opened")).to_contain_text("Took 1 photo from")


def test_the_verdicts_lead_to_the_photos_to_fix(report, page, show):
    show(replace(report, verdicts=[("no", Verdict(0.2, "failed", "Fix it."))], to_fix=[3, 0]))
    page.click("#verdicts td button")
    expect(page.locator(".card")).to_contain_text(["0.10 · ../turned.jpg"])
    page.click("#start-fixing")
    press(page, "a a")
    expect(page.locator("#state")).to_contain_text("last of this list")
    assert page.evaluate("[...reviews.keys()]") == [3, 0]


def test_a_browser_that_keeps_nothing_says_so(report, page, show, tmp_path):
    page.add_init_script("Storage.prototype.setItem = () => { throw Error('full'); }")
    show(report, "photo=1")
    press(page, "a")
    expect(page.locator("#viewer .trouble")).to_contain_text("not keeping your work")
    assert saved_boxes(page, tmp_path / "c.json", report.collection)[0] == [1]


def test_from_editing_a_box_to_the_retrained_run(page, configure, tiny, tmp_path):
    def fit(name, *more):
        quick = [
            "data.images=12",
            "heat.rounds=1",
            "collages.least=2",
            "detector.least_steps=0",
            "objects.photos=0",
        ]
        train(
            configure("train", *tiny, *quick, "detector.rounds=1", f"out={tmp_path}/{name}", *more)
        )
        return json.loads((tmp_path / name / "annotations.json").read_text())

    def boxes(content, image):
        return [a["bbox"] for a in content["annotations"] if a["image_id"] == image]

    first = fit("first")
    changed, accepted, emptied, untagged = sorted({a["image_id"] for a in first["annotations"]})[:4]
    address = f"{(tmp_path / 'first/report/index.html').as_uri()}#score=0&photo="
    for image in (emptied, changed):
        page.goto(f"{address}{image - 1}")
        expect(page.locator("#state")).to_contain_text("Not reviewed")
        press(page, "b Delete " * len(boxes(first, image)))
    mouse_drag(page, (50, 60), (150, 200), width=400)
    page.goto(f"{address}{untagged - 1}")
    page.click("#tag-answer")
    denied = page.locator("#label").evaluate("(list) => list.selectedIndex + 1")
    page.goto(f"{address}{accepted - 1}")
    page.click("#accept")
    second = fit("second", f"corrected={save(page, tmp_path / 'corrections.json')}")
    assert boxes(second, changed) == [pytest.approx([50, 60, 100, 140], abs=1)]
    assert sorted(boxes(second, accepted)) == sorted(boxes(first, accepted))
    assert not boxes(second, emptied)
    assert {a["image_id"] for a in second["annotations"] if a["score"] == 1} == {changed, accepted}
    assert (untagged, denied) not in {
        (a["image_id"], a["category_id"]) for a in second["annotations"]
    }
    page.goto((tmp_path / "second/report/index.html").as_uri())
    for text in ("3 corrected photos with", "1 answer (1 wrong tag)", "the 9 other photos"):
        expect(page.locator("#used")).to_contain_text(text)
    assert str(tmp_path) not in (tmp_path / "corrections.json").read_text() + page.content()
