"""The cascade on drawn scenes of 30 px shapes: a crowd in one view, and 12 and 100 MP in tiles.

python benchmarks/small_objects.py crowd runs/crowd
python benchmarks/small_objects.py large runs/large

It trains on true boxes. The scenes are easy: they test scale, memory and counting, not accuracy.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import torch
from harness import measured
from PIL import Image, ImageDraw

from wsl.core.boxes import Detections, Instances, Truth
from wsl.core.collection import Photo
from wsl.core.settings import BackboneSettings, plain
from wsl.data.images import describe_image
from wsl.detectors.cascade.settings import CascadeSettings
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Start, train_detector
from wsl.detectors.saved import FILE, THRESHOLD
from wsl.engine.devices import choose_device, choose_dtype
from wsl.engine.run import Run
from wsl.evaluation.metrics import score_boxes
from wsl.regions.backbone import BackboneSpec

CLASSES = ["disc", "square", "triangle"]
SIDE, CELL, OBJECTS = 30, 36, 300  # an object lies anywhere in a cell of its own
TRAINING_PHOTOS, MEGAPIXELS = 6, 20
SIZES = {"crowd": [(660, 660)], "large": [(4000, 3000), (11_548, 8660)]}  # it trains on the first


def scenes(folder: Path, size: tuple[int, int], seeds: range) -> tuple[list[Photo], Truth]:
    photos, rows, columns = [], [], size[0] // CELL
    for image, seed in enumerate(seeds):
        draw, shape = random.Random(seed), (size[1] // CELL, columns, 3)
        ground = np.random.default_rng(seed).integers(40, 130, shape, np.uint8)
        picture = Image.fromarray(ground).resize(size, Image.Resampling.BILINEAR)
        pen = ImageDraw.Draw(picture)
        for cell in draw.sample(range(shape[0] * columns), OBJECTS):
            y, x = (CELL * place + draw.randrange(CELL - SIDE) for place in divmod(cell, columns))
            label, colour = draw.randrange(3), tuple(draw.randrange(120, 256) for _ in range(3))
            right, bottom = x + SIDE - 1, y + SIDE - 1
            if CLASSES[label] == "triangle":
                pen.polygon([(x, bottom), (right, bottom), (x + SIDE // 2, y)], colour)
            else:
                (pen.rectangle if label else pen.ellipse)((x, y, right, bottom), colour)
            rows.append((image, label, (x, y, x + SIDE, y + SIDE), False))
        picture.save(file := folder / f"{size[0]}-{seed}.jpg", quality=90)
        photos.append(describe_image(file.name, file))
    return photos, Truth.from_rows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=SIZES)
    parser.add_argument("out", type=Path)
    given, device = parser.parse_args(), choose_device()
    given.out.mkdir(parents=True, exist_ok=True)
    run = Run(given.out, given.out / "cache", 0, device, choose_dtype("auto", device))
    photos, truth = scenes(given.out, SIZES[given.case][0], range(TRAINING_PHOTOS))
    targets = Targets(Detections(truth.image, truth.label, truth.box, torch.ones(len(truth))))
    settings, spec = (
        CascadeSettings(megapixels=MEGAPIXELS),
        BackboneSpec(**plain(BackboneSettings())),
    )
    with measured("Training"):
        model = train_detector(run, photos, CLASSES, targets, settings, Start(spec))
    run.write(FILE, model.to_bytes())
    for size in SIZES[given.case]:
        (photo,), truth = scenes(given.out, size, range(TRAINING_PHOTOS, TRAINING_PHOTOS + 1))
        with measured(f"{size[0]} x {size[1]}, in {len(model.layout.views(photo))} views"):
            (result,) = model.predict([photo], threshold=0)
        found = Instances.join([Instances(result["labels"], result["boxes"], result["scores"])])
        ap, count = score_boxes(found, truth, CLASSES)["map"], (found.score >= THRESHOLD).sum()
        print(f"AP50 {100 * ap:.1f}; counted {count} of {OBJECTS}", flush=True)


if __name__ == "__main__":
    main()
