"""The settings of `experiment=tags`, `tags_large` and `captions`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from wsl.core.settings import DINOV2_BASE, BackboneSettings, MethodSettings, Range, Settings
from wsl.detectors.cascade.settings import CascadeSettings, EdgeSettings
from wsl.webly.settings import ConceptSettings

MAX_PHOTOS = 10_000_000


def for_redrawing(settings: CascadeSettings, number: int) -> CascadeSettings:
    """Half the epochs in round 0, and a quarter in those that go on from it."""
    return replace(settings, epochs=max(settings.epochs // (4 if number else 2), 1))


@dataclass(frozen=True)
class HeatSettings(Settings):
    prefix = "heat."
    cues: Sequence[Literal["negative", "saliency"]] = ("negative", "saliency")
    """What weighs the tokens in the first guess."""
    rounds: Annotated[int, Range(0, 100)] = 6
    """Of the linear probe."""
    peaks: bool = True
    """Then learn from the best tokens of each photo, where that cuts false alarms."""


@dataclass(frozen=True)
class CollageSettings(Settings):
    prefix = "collages."
    share: Annotated[float, Range(0, 10)] = 0.12
    """New collages in each round, as a share of the photos, from `least` to `most`."""
    least: Annotated[int, Range(0, 100_000)] = 40
    most: Annotated[int, Range(0, 100_000)] = 2000
    classes: Annotated[int, Range(1, 5000)] | None = None
    """Paste only this many, those with the clearest objects. None is all."""


@dataclass(frozen=True)
class DetectorSettings(Settings):
    prefix = "detector."
    kind: Literal["voting", "cascade", "edge"] | None = None
    """The model that is saved: a cascade taught by the final boxes, its small student `edge`,
    or the `voting` head that made the guesses. None is the cascade. But with `objects.photos=0` it
    is the head, unless ONNX is exported or `init` is a cascade."""
    rounds: Annotated[int, Range(0, 20)] = 2
    """With 0, the heat maps' blobs are the result, and there is no model."""
    epochs: Annotated[int, Range(1, 1000)] = 2
    """In each round."""
    least_steps: Annotated[int, Range(0, 1_000_000)] = 150
    """In each round. A small data set is repeated to reach it."""
    batch_size: Annotated[int, Range(1, 1024)] = 16
    learning_rate: Annotated[float, Range(0, 1)] = 0.002
    zoom: bool = True
    """Relabelling looks again at small boxes, in enlarged crops."""
    unfreeze: Annotated[int, Range(0, 1000)] = 0
    """How many of the backbone's last blocks are trained too."""


@dataclass(frozen=True)
class ObjectSettings(Settings):
    prefix = "objects."
    photos: Annotated[int, Range(0, 20_000)] = 1000
    """Objects are mined in at most so many, and the cascade boxes the others.
    With 0, the guesses are the result, and SAM is not used."""
    rounds: Annotated[int, Range(0, 10)] = 3
    """How often the cascade learns from the boxes and draws them again."""

    def redrawings(self, unmined: int) -> int:
        """Photos outside the sample need a round to be boxed."""
        return max(self.rounds, int(unmined > 0))


@dataclass(frozen=True)
class TagsSettings(MethodSettings):
    """Guesses from heat maps, objects from negative mining, and a detector that learns both."""

    method = "wsl.discovery.method.Tags"
    init: str | Path | None = None
    """A finished run to fine-tune. Its backbone replaces `backbone`."""
    keep_classes: bool = True
    """Whether the model still finds the classes of `init` that the data lacks."""
    corrected: str | Path | None = None
    """A COCO file of boxes that replace the mined ones in their images."""
    max_photos: Annotated[int, Range(1, MAX_PHOTOS)] = 6000
    """The most that are learnt from and cached. The model boxes the others."""
    heat: HeatSettings = HeatSettings()
    collages: CollageSettings = CollageSettings()
    detector: DetectorSettings = DetectorSettings()
    objects: ObjectSettings = ObjectSettings()
    # Mining misses the smallest objects, so they are seen larger than its boxes call for. Only the
    # last blocks know kinds that vary as much as dogs do.
    cascade: CascadeSettings = CascadeSettings(
        object_size=52, depth=1.0, megapixels=90, epochs=4, dropout=0.3
    )
    edge: EdgeSettings = EdgeSettings()

    def learnt_photos(self, photos: int) -> int:
        """Of so many. With no model to box the others, it is all."""
        return min(photos, self.max_photos) if self.detector.rounds else photos

    def mined_photos(self, photos: int) -> int:
        """Of so many that are learnt from."""
        return min(photos, self.objects.photos) if self.detector.rounds else 0

    def saved_kind(self, photos: int) -> str | None:
        """None leaves it to `init`."""
        return self.detector.kind or ("cascade" if self.mined_photos(photos) else None)


@dataclass(frozen=True)
class TagsLargeSettings(TagsSettings):
    """A larger backbone, more pixels and a longer schedule. Meant for a GPU."""

    backbone: BackboneSettings = field(default=DINOV2_BASE, metadata={"group": True})
    collages: CollageSettings = CollageSettings(share=0.4, least=200, most=5000)
    detector: DetectorSettings = DetectorSettings(epochs=4, least_steps=500)
    objects: ObjectSettings = ObjectSettings(photos=6000)


@dataclass(frozen=True)
class CaptionsSettings(TagsSettings):
    """Concepts and counts from captions, into the recipe for tags."""

    method = "wsl.discovery.captions.Captions"
    collages: CollageSettings = CollageSettings(classes=40)
    concepts: ConceptSettings = ConceptSettings()
    synonyms: str | Path | None = None
    """A YAML file of further lines like `dog: [pooch]`."""

    def mined_photos(self, photos: int) -> int:
        """All or none, since a sample has too few photos for each of hundreds of concepts."""
        return super().mined_photos(photos) if photos <= self.objects.photos else 0
