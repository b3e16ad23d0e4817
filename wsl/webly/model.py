"""The model of `experiment=webly`: a linear classifier of regions for each concept."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.core.threads import in_threads
from wsl.data.store import Record
from wsl.detectors.model import Model, Stores
from wsl.regions.backbone import Backbone, BackboneSpec, SavedWeights
from wsl.regions.deep import Fc7, PooledFeatures, PooledTokens
from wsl.regions.encoder import SHARD_PHOTOS, extract
from wsl.regions.extractor import Extractor, Sample
from wsl.regions.objectness import Objectness
from wsl.regions.proposals import SegmentProposals, SelectiveSearch
from wsl.regions.tokens import NetworkExtractor, Tokens
from wsl.webly.stored import Scale

CANDIDATES = 500  # the best (region, class) pairs, which enter suppression
MAX_BOXES, NMS_IOU = 100, 0.3  # as in R-CNN
# A file can name only these, so that opening it imports nothing.
KNOWN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Tokens,
        SegmentProposals,
        Objectness,
        SelectiveSearch,
        PooledTokens,
        PooledFeatures,
        Fc7,
    )
}


class RegionModel(Model):
    """`planes` is (classes, dimensions + 1). `stages` is what `pack` made of the extractors, and
    is empty for ready-made features."""

    kind = "regions"
    planes: Tensor

    def __init__(
        self,
        classes: list[str],
        dtype: torch.dtype,
        stages: dict[str, dict[str, Any]],
        scale: Scale,
        planes: Tensor,
        clusters: Sequence[list[str]] = (),
    ) -> None:
        super().__init__(classes, dtype, clusters)
        self.stages, self.scale = stages, scale
        self.register_buffer("planes", planes)

    def forward(self, features: Tensor, saliency: Tensor | None = None) -> Tensor:
        """From (..., regions, dimensions) features to (..., regions, classes) scores in [0, 1]."""
        margin = self.scale(features, saliency) @ self.planes[:, :-1].T + self.planes[:, -1]
        return probability(margin)

    def score(self, features: Any) -> Tensor:
        """(regions, classes) scores of a bag's (regions, dimensions) features, on the CPU."""
        features = torch.as_tensor(features, device=self.device)
        if features.shape[1:] != self.scale.mean.shape:
            raise WslError(
                f"A bag must be (regions, {len(self.scale.mean)}), not {tuple(features.shape)}."
            )
        return self(features).cpu()

    def detect(
        self,
        photos: Sequence[Photo],
        stores: Stores | None = None,
        among: Tensor | None = None,
        title: str | None = None,
    ) -> list[Instances]:
        labels = torch.arange(len(self.classes)) if among is None else among

        def boxes(sample: Sample) -> Instances:
            scores = self._scores(sample)[:, labels]
            score, best = scores.flatten().topk(min(CANDIDATES, scores.numel()))
            box = sample.stored("proposals", "boxes")[best // len(labels)]
            label = labels[best % len(labels)]
            return Instances(label, box, score)[batched_nms(box, score, label, NMS_IOU)[:MAX_BOXES]]

        found = (one for part in self._samples(photos, stores) for one in in_threads(boxes, part))
        return list(found if title is None else progress(title, found, len(photos)))

    def presence(self, photos: Sequence[Photo], stores: Stores | None = None) -> list[Tensor]:
        parts = self._samples(photos, stores)
        return [scores.amax(dim=0) for part in parts for scores in in_threads(self._scores, part)]

    def extractors(self) -> dict[str, Extractor]:
        return self._extractors

    def content(self) -> dict[str, Any]:
        scale = {name: value.cpu() for name, value in self.scale.state_dict().items()}
        return {"stages": self.stages, "scale": scale, "planes": self.planes.cpu()}

    @classmethod
    def restore(cls, content: dict[str, Any], dtype: torch.dtype) -> RegionModel:
        scale = Scale(len(content["scale"]["mean"]))
        scale.load_state_dict(content["scale"])
        parts = (content["stages"], scale, content["planes"], content["clusters"])
        return cls(content["classes"], dtype, *parts)

    @cached_property
    def _extractors(self) -> dict[str, Extractor]:
        if not self.stages:
            raise WslError(
                "This model was trained on features or proposals that it cannot make itself, so it "
                "cannot read images. Give it features with wsl.load(run).score(features)."
            )
        return {stage: _unpack(part, self.dtype) for stage, part in self.stages.items()}

    def _samples(self, photos: Sequence[Photo], stores: Stores | None) -> Iterator[list[Sample]]:
        """Some photos at a time, with their proposals and features."""
        missing = {} if stores else self._extractors
        for start in range(0, len(photos), SHARD_PHOTOS):
            part, made = photos[start : start + SHARD_PHOTOS], dict(stores or {})
            for stage, extractor in missing.items():
                made[stage] = _InMemory(extract(extractor, part, self.device, made))
            yield [Sample(photo, made, self.device) for photo in part]

    def _scores(self, sample: Sample) -> Tensor:
        return self(sample.read("features", "features"), sample.read("proposals", "saliency")).cpu()


class _InMemory(dict[str, Record]):
    def read(self, digest: str, *names: str) -> Record:
        return {name: self[digest][name].cpu() for name in names}


def probability(margin: Tensor) -> Tensor:
    """A margin of one, which training asks for, becomes 0.88."""
    return (2 * margin).sigmoid()


def pack(extractors: Mapping[str, Extractor]) -> dict[str, dict[str, Any]]:
    """Plain values that rebuild the extractors. Empty if one is not built in."""
    if any(type(extractor) not in KNOWN.values() for extractor in extractors.values()):
        return {}
    stages, states = {}, {}
    for stage, extractor in extractors.items():
        options = {
            key: getattr(extractor, key) for key in ("count", "pooling") if hasattr(extractor, key)
        }
        stages[stage] = {"class": type(extractor).__name__, "options": options}
        if isinstance(extractor, NetworkExtractor):
            spec = extractor.spec
            if (spec.name, spec.key) not in states:
                states[spec.name, spec.key] = dict(Backbone(spec, torch.float32).model.state_dict())
            described = {"name": spec.name, "size": spec.size, "key": spec.key}
            stages[stage]["backbone"] = described | {"state": states[spec.name, spec.key]}
    return stages


def _unpack(part: dict[str, Any], dtype: torch.dtype) -> Extractor:
    options = dict(part["options"])
    if backbone := part.get("backbone"):
        saved = SavedWeights(backbone["state"], backbone["key"])
        options |= {
            "spec": BackboneSpec(backbone["name"], backbone["size"], saved=saved),
            "dtype": dtype,
        }
    return KNOWN[part["class"]](**options)
