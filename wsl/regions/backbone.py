"""Any timm CNN or ViT, as a function from an image to a grid of features."""

import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from wsl.core.errors import WslError, check_range
from wsl.core.files import digest
from wsl.data.store import Record
from wsl.regions.extractor import Extractor, Sample

_captured = threading.local()


@dataclass(frozen=True)
class SavedWeights:
    """`key` names them in the feature store: a digest, or None for the hub's, unchanged."""

    state: dict[str, Tensor]
    key: str | None


@dataclass(frozen=True)
class BackboneSpec:
    """A timm model, and the size at which it sees images.

    Images keep their shape, and are scaled to an area of about `size` x `size` pixels.
    `weights` is a local file to use instead of the hub's, and `saved` are those of a trained model.
    """

    name: str
    size: int
    weights: str | None = None
    saved: SavedWeights | None = None

    def __post_init__(self) -> None:
        check_range("size", self.size, 64, 1280)
        if self.weights is not None and not Path(self.weights).is_file():
            raise WslError(f"{self.weights}: no such file. It should hold {self.name}'s weights.")

    @property
    def key(self) -> str | None:
        if self.saved is not None:
            return self.saved.key
        return self.weights and digest(Path(self.weights).read_bytes())

    def settings(self, dtype: torch.dtype) -> dict[str, Any]:
        return {"name": self.name, "size": self.size, "weights": self.key, "dtype": str(dtype)}


class Backbone(nn.Module):
    def __init__(self, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.spec = spec
        self.model: Any = _create(spec).eval().requires_grad_(False).to(dtype)
        patches: Any = getattr(self.model, "patch_embed", None)
        self.stride: int = patches.patch_size[0] if hasattr(patches, "dynamic_feat_size") else 32
        config = self.model.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"])[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(config["std"])[:, None, None], persistent=False)

    mean: Tensor
    std: Tensor

    def shape(self, width: int, height: int, cells: float | None = None) -> tuple[int, int]:
        """The width and height at which it sees an image: whole cells of its grid, about as many
        as in a square of `cells` a side."""
        cells, aspect = cells or self.spec.size / self.stride, math.sqrt(width / height)
        aspect = min(max(aspect, 2 / cells), cells / 2)
        return round(cells * aspect) * self.stride, round(cells / aspect) * self.stride

    def read(self, sample: Sample) -> Tensor:
        image, size = sample.decoded(self.spec.size)
        return self.pixels(image, self.shape(*size))

    def pixels(self, image: Image.Image, shape: tuple[int, int] | None = None) -> Tensor:
        """(1, 3, height, width), as the model expects."""
        shape = shape or self.shape(*image.size)
        scaled = image.resize(shape, Image.Resampling.BICUBIC, reducing_gap=3.0)
        values = torch.frombuffer(bytearray(scaled.tobytes()), dtype=torch.uint8)
        values = values.to(self.mean.device).view(shape[1], shape[0], 3).permute(2, 0, 1)
        return ((values / 255 - self.mean) / self.std).to(next(self.model.parameters()).dtype)[None]

    def forward(self, pixels: Tensor) -> Tensor:
        """The last feature map of one image, as (height, width, channels)."""
        return self.prefix_and_grid(pixels)[1]

    def prefix_and_grid(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """A ViT's tokens that belong to no place (a CNN has none), and the feature map."""
        features = self.model.forward_features(pixels)[0]
        if features.ndim == 2:
            grid = (pixels.shape[2] // self.stride, pixels.shape[3] // self.stride)
            places = math.prod(grid)
            return features[:-places], features[-places:].unflatten(0, grid)
        channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return features.new_zeros(0), features if channels_last else features.permute(1, 2, 0)


class TokenBackbone(Backbone):
    """A ViT with a class token, and the views of an image that proposals and detection use."""

    def __init__(self, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__(spec, dtype)
        if getattr(self.model, "cls_token", None) is None or not hasattr(self.model, "blocks"):
            raise WslError(
                f"backbone.name={spec.name} is not a ViT with a class token, which the proposals "
                "and the detector need. Region features take any model, as features.backbone.name."
            )
        blocks = self.model.blocks
        if dtype == torch.bfloat16 and not torch.cuda.is_available():
            from wsl.regions.cpu_vit import accelerate  # loads Numba

            accelerate(self.model, (spec.size // self.stride) ** 2)
        blocks[-1].attn.fused_attn = False
        blocks[-1].attn.attn_drop.register_forward_hook(_capture("attention"))
        blocks[max(0, len(blocks) * 3 // 4 - 1)].register_forward_hook(_capture("early"))

    def describe(self, pixels: Tensor) -> Record:
        """`tokens` and `early` are (height, width, channels), from the last block and from three
        quarters of the depth. `attention` is the class token's, (height, width), with mean 1."""
        tokens = self(pixels)
        height, width, _ = tokens.shape
        early = self.model.norm(_captured.early[0, -height * width :])
        attention = _captured.attention[0, :, 0, -height * width :].float().mean(0) + 1e-12
        return {
            "tokens": tokens.half(),
            "early": early.view_as(tokens).half(),
            "attention": (attention / attention.mean()).view(height, width),
        }


class NetworkExtractor(Extractor):
    """An extractor that runs a backbone."""

    def __init__(self, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.spec, self.dtype = spec, dtype

    def settings(self) -> dict[str, Any]:
        return {"revision": 1, **self.spec.settings(self.dtype)}

    def prepare(self) -> None:
        self.backbone = Backbone(self.spec, self.dtype)


class Tokens(NetworkExtractor):
    """Stores `TokenBackbone.describe`."""

    kind = "tokens"
    backbone: TokenBackbone

    def prepare(self) -> None:
        self.backbone = TokenBackbone(self.spec, self.dtype)

    def forward(self, sample: Sample) -> Record:
        return self.backbone.describe(self.backbone.read(sample))


class FrozenPart(Tokens):
    """Stores what a detector trains on: the input of the backbone's last `unfrozen` blocks.

    `tokens` is the grid, and `prefix` holds the class and register tokens, which those blocks need.
    """

    kind = "frozen"

    def __init__(self, spec: BackboneSpec, dtype: torch.dtype, unfrozen: int) -> None:
        super().__init__(spec, dtype)
        self.unfrozen = unfrozen

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "unfrozen": self.unfrozen}

    def prepare(self) -> None:
        super().prepare()
        if self.unfrozen:
            model = self.backbone.model
            model.blocks, model.norm = model.blocks[: -self.unfrozen], nn.Identity()

    def forward(self, sample: Sample) -> Record:
        return self.describe(self.backbone.read(sample))

    def describe(self, pixels: Tensor) -> Record:
        prefix, grid = self.backbone.prefix_and_grid(pixels)
        return {"tokens": grid.half(), "prefix": prefix.half()}


def _capture(name: str) -> Any:
    """A hook that keeps a module's output for the calling thread alone."""
    return lambda module, inputs, output: setattr(_captured, name, output)


def _create(spec: BackboneSpec) -> Any:
    import timm

    if ":" not in spec.name and not timm.is_model(spec.name):
        raise WslError(f'timm has no model "{spec.name}". timm.list_pretrained() lists them.')
    options: dict[str, Any] = {"pretrained": spec.saved is None, "num_classes": 0}
    if spec.weights is not None:
        options["pretrained_cfg_overlay"] = {"file": spec.weights}
    try:
        try:
            model = timm.create_model(spec.name, dynamic_img_size=True, **options)
        except TypeError:  # only ViTs have the option, and CNNs take any size without it
            model = timm.create_model(spec.name, **options)
    except (OSError, RuntimeError) as error:
        raise WslError(
            f"The weights of {spec.name} could not be loaded: {error}\n"
            "They come from huggingface.co. Without it, give a local file as backbone.weights=..."
        ) from error
    if spec.saved is not None:
        model.load_state_dict(spec.saved.state)
    return model
