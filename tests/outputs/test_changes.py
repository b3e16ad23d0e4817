"""What the log and the report say that corrections changed."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from wsl.core.boxes import Detections
from wsl.core.collection import Collection, Photo
from wsl.data.correction_files import TASK_MARK
from wsl.data.corrections import Corrections
from wsl.data.exported import FIELD, box_lines, record_boxes, record_name
from wsl.outputs.changes import UNKNOWN_RUN, Changes
from wsl.outputs.coco import coco_content

PHOTOS = [Photo(n + 1, f"{n}.jpg", Path(), 400, 200, f"{n}" * 32) for n in range(3)]
COLLECTION = Collection("here", PHOTOS, ["cat", "dog"], [1, 2], torch.ones(3, 2, dtype=torch.int8))


def squares(*rows):
    """Each row has a photo, a label, a left side and a score."""
    image, label, left, score = torch.tensor(rows).T
    box = torch.stack([left, 0 * left, left + 40, 0 * left + 40], dim=1)
    return Detections(image.long(), label.long(), box, score)


BEFORE = squares(
    *((image, 0, left, 0.9) for image in (0, 1) for left in (0, 50, 100, 150)),
    (1, 0, 300, 0.1),
    (2, 1, 0, 0.2),
)
FIXED = squares((0, 0, 0, 1.0), (0, 0, 53, 1), (0, 1, 100, 1), (0, 1, 200, 1), (0, 1, 250, 1))
OTHERS = squares(
    (1, 0, 3, 0.8), (1, 0, 60, 0.8), (1, 1, 100, 0.8), (1, 1, 200, 0.6), (2, 1, 0, 0.3)
)
OWN = "Boxes in the corrected photo: 1 kept, 1 moved, 1 relabelled, 2 added, 1 deleted."
REST = "Boxes in the 2 other photos: 2 kept, 1 moved, 1 relabelled, 1 appeared, 1 vanished."


@pytest.fixture
def changes(tmp_path):
    def changes(content):
        (tmp_path / "c.json").write_text(json.dumps(content))
        corrections = Corrections.read(tmp_path / "c.json", COLLECTION, tmp_path)
        return Changes.of(corrections, Detections.join([FIXED, OTHERS]), COLLECTION, 0.5)

    return changes


def test_the_reports_file_names_its_run(changes, tmp_path):
    pairs = zip(FIXED.label.tolist(), FIXED.box.tolist(), strict=True)
    photo = {"name": "0.jpg", "digest": "0" * 16, "width": 400, "height": 200}
    photo["boxes"] = [{"class": COLLECTION.classes[label], "box": box} for label, box in pairs]
    content = {"format": "wsl corrections", "format_version": 2, "photos": [photo]}
    used = "Used 1 corrected photo with 5 boxes."
    assert changes(content).sentences == [used, UNKNOWN_RUN]
    photo[FIELD], content["run"] = box_lines(BEFORE, COLLECTION)[0], record_name(BEFORE, COLLECTION)
    assert changes(content).sentences == [used, OWN, UNKNOWN_RUN]
    record_boxes(tmp_path, BEFORE, COLLECTION)
    known = changes(content)
    assert known.sentences == [used, OWN, REST]
    assert known.comparisons[1].rows() == [["cat", 1, 1, 0, 0, 1], ["dog", 1, 0, 1, 1, 0]]
    assert known.text().splitlines()[-1].split() == ["dog", "1", "0", "1", "1", "0"]


def test_label_studios_file_may_have_no_box_left(changes, tmp_path):
    record_boxes(tmp_path, BEFORE, COLLECTION)
    task = {"data": {"image": "0.jpg", TASK_MARK: 1}, "annotations": [{"result": []}]}
    assert changes([task]).sentences == ["Used 1 corrected photo with 0 boxes.", UNKNOWN_RUN]


@pytest.mark.parametrize("through_a_tool", [False, True])
def test_a_coco_file_is_compared_with_its_original(changes, tmp_path, through_a_tool):
    edited = Detections.join([replace(FIXED, score=FIXED.score / 2), BEFORE[BEFORE.image > 0]])
    content = coco_content(edited, COLLECTION)
    for image, lines in zip(content["images"], box_lines(BEFORE, COLLECTION), strict=True):
        image[FIELD] = None if through_a_tool else lines
    if through_a_tool:
        record_boxes(tmp_path, BEFORE, COLLECTION)
    assert changes(content).sentences[1:] == [OWN, REST]
