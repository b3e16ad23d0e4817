"""COCO's instance files, as published."""

import json
from pathlib import Path

from wsl.core.errors import WslError
from wsl.data.source import Entry, Listing, class_name, existing


def read_coco(path: str | Path | None, split: str = "val2017") -> Listing:
    """`path` holds `annotations/instances_<split>.json`, and the images in `<split>/`."""
    root = existing(path, "the COCO folder, which holds annotations/", folder=True)
    file = root / "annotations" / f"instances_{split}.json"
    if not file.exists():
        raise WslError(f"{file}: no such file. Check data.path and data.split.")
    try:
        content = json.loads(file.read_bytes())
        names = {item["id"]: class_name(item["name"]) for item in content["categories"]}
        entries = {
            item["id"]: Entry(item["file_name"], root / split / item["file_name"], id=item["id"])
            for item in content["images"]
        }
        for item in content["annotations"]:
            x, y, width, height = item["bbox"]
            entries[item["image_id"]].objects.append(
                (
                    names[item["category_id"]],
                    (x, y, x + width, y + height),
                    bool(item.get("iscrowd")),
                )
            )
    except (KeyError, TypeError, ValueError) as error:
        raise WslError(f"{file} is not a COCO instance file ({error!r}).") from error
    class_ids = {name: number for number, name in names.items()}
    return Listing(str(file), list(entries.values()), boxed=True, class_ids=class_ids)
