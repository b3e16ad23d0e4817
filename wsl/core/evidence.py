"""Why a recipe boxed what it did, and how far to trust it. And what a person answered."""

from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from wsl.core.boxes import Detections

Pick = tuple[int, int]  # a photo's number, and a label


@dataclass(frozen=True)
class Evidence:
    """`heat` is (height, width) in [0, 1]. `nearest` is the place most like the pick in a photo
    without the class: that photo's number, and a box in fractions of it."""

    heat: dict[Pick, Tensor] = field(default_factory=dict)
    nearest: dict[Pick, tuple[int, list[float]]] = field(default_factory=dict)

    def renumbered(self, images: list[int]) -> Evidence:
        nearest = {pick: (images[other], box) for pick, (other, box) in self.nearest.items()}
        return Evidence(renumbered(self.heat, images), renumbered(nearest, images))


def renumbered[V](values: dict[Pick, V], images: list[int]) -> dict[Pick, V]:
    """From places in a sample to the numbers of its `images`."""
    return {(images[place], label): value for (place, label), value in values.items()}


@dataclass(frozen=True)
class Verdict:
    """On one class. `trust` is in [0, 1], and `advice` gives the reason and what to do."""

    trust: float
    grade: Literal["good", "check", "failed"]
    advice: str = ""


@dataclass(frozen=True)
class Answers:
    """What a person said of single boxes and points, which says nothing of their photos' rest.

    All are in fractions of their photos, with the score 1. A click is a box of no size.
    """

    right: Detections
    wrong: Detections
    clicks: Detections

    @staticmethod
    def none() -> Answers:
        return Answers(*[Detections.join([])] * 3)


def worst_first(verdicts: dict[str, Verdict]) -> list[tuple[str, Verdict]]:
    return sorted(verdicts.items(), key=lambda item: (item[1].grade == "good", item[1].trust))
