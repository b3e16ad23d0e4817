"""The files that `corrected=` takes, all brought to COCO's shape.

An image with `REVIEWED` was passed by a person, whether or not its boxes changed. One with
`ANSWERS` has the report's cheap answers.
"""

import json
import logging
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from wsl.core.errors import WslError
from wsl.data.answers import read_answer
from wsl.data.readers.outlines import Box, around, around_turned
from wsl.data.readers.records import is_task

log = logging.getLogger(__name__)

REVIEW_FORMAT, REVIEW_VERSION = "wsl corrections", 2
REVIEWED, DIGEST, ANSWERS = "wsl_reviewed", "wsl_digest", "wsl_answers"
RUN = "wsl_run"  # in `info`: what the cache calls the boxes of the run whose report saved the file
TASK_MARK = "wsl_format"  # in the data of the tasks that export=labelstudio writes
ROBOFLOW_FILE = "_annotations.coco.json"
COCO_FILES = ("instances_*.json", ROBOFLOW_FILE, "result.json", "annotations.json")
FORMATS = "the report's corrections.json, a COCO file, or Label Studio's JSON (not JSON-MIN)"
Coco = dict[str, Any]
Marked = tuple[dict[str, Any], list[tuple[str, Box]]]  # an image's entry, and its named boxes


def as_coco(path: Path) -> Coco:
    """From one JSON file, or from all the COCO files in a tool's zip file or folder."""
    if not path.exists():
        raise WslError(f"there is no such file. It should be {FORMATS}.")
    if path.is_dir() or path.suffix.lower() == ".zip":
        return _joined([_from_coco(json.loads(content)) for content in _coco_files(path)])
    if path.suffix.lower() == ".xml":
        raise WslError("corrections cannot be XML. In CVAT, export them as COCO 1.0.")
    _warn_of_companions(path)
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and content.get("format") == REVIEW_FORMAT:
        return _from_review(content)
    if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys():
        return _from_coco(content)
    if isinstance(content, list) and content and all(map(is_task, content)):
        return _from_marked(_submitted(content))
    raise WslError(f"it is not {FORMATS}.")


def _coco_files(path: Path) -> list[bytes]:
    def chosen(names: Iterable[str]) -> list[str]:
        return sorted(n for n in names if any(map(PurePosixPath(n).match, COCO_FILES)))

    if path.is_dir():
        names = chosen(file.relative_to(path).as_posix() for file in path.rglob("*.json"))
        contents = [(path / name).read_bytes() for name in names]
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                names = chosen(n for n in archive.namelist() if not n.startswith("__MACOSX"))
                contents = list(map(archive.read, names))
        except zipfile.BadZipFile as error:
            raise WslError(f"it is damaged ({error}). Download it again.") from error
    if not contents:
        raise WslError(f"it holds none of {', '.join(COCO_FILES)}. Export as COCO.")
    return contents


def _warn_of_companions(file: Path) -> None:
    """Browsers number a second download, and tools write a file for each split."""
    later = [
        other
        for other in file.parent.glob("corrections*(*).json")
        if file.name == "corrections.json" and other.stat().st_mtime > file.stat().st_mtime
    ]
    if later:
        log.warning("%s is newer than %s, and is not read. Did you mean it?", max(later), file.name)
    pattern = f"*/{ROBOFLOW_FILE}" if file.name == ROBOFLOW_FILE else "annotations/instances_*.json"
    splits = list((folder := file.resolve().parent.parent).glob(pattern))
    if len(splits) > 1 and file.resolve() in splits:
        log.warning("%s is one of %d splits. For all, give corrected=%s", file, len(splits), folder)


def _from_review(content: dict[str, Any]) -> Coco:
    if content["format_version"] not in range(1, REVIEW_VERSION + 1):
        raise WslError(
            f"it has format {content['format_version']}, and this wsl reads up to "
            f"{REVIEW_VERSION}. Update wsl."
        )

    def entry_of(photo: dict[str, Any]) -> dict[str, Any]:
        size = {side: photo[side] for side in ("width", "height")}
        return photo | {"file_name": photo["name"], DIGEST: photo["digest"]} | size

    marked: list[Marked] = [
        (entry_of(photo) | {REVIEWED: True}, [(one["class"], one["box"]) for one in photo["boxes"]])
        for photo in content.get("photos", [])
    ]
    entries = {(entry["file_name"], entry[DIGEST]): entry for entry, _ in marked}
    for item in content.get("answers", []):
        if (key := (item["name"], item["digest"])) not in entries:
            entries[key] = entry_of(item)
            marked.append((entries[key], []))
        entries[key].setdefault(ANSWERS, []).append(read_answer(item))
    if not marked:
        raise WslError("it holds no photo and no answer. Correct some, and save it again.")
    return _from_marked(marked) | {"info": {RUN: content.get("run")}}


def _from_coco(content: Coco) -> Coco:
    images = {str(item["id"]) for item in content["images"]}
    categories = {item["id"] for item in content["categories"]}
    if len(images) < len(content["images"]):
        raise WslError("two of its images have the same id.")
    for item in content["annotations"]:
        if str(item["image_id"]) not in images or item["category_id"] not in categories:
            raise WslError(f"this box names an image or a category that is not listed: {item}")
        if degrees := (item.get("attributes") or {}).get("rotation"):  # CVAT's
            x, y, width, height = item["bbox"]
            centre = x + width / 2, y + height / 2
            item["bbox"] = _sides(around_turned((x, y, x + width, y + height), degrees, centre))
    info = content.get("info")
    if isinstance(info, dict) and info.get("contributor") == "Label Studio":
        log.warning(
            "Label Studio's COCO does not say which photos you submitted, so those that you "
            "accepted unchanged or left without a box may not count. Its JSON export does."
        )
        boxed = {str(item["image_id"]) for item in content["annotations"]}
        content["images"] = [item for item in content["images"] if str(item["id"]) in boxed]
    return content


def _submitted(tasks: list[dict[str, Any]]) -> Iterator[Marked]:
    """Of each task, the annotation marked as the ground truth, or else the latest.

    In our tasks the boxes are predictions, so every annotation is a person's. Others' tasks may
    have been given our boxes as annotations.
    """
    answers, drafts = [], 0
    for task in tasks:
        done = [one for one in task.get("annotations") or [] if not one.get("was_cancelled")]
        done.sort(key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
        answers += [(task["data"], one["result"]) for one in done[-1:]]
        drafts += bool(task.get("drafts"))
    if drafts:
        log.warning("%d tasks have drafts, which are not read until you submit them.", drafts)
    if not answers:
        raise WslError("none of its tasks has been submitted.")
    for data, results in answers:
        name = data.get("image") or next(v for v in data.values() if isinstance(v, str))
        entry = {"file_name": name, REVIEWED: TASK_MARK in data}
        regions = [r for r in results if r.get("type", "").endswith("labels")]
        named = {region.get("id") for region in regions}
        if any(r.get("type") == "rectangle" and r.get("id") not in named for r in results):
            raise WslError(f"a box of {name} has no label.")
        for region in regions[:1]:
            entry |= {side: region[f"original_{side}"] for side in ("width", "height")}
        yield entry, [_region(name, region) for region in regions]


def _region(image: str, region: dict[str, Any]) -> tuple[str, Box]:
    """Label Studio counts in percent, and turns a rectangle about its first corner."""
    value = region["value"]
    across, down = region["original_width"] / 100, region["original_height"] / 100
    if len(names := value.get(region["type"]) or []) != 1:
        raise WslError(f"a region of {image} has {len(names)} labels, and needs one.")
    if "points" in value:
        return names[0], around([(x * across, y * down) for x, y in value["points"]])
    if "height" not in value:
        raise WslError(f"a region of {image} is neither a rectangle nor a polygon.")
    x, y = value["x"] * across, value["y"] * down
    box = x, y, x + value["width"] * across, y + value["height"] * down
    return names[0], around_turned(box, value.get("rotation") or 0, (x, y))


def _from_marked(marked: Iterable[Marked]) -> Coco:
    images: list[dict[str, Any]] = []
    items = []
    for number, (entry, boxes) in enumerate(marked):
        images.append(entry | {"id": number})
        items += [{"image_id": number, "category_id": k, "bbox": _sides(box)} for k, box in boxes]
    answered = [name for image in images for name, _, _ in image.get(ANSWERS, [])]
    names = dict.fromkeys([*(item["category_id"] for item in items), *answered])
    categories = [{"id": name, "name": name} for name in names]
    return {"images": images, "annotations": items, "categories": categories}


def _joined(parts: list[Coco]) -> Coco:
    """Each file counts its ids afresh."""
    for number, part in enumerate(parts):
        for item in (*part["images"], *part["categories"]):
            item["id"] = f"{number}/{item['id']}"
        for item in part["annotations"]:
            item |= {key: f"{number}/{item[key]}" for key in ("image_id", "category_id")}
    lists = ("images", "annotations", "categories")
    return parts[0] | {key: [item for part in parts for item in part[key]] for key in lists}


def _sides(box: Box) -> list[float]:
    x1, y1, x2, y2 = box
    return [x1, y1, x2 - x1, y2 - y1]
