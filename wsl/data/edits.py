"""Which photos of a COCO file hold a person's work, and not just what a run gave them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.data import exported
from wsl.data.correction_files import ANSWERS, REVIEWED, RUN
from wsl.data.exported import GIVEN, Original
from wsl.data.results import CocoFile

log = logging.getLogger(__name__)

# How far rounding moves x, y, width or height: to a decimal, and to whole pixels.
FINE_ROUNDING, WHOLE_ROUNDING = 0.11, 1.01
# A person's box can fall on one of ours by luck. A file that shares this many of its boxes with a
# run, and this share, came from that run.
MIN_SHARED_BOXES, MIN_SHARE = 2, 0.1


def original_of(file: Path, read: CocoFile, collection: Collection, cache: Path | None) -> Original:
    """The boxes that the file's author started from, in the photos for which they are known."""
    known = exported.in_file(read, collection)
    if isinstance(read.info, dict) and RUN in read.info:
        run = exported.by_name(cache, read.info[RUN], collection) if cache else None
        return known.completed_by(run) if run else known
    listed = _listed(read, collection)
    for other in () if known.covered.all() else _originals(file, read, collection, cache):
        known = known.completed_by(other)
        if known.covered[listed].all():
            break
    scores = known.boxes.score  # an export may have left out the weaker boxes
    return replace(known, threshold=float(scores.min())) if len(scores) else known


def edited(file: Path, read: CocoFile, collection: Collection, original: Original) -> Tensor:
    """For each photo, whether it counts as corrected.

    It does if the file says that it was reviewed. Otherwise, where its original is known, it does
    if it differs. Elsewhere it does if it has a box.
    """
    reviewed = torch.zeros(len(collection.photos), dtype=torch.bool)
    reviewed[[image for image, item in read.images.items() if item.get(REVIEWED)]] = True
    if all(item.get(REVIEWED) or ANSWERS in item for item in read.images.values()):
        return reviewed
    return reviewed | _changed(file, read, collection, original)


def _changed(file: Path, read: CocoFile, collection: Collection, original: Original) -> Tensor:
    count = len(collection.photos)
    listed = _listed(read, collection)
    changed = listed & original.covered & _differs(read, original)
    pending = listed & ~original.covered
    if len(read.images) == pending.sum() and _looks_ours(read):
        log.warning(
            "%s came from wsl, but its original boxes are not in the file, the cache or its "
            "folder. A box that was only moved or deleted may go unnoticed, and one without a "
            "score counts as yours. Give the cache= of the run that wrote it.",
            file,
        )
        return pending & _traces_of_edits(read, collection)
    return changed | (pending & _marked(read.boxes.image, count))


def _differs(read: CocoFile, original: Original) -> Tensor:
    """A photo that an earlier correction boxed stays corrected."""
    now, before, count = read.boxes, original.boxes, len(original.covered)
    ours, theirs = _points(read, original)
    new, gone = ~_has_twin(ours, theirs), ~_has_twin(theirs, ours)
    differs = now.image.bincount(minlength=count) != before.image.bincount(minlength=count)
    differs[now.image[new]] = differs[before.image[gone]] = True
    return differs | _marked(before.image[before.score == GIVEN], count)


def _originals(
    file: Path, read: CocoFile, collection: Collection, cache: Path | None
) -> Iterator[Original]:
    """What a file that does not list its own may have been made from, the likeliest first."""
    others = exported.in_run(file, collection)
    if cache is not None:
        cached = exported.in_cache(cache, collection), exported.in_rounds(cache, collection)
        others = chain(*cached, others)
    enough = max(1 if _looks_ours(read) else MIN_SHARED_BOXES, MIN_SHARE * len(read.boxes))
    extents = collection.extents()
    ranked = ((_shared(read, original, extents), original) for original in others)
    related = [pair for pair in ranked if pair[0][0] >= enough]
    for _, original in sorted(related, key=lambda pair: pair[0], reverse=True):
        yield original


def _shared(read: CocoFile, original: Original, extents: Tensor) -> tuple[int, float, int]:
    """How many of its mined boxes the file has, its threshold, and how many it has itself.

    Anyone may box a whole photo. If a higher threshold explains the file as well, the weaker
    boxes were never in it, and so nobody deleted them.
    """
    boxes = original.boxes
    slack = extents[boxes.image, 2:] - (boxes.box[:, 2:] - boxes.box[:, :2])
    telling = (boxes.score != GIVEN) & (slack > 2 * WHOLE_ROUNDING).any(dim=1)
    ours, theirs = _points(read, original)
    return int(_has_twin(theirs[telling], ours).sum()), original.threshold, int(telling.sum())


def _points(read: CocoFile, original: Original) -> tuple[Tensor, Tensor]:
    """Both sets of boxes as points, within 1 of each other where only rounding parts them."""

    def sides(boxes: Detections) -> Tensor:
        return torch.cat([boxes.box[:, :2], boxes.box[:, 2:] - boxes.box[:, :2]], dim=1).double()

    whole = (sides(read.boxes).frac() == 0).all(dim=0).any()
    unit = WHOLE_ROUNDING if whole else FINE_ROUNDING

    def points(boxes: Detections, label: Tensor) -> Tensor:
        return torch.column_stack([2 * boxes.image, 2 * label, sides(boxes) / unit])

    column = {name: label for label, name in enumerate(read.classes)}
    labels = torch.tensor([column.get(name, -1) for name in original.classes], dtype=torch.long)
    return points(read.boxes, read.boxes.label), points(
        original.boxes, labels[original.boxes.label]
    )


def _has_twin(points: Tensor, among: Tensor) -> Tensor:
    from scipy.spatial import KDTree  # slow to import, and every command imports this file

    distance, _ = KDTree(among.numpy()).query(points.numpy(), p=torch.inf, distance_upper_bound=1)
    return torch.as_tensor(distance).isfinite()


def _looks_ours(read: CocoFile) -> bool:
    """By its description, or by scores of six decimals beside areas of two."""
    like_ours = sum(
        round(item["score"], 4) != item["score"] == round(item["score"], 6)
        and item.get("area") == round(item["bbox"][2] * item["bbox"][3], 2)
        for item in read.annotations
    )
    return exported.is_described_as_ours(read) or 2 * like_ours > len(read.annotations)


def _traces_of_edits(read: CocoFile, collection: Collection) -> Tensor:
    """We write a score and the area for each box, ids without gaps, and a box for each tag."""
    boxes, count = read.boxes, len(collection.photos)
    touched = torch.tensor([_is_touched(item) for item in read.annotations], dtype=torch.bool)
    changed = _marked(boxes.image[touched], count)
    last: dict[int, int] = {}
    for image, item in zip(boxes.image.tolist(), read.annotations, strict=True):
        if isinstance(number := item.get("id"), int):
            changed[image] |= last.get(image, number - 1) != number - 1
            last[image] = number
    for label, name in enumerate(collection.classes):
        if name in read.classes:
            boxed = _marked(boxes.image[boxes.label == read.classes.index(name)], count)
            changed |= collection.labels[:, label] == torch.where(boxed, ABSENT, PRESENT)
    return changed


def _is_touched(item: dict[str, Any]) -> bool:
    width, height = item["bbox"][2:]
    area, whole = item.get("area"), not any(side % 1 for side in item["bbox"])
    slack = WHOLE_ROUNDING * (width + height + 1) if whole else FINE_ROUNDING * (width + height)
    stale = isinstance(area, int | float) and abs(area - width * height) > slack
    return bool(item["score"] == GIVEN or stale)


def _listed(read: CocoFile, collection: Collection) -> Tensor:
    return _marked(torch.tensor(list(read.images)), len(collection.photos))


def _marked(images: Tensor, count: int) -> Tensor:
    return images.bincount(minlength=count) > 0
