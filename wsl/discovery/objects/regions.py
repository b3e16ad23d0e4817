"""The regions that a photo's tags choose among: those that SAM found, and the guesses so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import batched

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wsl.core.boxes import intersection, paired_iou, volume
from wsl.core.collection import Photo
from wsl.data.store import Record, Store
from wsl.discovery.objects.outlining import MAX_GUESSES, Outliner
from wsl.engine.batches import Batch, Loaded, stream_views
from wsl.engine.filling import fill_store
from wsl.engine.run import Run
from wsl.regions.appearance import Appearance, attention_on
from wsl.regions.encoder import SHARD_PHOTOS
from wsl.regions.objects import REGION_MASK_SIDE
from wsl.regions.pooling import mask_cells

REVISION = 1  # of the stored guesses
PADDING, FOUND, GUESS, OUTLINED = range(4)  # a region's origin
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

    @cached_property
    def nesting(self) -> Tensor:
        """The larger share of either mask that lies in the other."""
        return self.in_mask.maximum(self.in_mask.mT)


def read_regions(
    run: Run, outliner: Outliner, appearance: Appearance, stores: tuple[Store, Store]
) -> Regions:
    """Of the outliner's photos. `stores` are those of `Appearance` and of the tokens."""
    (described, tokens), boxes, keys = stores, outliner.boxes, outliner.keys
    store = Store(run.cache, "guesses", {"revision": REVISION, "like": described.key})

    def missing() -> list[int]:
        return list({k: i for i, k in enumerate(keys) if len(boxes[i]) and k not in store}.values())

    def make(images: Sequence[int]) -> Iterator[dict[str, Record]]:
        appearance.prepare()
        appearance.to(run.device)
        for some in batched(images, SHARD_PHOTOS, strict=False):
            outlines = zip(some, outliner.outlines(some, run.device), strict=True)
            items = [(outliner.photos[i], _with_outlines(boxes[i], one)) for i, one in outlines]
            for number, record in _described(run.device, items, appearance, tokens):
                yield {keys[some[number]]: record}

    fill_store(store, missing, make, "Describing guesses", SHARD_PHOTOS)
    records = []
    for photo, key, own in zip(outliner.photos, keys, boxes, strict=True):
        found = described.read(photo.digest)
        found["origin"] = torch.full((len(found["box"]),), FOUND)
        records.append([found, store.read(key)] if len(own) else [found])
    return Regions.join(records)


def _described(
    device: torch.device,
    items: Sequence[tuple[Photo, Record]],
    appearance: Appearance,
    tokens: Store,
) -> Iterator[tuple[int, Record]]:
    """Each item's number, and its record with `attention` and `features`."""

    def crops(item: tuple[Photo, Record]) -> list[Loaded]:
        photo, record = item
        return appearance.crops(photo, record["box"], record["mask"])

    for number, rows in stream_views(crops, appearance.step, items, device, views=MAX_GUESSES):
        photo, record = items[number]
        attention = tokens.read(photo.digest, "attention")["attention"]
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
