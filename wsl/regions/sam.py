"""SAM 2.1 (Ravi et al. 2024), which outlines what it is pointed at, and knows no classes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wsl.core.errors import WslError

WEIGHTS = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half of what it was trained at, for a quarter of the time
CELLS, MASK_STEPS = SIDE // 16, 4  # along a side of its embedding; a mask's steps along one cell
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as in its training


class Embedding(NamedTuple):
    """(views, channels, side, side) maps, with four, two and one step along each of the `CELLS`."""

    fine: Tensor
    middle: Tensor
    cells: Tensor


class Sam(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = _load().eval().requires_grad_(False), dtype
        # Prompts are encoded in full precision, since bfloat16 would move them by pixels.
        self.model.vision_encoder.to(dtype)
        self.model.mask_decoder.to(dtype)
        for name, values in (("mean", MEAN), ("std", STD)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)

    def embed(self, pixels: Tensor) -> Embedding:
        """From (views, 3, SIDE, SIDE) bytes."""
        maps = self.model.get_image_embeddings(((pixels - self.mean) / self.std).to(self.dtype))
        return Embedding(*(m.to(self.dtype, memory_format=torch.channels_last) for m in maps))

    def at_boxes(self, embedding: Embedding, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For (views, prompts, 4) boxes in fractions, the logits of a mask over the whole view, and
        the IoU that SAM expects of it."""
        prompts = self.model.get_prompt_embeddings(input_boxes=SIDE * boxes)
        positions = self._positions().expand_as(embedding.cells)
        logits, iou = self._decode(embedding, positions, prompts, several=False)
        return logits[:, :, 0], iou[:, :, 0]

    def at_points(
        self, embedding: Embedding, points: Tensor, corners: Tensor, cells: int
    ) -> tuple[Tensor, Tensor]:
        """Three masks for each point, as (views, points, 3, side, side) logits, and the IoU that
        SAM expects of each. `points` and `corners` are (views, points, 2), in cells.

        A mask covers a window of so many `cells` from its corner. The decoder's time follows the
        area that it is shown, and a small object needs little around it.
        """
        views = torch.arange(len(points), device=points.device)[:, None, None, None]

        def windows(maps: Tensor) -> Tensor:
            steps = maps.shape[2] // CELLS
            places = steps * corners[..., None] + torch.arange(steps * cells, device=maps.device)
            x, y = places[:, :, 0, None], places[:, :, 1, :, None]
            return maps.permute(0, 2, 3, 1)[views, y, x].flatten(0, 1).permute(0, 3, 1, 2)

        pixels = (SIDE / CELLS * points).view(-1, 1, 1, 2)
        inside = torch.ones_like(pixels[..., 0], dtype=torch.int)
        prompts = self.model.get_prompt_embeddings(input_points=pixels, input_labels=inside)
        positions = windows(self._positions().expand_as(embedding.cells))
        logits, iou = self._decode(Embedding(*map(windows, embedding)), positions, prompts, True)
        return logits[:, 0].unflatten(0, points.shape[:2]), iou.view(*points.shape[:2], -1)

    def _positions(self) -> Tensor:
        return self.model.get_image_wide_positional_embeddings().to(self.dtype)

    def _decode(
        self, embedding: Embedding, positions: Tensor, prompts: tuple[Tensor, Tensor], several: bool
    ) -> tuple[Tensor, Tensor]:
        sparse, no_mask = prompts
        logits, iou, *_ = self.model.mask_decoder(
            image_embeddings=embedding.cells,
            image_positional_embeddings=positions,
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=no_mask[:1, :, :1, :1].to(self.dtype),
            multimask_output=several,
            high_resolution_features=[embedding.fine, embedding.middle],
        )
        return logits.float(), iou.float()


def _load() -> Any:
    from transformers import Sam2Config, Sam2Model

    try:
        # The file describes the model for video, of which that for images is a part.
        config: Any = Sam2Config.from_dict(
            Sam2Config.get_config_dict(WEIGHTS)[0] | {"model_type": "sam2"}
        )
        vision, prompts = config.vision_config, config.prompt_encoder_config
        shrink, prompts.image_size = prompts.image_size // SIDE, SIDE
        vision.backbone_feature_sizes = [
            [n // shrink for n in size] for size in vision.backbone_feature_sizes
        ]
        with torch.random.fork_rng([]):
            return Sam2Model.from_pretrained(WEIGHTS, config=config)
    except OSError as error:
        raise WslError(
            f"The weights of {WEIGHTS} could not be loaded: {error}\n"
            "They come from huggingface.co. Without it, copy them into HF_HOME. "
            "Training needs none with objects.photos=0, but finds worse boxes."
        ) from error
