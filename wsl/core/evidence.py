"""Why a recipe boxed what it did, for the report."""

from dataclasses import dataclass, field

from torch import Tensor

Pick = tuple[int, int]  # a photo's number, and a label


@dataclass(frozen=True)
class Evidence:
    """`heat` is (height, width) in [0, 1]. `nearest` is the place most like the pick in a photo
    without the class: that photo's number, and a box in fractions of it."""

    heat: dict[Pick, Tensor] = field(default_factory=dict)
    nearest: dict[Pick, tuple[int, list[float]]] = field(default_factory=dict)
