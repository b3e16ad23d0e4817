"""Accuracy on sets from other fields: from tags, from 20 boxed photos, and from all boxes.

python benchmarks/domains.py DOMAINS runs/domains --sets aerial chess --conditions twenty boxes

Each folder of DOMAINS is a set in COCO's layout, with the splits `train` and `test`. A quarter of
`train` is held out and scored, for choosing settings. `--test` trains on all of `train` and scores
`test`, for final figures. `twenty` and `boxes` train on true boxes, so they are upper bounds.
"""

import argparse
import json
import random
import time
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import yaml
from contact_sheet import draw_sheet
from harness import config, source_of

import wsl
from wsl.core.boxes import Detections, Instances
from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.settings import plain, updated
from wsl.data.source import Source
from wsl.detectors.cascade.settings import CascadeSettings
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Start, train_detector
from wsl.detectors.model import Model
from wsl.detectors.saved import FILE, THRESHOLD
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import coco_ap
from wsl.jobs.session import make_run
from wsl.outputs.tables import aligned
from wsl.regions.backbone import BackboneSpec

CONDITIONS = ("tags", "twenty", "boxes")
COLUMNS = ("CorLoc", "AP50", "COCO AP", "counted", "CPU minutes")
HELD_OUT, BOXED = 1 / 4, 20
MIN_PHOTOS = 10  # a class is scored if training has so many with it, and so many without


def splits(folder: Path, out: Path, test: bool) -> tuple[Path, Path]:
    """The COCO files to train on and to score."""
    train = folder / "annotations" / "instances_train.json"
    if test:
        return train, train.with_name("instances_test.json")
    content = json.loads(train.read_text())
    images = [i | {"file_name": str(folder / "train" / i["file_name"])} for i in content["images"]]
    random.Random(0).shuffle(images)
    count = round(HELD_OUT * len(images))
    files = out / "learnt.json", out / "held_out.json"
    out.mkdir(parents=True, exist_ok=True)
    for file, part in zip(files, (images[count:], images[:count]), strict=True):
        ids = {image["id"] for image in part}
        objects = [one for one in content["annotations"] if one["image_id"] in ids]
        file.write_text(json.dumps(content | {"images": part, "annotations": objects}))
    return files


def class_by_class(collection: Collection, count: int) -> list[int]:
    """The classes take turns to give a photo."""
    own = [collection.positives(label).tolist() for label in range(len(collection.classes))]
    turns = (image for turn in zip_longest(*own) for image in turn if image is not None)
    return sorted(list(dict.fromkeys(turns))[:count])


def from_boxes(source: Source, images: list[int], job: Any, changes: dict[str, Any]) -> Model:
    collection, truth, run = source.collection, source.truth, make_run(job, job.seed)
    assert truth is not None
    truth = truth.among(images)
    boxes = Detections(truth.image, truth.label, truth.box, torch.ones(len(truth)))
    model = train_detector(
        run,
        [collection.photos[number] for number in images],
        collection.classes,
        Targets(boxes[~truth.ignore], boxes[truth.ignore]),
        updated(CascadeSettings(), changes),
        Start(BackboneSpec(**plain(job.experiment.backbone))),
    )
    run.write(FILE, model.to_bytes())
    return model


def scored_classes(collection: Collection) -> list[str]:
    fewest = torch.minimum(*((collection.labels == one).sum(dim=0) for one in (PRESENT, ABSENT)))
    return [name for name, n in zip(collection.classes, fewest, strict=True) if n >= MIN_PHOTOS]


def mean_over(metrics: dict[str, float], prefix: str, names: list[str]) -> float:
    return 100 * fmean(metrics[key] for name in names if (key := f"{prefix}/{name}") in metrics)


def score(model: Model, source: Source, names: list[str], sheet: Path) -> dict[str, float]:
    """`counted` is the boxes at the default threshold, as a percentage of the objects."""
    collection, truth = source.collection, source.truth
    assert truth is not None
    columns = {name: label for label, name in enumerate(collection.classes)}
    found = collection.in_pixels(Instances.join(model.detect(collection.photos)))
    label = torch.tensor([columns.get(name, -1) for name in model.classes])[found.label]
    found = replace(found, label=label)[label >= 0]
    draw_sheet(collection, found[found.score >= THRESHOLD], truth, sheet)
    scored = torch.tensor([name in names for name in collection.classes])
    found, truth = found[scored[found.label]], truth[scored[truth.label]]
    return {
        "AP50": mean_over(score_boxes(found, truth, collection.classes), "ap", names),
        "COCO AP": 100 * coco_ap(found, truth, len(collection.photos))["coco/ap"],
        "counted": 100 * int((found.score >= THRESHOLD).sum()) / int((~truth.ignore).sum()),
    }


def measure(name: str, condition: str, given: argparse.Namespace) -> dict[str, float]:
    out = given.out / name / condition
    files = splits(given.domains.resolve() / name, out.parent, given.test)
    common = ["data=coco", f"seed={given.seed}", *([f"cache={given.cache}"] if given.cache else [])]
    job, scoring = (config("train", out, file, *common) for file in files)
    start, source, row = time.process_time(), source_of(job), {}
    names = scored_classes(source.collection)
    if condition == "tags":
        options = {"out": out, "cache": job.cache, "seed": job.seed, **given.tags}
        run = wsl.train(files[0], reader="coco", **options)
        model, row["CorLoc"] = wsl.load(out), mean_over(run.metrics, "corloc", names)
    else:
        images = list(range(len(source.collection.photos)))
        images = class_by_class(source.collection, BOXED) if condition == "twenty" else images
        model = from_boxes(source, images, job, given.detector)
    row["CPU minutes"] = (time.process_time() - start) / 60
    return row | score(model, source_of(scoring), names, out.parent / f"{condition}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="the minutes hold only for an empty one")
    for flag, what in (("--tags", "wsl.train"), ("--detector", "the detector on true boxes")):
        parser.add_argument(flag, type=yaml.safe_load, default={}, help=f"YAML settings of {what}")
    given = parser.parse_args()
    sets = given.sets or sorted(path.parent.name for path in given.domains.glob("*/annotations"))
    for condition in given.conditions:
        rows = {}
        for name in sets:
            rows[name] = measure(name, condition, given)
            (given.out / name / f"{condition}.json").write_text(json.dumps(rows[name]))
        shown = [key for key in COLUMNS if key in rows[sets[0]]]
        rows["mean"] = {key: fmean(row[key] for row in rows.values()) for key in shown}
        lines = [[name, *(f"{row[key]:.1f}" for key in shown)] for name, row in rows.items()]
        title = condition if condition == "tags" else f"{condition} (upper bound)"
        print(aligned((title, *shown), lines), flush=True)


if __name__ == "__main__":
    main()
