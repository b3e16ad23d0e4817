"""The report's cheap answers. Each is about one box, point or tag, and not its whole photo."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from wsl.core.boxes import Boxes
from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.names import class_name

KINDS = ("right box", "wrong box", "click", "wrong tag", "missing tag")  # as the file has them
RIGHT_BOX, WRONG_BOX, CLICK, WRONG_TAG, MISSING_TAG = range(len(KINDS))
SHOW_THE_CLASS = (RIGHT_BOX, CLICK, MISSING_TAG)
Answer = tuple[str, int, tuple[float, ...]]  # its class, kind and box


@dataclass(frozen=True)
class Answered(Boxes):
    """`kind` is a place in `KINDS`. A click is a box of no size, and a tag's box is all zeros."""

    kind: Tensor

    @staticmethod
    def of(answers: dict[int, list[Answer]], classes: list[str]) -> Answered:
        """From each photo's answers. One that is repeated counts once."""
        rows = dict.fromkeys(
            (image, classes.index(name), kind, *box)
            for image, own in sorted(answers.items())
            for name, kind, box in own
        )
        table = torch.tensor(list(rows), dtype=torch.float64).view(-1, 7)
        image, label, kind = table[:, :3].long().T
        return Answered(image, label, table[:, 3:].float(), kind)

    def of_kind(self, *kinds: int) -> Answered:
        return self[torch.isin(self.kind, torch.tensor(kinds))]

    def check_consistent(self, photos: list[Photo], classes: list[str]) -> None:
        shown, denied = self.of_kind(*SHOW_THE_CLASS), self.of_kind(WRONG_TAG)
        if len(both := denied[torch.isin(denied.pairs(), shown.pairs())]):
            raise WslError(
                f'it says that {photos[both.image[0]].name} has "{classes[both.label[0]]}", and '
                "that it has not. Take one of the answers out."
            )
        right, wrong = (
            set(
                zip(
                    own.image.tolist(),
                    own.label.tolist(),
                    map(tuple, own.box.tolist()),
                    strict=True,
                )
            )
            for own in map(self.of_kind, (RIGHT_BOX, WRONG_BOX))
        )
        if twice := right & wrong:
            raise WslError(
                f"it calls a box of {photos[min(twice)[0]].name} both right and wrong. "
                "Take one of the answers out."
            )


def read_answer(item: dict[str, Any]) -> Answer:
    """One of the file's `answers`, cut to its photo."""
    photo, size = item["name"], (item["width"], item["height"])
    if item["answer"] not in KINDS:
        raise WslError(
            f'"{item["answer"]}" is no answer about {photo}. Use one of: {", ".join(KINDS)}.'
        )
    name, kind = class_name(item["class"]), KINDS.index(item["answer"])
    if kind in (WRONG_TAG, MISSING_TAG):
        return name, kind, (0, 0, 0, 0)
    key, count = ("point", 2) if kind == CLICK else ("box", 4)
    given = item.get(key)
    if not isinstance(given, list) or len(given) != count or not all(map(_is_number, given)):
        raise WslError(f'a {KINDS[kind]} of {photo} needs a "{key}" of {count} numbers.')
    corners = tuple(given * 2 if kind == CLICK else given)
    x1, y1, x2, y2 = box = tuple(min(max(v, 0), s) for v, s in zip(corners, size * 2, strict=True))
    if box != corners if kind == CLICK else (x2 <= x1 or y2 <= y1):
        problem = "lies" if kind == CLICK else "is empty, or lies"
        raise WslError(f"a {KINDS[kind]} of {photo} {problem} outside the image.")
    return name, kind, box


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
