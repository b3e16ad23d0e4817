"""The mask of the object in each box, from SAM."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from wsl.core.collection import Photo
from wsl.core.masks import MASK_SIDE, sample_boxes
from wsl.core.padding import pad_to_power_of_two
from wsl.core.views import View, Window
from wsl.data.views import decode_photo, render
from wsl.engine.batches import Batch, Loaded, map_views
from wsl.regions.sam import SIDE, Sam

MIN_SHARE = 1 / 16  # of a view's side, for a box's longer one: eight cells of SAM's mask
MIN_WINDOW = SIDE / 2  # pixels; enlarging a photo further shows nothing more
MAX_PROMPTS, VIEWS_IN_HAND = 16, 32  # of one view, and of one photo; they bound memory


class Segmenter(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.sam = Sam(dtype)

    def forward(self, batch: Batch) -> Batch:
        """From `pixels`, and (views, prompts, 4) `boxes` in fractions of them, to their masks."""
        boxes = batch["boxes"]
        logits, _ = self.sam.at_boxes(self.sam.embed(batch["pixels"]), boxes)
        logits = sample_boxes(logits.flatten(0, 1), boxes.flatten(0, 1))
        return {"masks": (255 * logits.sigmoid()).round().byte().unflatten(0, boxes.shape[:2])}

    def segment(
        self, photos: Sequence[Photo], boxes: Sequence[Tensor], title: str | None = None
    ) -> list[Tensor]:
        """For each photo's boxes, in its pixels, (boxes, MASK_SIDE, MASK_SIDE) bytes."""
        items = [
            (image, views[start : start + VIEWS_IN_HAND])
            for image, views in enumerate(map(prompted_views, photos, boxes, strict=True))
            for start in range(0, len(views), VIEWS_IN_HAND)
        ]

        def load(item: tuple[int, list[tuple[View, list[int]]]]) -> list[Loaded]:
            number, views = item
            photo = photos[number]
            narrowest = min(
                min(x2 - x1, y2 - y1) for x1, y1, x2, y2 in (v.window for v, _ in views)
            )
            image = decode_photo(photo, SIDE / narrowest * math.sqrt(photo.width * photo.height))
            return [
                {
                    "pixels": render(view, image),
                    "boxes": pad_to_power_of_two(view.from_photo(boxes[number][rows])),
                }
                for view, rows in views
            ]

        masks = [torch.zeros(len(own), MASK_SIDE, MASK_SIDE, dtype=torch.uint8) for own in boxes]
        widest = max((len(views) for _, views in items), default=1)
        outputs = map_views(load, self, items, self.sam.mean.device, title, views=widest)
        for (image, views), results in zip(items, outputs, strict=True):
            for (_, rows), result in zip(views, results, strict=True):
                masks[image][rows] = result["masks"][: len(rows)]
        return masks


@lru_cache(maxsize=1)
def segmenter_for(device: torch.device, dtype: torch.dtype) -> Segmenter:
    """Kept, since a caller may ask for one image's masks at a time."""
    return Segmenter(dtype).to(device)


def prompted_views(photo: Photo, boxes: Tensor) -> list[tuple[View, list[int]]]:
    """Views, and the boxes that each is asked about. Small boxes that lie together share a tile."""
    rows_of: dict[Window, list[int]] = defaultdict(list)
    for row, box in enumerate(boxes.tolist()):
        rows_of[_window(photo, box)].append(row)
    return [
        (View(photo, window, (SIDE, SIDE)), rows[start : start + MAX_PROMPTS])
        for window, rows in rows_of.items()
        for start in range(0, len(rows), MAX_PROMPTS)
    ]


def _window(photo: Photo, box: list[float]) -> Window:
    """The photo is halved until the box is large enough. Such tiles lie on a grid of three quarters
    of their side, so that one of them holds the whole box."""
    x1, y1, x2, y2 = box
    side = float(max(photo.width, photo.height))
    while max(x2 - x1, y2 - y1) < MIN_SHARE * side and side / 2 >= MIN_WINDOW:
        side /= 2
    step = 3 * side / 4
    left, top = (
        max(min(round((centre - side / 2) / step) * step, length - side), 0)
        for centre, length in (((x1 + x2) / 2, photo.width), ((y1 + y2) / 2, photo.height))
    )
    return left, top, min(left + side, photo.width), min(top + side, photo.height)
