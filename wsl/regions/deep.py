"""Region features from a neural network. A record's `features` is (regions, dimensions)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torchvision.ops import roi_align

from wsl.core.collection import Bag
from wsl.core.errors import WslError, check_choice
from wsl.data.store import Record
from wsl.regions.backbone import BackboneSpec, NetworkExtractor
from wsl.regions.extractor import Extractor, Sample
from wsl.regions.pooling import box_means


class PooledFeatures(NetworkExtractor):
    """The mean of any timm model's last feature map over each region."""

    kind = "pooled"
    needs: tuple[str, ...] = ("proposals",)

    def forward(self, sample: Sample) -> Record:
        means = box_means(self.grid(sample), sample.read("proposals", "boxes"))
        return {"features": means.half()}

    def grid(self, sample: Sample) -> Tensor:
        return self.backbone(self.backbone.read(sample))


class PooledTokens(PooledFeatures):
    """The same, from the tokens that the proposals already needed."""

    needs = ("proposals", "tokens")

    def prepare(self) -> None:
        """No weights are needed."""

    def grid(self, sample: Sample) -> Tensor:
        return sample.read("tokens", "tokens")


class Fc7(NetworkExtractor):
    """VGG's fc7. `shared` pools every region from one feature map, as Fast R-CNN does. `crop`
    warps each region, with a margin of context, and runs the whole network on it, as R-CNN does."""

    kind = "fc7"
    needs = ("proposals",)
    WARPED, MARGIN = 224, 16

    def __init__(self, spec: BackboneSpec, dtype: torch.dtype, pooling: str = "shared") -> None:
        super().__init__(spec, dtype)
        check_choice("features.pooling", pooling, ("shared", "crop"))
        if not spec.name.startswith("vgg"):
            raise WslError(f"{spec.name} has no fc7 layer. Use a VGG, or features=timm.")
        self.pooling = pooling

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "pooling": self.pooling}

    def prepare(self) -> None:
        super().prepare()
        self.backbone.model.features.to(memory_format=torch.channels_last)

    def forward(self, sample: Sample) -> Record:
        pool = self._shared if self.pooling == "shared" else self._crops
        pool5 = pool(sample, sample.read("proposals", "boxes"))
        values, head = pool5.flatten(1).to(self.dtype), self.backbone.model.pre_logits
        for layer in (head.fc1, head.fc2):  # timm holds fc6 and fc7 as convolutions
            values = linear(values, layer.weight.flatten(1), layer.bias).relu_()
        return {"features": values.half()}

    def _shared(self, sample: Sample, boxes: Tensor) -> Tensor:
        conv5 = self.backbone.model.features[:-1](self.backbone.read(sample)).float()
        scaled = boxes * boxes.new_tensor([conv5.shape[3], conv5.shape[2]] * 2)
        return roi_align(conv5.contiguous(), [scaled], 7, sampling_ratio=2, aligned=True)

    def _crops(self, sample: Sample, boxes: Tensor) -> Tensor:
        image = sample.image()
        margin = (boxes[:, 2:] - boxes[:, :2]) * self.MARGIN / (self.WARPED - 2 * self.MARGIN)
        padded = (boxes + torch.cat([-margin, margin], dim=1)).clamp(0, 1).cpu()
        padded *= torch.tensor(image.size * 2)
        corners = torch.cat([padded[:, :2].floor(), padded[:, 2:].ceil()], dim=1).int().tolist()
        crops = (
            self.backbone.pixels(image.crop(box), (self.WARPED, self.WARPED)) for box in corners
        )
        return torch.cat([self.backbone.model.features(crop) for crop in crops])


class WholeImage(Extractor):
    """One descriptor for the image: the mean of its tokens."""

    kind = "whole"
    needs = ("tokens",)

    def settings(self) -> dict[str, Any]:
        return {"revision": 1}

    def forward(self, sample: Sample) -> Record:
        return {"features": sample.read("tokens", "tokens").float().mean(dim=(0, 1))}


class GivenFeatures(Extractor):
    """Stores the features that a `Bag` brought."""

    kind = "given"

    def settings(self) -> dict[str, Any]:
        return {"revision": 1}

    def forward(self, sample: Sample) -> Record:
        assert isinstance(sample.photo, Bag)
        return {"features": sample.photo.features}
