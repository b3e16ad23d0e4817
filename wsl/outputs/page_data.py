"""The report's data. It is in scripts, since a page that has no server may read nothing else."""

import json
import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from wsl.core.boxes import Detections, flat
from wsl.core.collection import PRESENT, Collection
from wsl.core.evidence import Evidence, Pick
from wsl.core.masks import INSIDE, Segmented
from wsl.data.answers import KINDS
from wsl.data.corrections import Corrections
from wsl.data.photo_names import SHORT_DIGEST

CHUNK = 64  # photos whose heat maps or masks share a file: a page of cards loads a few megabytes


def key(pick: Pick) -> str:
    return f"{pick[0]}-{pick[1]}"


def picture_file(image: int) -> str:
    return f"images/{image}.jpg"


def clip_file(pick: Pick) -> str:
    return f"clips/{key(pick)}.gif"


def write_script(folder: Path, name: str, content: object) -> None:
    """Browsers read JSON in a string much faster than the same values as code."""
    (folder / "data").mkdir(exist_ok=True)
    text = json.dumps(content, separators=(",", ":")).replace("\\", "\\\\").replace("'", "\\'")
    (folder / "data" / f"{name}.js").write_text(f"receive(\"{name}\",JSON.parse('{text}'))")


def photo_rows(collection: Collection, found: Detections, names: Mapping[str, str]) -> list[Any]:
    """For each photo: its name, picture, width, height, digest, tags, and boxes, best first."""
    boxes, tags = _box_rows(found.by_image()), defaultdict(list)
    for image, label in (collection.labels == PRESENT).nonzero().tolist():
        tags[image].append(label)
    return [
        [
            names[photo.name],
            picture_file(image) if collection.stills else None,
            photo.width,
            photo.height,
            photo.digest[:SHORT_DIGEST],
            tags[image],
            boxes[image],
        ]
        for image, photo in enumerate(collection.photos)
    ]


def earlier_corrections(corrections: Corrections | None, collection: Collection) -> dict[int, Any]:
    """The boxes of each corrected photo, which may be none."""
    if corrections is None:
        return {}
    boxes = _box_rows(corrections.within(collection))
    return {image: boxes[image] for image in corrections.images.tolist()}


def earlier_answers(corrections: Corrections | None, collection: Collection) -> dict[int, Any]:
    """For each photo that has answers, the label, kind, x1, y1, x2 and y2 of each."""
    rows = defaultdict(list)
    if corrections is not None:
        own = corrections.answered_within(collection)
        columns = (own.image, own.label, own.kind, own.box.double().round(decimals=2))
        for image, label, kind, box in zip(*(c.tolist() for c in columns), strict=True):
            rows[image].append([label, KINDS[kind], *box])
    return rows


def nearest_negatives(evidence: Evidence) -> dict[str, list[float]]:
    return {
        key(pick): [image, *(round(side, 3) for side in box)]
        for pick, (image, box) in evidence.nearest.items()
    }


def write_heat(folder: Path, heat: Mapping[Pick, Tensor]) -> None:
    chunks = defaultdict[int, dict[str, Any]](dict)
    for pick, values in heat.items():
        levels = b64encode((values.float().clamp(0, 1) * 255).byte().numpy().tobytes()).decode()
        chunks[pick[0] // CHUNK][key(pick)] = {"width": values.shape[1], "levels": levels}
    for number, chunk in chunks.items():
        write_script(folder, f"heat-{number}", chunk)


def write_masks(folder: Path, found: Detections) -> None:
    """For each photo, the masks of its boxes in their order, at a bit a cell, and deflated."""
    if not isinstance(found, Segmented) or not len(found):
        return
    found = found.by_image()
    chunks = defaultdict[int, dict[int, str]](dict)
    images, counts = (column.tolist() for column in found.image.unique(return_counts=True))
    for image, masks in zip(images, cast(Segmented, found).mask.split(counts), strict=True):
        bits = np.packbits(masks.numpy() > INSIDE).tobytes()
        chunks[image // CHUNK][image] = b64encode(zlib.compress(bits)).decode()
    for number, chunk in chunks.items():
        write_script(folder, f"masks-{number}", chunk)


def _box_rows(found: Detections) -> dict[int, list[Any]]:
    """Label, x1, y1, x2, y2 and score, rounded as in the COCO files."""
    corners, scores = flat(found.box).double(), found.score.nan_to_num().double()[:, None]
    numbers = torch.cat([corners.round(decimals=2), scores.round(decimals=6)], dim=1).tolist()
    rows = defaultdict(list)
    for image, label, row in zip(found.image.tolist(), found.label.tolist(), numbers, strict=True):
        rows[image].append([label, *row])
    return rows
