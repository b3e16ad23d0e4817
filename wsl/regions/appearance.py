"""What regions look like, each in a crop of its own, where its size and its scene play no part."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.boxes import volume
from wsl.core.collection import Photo
from wsl.core.views import View
from wsl.data.store import Record
from wsl.data.views import decode_photo, render
from wsl.engine.batches import Batch, Loaded
from wsl.regions.attention import fast_attention
from wsl.regions.backbone import Backbone, TokenBackbone
from wsl.regions.extractor import Sample
from wsl.regions.pooling import mask_cells
from wsl.regions.tokens import NetworkExtractor

REGIONS = 48  # of a photo are described
# The powers of quality, votes and area, beside attention's 1, in choosing those.
QUALITY_POWER, VOTES_POWER, AREA_POWER = 0.5, 0.3, 0.15
CROP_CELLS = 7  # tokens a side
CONTEXT, MAX_ASPECT, MIN_SIDE = 1.2, 2, 16  # a crop's sides: to its box's, to each other, in pixels
DETAIL = 1024  # photos are decoded at least as finely as a square of this side


class Appearance(NetworkExtractor):
    """Stores the likeliest of a photo's `objects`, with their `attention` and `features`."""

    kind = "appearance"
    needs = ("objects", "tokens")
    views = REGIONS
    backbone: TokenBackbone

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"revision": 1}

    def build(self) -> Backbone:
        return TokenBackbone(self.spec, self.dtype)

    def load(self, sample: Sample) -> list[Loaded]:
        found = sample.stores["objects"].read(sample.photo.digest)
        attention = sample.stored("tokens", "attention")
        found["attention"] = attention_on(found["box"], found["mask"], attention)
        promise = (
            found["attention"] * found["quality"] ** QUALITY_POWER
            * found["votes"] ** VOTES_POWER * volume(found["box"]) ** AREA_POWER
        )  # fmt: skip
        rows = promise.argsort(descending=True, stable=True)[:REGIONS]
        found = {name: column[rows] for name, column in found.items()}
        first, *others = self.crops(sample.photo, found["box"], found["mask"])
        return [first | {"regions": found}, *others]

    def crops(self, photo: Photo, boxes: Tensor, masks: Tensor) -> list[Loaded]:
        """Each region's `pixels`, and the `weights` of their tokens. Boxes are in fractions."""
        boxes, size = boxes * photo.extent, photo.extent[:2]
        sides = boxes[:, 2:] - boxes[:, :2]
        sides = CONTEXT * sides.maximum(sides.flip(1) / MAX_ASPECT)
        sides = sides.clamp(min=MIN_SIDE).minimum(size)
        corners = ((boxes[:, :2] + boxes[:, 2:] - sides) / 2).clamp(min=0).minimum(size - sides)
        inner = (boxes - corners.repeat(1, 2)) / sides.repeat(1, 2)
        weights = normalize(mask_cells(inner, masks, CROP_CELLS, CROP_CELLS) + 1e-6, p=1, dim=1)
        windows = torch.cat([corners, (corners + sides).minimum(size)], dim=1).tolist()
        image, side = decode_photo(photo, DETAIL), CROP_CELLS * self.backbone.stride
        return [
            {"pixels": render(View(photo, tuple(window), (side, side)), image), "weights": weight}
            for window, weight in zip(windows, weights, strict=True)
        ]

    def step(self, batch: Batch) -> Batch:
        """`features` is (crops, 3, channels): the class token, and the mean token under the mask
        after the last block and after the middle one, which still knows texture and colour."""
        model, pixels = self.backbone.model, batch["pixels"]
        with fast_attention(values := self.backbone.normalize(pixels)):
            last, (middle,) = model.forward_intermediates(
                values, [max(len(model.blocks) // 2 - 1, 0)], norm=True, output_fmt="NLC"
            )
        weights = batch["weights"][:, None]
        means = (weights @ tokens[:, -(CROP_CELLS**2) :].float() for tokens in (last, middle))
        return {"features": torch.cat([last[:, :1].float(), *means], dim=1).half()}

    def merge(self, outputs: list[Loaded]) -> Record:
        return outputs[0]["regions"] | {"features": torch.stack([o["features"] for o in outputs])}


def attention_on(boxes: Tensor, masks: Tensor, attention: Tensor) -> Tensor:
    """The mean under each mask of the root of a (height, width) map, which tames its peaks."""
    cells = mask_cells(boxes, masks, *attention.shape)
    return normalize(cells, p=1, dim=1) @ attention.flatten().sqrt()
