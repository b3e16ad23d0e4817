"""The default recipe's memory, cache and accuracy as the photos grow in number.

    python benchmarks/scale.py VOC2007 runs/scale --photos 5000 50000

The photos are random crops of VOC's trainval, tagged with the classes that they hold. A smaller
set is the start of a larger one. Further arguments go to `train.py`. True boxes only score it.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from harness import config, source_of
from PIL import Image

from wsl.core.boxes import volume
from wsl.core.threads import in_threads
from wsl.data.source import Source
from wsl.outputs.tables import aligned

SIDES = (0.7, 1.0)  # of a crop, as shares of its photo's
MIN_VISIBLE = 0.5  # an object with less in the crop is ignored
COLUMNS = ("photos", "minutes", "peak GB", "cache GB", "CorLoc", "AP50")


def write_crops(source: Source, folder: Path, counts: list[int]) -> None:
    """A COCO file for each count."""
    photos, truth = source.collection.photos, source.truth
    assert truth is not None
    rows = truth.rows_by_image(len(photos))
    folder.mkdir(parents=True, exist_ok=True)

    def crop(number: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        photo, own, draw = (
            photos[number % len(photos)],
            rows[number % len(photos)],
            random.Random(number),
        )
        width, height = (round(side * draw.uniform(*SIDES)) for side in photo.sides)
        x, y = draw.randint(0, photo.width - width), draw.randint(0, photo.height - height)
        if not (file := folder / f"{number}.jpg").exists():
            Image.open(photo.path).crop((x, y, x + width, y + height)).save(file, quality=90)
        box = (truth.box[own] - torch.tensor([x, y] * 2)).clamp(min=0)
        box = box.minimum(torch.tensor([width, height] * 2))
        ignored = truth.ignore[own] | (volume(box) < MIN_VISIBLE * volume(truth.box[own]))
        columns = (truth.label[own].tolist(), box.tolist(), ignored.tolist())
        return {"id": number, "file_name": str(file), "width": width, "height": height}, [
            {"image_id": number, "category_id": k, "bbox": [a, b, c - a, d - b], "iscrowd": int(no)}
            for k, (a, b, c, d), no in zip(*columns, strict=True)
            if c > a and d > b
        ]

    crops = list(in_threads(crop, range(max(counts)), "Cropping"))
    classes = [{"id": k, "name": name} for k, name in enumerate(source.collection.classes)]
    for count in counts:
        images, objects = zip(*crops[:count], strict=True)
        annotations = [one for own in objects for one in own]
        content = {"images": images, "annotations": annotations, "categories": classes}
        (folder / f"{count}.json").write_text(json.dumps(content))


def measure(file: Path, out: Path, overrides: list[str]) -> list[str]:
    """In a process of its own, so that the peak is that run's."""
    script, cache, start = Path(__file__).parents[1] / "train.py", out / "cache", time.time()
    places = [f"data.path={file}", f"out={out / 'run'}", f"cache={cache}"]
    job = subprocess.Popen([sys.executable, script, "data=coco", *places, *overrides])
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"Training on {file} failed.")
    metrics = json.loads((out / "run/metrics.json").read_text())
    size = sum(one.stat().st_size for one in cache.rglob("*"))
    values = (time.time() - start) / 60, usage.ru_maxrss / 1e6, size / 1e9
    return [*(f"{v:.2f}" for v in values), *(f"{100 * metrics[k]:.1f}" for k in ("corloc", "map"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc")
    parser.add_argument("out", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[5000, 50_000])
    given, overrides = parser.parse_known_args()
    crops = given.out.resolve() / "crops"
    write_crops(source_of(config("train", given.out, given.voc, "data=voc")), crops, given.photos)
    rows = [
        [str(count), *measure(crops / f"{count}.json", given.out / str(count), overrides)]
        for count in given.photos
    ]
    print(aligned(COLUMNS, rows))


if __name__ == "__main__":
    main()
