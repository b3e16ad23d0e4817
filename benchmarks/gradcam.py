"""The peer for accuracy from tags: a fine-tuned classifier, with boxes from its Grad-CAM.

python benchmarks/gradcam.py DOMAINS runs/gradcam --sets aerial chess --test

The sets, splits, classes and metrics are those of `domains.py`. wsl only reads and scores them.
Grad-CAM comes from TorchCAM, which is no dependency of wsl: `pip install torchcam`.
"""

import argparse
import json
import math
import time
from collections import OrderedDict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import timm
import torch
from domains import mean_over, scored_classes, splits
from harness import config, source_of
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import normalize, to_tensor

from wsl.core.boxes import Detections
from wsl.core.collection import PRESENT, Collection
from wsl.data.images import open_photo
from wsl.data.source import Source
from wsl.evaluation.metrics import score_boxes
from wsl.outputs.tables import aligned

CLASSIFIER = "resnet18.a1_in1k"
COLUMNS = ("CorLoc", "AP50", "CPU minutes")
SIDE, EPOCHS, BATCH = 320, 6, 16  # for under a minute of one core on 400 photos
STAGE_RATE, HEAD_RATE = 1e-3, 1e-2  # the head starts from nothing
MAP_STRIDE = 16  # dilation doubles the maps' resolution after training, with the same weights
GRID = 128  # the side to which a map is enlarged, for boxes finer than its cells
THRESHOLD = 0.2  # of the peak: of 0.1 to 0.6, the best mean CorLoc on `train` of all the sets


def classifier(classes: int, stride: int = 32) -> Any:
    model = timm.create_model(
        CLASSIFIER, pretrained=True, num_classes=classes, output_stride=stride
    )
    return model.to(memory_format=torch.channels_last).eval()


def last_stage(model: Any) -> nn.Module:
    """The part that is fine-tuned."""
    return nn.Sequential(OrderedDict(stage=model.layer4, pool=model.global_pool, head=model.fc))


@torch.no_grad()
@torch.autocast("cpu", torch.bfloat16)
def frozen_features(model: Any, collection: Collection, side: int) -> Tensor:
    """What the last stage receives. Photos are squeezed to a square, since a crop loses objects."""
    trunk = nn.Sequential(*list(model.children())[:-3])
    mean, std = (model.pretrained_cfg[key] for key in ("mean", "std"))
    parts = []
    for start in range(0, len(collection.photos), BATCH):
        photos = collection.photos[start : start + BATCH]
        pixels = torch.stack([to_tensor(open_photo(p, side).resize((side, side))) for p in photos])
        parts.append(trunk(normalize(pixels, mean, std).to(memory_format=torch.channels_last)))
    return torch.cat(parts)


def fine_tune(model: Any, features: Tensor, tags: Tensor, epochs: int) -> None:
    network, steps = last_stage(model).train(), math.ceil(len(tags) / BATCH)
    groups = [{"params": part.parameters()} for part in (model.layer4, model.fc)]
    optimizer = torch.optim.AdamW(groups, fused=True)
    rates = [STAGE_RATE, HEAD_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, total_steps=epochs * steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(tags)).tensor_split(steps):
            with torch.autocast("cpu", torch.bfloat16):
                logits = network(features[rows])
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(logits.float(), tags[rows].float()).backward()
            optimizer.step()
            schedule.step()
    network.eval()


def explain(model: Any, features: Tensor) -> tuple[Tensor, Tensor]:
    """(photos, classes) probabilities, and (photos, classes, height, width) maps from 0 to 1."""
    from torchcam.methods import GradCAM

    dense = classifier(model.num_classes, MAP_STRIDE)
    dense.load_state_dict(model.state_dict())
    network, probabilities, maps = last_stage(dense), [], []
    with GradCAM(network, "stage") as grad_cam:
        for batch in features.split(BATCH):
            with torch.autocast("cpu", torch.bfloat16):
                logits = network(batch)
            each = [grad_cam(k, logits, retain_graph=True)[0] for k in range(model.num_classes)]
            probabilities.append(logits.detach().float().sigmoid())
            maps.append(torch.stack(each, dim=1).float())
    return torch.cat(probabilities), torch.cat(maps)


def areas(heat: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Each connected area's box, in fractions, and its heat as a share of the hottest area's."""
    fine = F.interpolate(heat[None, None], (GRID, GRID), mode="bilinear")[0, 0].numpy()
    numbered, count = ndimage.label(fine > threshold * fine.max())
    if not count:
        return torch.zeros(0, 4), torch.zeros(0)
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(numbered)]
    mass = np.bincount(numbered.ravel(), fine.ravel())[1:]
    return torch.tensor(boxes) / GRID, torch.from_numpy(mass / mass.max()).float()


def detect(probabilities: Tensor, maps: Tensor, wanted: Tensor, threshold: float) -> Detections:
    """Boxes, in fractions, for the (photos, classes) pairs that are `wanted`."""
    parts = []
    for image, label in wanted.nonzero():
        boxes, shares = areas(maps[image, label], threshold)
        scores = probabilities[image, label] * shares
        parts.append(Detections(image.repeat(len(boxes)), label.repeat(len(boxes)), boxes, scores))
    return Detections.join(parts)


def score(found: Detections, classes: list[str], source: Source) -> dict[str, float]:
    """`found` numbers its labels by `classes`, which the source may list differently."""
    collection, truth = source.collection, source.truth
    assert truth is not None
    columns = {name: label for label, name in enumerate(collection.classes)}
    label = torch.tensor([columns.get(name, -1) for name in classes])[found.label]
    found = Detections(found.image, label, found.box, found.score)[label >= 0]
    return score_boxes(collection.in_pixels(found), truth, collection.classes)


def measure(name: str, given: argparse.Namespace) -> dict[str, float]:
    """CorLoc is of the tagged classes, as for wsl. The minutes end with those boxes."""
    out = given.out / name
    files = splits(given.domains.resolve() / name, out, given.test)
    job, scoring = (config("train", out, file, "data=coco") for file in files)
    start, source = time.process_time(), source_of(job)
    classes, tags = source.collection.classes, source.collection.labels == PRESENT
    names = scored_classes(source.collection)
    torch.manual_seed(given.seed)
    model = classifier(len(classes))
    features = frozen_features(model, source.collection, given.side)
    fine_tune(model, features, tags, given.epochs)
    located = detect(*explain(model, features), tags, given.threshold)
    minutes, unseen = (time.process_time() - start) / 60, source_of(scoring)
    probabilities, maps = explain(model, frozen_features(model, unseen.collection, given.side))
    found = detect(probabilities, maps, probabilities > 0, given.threshold)
    return {
        "CorLoc": mean_over(score(located, classes, source), "corloc", names),
        "AP50": mean_over(score(found, classes, unseen), "ap", names),
        "CPU minutes": minutes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=SIDE, help="of the photos, in pixels")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--threshold", type=float, default=THRESHOLD, help="a share of the peak")
    given = parser.parse_args()
    sets = given.sets or sorted(path.parent.name for path in given.domains.glob("*/annotations"))
    rows = {}
    for name in sets:
        (given.out / name).mkdir(parents=True, exist_ok=True)
        rows[name] = measure(name, given)
        (given.out / name / "gradcam.json").write_text(json.dumps(rows[name]))
    rows["mean"] = {key: fmean(row[key] for row in rows.values()) for key in COLUMNS}
    lines = [[name, *(f"{row[key]:.1f}" for key in COLUMNS)] for name, row in rows.items()]
    print(aligned(("Grad-CAM", *COLUMNS), lines))


if __name__ == "__main__":
    main()
