"""The edge detector learns from the boxes that a cascade finds: `distil`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.detectors.cascade.head import Head
from wsl.detectors.cascade.model import EdgeModel
from wsl.detectors.cascade.network import Cascade
from wsl.detectors.cascade.pyramid import Pyramid
from wsl.detectors.cascade.settings import EdgeSettings
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Training, draw_examples, learn, weight_groups
from wsl.detectors.model import Model
from wsl.detectors.saved import THRESHOLD
from wsl.engine import ranks
from wsl.engine.run import Run
from wsl.engine.seeds import seeded

MIN_DOUBTFUL = 0.35  # from this score to `THRESHOLD`, a box is neither object nor background
CNN_RATE = 0.06  # of the learning rate, so that the CNN keeps what it knew
GAIN, TINT, OFFSET = 0.3, 0.05, 20  # a crop's brightness, colours and black level vary by this much


def distil(
    run: Run,
    photos: Sequence[Photo],
    teacher: Model,
    settings: EdgeSettings,
    absent: Tensor | None = None,
) -> EdgeModel:
    """A student of the teacher's classes. The photos need no labels.

    Args:
        absent: (photos, classes), true where a photo is known not to hold the class. The teacher's
            boxes there are mistakes, and are not passed on.
    """
    classes = teacher.classes
    with seeded(run.seed):
        features = Pyramid(settings.backbone, settings.width, run.dtype, weights=settings.weights)
        network = Cascade(features.channels, len(classes), settings.width, EdgeModel.max_proposals)
    with run.stage("teaching"):
        targets = taught_targets(teacher, photos, absent)
    layout, examples, _ = draw_examples(
        photos, classes, targets, settings, features.stride, run.seed
    )
    with run.stage("edge"):
        module = Distilling(features, network, settings.learning_rate)
        midpoint = learn(run, EdgeModel.kind, module, examples, settings, "pixels")
    head = Head(list(classes), network, midpoint)
    return EdgeModel(features, [head], layout).to(run.device).eval()


def taught_targets(teacher: Model, photos: Sequence[Photo], absent: Tensor | None) -> Targets:
    """The teacher's boxes are objects from its threshold up, and ignored areas just below."""
    found = Instances.join(ranks.shared(lambda own: teacher.detect(own, title="Teaching"), photos))
    if absent is not None:
        found = found[~absent[found.image, found.label]]
    extents = torch.stack([photo.extent for photo in photos])
    found = replace(found, box=found.box * extents[found.image])
    sure = found.score >= THRESHOLD
    if not sure.any():
        raise WslError(
            "The cascade finds nothing in these photos, so it cannot teach an edge detector. "
            "Check the labels, or raise cascade.epochs."
        )
    objects = replace(found, score=torch.ones(len(found)))[sure]
    return Targets(objects, found[~sure & (found.score >= MIN_DOUBTFUL)])


class Distilling(Training):
    """Trains the backbone too, on pixels."""

    rate_key = "edge.learning_rate"

    def __init__(self, features: Pyramid, network: Cascade, rate: float) -> None:
        super().__init__(network, features.dtype, rate)
        self.features = features
        features.freeze_early_layers()

    def grids(self, crops: Tensor) -> Tensor:
        return self.features(relit(crops) if self.training else crops)

    def groups(self) -> list[dict[str, Any]]:
        return [
            *super().groups(),
            *weight_groups(self.features.to_grid, self.rate),
            *weight_groups(self.features.cnn, self.rate * CNN_RATE),
        ]


def relit(pixels: Tensor) -> Tensor:
    """(views, 3, height, width) bytes, each view in another light, as floats."""

    def spread(channels: int) -> Tensor:
        return 2 * torch.rand(len(pixels), channels, 1, 1, device=pixels.device) - 1

    gain = (GAIN * spread(1) + TINT * spread(3)).exp()
    return (pixels * gain + OFFSET * spread(1)).clamp(0, 255)
