"""A ViT with the voting head, as it is saved."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.detectors.model import Model, Stores
from wsl.detectors.voting.head import VotingHead
from wsl.detectors.voting.votes import detect, presence
from wsl.engine.batches import Batch, Loaded, map_batches
from wsl.engine.devices import autocast
from wsl.regions.backbone import BackboneSpec, SavedWeights, TokenBackbone
from wsl.regions.extractor import Extractor, aspect
from wsl.regions.tokens import Tokens

# The head's weights that format 1 has under other names.
RENAMED = {
    "reach.weight": "distances.weight",
    "reach.bias": "distances.bias",
    "photo_view": "style",
}


class VotingModel(Model):
    """A raw score of `midpoint` is reported as 0.5."""

    kind = "voting"

    def __init__(
        self, classes: list[str], backbone: TokenBackbone, head: VotingHead, midpoint: float
    ) -> None:
        super().__init__(classes, backbone.dtype)
        self.backbone, self.head, self.midpoint = backbone, head, midpoint
        self.spec = backbone.spec

    def forward(self, pixels: Tensor) -> Batch:
        """From (views, 3, height, width) bytes, in whole patches, to the padded `label`, `box` and
        `score` of each view. Boxes are in fractions of it."""
        return self._boxes(None, self.backbone(pixels).half())

    def detect(
        self,
        photos: Sequence[Photo],
        stores: Stores | None = None,
        among: Tensor | None = None,
        title: str | None = None,
    ) -> list[Instances]:
        boxes = partial(self._boxes, None if among is None else among.to(self.device))
        return [Instances.unpadded(row) for row in self._map(boxes, photos, stores, title)]

    def presence(self, photos: Sequence[Photo], stores: Stores | None = None) -> list[Tensor]:
        def scores(grids: Tensor) -> Batch:
            with autocast(self.device, self.dtype):
                return {"scores": presence(self.head.of_grids(grids).logits.sigmoid())}

        return [row["scores"] for row in self._map(scores, photos, stores, "Ranking classes")]

    def extractors(self) -> dict[str, Extractor]:
        tokens = Tokens(self.spec, self.dtype, early=False)
        tokens.backbone = self.backbone
        return {"tokens": tokens}

    def content(self) -> dict[str, Any]:
        assert self.spec.saved is not None
        return {
            "midpoint": self.midpoint,
            "backbone": {"name": self.spec.name, "size": self.spec.size, "key": self.spec.key},
            "backbone_state": {k: v.cpu() for k, v in self.spec.saved.state.items()},
            "head_state": {k: v.cpu() for k, v in self.head.state_dict().items()},
        }

    @classmethod
    def restore(cls, content: dict[str, Any], dtype: torch.dtype) -> VotingModel:
        backbone = content["backbone"]
        saved = SavedWeights(content["backbone_state"], backbone["key"])
        spec = BackboneSpec(backbone["name"], backbone["size"], saved=saved)
        state = {RENAMED.get(name, name): value for name, value in content["head_state"].items()}
        head = VotingHead(len(state["mean"]), len(content["classes"]))
        head.load_state_dict(state)
        return cls(content["classes"], TokenBackbone(spec, dtype), head, content["midpoint"])

    def _boxes(self, among: Tensor | None, grids: Tensor) -> Batch:
        with autocast(self.device, self.dtype):
            boxes = detect(self.head, grids, among=among)
        return boxes | {"score": calibrated(boxes["score"], self.midpoint)}

    def _map(
        self,
        of_grids: Callable[[Tensor], Batch],
        photos: Sequence[Photo],
        stores: Stores | None,
        title: str | None,
    ) -> list[Loaded]:
        def load(photo: Photo) -> Loaded:
            if stores:
                return stores["tokens"].read(photo.digest, "tokens")
            return {"pixels": self.backbone.read(photo)}

        def step(batch: Batch) -> Batch:  # rounded as the store's are, so that both give one result
            return of_grids(batch["tokens"] if stores else self.backbone(batch["pixels"]).half())

        return map_batches(load, step, photos, self.device, title, decodes=not stores, shape=aspect)


def calibrated(score: Tensor, midpoint: float) -> Tensor:
    return score / (score + midpoint)
