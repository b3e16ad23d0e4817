"""Boxes in other tools' formats. A data set's folder holds upright JPEG copies of its images."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
import yaml

from wsl.core.boxes import Detections, flat
from wsl.core.collection import Clip, Collection, Photo
from wsl.core.masks import one_polygon, outlines
from wsl.core.threads import in_threads
from wsl.data.exported import CVAT_FILE
from wsl.data.public_names import export_stems, public_names
from wsl.outputs.clips import timings
from wsl.outputs.coco import coco_content
from wsl.outputs.labelstudio import labelling_config, tasks
from wsl.outputs.pictures import Row, write_copy, write_drawn
from wsl.outputs.split import held_out
from wsl.outputs.tables import csv_bytes, csv_text


def boxes_csv(found: Detections, collection: Collection) -> str:
    """A row for each box. A cuboid also has its seconds and frames."""
    found, names = found.by_image(), public_names([photo.name for photo in collection.photos])
    moments = [photo.moment for photo in collection.photos]
    header = [
        "video" if moments[0] else "image",
        *moments[0],
        "class",
        "score",
        "x1",
        "y1",
        "x2",
        "y2",
    ]
    columns = (found.image, found.label, found.score, flat(found.box))
    rows = [
        [
            names[i],
            *moments[i].values(),
            collection.classes[k],
            round(score, 6),
            *(round(v, 2) for v in box),
        ]
        for i, k, score, box in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if found.box.shape[1] == 6:
        header = ["video", *header[1:], "start", "end", "start_frame", "end_frame"]
        rows = [
            [*row, *t.values()] for row, t in zip(rows, timings(found, collection), strict=True)
        ]
    return csv_text(header, rows)


def csv(folder: Path, found: Detections, collection: Collection) -> None:
    (folder / "boxes.csv").write_bytes(csv_bytes(boxes_csv(found, collection)))


def counts(folder: Path, found: Detections, collection: Collection) -> None:
    """A row for each photo or clip, with how many boxes of each class it has."""
    photos, classes = collection.photos, collection.classes
    table = torch.zeros(len(photos), len(classes), dtype=torch.long)
    table.index_put_((found.image, found.label), torch.tensor(1), accumulate=True)
    spans = [
        {"start": p.start, "end": round(p.end, 3)} if isinstance(p, Clip) else p.moment
        for p in photos
    ]
    keys = ["video" if spans[0] else "image", *spans[0]]
    header = [*keys, *(f"{name} (class)" if name in keys else name for name in classes)]
    columns = public_names([photo.name for photo in photos]), spans, table.tolist()
    rows = [[name, *span.values(), *own] for name, span, own in zip(*columns, strict=True)]
    (folder / "counts.csv").write_bytes(csv_bytes(csv_text(header, rows)))


def coco(folder: Path, found: Detections, collection: Collection) -> None:
    _coco_data_set(folder / "annotations.json", folder / "images", found, collection)


def cvat(folder: Path, found: Detections, collection: Collection) -> None:
    """What CVAT calls COCO 1.0, and the classes as its raw label editor takes them."""
    _coco_data_set(folder / CVAT_FILE, folder / "images/default", found, collection)
    labels = [{"name": name, "type": "any", "attributes": []} for name in collection.classes]
    (folder / "labels.json").write_text(json.dumps(labels, indent=1))


def labelstudio(folder: Path, found: Detections, collection: Collection) -> None:
    stems, classes = _copy_images(folder / "images", collection), collection.classes
    files = [f"images/{stem}.jpg" for stem in stems]
    content = tasks(files, by_photo(found, collection), classes)
    (folder / "tasks.json").write_text(json.dumps(content))
    (folder / "config.xml").write_text(labelling_config(classes), encoding="utf-8")


def yolo(folder: Path, found: Detections, collection: Collection) -> None:
    """`train.txt` and `val.txt` list the images of each part. A mask takes its box's place."""
    stems = _copy_images(folder / "images", collection)
    (folder / "labels").mkdir()
    for stem, (photo, rows) in zip(stems, by_photo(found, collection), strict=True):
        lines = []
        for label, (x1, y1, x2, y2), _, outline in rows:
            sides = [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
            shares = np.divide(one_polygon(outline) if outline else sides, photo.sides).ravel()
            lines.append(f"{label} {' '.join(f'{share:.6f}' for share in shares)}\n")
        (folder / "labels" / f"{stem}.txt").write_text("".join(lines))
    classes, val = collection.classes, held_out(collection.photos, found)
    for part, held in (("train", False), ("val", True)):
        lines = [f"./images/{stem}.jpg\n" for i, stem in enumerate(stems) if (i in val) == held]
        (folder / f"{part}.txt").write_text("".join(lines), encoding="utf-8")
    content = {"train": "train.txt", "val": "val.txt", "nc": len(classes), "names": classes}
    (folder / "data.yaml").write_text(yaml.safe_dump(content, sort_keys=False))


def voc(folder: Path, found: Detections, collection: Collection) -> None:
    """VOC counts whole pixels from 1, and includes the last."""
    stems = _copy_images(folder / "JPEGImages", collection)
    for name in ("Annotations", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    (folder / "ImageSets/Main/trainval.txt").write_text("\n".join(stems) + "\n", encoding="utf-8")
    for stem, (photo, rows) in zip(stems, by_photo(found, collection), strict=True):
        root = _element(ElementTree.Element("annotation"), filename=f"{stem}.jpg")
        _element(
            ElementTree.SubElement(root, "size"), width=photo.width, height=photo.height, depth=3
        )
        for label, (x1, y1, x2, y2), *_ in rows:
            item = ElementTree.SubElement(root, "object")
            _element(
                item, name=collection.classes[label], pose="Unspecified", truncated=0, difficult=0
            )
            left, top = min(round(x1) + 1, photo.width), min(round(y1) + 1, photo.height)
            corners = {"xmax": max(left, round(x2)), "ymax": max(top, round(y2))}
            _element(ElementTree.SubElement(item, "bndbox"), xmin=left, ymin=top, **corners)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / "Annotations" / f"{stem}.xml", "utf-8")


def drawn(folder: Path, found: Detections, collection: Collection) -> None:
    stems, boxed = export_stems(collection.photos), list(by_photo(found, collection))

    def draw(image: int) -> None:
        write_drawn(*boxed[image], collection.classes, folder / f"{stems[image]}.jpg")

    list(in_threads(draw, range(len(stems)), "Drawing"))


FOLDERS: dict[str, Callable[[Path, Detections, Collection], None]] = {
    "csv": csv,
    "counts": counts,
    "coco": coco,
    "cvat": cvat,
    "labelstudio": labelstudio,
    "yolo": yolo,
    "voc": voc,
    "drawn": drawn,
}
TABLES = ("csv", "counts")  # these need no pictures, and so serve clips and bags too


def _coco_data_set(file: Path, images: Path, found: Detections, collection: Collection) -> None:
    """Some importers refuse a box that has no `segmentation`, though it may be empty."""
    stems = _copy_images(images, collection)
    photos = [replace(p, name=f"{s}.jpg") for p, s in zip(collection.photos, stems, strict=True)]
    content = coco_content(found, replace(collection, photos=photos))
    for item in content["annotations"]:
        item.setdefault("segmentation", [])
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))


def _element(parent: ElementTree.Element, **children: object) -> ElementTree.Element:
    for tag, value in children.items():  # XML cannot hold control characters
        ElementTree.SubElement(parent, tag).text = re.sub(r"[\x00-\x1f]", "?", str(value))
    return parent


def by_photo(found: Detections, collection: Collection) -> Iterator[tuple[Photo, list[Row]]]:
    found = found.by_image()
    rows = list(
        map(
            Row,
            found.label.tolist(),
            found.box.tolist(),
            found.score.tolist(),
            outlines(found),
            strict=False,
        )
    )
    for photo, own in zip(
        collection.photos, found.rows_by_image(len(collection.photos)), strict=True
    ):
        yield photo, [rows[row] for row in own.tolist()]


def _copy_images(folder: Path, collection: Collection) -> list[str]:
    photos, stems = collection.photos, export_stems(collection.photos)

    def copy(image: int) -> None:
        write_copy(photos[image], folder / f"{stems[image]}.jpg")

    folder.mkdir(parents=True)
    list(in_threads(copy, range(len(stems)), "Copying images"))
    return stems
