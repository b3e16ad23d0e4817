"""Mining on planted regions, whose right answer is known, and the whole recipe on drawn scenes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torchvision.ops import box_iou

import wsl
from wsl.core.boxes import Detections, Instances
from wsl.core.collection import Collection, Photo
from wsl.core.evidence import Answers
from wsl.data.views import as_photo
from wsl.detectors.cascade.model import CascadeModel
from wsl.discovery.feedback import Feedback
from wsl.discovery.objects.miner import ObjectMiner
from wsl.discovery.objects.outlining import Outliner
from wsl.discovery.objects.regions import FOUND, GUESS, Regions
from wsl.discovery.objects.selection import select
from wsl.discovery.objects.teaching import like_corrections
from wsl.discovery.objects.trust import AT_ZERO, FAULTS, SLOPE, SURE, confirmation, verdicts
from wsl.discovery.redrawing import averaged, redrawn, settled, snapped
from wsl.discovery.sampling import sample_photos
from wsl.engine.devices import CPU
from wsl.jobs.train import train
from wsl.regions.encoder import extract
from wsl.regions.pooling import box_masks
from wsl.regions.sam import Sam

# Two objects side by side, each with a telling part, the pair of them, the scene, and clutter.
BOXES = {
    "left": [0.1, 0.3, 0.3, 0.6],
    "right": [0.34, 0.3, 0.54, 0.6],
    "left part": [0.15, 0.32, 0.25, 0.42],
    "right part": [0.39, 0.32, 0.49, 0.42],
    "scene": [0, 0.65, 1, 1],
    "clutter": [0.65, 0.1, 0.95, 0.5],
    "pair": [0.1, 0.3, 0.54, 0.6],
}
ALL = torch.tensor(list(BOXES.values()))
WHOLES, PARTS = ALL[:2], ALL[2:4]


def collection_of(labels):
    photos = [Photo(i, str(i), Path(str(i)), 100, 100, str(i)) for i in range(len(labels))]
    classes = list("abcdef"[: labels.shape[1]])
    return Collection("planted", photos, classes, list(range(len(classes))), labels)


def planted(classes=2, corrected=(), noise=0.3, guess="pair", answers=None):
    """Everything but the clutter looks like its class, and the guess is wrong."""
    generator, count = torch.Generator().manual_seed(0), 32
    label = torch.arange(count) % classes
    looks = torch.randn(classes, 5, 3, 16, generator=generator)
    looks[:, 3] = looks[0, 3].clone()
    features = looks[label][:, [0, 0, 1, 1, 2, 3, 4]]
    features = features + noise * torch.randn(features.shape, generator=generator)
    origin = torch.tensor([FOUND] * 6 + [GUESS]).expand(count, -1)
    regions = Regions(
        box=ALL.expand(count, -1, -1),
        mask=torch.full((count, 7, 16, 16), 255, dtype=torch.uint8),
        quality=0.8 * (origin == FOUND),
        votes=4 * (origin == FOUND),
        attention=torch.tensor([1, 1, 1.5, 1.5, 0.6, 1, 1]).expand(count, -1),
        features=features.half(),
        origin=origin,
    )
    collection = collection_of((label[:, None] == torch.arange(classes)).long())
    heat = [
        (0.6 * box_masks(WHOLES, 20, 20) + 0.4 * box_masks(PARTS, 20, 20)).sum(0).view(1, 20, 20)
    ]
    guesses = [Instances(k[None], torch.tensor([BOXES[guess]]), torch.ones(1)) for k in label]
    known = {
        i: Instances(label[i].repeat(2), box, torch.ones(2)) for i, box in dict(corrected).items()
    }
    feedback = Feedback(known, answers or Answers.none())
    miner = ObjectMiner(regions, collection, heat * count, guesses, feedback, CPU, 0)
    scores = miner.scores()
    found = select(regions, miner.bags, scores.total, collection.min_objects())
    return like_corrections(found, known), verdicts(miner.terms(scores), collection)


def is_exactly(found, boxes, min_iou=0.8):
    sure = found[found.score >= 0.4]
    iou, which = box_iou(sure.box, boxes).max(dim=1)
    pairs = (len(boxes) * sure.image + which).unique()
    return bool((iou > min_iou).all()) and len(pairs) == len(sure) >= 0.9 * 32 * len(boxes)


@pytest.mark.parametrize("guess", ["pair", "left part", "scene"])
def test_each_whole_object_is_boxed_whatever_the_guess(guess):
    found, _ = planted(guess=guess)
    assert is_exactly(found, WHOLES) and torch.equal(found.label, found.image % 2)


def test_a_class_in_every_photo_is_boxed_but_not_called_good():
    found, judged = planted(classes=1)
    assert (box_iou(found.best()[0].box, WHOLES).amax(dim=1) > 0.8).all()
    assert judged["a"].grade != "good"


@pytest.mark.parametrize(
    ("mined", "seen", "grade"),
    [(0.9, 1, "good"), (0.3, 0.95, "check"), (0.6, 1, "check"), (0.9, 0.6, "check"),
     (0.5, 0.25, "failed")],
)  # fmt: skip
def test_a_verdict_weighs_mining_and_the_detector(mined, seen, grade):
    image = torch.arange(10).repeat(2)
    score = torch.tensor([SURE * seen, 0.01]).repeat_interleave(10)
    confirmed = confirmation(Detections(image, 0 * image, ALL[:1].expand(20, 4), score), 1)
    terms = dict.fromkeys(FAULTS, torch.tensor([(mined - AT_ZERO) / SLOPE / len(FAULTS)]))
    collection = collection_of((torch.arange(20)[:, None] < 10).long())
    verdict = verdicts(terms, collection, confirmed)["a"]
    assert (verdict.grade, verdict.trust) == (grade, pytest.approx((mined + seen) / 2))
    assert ("detector" in verdict.advice) == (seen < mined)


def test_corrections_teach_the_other_photos_to_box_parts():
    found, _ = planted(corrected=dict.fromkeys(range(6), PARTS))
    assert is_exactly(found, PARTS)


def test_corrections_teach_the_other_photos_to_box_loosely():
    loose = WHOLES + torch.tensor([0, -0.1, 0, 0.05])
    assert not is_exactly(planted()[0], loose)
    assert is_exactly(planted(corrected=dict.fromkeys(range(12), loose))[0], loose, 0.9)


def answered(**kinds):
    """Each kind's boxes, in each of the first 12 photos."""
    parts = {}
    for kind, box in kinds.items():
        image = torch.arange(12).repeat_interleave(len(box))
        parts[kind] = Detections(image, image % 2, box.repeat(12, 1), torch.ones(len(image)))
    return replace(Answers.none(), **parts)


@pytest.mark.parametrize(
    "answers",
    [
        answered(right=PARTS[:1]),
        answered(wrong=torch.cat([WHOLES, ALL[-1:]])),
        answered(clicks=((PARTS[:, :2] + PARTS[:, 2:]) / 2).repeat(1, 2)),
    ],
)
def test_cheap_answers_teach_the_other_photos_too(answers):
    best = planted(answers=answers)[0].best()[0]
    assert (box_iou(best.box, PARTS).amax(dim=1) > 0.8).all()


def test_the_final_boxes_obey_every_answer():
    def rows(*items):
        image, box = zip(*items, strict=True)
        return Detections(
            torch.tensor(image),
            torch.zeros(len(box)).long(),
            torch.stack(box),
            torch.ones(len(box)),
        )

    found = rows((0, ALL[0]), (0, ALL[4]), (1, ALL[4]), (2, ALL[0]), (3, ALL[0]), (4, ALL[0]))
    found = replace(found, score=0.2 * found.score)
    answers = Answers(
        right=rows((2, ALL[0] + 0.01)),
        wrong=rows((0, ALL[4]), (1, ALL[4])),
        clicks=rows((3, torch.tensor([0.2, 0.4] * 2)), (3, torch.tensor([0.7, 0.25] * 2))),
    )
    drawn = {4: Instances(torch.tensor([0]), ALL[5:6], torch.ones(1))}
    held = Feedback(drawn, answers).obeyed(found, 5)
    assert held.image.tolist() == [0, 1, 2, 3, 3, 4]
    assert held.score.tolist() == pytest.approx([0.2, 0, 1, 0.9, 0.9, 1])
    usual = torch.tensor([0.6, 0.1, 0.8, 0.4])  # the size of the class's other boxes
    torch.testing.assert_close(
        held.box, torch.stack([ALL[0], ALL[4], ALL[0] + 0.01, usual, ALL[0], ALL[5]])
    )


def test_trust_falls_when_the_classes_look_alike():
    clear, blurred = planted()[1]["a"], planted(noise=30)[1]["a"]
    assert clear.grade == "good" and not clear.advice
    assert blurred.trust < clear.trust - 0.2 and blurred.advice


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_keeps_corrected_photos_and_rare_classes(seed):
    odds = torch.tensor([0.9, 0.5, 0.01])
    labels = (torch.rand(500, 3, generator=torch.Generator().manual_seed(seed)) < odds).long()
    labels[0, 2] = 1
    sample = sample_photos(collection_of(labels), 60, [7, 400], seed)
    assert len(set(sample)) == 60 and {7, 400} <= set(sample)
    assert labels[sample, 2].sum() == labels[:, 2].sum()
    assert labels[sample_photos(collection_of(labels), 1, [], seed)].any(dim=0).all()


def test_redrawing_adds_what_was_missed_and_keeps_a_box_for_every_tag():
    earlier = Instances(torch.tensor([0, 0, 1]), ALL[[0, 4, 5]], torch.tensor([0.8, 0.4, 0.5]))
    boxes = torch.stack([ALL[0] + 0.02, ALL[1]])
    seen = Instances(torch.tensor([0, 0]), boxes, torch.tensor([0.9, 0.7]))
    drawn = redrawn(earlier, seen, torch.tensor([1, 1, 0]))
    assert drawn.label.tolist() == [0, 0, 1]
    torch.testing.assert_close(drawn.box, torch.stack([ALL[0] + 0.01, ALL[1], ALL[5]]))
    assert len(redrawn(earlier, seen[seen.label < 0], torch.tensor([2, 1, 0])).box) == 3


def test_a_box_snaps_to_an_outline_only_within_half_a_cell():
    outlines = torch.tensor([[0.1, 0.1, 0.2, 0.3], [0.6, 0.6, 0.61, 0.61]])
    loose, longer = [0.09, 0.08, 0.21, 0.32], [0.1, 0.1, 0.23, 0.3]
    beside_a_speck = [0.61, 0.61, 0.62, 0.62]
    boxes = torch.tensor([loose, longer, beside_a_speck])
    drawn, cell = Instances(torch.zeros(3).long(), boxes, torch.ones(3)), torch.tensor([0.04, 0.06])
    assert torch.equal(snapped(drawn, outlines, cell).box, torch.cat([outlines[:1], boxes[1:]]))
    assert torch.equal(snapped(drawn, outlines[:0], cell).box, boxes)


def test_all_rounds_rank_the_last_ones_boxes():
    first = Instances(torch.tensor([0, 1]), ALL[[0, 5]] + 0.02, torch.tensor([0.6, 0.2]))
    last = Instances(torch.tensor([0, 0, 1]), ALL[[1, 0, 5]], torch.tensor([0.6, 0.5, 0.7]))
    (mean,) = averaged([[first], [last]], 2)
    torch.testing.assert_close(mean.box, torch.stack([ALL[0] + 0.01, ALL[5] + 0.01, ALL[1]]))
    assert mean.score.tolist() == pytest.approx([1.1 * 11 / 17, 0.7, 1.1 * 6 / 17])
    torch.testing.assert_close(vars(averaged([[last]], 2)[0]), vars(last.best_first()))


def test_a_further_box_counts_for_one_class_only():
    scores = torch.tensor([1, 1, 0.95, 0.9])
    seen = Instances(torch.tensor([0, 1, 0, 1]), ALL[[0, 5, 1, 1]], scores)
    for counts, sure in (([1, 1], [0, 0, 1]), ([1, 2], [0, 0, 1, 1])):
        drawn = settled(seen, torch.tensor(counts))
        assert sorted(drawn.label[drawn.score >= 0.5].tolist()) == sure


QUICK = ["heat.rounds=1", "collages.most=0", "detector.rounds=1", "detector.least_steps=0"]
QUICK += ["cascade.min_size=96", "cascade.max_size=96", "cascade.max_crops=1", "cascade.epochs=1"]
QUICK += ["cascade.width=24", "objects.photos=3", "objects.rounds=1"]


def test_the_whole_recipe_with_one_class_a_blank_photo_and_a_correction(
    configure, tiny, blocks_image, tmp_path, caplog, monkeypatch
):
    for number in range(5):
        image = blocks_image(number)
        (image.point(lambda _: 0) if number == 1 else image).save(tmp_path / f"{number}.png")
    (tmp_path / "tags.csv").write_text("image,tags\n" + "".join(f"{n}.png,<b>\n" for n in range(5)))
    fixed = {
        "images": [{"id": 0, "file_name": "1.png"}],
        "categories": [{"id": 0, "name": "<b>"}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [10, 20, 60, 50]}],
    }
    (tmp_path / "fixed.json").write_text(json.dumps(fixed))
    data = ["data=table", f"data.path={tmp_path}/tags.csv", f"corrected={tmp_path}/fixed.json"]

    def boxes(*more):
        metrics = train(configure("train", *tiny, *QUICK, *data, f"out={tmp_path}/run", *more))
        assert 0 <= metrics["trust/<b>"] <= 1
        return json.loads((tmp_path / "run/annotations.json").read_text())["annotations"]

    first = boxes()
    assert {item["image_id"] for item in first} == {1, 2, 3, 4, 5}
    assert [(a["bbox"], a["score"]) for a in first if a["image_id"] == 2] == [([10, 20, 60, 50], 1)]
    assert "other regions of the same images" in caplog.text
    assert ">&lt;b&gt;</button><td>0." in (tmp_path / "run/report/index.html").read_text()
    assert wsl.load(tmp_path / "run").kind == "cascade"
    monkeypatch.setattr(Sam, "__init__", None)  # adding an export computes nothing again
    monkeypatch.setattr(CascadeModel, "detect", None)
    monkeypatch.setattr(CascadeModel, "export", lambda _, path: path.touch())
    assert boxes("export=onnx") == first and (tmp_path / "run/export/onnx/model.onnx").exists()


def test_guesses_are_outlined_alike_with_the_objects_and_after_them(blocks_image):
    photo, guess = as_photo(blocks_image(0), 0), Instances(torch.zeros(3), ALL[:3], torch.ones(3))
    together, after = (Outliner(torch.float32, [photo], [guess]) for _ in range(2))
    ((_, found),) = extract(together, [photo], CPU, {})
    after.sam, together.sam = together.sam, None
    torch.testing.assert_close(together.outlines([0], CPU), after.outlines([0], CPU))
    assert found.keys() == {"box", "mask", "quality", "votes"}
