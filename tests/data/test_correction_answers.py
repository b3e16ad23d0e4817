"""The cheap answers in the report's file."""

import json
from pathlib import Path

import pytest
import torch

from wsl import WslError
from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection, Photo
from wsl.core.evidence import Answers
from wsl.data.corrections import Corrections

PHOTOS = [Photo(n, f"{n}.jpg", Path(), 400, 200, f"{n}" * 32) for n in range(6)]
LABELS = torch.tensor([[PRESENT, ABSENT]] * 6, dtype=torch.int8)
COLLECTION = Collection("here", PHOTOS, ["cat", "dog"], [1, 2], LABELS)
BOX = [40, 20, 200, 100]


def photo(number, **more):
    return {"name": f"{number}.jpg", "digest": f"{number}" * 16, "width": 400, "height": 200} | more


def answer(number, kind, name="dog", **place):
    return photo(number, answer=kind, **{"class": name}, **place)


@pytest.fixture
def read(tmp_path):
    def read(*answers, photos=()):
        content = {"format": "wsl corrections", "format_version": 2, "photos": photos}
        (tmp_path / "c.json").write_text(json.dumps(content | {"answers": answers}))
        return Corrections.read(tmp_path / "c.json", COLLECTION)

    return read


def rows(found):
    return torch.column_stack([found.image, found.label, 100 * found.box]).round().tolist()


def test_answers_alone_change_tags_and_correct_no_photo(read):
    corrections = read(
        *[answer(0, "right box", box=BOX)] * 2,
        answer(1, "wrong box", "Cat", box=[-5, 20, 500, 100]),
        answer(2, "click", point=[100, 150]),
        answer(3, "wrong tag", "cat"),
        answer(4, "missing tag"),
    )
    assert not corrections.by_photo(COLLECTION)
    labels = [[1, 1], [1, 0], [1, 1], [0, 0], [1, 1], [1, 0]]
    assert corrections.relabelled(COLLECTION).labels.tolist() == labels
    answers = corrections.answers(COLLECTION)
    assert rows(answers.right) == [[0, 1, 10, 10, 50, 50]]
    assert rows(answers.wrong) == [[1, 0, 0, 10, 100, 50]]
    assert rows(answers.clicks) == [[2, 1, 25, 75, 25, 75]]
    dogs = corrections.answers(COLLECTION.with_classes([1]))
    assert (dogs.right.label.tolist(), rows(dogs.wrong)) == ([0], rows(Answers.none().wrong))


def test_a_reviewed_photos_boxes_outweigh_its_answers(read):
    corrections = read(
        answer(0, "wrong tag", "cat"),
        answer(0, "click", point=[1, 1]),
        answer(1, "wrong tag", "cat"),
        photos=[photo(0, boxes=[]), photo(1, boxes=[{"class": "cat", "box": BOX}])],
    )
    assert not len(corrections.answers(COLLECTION).clicks)
    labels = corrections.relabelled(COLLECTION).labels
    assert labels[:2].tolist() == [[ABSENT, UNKNOWN], [PRESENT, ABSENT]]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([], "no photo and no answer"),
        ([answer(7, "wrong tag")], "match no photo of here: 7.jpg"),
        ([answer(0, "missing tag", "fox")], "answers of fox, which are not among"),
        ([answer(0, "maybe")], '"maybe" is no answer about 0.jpg'),
        ([answer(0, "click", box=BOX)], 'needs a "point" of 2 numbers'),
        ([answer(0, "right box", box=[0, 0, "9", 9])], 'needs a "box" of 4 numbers'),
        ([answer(0, "click", point=[401, 5])], "click of 0.jpg lies outside"),
        ([answer(0, "wrong box", box=[9, 9, 5, 20])], "is empty"),
        ([answer(0, "wrong tag", width=200)], "at 200 x 200"),
        ([answer(0, "wrong tag"), answer(0, "click", point=[1, 1])], "and that it has not"),
        ([answer(0, f"{kind} box", box=BOX) for kind in ("right", "wrong")], "right and wrong"),
        ([{"answer": "click"}], "not a file of corrections"),
    ],
)
def test_what_cannot_be_used_is_refused(read, answers, message):
    with pytest.raises(WslError, match=f"c.json.*{message}"):
        read(*answers)
