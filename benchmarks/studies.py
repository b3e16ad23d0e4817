"""Studies of the default recipe that need changed tags. Further arguments go to `train.py`.

    python benchmarks/studies.py small VOC2007 runs/small
    python benchmarks/studies.py noise VOC2007 runs/noise
    python benchmarks/studies.py whole coco runs/whole
    python benchmarks/studies.py tune coco runs/tune --init runs/voc

Training reads a table of tags, as a user's would. True boxes only score the result.
"""

import argparse
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from harness import config, write_tags

import wsl
from wsl.core.boxes import Detections, Truth
from wsl.core.collection import PRESENT
from wsl.data.readers.coco import read_coco
from wsl.data.readers.voc import read_voc
from wsl.data.results import read_results
from wsl.data.source import Source, assemble
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import coco_ap
from wsl.jobs.train import train

# COCO's classes that VOC lacks, fixed before any result was seen.
NEW_CLASSES = ["elephant", "laptop", "pizza", "teddy bear", "umbrella"]


def relabelled(found: Detections, names: Sequence[str], source: Source) -> Detections:
    label = torch.tensor([source.collection.classes.index(name) for name in names])
    return Detections(found.image, label[found.label], found.box, found.score)


def annotate(
    source: Source, tags: Mapping[int, Iterable[int]], out: Path, overrides: Sequence[str]
) -> Detections:
    """Train on these images with these tags, and give the boxes found in them."""
    collection = source.collection
    table = write_tags(collection, tags, out.with_name(f"{out.name}.csv"))
    train(config("train", out, table, "data=table", *overrides))
    return relabelled(*read_results(out / "annotations.json", collection), source)


def within(truth: Truth, tags: Mapping[int, Iterable[int]]) -> Truth:
    pairs = zip(truth.image.tolist(), truth.label.tolist(), strict=True)
    return truth[torch.tensor([label in tags.get(image, ()) for image, label in pairs])]


def small(source: Source, truth: Truth, out: Path, overrides: Sequence[str]) -> None:
    """For each class, 20 photos with it and 100 without."""
    collection, results = source.collection, []
    for label, name in enumerate(collection.classes):
        chance = random.Random(name)
        tags = {image: [label] for image in chance.sample(collection.positives(label).tolist(), 20)}
        tags |= {image: [] for image in chance.sample(collection.negatives(label).tolist(), 100)}
        found = annotate(source, tags, out / name, overrides)
        results.append(score_boxes(found, within(truth, tags), collection.classes)["corloc"])
        print(f"{name}: CorLoc {100 * results[-1]:.1f}", flush=True)
    print(f"mean: CorLoc {100 * fmean(results):.1f}")


def noise(source: Source, truth: Truth, out: Path, overrides: Sequence[str]) -> None:
    """One tag in ten is spoilt: half of those are dropped, and half become another class."""
    collection, chance = source.collection, random.Random(0)
    tags = {i: set(collection.tags(i).tolist()) for i in range(len(collection.photos))}
    pairs = (collection.labels == PRESENT).nonzero().tolist()
    for number, (image, label) in enumerate(chance.sample(pairs, len(pairs) // 10)):
        tags[image].discard(label)
        if number % 2:
            tags[image].add(chance.choice((collection.labels[image] == 0).nonzero()[:, 0].tolist()))
    found = annotate(source, tags, out, overrides)
    for title, part in (("the tags left right", within(truth, tags)), ("all true tags", truth)):
        corloc = score_boxes(found, part, collection.classes)["corloc"]
        print(f"CorLoc over {title}: {100 * corloc:.1f}")


def whole(source: Source, truth: Truth) -> None:
    """The whole image as the box of every tag."""
    collection = source.collection
    image, label = (collection.labels == PRESENT).nonzero().T
    boxes = torch.stack([photo.extent for photo in collection.photos]) * torch.tensor([0, 0, 1, 1])
    found = Detections(image, label, boxes[image], torch.ones(len(image)))
    corloc = score_boxes(found, truth, collection.classes)["corloc"]
    ap50 = coco_ap(found, truth, len(collection.photos))["coco/ap50"]
    print(f"Whole image: CorLoc {100 * corloc:.1f}, AP50 {100 * ap50:.1f}")


def tune(source: Source, truth: Truth, out: Path, init: str, overrides: Sequence[str]) -> None:
    """Ten photos of each new class and 50 of none. Up to 30 more of each are the test."""
    collection, chance = source.collection, random.Random(0)
    labels = range(len(collection.classes))
    chosen = [i for k in labels for i in chance.sample(collection.positives(k).tolist(), 10)]
    chosen += chance.sample((collection.labels == 0).all(dim=1).nonzero()[:, 0].tolist(), 50)
    tags = {image: collection.tags(image).tolist() for image in chosen}
    unseen = [[i for i in collection.positives(k).tolist() if i not in tags] for k in labels]
    held_out = sorted({image for images in unseen for image in images[:30]})
    test_truth = within(truth, dict.fromkeys(held_out, labels))
    starts = {
        "fresh": [],
        "init": [f"init='{init}'"],
        "unfrozen": [f"init='{init}'", "detector.unfreeze=1"],
    }
    for name, start in starts.items():
        found = annotate(source, tags, out / name, [*start, *overrides])
        corloc = score_boxes(found, within(truth, tags), collection.classes)["corloc"]
        model = wsl.load(out / name)
        results = model.predict([collection.photos[image].path for image in held_out], 0.002)
        found = Detections.of_images([(r["labels"], r["boxes"], r["scores"]) for r in results])
        found = replace(found, image=torch.tensor(held_out)[found.image])
        found = relabelled(found, model.classes, source)
        ap50 = coco_ap(found, test_truth, len(collection.photos))["coco/ap50"]
        print(f"{name}: CorLoc {100 * corloc:.1f}; AP50 {100 * ap50:.1f} on {len(held_out)} photos")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["small", "noise", "whole", "tune"])
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--init", help="for tune: a run trained on VOC")
    parser.add_argument("--split", default="trainval", help="of VOC")
    parser.add_argument("--classes", nargs="+", help="of VOC; all by default")
    options, overrides = parser.parse_known_args()
    if options.study in ("small", "noise"):
        source = assemble(read_voc(options.data, options.split), options.classes)
    else:
        classes = NEW_CLASSES if options.study == "tune" else None
        source = assemble(read_coco(options.data), classes, exclude=["person"])
    assert source.truth is not None
    if options.study == "whole":
        whole(source, source.truth)
    elif options.study == "tune":
        tune(source, source.truth, options.out, options.init, overrides)
    else:
        (small if options.study == "small" else noise)(source, source.truth, options.out, overrides)


if __name__ == "__main__":
    main()
