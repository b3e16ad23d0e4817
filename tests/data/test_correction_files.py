"""Corrections as the report and each labelling tool save them."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from wsl import WslError
from wsl.core.collection import Collection, Photo
from wsl.data.corrections import Corrections
from wsl.data.photo_names import PhotoFinder

NAMES = ["dogs/1.png", "cats/1.png", "my véhicule (2).JPG", "0badf00d-x.jpg", "x.jpg"]
PHOTOS = [Photo(n, name, Path(), 400, 200, f"{n}" * 32) for n, name in enumerate(NAMES)]
COLLECTION = Collection("here", PHOTOS, ["cat", "dog"], [1, 2], torch.eye(5, 2, dtype=torch.int8))
ROBOFLOW = f".rf.{'5e' * 16}.jpg"


@pytest.fixture
def read(tmp_path):
    def read(content, name="fixed.json", collection=COLLECTION):
        if content is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        corrections = Corrections.read(tmp_path / name, collection)
        boxes = corrections.within(collection)
        rows = torch.column_stack([boxes.image, boxes.label, boxes.box]).round().tolist()
        return corrections.images.tolist(), rows

    return read


def coco(*names, size=(400, 200), **more):
    image = dict(zip(("width", "height"), size, strict=True))
    box = {"category_id": 1, "bbox": [10, 20, 40, 10]} | more
    return {
        "images": [image | {"id": n, "file_name": name} for n, name in enumerate(names)],
        "categories": [{"id": 0, "name": "my-project"}, {"id": 1, "name": "dog"}],
        "annotations": [{"image_id": n} | box for n in range(len(names))],
    }


def review(*photos, version=1):
    entries = [
        {"name": name, "digest": digest * 16, "width": 400, "height": 200, "boxes": []}
        for name, digest in photos
    ]
    return {"format": "wsl corrections", "format_version": version, "photos": entries}


def task(name, *annotations):
    return {"data": {"image": f"/data/local-files/?d={name}", "wsl_format": 1}} | {
        "annotations": list(annotations)
    }


def answer(kind="rectanglelabels", labels=("Dog",), **value):
    value = value or {"x": 10, "y": 10, "width": 20, "height": 50}
    sizes = {"original_width": 400, "original_height": 200}
    return {"result": [{"type": kind, "value": value | {kind: labels}} | sizes]}


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("images/1a2b3c4d__dogs_1.jpg", 0),
        ("/data/upload/3/12345678-cats_1.jpg", 1),
        ("images\\ffffffff__1a2b3c4d-cats_1.jpg", 1),
        ("/data/upload/3/1a2b3c4d-my_v%C3%A9hicule_2.JPG", 2),
        ("s3://bucket/dogs/1.png?signature=a/b", 0),
        (f"dogs_1_jpg{ROBOFLOW}", 0),
        (f"my-ve-hicule-2-_JPG{ROBOFLOW}", 2),
        ("0badf00d-x.jpg", 3),
        ("1a2b3c4d-0badf00d-x.jpg", 3),
        ("20240131-x.jpg", None),
        ("1a2b3c4d-y.jpg", None),
    ],
)
def test_a_renamed_file_is_found(name, place):
    assert PhotoFinder(PHOTOS).renamed(name) == place


def test_the_reports_file_follows_bytes_and_then_names(read, caplog):
    assert read(review(("moved.jpg", "4"), ("x.jpg", "1"))) == ([1, 4], [])
    assert read(review(("x.jpg", "f")))[0] == [4] and "x.jpg has changed" in caplog.text
    copies = replace(COLLECTION, photos=[replace(photo, digest="0" * 32) for photo in PHOTOS])
    assert read(review(("cats/1.png", "0")), collection=copies)[0] == [1]


def test_a_later_download_is_pointed_out(read, tmp_path, caplog):
    read(review(("x.jpg", "4")), "corrections.json")
    os.utime(tmp_path / "corrections.json", (0, 0))
    (tmp_path / "corrections (1).json").touch()
    read(None, "corrections.json")
    assert "corrections (1).json is newer" in caplog.text


def test_every_split_of_a_download_is_read(read, tmp_path, caplog):
    read(coco(f"x_jpg{ROBOFLOW}"), "set/train/_annotations.coco.json")
    read(coco(f"dogs_1_jpg{ROBOFLOW}"), "set/valid/_annotations.coco.json")
    assert "one of 2 splits" in caplog.text
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    rows = [[4, 1, 10, 20, 50, 30], [0, 1, 10, 20, 50, 30]]
    assert read(None, "set.zip") == read(None, "set") == ([0, 4], rows)


def test_a_box_that_cvat_turned(read):
    assert read(coco("x.jpg", attributes={"rotation": 90}))[1] == [[4, 1, 25, 5, 35, 45]]


def test_label_studios_submitted_tasks_count(read):
    turned = answer(x=50, y=10, width=10, height=50, rotation=90)
    tasks = [
        task("dogs/1.png", turned | {"updated_at": "2025"}, answer() | {"updated_at": "2024"}),
        task("cats/1.png", {"result": []}),
        task("x.jpg", answer("polygonlabels", points=[[0, 0], [10, 5], [5, 50]])),
        task("0badf00d-x.jpg", {"result": [], "was_cancelled": True}),
        task("not-here.jpg"),
    ]
    assert read(tasks) == ([0, 1, 4], [[0, 1, 100, 20, 200, 60], [4, 1, 0, 0, 40, 100]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco("x.jpg", "y.jpg"), "1 of its 2 corrected images match no photo of here: y.jpg"),
        (review(("x.jpg", "4"), ("y.jpg", "f")), "match no photo of here: y.jpg"),
        ([task("y.jpg", {"result": []})], "match no photo"),
        (coco(f"1_png{ROBOFLOW}"), "could be any of 2"),
        (coco(f"x_jpg{ROBOFLOW}", size=(640, 640)), "without Resize"),
        (coco(f"x_jpg{ROBOFLOW}", "x_jpg.rf.0.jpg"), "without augmentation"),
        (coco("x.jpg", category_id=7), "not listed"),
        (review(("x.jpg", "4"), version=3), "Update wsl"),
        (review(), "holds no photo"),
        (review() | {"photos": [{}]}, "not a file of corrections"),
        ([task("x.jpg")], "none of its tasks has been submitted"),
        ([task("x.jpg", answer(labels=[]))], "0 labels"),
        ([task("x.jpg", answer("brushlabels", rle=[]))], "neither a rectangle"),
        ([{"image": "x.jpg", "label": []}], "not JSON-MIN"),
        (None, "no such file"),
    ],
)
def test_what_cannot_be_used_is_refused(read, content, message):
    with pytest.raises(WslError, match=message):
        read(content)
