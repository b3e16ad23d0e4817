"""The regions that a photo's tags choose among: those that SAM found, and the guesses so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import nms

from wsl.core.boxes import Instances, intersection, paired_iou, volume
from wsl.core.collection import Photo
from wsl.core.files import fingerprint
from wsl.core.padding import pad_rows
from wsl.data.store import Record, Store
from wsl.engine.batches import Batch, Loaded, map_batches, stream_views
from wsl.engine.filling import fill_store
from wsl.engine.run import Run
from wsl.regions.appearance import Appearance, attention_on
from wsl.regions.encoder import SHARD_PHOTOS
from wsl.regions.objects import REGION_MASK_SIDE, Objects
from wsl.regions.pooling import mask_cells

REVISION = 1  # of the stored guesses
PADDING, FOUND, GUESS, OUTLINED = range(4)  # a region's origin
MAX_GUESSES, SAME_GUESS = 8, 0.8  # of a photo, and the IoU from which two count as one
GUESS_STEPS = 512  # guesses are rounded to so many along a side, so that like ones share a record
CANVAS = 96  # cells a side, on which masks are compared


@dataclass(frozen=True)
class Regions:
    """(photos, regions, ...) columns, as `Appearance` stores them. The `origin` is SAM's own point
    (FOUND), a box from the heat maps' detector (GUESS), or SAM's mask for that box (OUTLINED)."""

    box: Tensor
    mask: Tensor
    quality: Tensor
    votes: Tensor
    attention: Tensor
    features: Tensor
    origin: Tensor

    @staticmethod
    def join(photos: Sequence[Sequence[Record]]) -> Regions:
        """From some records of each photo."""
        rows = (
            [torch.cat([record[field.name] for record in own]) for own in photos]
            for field in fields(Regions)
        )
        return Regions(*(pad_sequence(column, batch_first=True) for column in rows))

    @cached_property
    def real(self) -> Tensor:
        return self.origin != PADDING

    @cached_property
    def area(self) -> Tensor:
        """Of the mask, as a share of the photo."""
        return (volume(self.box) * (self.mask / 255).mean(dim=(2, 3))).clamp(min=1e-6)

    @cached_property
    def iou(self) -> Tensor:
        """(photos, regions, regions), of their boxes."""
        return paired_iou(self.box[:, :, None], self.box[:, None]).nan_to_num()

    @cached_property
    def in_box(self) -> Tensor:
        """The share of the row's box that lies in the column's."""
        shared = intersection(self.box[:, :, None], self.box[:, None])
        return (shared / volume(self.box)[..., None]).nan_to_num()

    @cached_property
    def in_mask(self) -> Tensor:
        """The share of the row's mask that lies in the column's."""
        shares = []
        for box, mask in zip(self.box, self.mask, strict=True):
            cells = mask_cells(box, mask, CANVAS, CANVAS)
            shares.append(cells.sqrt() @ cells.sqrt().T / cells.sum(1, True).clamp(min=1e-6))
        return torch.stack(shares)


def read_regions(
    run: Run,
    photos: Sequence[Photo],
    guesses: Sequence[Instances],
    parts: tuple[Objects, Appearance],
    stores: tuple[Store, Store],
) -> Regions:
    """`stores` are those of `Appearance` and of the tokens."""
    appearance, tokens = stores
    boxes = [_distinct(own) for own in guesses]
    keys = [fingerprint(p.digest, own.tolist()) for p, own in zip(photos, boxes, strict=True)]
    store = Store(run.cache, "guesses", {"revision": REVISION, "like": appearance.key})

    def missing() -> list[int]:
        return list({k: i for i, k in enumerate(keys) if len(boxes[i]) and k not in store}.values())

    def make(images: Sequence[int]) -> Iterator[dict[str, Record]]:
        for start in range(0, len(images), SHARD_PHOTOS):
            some = images[start : start + SHARD_PHOTOS]
            items = [(photos[i], boxes[i]) for i in some]
            for number, record in _described(run.device, items, *parts, tokens):
                yield {keys[some[number]]: record}

    fill_store(store, missing, make, "Outlining guesses", SHARD_PHOTOS)
    records = []
    for photo, key, own in zip(photos, keys, boxes, strict=True):
        found = appearance.read(photo.digest)
        found["origin"] = torch.full((len(found["box"]),), FOUND)
        records.append([found, store.read(key)] if len(own) else [found])
    return Regions.join(records)


def _distinct(guesses: Instances) -> Tensor:
    box = guesses.box[nms(guesses.box, guesses.score, SAME_GUESS)[:MAX_GUESSES]]
    low, high = (box * GUESS_STEPS).round().chunk(2, dim=1)
    low = low.clamp(0, GUESS_STEPS - 1)
    return torch.cat([low, high.maximum(low + 1).clamp(max=GUESS_STEPS)], dim=1) / GUESS_STEPS


def _described(
    device: torch.device,
    items: Sequence[tuple[Photo, Tensor]],
    objects: Objects,
    appearance: Appearance,
    tokens: Store,
) -> Iterator[tuple[int, Record]]:
    """Each item's number, and the record of its boxes and of SAM's masks for them."""
    for part in (objects, appearance):
        part.prepare()
        part.to(device)

    def prompts(item: tuple[Photo, Tensor]) -> Loaded:
        photo, boxes = item
        padded = pad_rows(boxes, 2 ** math.ceil(math.log2(len(boxes))))
        return {"pixels": objects.read(photo), "boxes": padded}

    def crops(number: int) -> list[Loaded]:
        return appearance.crops(items[number][0], records[number]["box"], records[number]["mask"])

    outlines = map_batches(prompts, objects.outline, items, device)
    records = [_with_outlines(boxes, one) for (_, boxes), one in zip(items, outlines, strict=True)]
    numbers = range(len(items))
    for number, rows in stream_views(crops, appearance.step, numbers, device, views=MAX_GUESSES):
        record, digest = records[number], items[number][0].digest
        attention = tokens.read(digest, "attention")["attention"]
        record["attention"] = attention_on(record["box"], record["mask"], attention)
        yield number, record | {"features": torch.stack([row["features"] for row in rows])}


def _with_outlines(boxes: Tensor, outlines: Batch) -> Record:
    rows = (outlines["quality"][: len(boxes)] > 0).nonzero()[:, 0]
    full = torch.full((len(boxes), REGION_MASK_SIDE, REGION_MASK_SIDE), 255, dtype=torch.uint8)
    return {
        "box": torch.cat([boxes, outlines["box"][rows]]),
        "mask": torch.cat([full, outlines["mask"][rows]]),
        "quality": torch.cat([torch.zeros(len(boxes)), outlines["quality"][rows]]),
        "votes": torch.zeros(len(boxes) + len(rows), dtype=torch.short),
        "origin": torch.tensor([GUESS] * len(boxes) + [OUTLINED] * len(rows)),
    }
