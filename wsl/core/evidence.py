"""Why a recipe boxed what it did, and how far to trust it."""

from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

Pick = tuple[int, int]  # a photo's number, and a label


@dataclass(frozen=True)
class Evidence:
    """`heat` is (height, width) in [0, 1]. `nearest` is the place most like the pick in a photo
    without the class: that photo's number, and a box in fractions of it."""

    heat: dict[Pick, Tensor] = field(default_factory=dict)
    nearest: dict[Pick, tuple[int, list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    """On one class. `trust` is in [0, 1], and `advice` gives the reason and what to do."""

    trust: float
    grade: Literal["good", "check", "failed"]
    advice: str = ""


def worst_first(verdicts: dict[str, Verdict]) -> list[tuple[str, Verdict]]:
    return sorted(verdicts.items(), key=lambda item: (item[1].grade == "good", item[1].trust))
