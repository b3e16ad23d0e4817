"""Someone's detections, from a COCO file."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.errors import WslError
from wsl.core.names import class_name, image_stems

log = logging.getLogger(__name__)


def read_results(
    file: Path, collection: Collection, drawn: bool = False
) -> tuple[Detections, list[str]]:
    """The detections, and the classes that their labels count in.

    A complete file's images and classes are matched by name, and its other images are left out.
    A plain list has no names, so its ids must be the data set's own. `drawn` boxes need no score.
    """
    if not file.is_file():
        raise WslError(f"{file}: no such file. It should hold detections in COCO's format.")
    try:
        content = json.loads(file.read_bytes())
        if drawn:
            content["annotations"] = [{"score": 1} | item for item in content["annotations"]]
            _check_sizes(content["images"], collection)
        if isinstance(content, list):
            return _by_id(content, collection)
        return _by_name(content, collection)
    except WslError as error:
        raise WslError(f"{file}: {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise WslError(f"{file} is not a COCO file of detections ({error!r}).") from error


def _by_id(items: list[Any], collection: Collection) -> tuple[Detections, list[str]]:
    images = {str(photo.id): i for i, photo in enumerate(collection.photos)}
    images |= {PurePosixPath(photo.name).stem: i for i, photo in enumerate(collection.photos)}
    for item in items:
        if str(item["image_id"]) not in images:
            raise WslError(f"{collection.origin} has no image with the id {item['image_id']}.")
        if item["category_id"] == 0 and 0 not in collection.class_ids:
            raise WslError("category_id is 0, but the data set's classes count from 1.")
    labels = {number: label for label, number in enumerate(collection.class_ids)}
    if unknown := {item["category_id"] for item in items} - labels.keys():
        log.warning("Not scored, since no chosen class has them: the category ids %s", unknown)
    return _detections(items, images, labels), collection.classes


def _finder(collection: Collection) -> Callable[[str], int | None]:
    """Tools move, flatten and rename files. So a name may also be the end of a photo's, or end
    with it, or be the name that an export gave it."""
    photos, ends = collection.photos, defaultdict[str, list[Any]](list)
    places = {f"{stem}.jpg": i for i, stem in enumerate(image_stems([p.name for p in photos]))}
    places |= {photo.name: i for i, photo in enumerate(photos)}
    for i, photo in enumerate(photos):
        for end in _ends(photo.name):
            ends[end].append(i)

    def find(name: str) -> int | None:
        name = name.replace("\\", "/")
        if (place := next((places[end] for end in _ends(name) if end in places), None)) is not None:
            return place
        if len(ends.get(name, ())) > 1:
            raise WslError(f"{name} could be any of {len(ends[name])} images. Give its folder too.")
        return ends.get(name, [None])[0]

    return find


def _ends(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _check_sizes(images: list[dict[str, Any]], collection: Collection) -> None:
    find = _finder(collection)
    for item in images:
        size = (item.get("width"), item.get("height"))
        if (place := find(item["file_name"])) is not None and all(size):
            photo = collection.photos[place]
            if size != (photo.width, photo.height):
                raise WslError(
                    f"it has {photo.name} at {size[0]} x {size[1]}, but upright that image is "
                    f"{photo.width} x {photo.height}. Correct the images that export=[coco] writes."
                )


def _by_name(content: dict[str, Any], collection: Collection) -> tuple[Detections, list[str]]:
    find, images, taken = _finder(collection), {}, set()
    for item in content["images"]:
        name = item["file_name"].replace("\\", "/")
        place = find(name)
        if place in taken:
            raise WslError(f"two of its images are named {PurePosixPath(name).name}.")
        if place is not None:
            images[str(item["id"])] = place
            taken.add(place)
    if not images:
        raise WslError(f"none of its images is in {collection.origin}. Check data.split.")
    names = {item["id"]: class_name(item["name"]) for item in content["categories"]}
    classes = list(dict.fromkeys(names.values()))
    labels = {number: classes.index(name) for number, name in names.items()}
    return _detections(content["annotations"], images, labels), classes


def _detections(items: list[Any], images: dict[str, int], labels: dict[int, int]) -> Detections:
    places, numbers = [], []
    for item in items:
        if str(item["image_id"]) in images and item["category_id"] in labels:
            x, y, width, height = item["bbox"]
            if not math.isfinite(x + y + width + height + item["score"]) or min(width, height) < 0:
                raise WslError(f"this detection is not a finite x, y, width and height: {item}")
            places.append((images[str(item["image_id"])], labels[item["category_id"]]))
            numbers.append((x, y, x + width, y + height, item["score"]))
    image, label = torch.tensor(places, dtype=torch.long).view(-1, 2).T
    values = torch.tensor(numbers, dtype=torch.float64).view(-1, 5)
    return Detections(image, label, values[:, :4].float(), values[:, 4])
