"""A trained model: its file, and `wsl.load(run).predict(images)`."""

import io
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wsl.core.compute import across_cores, autocast, choose_device, choose_dtype
from wsl.core.errors import WslError, check_range
from wsl.data.images import AnyImage, as_image, is_one_image
from wsl.mining.examples import Found
from wsl.models.head import VotingHead
from wsl.models.votes import detect
from wsl.regions.backbone import BackboneSpec, SavedWeights, TokenBackbone

FILE = "model.pt"
FORMAT_VERSION = 1
THRESHOLD = 0.5


@dataclass
class Model:
    """`classes[label]` names a label. A raw score of `midpoint` is reported as 0.5."""

    classes: list[str]
    spec: BackboneSpec
    head: VotingHead
    midpoint: float
    device: torch.device
    dtype: torch.dtype

    def predict(
        self, images: AnyImage | Iterable[AnyImage], threshold: float = THRESHOLD
    ) -> list[dict[str, Tensor]]:
        """Find the model's classes in images that have no tags.

        Args:
            images: one image or several, each a path, a PIL image, a (height, width, channels)
                array or a (channels, height, width) tensor. Numbers are bytes, or lie in [0, 1].
            threshold: the lowest score to return.

        Returns:
            For each image, `boxes` (x1 y1 x2 y2, in pixels of the upright image), `labels` (indexes
            into `classes`) and `scores`, best first and on the CPU.
        """
        check_range("threshold", threshold, 0, 1, whole=False)
        backbone = self.backbone

        def one(given: AnyImage) -> dict[str, Tensor]:
            image = as_image(given)
            found = self.detect(backbone(backbone.pixels(image)).half(), threshold)
            boxes = found.box * torch.tensor(image.size * 2)
            return {"boxes": boxes, "labels": found.label, "scores": found.score}

        listed: Sequence[Any] = [images] if is_one_image(images) else list(images)  # type: ignore[arg-type]
        if len(listed) == 1:  # alone, an image has all the cores
            with torch.no_grad():
                return [one(listed[0])]
        with across_cores() as each:
            return list(each(one, listed))

    def detect(self, grid: Tensor, threshold: float) -> Found:
        """The same for one image's tokens, with boxes in fractions of it."""
        with autocast(self.device, self.dtype):
            found = self.calibrated(detect(self.head, grid.to(self.device)))
        return found[found.score >= threshold]

    def calibrated(self, found: Found) -> Found:
        return Found(found.label, found.box, found.score / (found.score + self.midpoint))

    @cached_property
    def backbone(self) -> TokenBackbone:
        return TokenBackbone(self.spec, self.dtype).to(self.device)

    def to_bytes(self) -> bytes:
        """Tensors and plain values only, with the backbone's weights, so that it needs no hub."""
        assert self.spec.saved is not None
        content = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "midpoint": self.midpoint,
            "backbone": {"name": self.spec.name, "size": self.spec.size, "key": self.spec.key},
            "backbone_state": {k: v.cpu() for k, v in self.spec.saved.state.items()},
            "head_state": {k: v.cpu() for k, v in self.head.state_dict().items()},
        }
        file = io.BytesIO()
        torch.save(content, file)
        return file.getvalue()


def find(run: str | Path) -> Path:
    path = Path(run).expanduser()
    return path / FILE if path.is_dir() else path


def load(run: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Open the model in a run's folder, or a `model.pt` itself. No code in the file is run."""
    file, chosen = find(run), choose_device(device)
    if not file.is_file():
        raise WslError(f"{file}: no such file. A model is written when experiment=tags finishes.")
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
        version = content["format_version"]
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        OSError,
        LookupError,
        TypeError,
    ) as error:
        raise WslError(f"{file} is damaged, or is not a wsl model.") from error
    if version != FORMAT_VERSION:
        raise WslError(f"{file} has format {version}, which needs a newer wsl than this one.")
    backbone, state = content["backbone"], content["head_state"]
    saved = SavedWeights(content["backbone_state"], backbone["key"])
    head = VotingHead(len(state["mean"]), len(content["classes"]))
    head.load_state_dict(state)
    return Model(
        content["classes"],
        BackboneSpec(backbone["name"], backbone["size"], saved=saved),
        head.to(chosen).eval(),
        content["midpoint"],
        chosen,
        choose_dtype(precision, chosen),
    )
