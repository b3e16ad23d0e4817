"""`detections.partial.jsonl`: the boxes of each photo as they are found, to resume from."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.files import write_whole
from wsl.engine import ranks

FILE, FORMAT_VERSION = "detections.partial.jsonl", 1
Row = tuple[Tensor, Tensor, Tensor]  # labels, boxes and scores
Result = Mapping[str, Tensor]  # what `predict` gives for one image
PHOTOS_A_WRITE = 64  # for each rank: the most that a kill loses


class Journal:
    """`key` names all that decides a photo's boxes, apart from its bytes. Rank 0 alone writes."""

    def __init__(self, folder: Path, key: str, classes: list[str]) -> None:
        self.file = folder / FILE
        header = {"wsl": "detections", "format_version": FORMAT_VERSION, "key": key}
        header |= {"classes": classes}
        lines = ranks.from_first(self._read)
        if ranks.from_first(self.file.exists) and not (lines and "wsl" in lines[0]):
            raise WslError(f"{self.file} was not written by wsl. Choose another out=...")
        kept = lines[1:] if lines[:1] == [header] else []
        self._lines = {line["digest"]: line for line in kept}
        if not ranks.rank():
            write_whole(self.file, "".join(json.dumps(line) + "\n" for line in [header, *kept]))

    def __contains__(self, photo: Photo) -> bool:
        return photo.digest in self._lines

    def __getitem__(self, photo: Photo) -> Row:
        line = self._lines[photo.digest]
        labels = torch.tensor(line["labels"], dtype=torch.long)
        return labels, torch.tensor(line["boxes"]).view(-1, 4), torch.tensor(line["scores"])

    def add(self, found: list[tuple[Photo, Result]]) -> None:
        for photo, own in found:
            line: dict[str, Any] = {"image": photo.name, "digest": photo.digest, **photo.moment}
            boxes = {key: own[key].tolist() for key in ("labels", "boxes", "scores")}
            self._lines[photo.digest] = line | boxes
        if ranks.rank():
            return
        with self.file.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(self._lines[photo.digest]) + "\n" for photo, _ in found)
            file.flush()
            os.fsync(file.fileno())

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def _read(self) -> list[dict[str, Any]]:
        """Up to a line that a kill cut short."""
        lines = []
        for text in self.file.read_bytes().splitlines() if self.file.is_file() else []:
            try:
                lines.append(dict(json.loads(text)))
            except ValueError, TypeError:
                break
        return lines
