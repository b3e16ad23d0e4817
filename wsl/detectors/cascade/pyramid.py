"""The edge detector's backbone: a small CNN, whose last three levels are brought to one grid."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wsl.core.errors import WslError
from wsl.engine.devices import autocast

LEVELS = (8, 16, 32)  # pixels a cell. The grid is the middle one's


class Pyramid(nn.Module):
    """From (views, 3, height, width) bytes to (views, rows, columns, `channels`).

    Sides are multiples of `stride`. The weights are float32, and it computes in `dtype`.
    """

    stride = LEVELS[-1]
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        width: int,
        dtype: torch.dtype,
        pretrained: bool = True,
        weights: str | Path | None = None,
    ) -> None:
        super().__init__()
        self.name, self.dtype, self.channels = name, dtype, len(LEVELS) * width
        self.cnn = _create(name, pretrained, weights)
        fine, middle, coarse = self.cnn.feature_info.channels()[-len(LEVELS) :]
        to_grid = [
            nn.Sequential(nn.Conv2d(channels, width, side, side, bias=False), nn.BatchNorm2d(width))
            for channels, side in ((fine, 2), (middle, 1), (coarse, 1))
        ]
        to_grid[-1].append(nn.Upsample(scale_factor=2))
        self.to_grid = nn.ModuleList(to_grid)
        for key in ("mean", "std"):
            shares = torch.tensor(self.cnn.pretrained_cfg[key])
            self.register_buffer(key, 255 * shares[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        values = (pixels - self.mean) / self.std
        if not torch.compiler.is_exporting():  # ONNX Runtime chooses a layout of its own
            values = values.contiguous(memory_format=torch.channels_last)
        with autocast(pixels.device, self.dtype):
            levels = zip(self.to_grid, self.cnn(values)[-len(LEVELS) :], strict=True)
            return torch.cat([layer(level) for layer, level in levels], dim=1).permute(0, 2, 3, 1)

    def train(self, mode: bool = True) -> Pyramid:
        """The CNN keeps the statistics that it was pretrained with: a batch's are too narrow."""
        super().train(mode)
        for layer in self.cnn.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def freeze_early_layers(self) -> None:
        """Those before the three levels. They are slow to train, and their edges suit any field."""
        first = self.cnn.feature_info.module_name()[-len(LEVELS)].replace("_", ".")
        for name, weight in self.cnn.named_parameters():
            if name.replace("_", ".").startswith(f"{first}."):
                break
            weight.requires_grad_(False)


class InFloat32(nn.Module):
    """On a CPU, a depthwise convolution's gradient takes up to 30 times as long in bfloat16."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or values.device.type != "cpu":
            return self.layer(values)
        with autocast(values.device, torch.float32):
            return self.layer(values.float()).to(values.dtype)


def _create(name: str, pretrained: bool, weights: str | Path | None) -> Any:
    import timm

    overlay = {"file": str(weights)} if weights else None
    logger = logging.getLogger("timm.models._builder")  # it warns that the classifier is unused
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        cnn: Any = timm.create_model(
            name, pretrained, pretrained_cfg_overlay=overlay, features_only=True
        )
    except (OSError, RuntimeError) as error:
        raise WslError(
            f"edge.backbone={name} could not be loaded: {error}\n"
            "Weights come from huggingface.co. Without it, give a local file as edge.weights=..."
        ) from error
    finally:
        logger.setLevel(level)
    if tuple(cnn.feature_info.reduction()[-len(LEVELS) :]) != LEVELS:
        raise WslError(
            f"edge.backbone={name} has no feature maps at the strides {LEVELS}. Use a CNN that has."
        )
    for path, layer in list(cnn.named_modules()):
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            cnn.set_submodule(path, InFloat32(layer))
    return cnn
