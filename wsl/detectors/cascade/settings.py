"""The settings of the cascade and of its student. Nothing here needs torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from wsl.core.errors import WslError
from wsl.core.settings import Range, Settings

type Source = Literal["crops", "both", "cuts"]  # of the examples that a cascade learns from

MAX_STORED = 1500  # megapixels of whole views have their features cached, in about 9 GB
FRESH_SHARE = 1 / 4  # of `megapixels` are crops however many cuts there are, as no cut is zoomed


def fresh_megapixels(source: Source, budget: float, views: float) -> float:
    """How much of the `budget` is crops, if the photos' `views` have so many megapixels."""
    return {"crops": budget, "both": max(budget - views, FRESH_SHARE * budget), "cuts": 0}[source]


@dataclass(frozen=True)
class ScaleSettings(Settings):
    """Sizes are in the pixels that the network sees, and are the roots of areas."""

    object_size: Annotated[int, Range(8, 256)] = 32
    """Photos are scaled so that three quarters of the training boxes reach this size."""
    min_size: Annotated[int, Range(64, 1280)] = 280
    """Of a whole photo's view, however large its objects are."""
    max_size: Annotated[int, Range(64, 1280)] = 672
    """Photos that need much more than this are seen in tiles."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_size > self.max_size:
            raise WslError(
                f"{self.prefix}min_size={self.min_size} must not be above "
                f"{self.prefix}max_size={self.max_size}."
            )


@dataclass(frozen=True)
class CascadeSettings(ScaleSettings):
    prefix = "cascade."
    depth: Annotated[float, Range(0, 1)] = 0.75
    """The share of the backbone's blocks that is run."""
    width: Annotated[int, Range(8, 2048)] = 192
    """Channels of the trained part."""
    megapixels: Annotated[float, Range(0, 100_000)] = 140
    """The area of all training crops, which sets the time and the cache's size.
    Every photo gives at least one crop."""
    max_crops: Annotated[int, Range(1, 1000)] = 24
    """For each photo, or for each tile where there are tiles."""
    epochs: Annotated[int, Range(1, 1000)] = 5
    """Passes over the crops."""
    batch_size: Annotated[int, Range(1, 1024)] = 4
    learning_rate: Annotated[float, Range(0, 1)] = 0.005
    dropout: Annotated[float, Range(0, 0.9)] = 0
    """The share of the backbone's channels that each example hides."""


@dataclass(frozen=True)
class EdgeSettings(ScaleSettings):
    """Keys that the cascade has too mean the same."""

    prefix = "edge."
    object_size: Annotated[int, Range(8, 256)] = 28
    min_size: Annotated[int, Range(64, 1280)] = 256
    max_size: Annotated[int, Range(64, 1280)] = 480
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    """A timm CNN."""
    weights: str | Path | None = None
    """A local file to use instead of the hub's."""
    width: Annotated[int, Range(8, 2048)] = 96
    megapixels: Annotated[float, Range(0, 100_000)] = 400
    max_crops: Annotated[int, Range(1, 1000)] = 48
    epochs: Annotated[int, Range(1, 1000)] = 1
    batch_size: Annotated[int, Range(1, 1024)] = 8
    learning_rate: Annotated[float, Range(0, 1)] = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and not Path(self.weights).is_file():
            raise WslError(
                f"{self.weights}: no such file. It should hold {self.backbone}'s weights."
            )
