"""The boxes that runs gave out, by which an edited COCO file is told from its original.

The file itself lists them for each image. Labelling tools drop that, so the cache has them too.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from wsl.core.boxes import Boxes, Detections
from wsl.core.collection import Collection, Photo
from wsl.core.errors import WslError
from wsl.core.files import digest, fingerprint, write_whole
from wsl.core.names import class_name
from wsl.data.photo_names import PhotoFinder
from wsl.data.results import STRANGER, CocoFile, read_drawn

FORMAT_VERSION = 1
DESCRIPTION = "Boxes found by wsl"
FIELD = "wsl_boxes"
GIVEN = 1  # the score of a box that a person gave to the run that exported it
CVAT_FILE = "annotations/instances_default.json"
COLUMNS = ("image", "label", "box", "score")
RUN_FILES = (
    "annotations.json",
    "detections.json",
    "export/coco/annotations.json",
    f"export/cvat/{CVAT_FILE}",
)
DAMAGED = (OSError, SafetensorError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Original:
    """`boxes` are labelled by their place in `classes`. `covered` marks the photos that it knew.

    Boxes under `threshold` were left out of it.
    """

    boxes: Detections
    classes: list[str]
    covered: Tensor
    threshold: float = -math.inf

    def under(self, classes: list[str]) -> Detections:
        return renumbered(self.boxes, self.classes, classes)

    def completed_by(self, other: Original) -> Original:
        """With the other's boxes for the photos that this one did not know."""
        classes = list(dict.fromkeys([*self.classes, *other.classes]))
        more = other.under(classes)
        boxes = Detections.join([self.boxes, more[~self.covered[more.image]]])
        return Original(boxes, classes, self.covered | other.covered)


def renumbered[B: Boxes](boxes: B, names: list[str], classes: list[str]) -> B:
    """From labels in `names` to labels in `classes`. Boxes of other classes are left out."""
    column = {name: label for label, name in enumerate(classes)}
    label = torch.tensor([column.get(name, -1) for name in names], dtype=torch.long)[boxes.label]
    return replace(boxes, label=label)[label >= 0]


def box_lines(found: Detections, collection: Collection) -> list[list[str]]:
    """For each photo, its `FIELD`: the class, x1, y1, x2, y2 and score of each box."""
    lines: list[list[str]] = [[] for _ in collection.photos]
    columns = (getattr(found, name).tolist() for name in COLUMNS)
    for image, label, box, score in zip(*columns, strict=True):
        corners = " ".join(f"{side:.2f}" for side in box)
        lines[image].append(f"{collection.classes[label]} {corners} {score:.9g}")
    return lines


def record_boxes(
    cache: Path, found: Detections, collection: Collection, threshold: float | None = None
) -> None:
    """Call it with the boxes of every COCO file that is written. A read-only cache goes without."""
    if not collection.stills:
        return
    about, tensors = _record(found, collection, threshold)
    with suppress(OSError):
        if not (file := _record_file(cache, _name(about, tensors))).exists():
            write_whole(file, save(tensors, {"about": json.dumps(about)}))


def record_name(found: Detections, collection: Collection) -> str:
    """What `record_boxes` keeps them under. It tells nothing of their photos or folders."""
    return _name(*_record(found, collection, None))


def _record(
    found: Detections, collection: Collection, threshold: float | None
) -> tuple[dict[str, object], dict[str, Tensor]]:
    photos = [(photo.digest, photo.name) for photo in collection.photos]
    about = {"format_version": FORMAT_VERSION, "classes": collection.classes, "photos": photos}
    about |= {} if threshold is None else {"threshold": threshold}
    return about, {name: getattr(found, name).cpu().contiguous().clone() for name in COLUMNS}


def _name(about: dict[str, object], tensors: dict[str, Tensor]) -> str:
    return fingerprint(about, digest(save(tensors)))


def _record_file(cache: Path, name: str) -> Path:
    return cache / "exported" / f"{name}.safetensors"


def by_name(cache: Path, name: object, collection: Collection) -> Original | None:
    """The record that `record_name` named, if the cache still has it."""
    if isinstance(name, str) and re.fullmatch(r"[0-9a-f]+", name):
        with suppress(*DAMAGED):
            return _recorded(_record_file(cache, name), collection)
    return None


def in_file(read: CocoFile, collection: Collection) -> Original:
    covered = torch.zeros(len(collection.photos), dtype=torch.bool)
    classes: dict[str, int] = {}
    rows = []
    for image, item in read.images.items():
        with suppress(AttributeError, *DAMAGED):
            lines = [line.rsplit(" ", 5) for line in item[FIELD]]
            rows += [
                (image, classes.setdefault(class_name(name), len(classes)), *map(float, numbers))
                for name, *numbers in ((n, x1, y1, x2, y2, s) for n, x1, y1, x2, y2, s in lines)
            ]
            covered[image] = True
    table = torch.tensor(rows, dtype=torch.float64).view(-1, 7)
    boxes = Detections(table[:, 0].long(), table[:, 1].long(), table[:, 2:6].float(), table[:, 6])
    return Original(boxes, list(classes), covered)


def in_cache(cache: Path, collection: Collection) -> Iterator[Original]:
    for file in sorted(cache.glob("exported/*.safetensors")):
        with suppress(*DAMAGED):
            yield _recorded(file, collection)


def _recorded(file: Path, collection: Collection) -> Original:
    """A photo is known by its bytes, and among its copies by its name. A stranger has only that."""
    with safe_open(file, "pt") as opened:
        about = json.loads(opened.metadata()["about"])
        boxes = Detections(*(opened.get_tensor(name) for name in COLUMNS))
    by_bytes = {key: number for number, (key, _) in enumerate(about["photos"])}
    by_both = {(key, name): number for number, (key, name) in enumerate(about["photos"])}
    numbers = [by_both.get((p.digest, p.name), by_bytes.get(p.digest)) for p in collection.photos]
    if strangers := [i for i, photo in enumerate(collection.photos) if photo.digest == STRANGER]:
        finder = PhotoFinder([Photo(0, name, Path(), 1, 1, key) for key, name in about["photos"]])
        for i in strangers:
            numbers[i] = finder.renamed(collection.photos[i].name)
    rows, none = boxes.rows_by_image(len(about["photos"])), torch.zeros(0, dtype=torch.long)
    chosen = [none if number is None else rows[number] for number in numbers]
    image = torch.repeat_interleave(torch.tensor([len(own) for own in chosen]))
    covered = torch.tensor([number is not None for number in numbers])
    own = replace(boxes[torch.cat(chosen)], image=image)
    return Original(own, about["classes"], covered, about.get("threshold", -math.inf))


def in_rounds(cache: Path, collection: Collection) -> Iterator[Original]:
    """Each round's boxes, which are all that version 0.2.0 kept of what it gave out.

    They name neither photos nor classes. Those of other data simply match no box of the file.
    """
    everything = torch.ones(len(collection.photos), dtype=torch.bool)
    for file in sorted(cache.glob("boxes-*/*.safetensors")):
        with suppress(*DAMAGED):
            tensors = load_file(file)
            boxes = Detections(*(tensors[f"all/{name}"] for name in COLUMNS))
            if (boxes.label < len(collection.classes)).all():
                yield Original(collection.in_pixels(boxes), collection.classes, everything)


def in_run(file: Path, collection: Collection) -> Iterator[Original]:
    """The other COCO files of the run in whose folder `file` lies."""
    runs = [folder for folder in file.resolve().parents[:4] if (folder / "config.yaml").is_file()]
    for other in (run / name for run in runs[:1] for name in RUN_FILES):
        with suppress(OSError, WslError):
            if other.read_bytes() == file.read_bytes():
                continue
            read = read_drawn(other, collection)
            if (original := in_file(read, collection)).covered.any():
                cut = other.parent != runs[0] and len(read.boxes)  # an export may have a threshold
                yield (
                    replace(original, threshold=float(read.boxes.score.min())) if cut else original
                )
            elif is_described_as_ours(read):
                original.covered[list(read.images)] = True
                yield Original(read.boxes, read.classes, original.covered)


def is_described_as_ours(read: CocoFile) -> bool:
    return isinstance(read.info, dict) and read.info.get("description") == DESCRIPTION
