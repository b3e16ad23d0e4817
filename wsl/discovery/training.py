"""Training the voting head, and any unfrozen blocks of the backbone, on pseudo-boxes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import generalized_box_iou_loss

from wsl.core.boxes import paired_iou
from wsl.core.collection import ABSENT
from wsl.core.padding import NO_LABEL
from wsl.detectors.voting.head import Scene, VotingHead
from wsl.detectors.voting.votes import detect
from wsl.discovery.examples import COLD, HOT, Example
from wsl.discovery.start import Tail
from wsl.engine import ranks
from wsl.engine.batches import Batch
from wsl.engine.devices import autocast
from wsl.engine.fitting import total_loss

QUERIES = 16  # of an image, in each step
WARM_UP_STEPS, BETAS, WEIGHT_DECAY = 30, (0.9, 0.98), 0.05
BACKBONE_RATE = 0.01  # the unfrozen blocks' learning rate, as a share of the head's
# Beside a cold token's weight of 1. Tokens of untagged classes are by far the commonest. A hot
# one's falls with the root of their number, so that a small object's few tokens weigh more.
ABSENT_WEIGHT, HOT_WEIGHT, MIN_HOT_TOKENS = 0.3, 20, 10
# With more classes than this, a sample of the tokens stands for all as negatives of the untagged
# ones, so that a step's cost ignores their number.
DENSE_CLASSES = 32
# These bring the three terms to a like size.
CLASS_WEIGHT, BOX_WEIGHT, QUALITY_WEIGHT = 1 / 200, 3, 2
# A query is drawn by its heat above the first number, within the other two: mostly from the
# object, evenly over it, and now and then from anywhere in its box.
QUERY_HEAT, MIN_QUERY_ODDS, MAX_QUERY_ODDS = 0.4, 0.02, 0.35
WORST_IOU, BEST_IOU = 0.25, 0.75  # quality rises from 0 to 1 between these, around the 0.5 of a hit


class Detector(LightningModule):
    """`tail` is the unfrozen end of the backbone, if any."""

    def __init__(
        self, head: VotingHead, tail: Tail | None, precision: torch.dtype, rate: float
    ) -> None:
        super().__init__()
        self.head, self.tail, self.precision, self.rate = head, tail, precision, rate

    def forward(self, batch: Batch) -> Batch:
        """The boxes of the `known` classes, in what the backbone's frozen part made of views."""
        grids = batch["tokens"]
        with autocast(self.device, self.precision):
            if self.tail is not None:
                grids = self.tail(batch["prefix"], grids.flatten(1, 2)).view_as(grids)
            return detect(self.head, grids, batch["known"])

    def collate(self, examples: Sequence[Example]) -> dict[str, Any]:
        """This rank's share, padded. The first `boxed` images are those that have a box."""
        share, weight = ranks.own_batch(examples)
        share.sort(key=lambda example: not len(example.boxes.box))
        records = [example.features(prefix=self.tail is not None) for example in share]
        tokens = _padded([record["tokens"].flatten(0, 1) for record in records])
        cells = tokens.shape[1]
        batch = {
            "tokens": tokens,
            "shapes": torch.tensor([example.heat.shape[1:] for example in share]),
            "absent": torch.stack([example.labels for example in share]) == ABSENT,
            "tags": _padded([example.tags for example in share], NO_LABEL),
            "heat": _padded(
                [pad(e.heat.flatten(1), (0, cells - e.heat.shape[1:].numel())) for e in share]
            ),
            "boxes": _padded([example.boxes.box for example in share]),
            "box_slots": _padded([torch.searchsorted(e.tags, e.boxes.label) for e in share]),
            "box_weights": _padded([example.boxes.relative_score() for example in share]),
            "exact": torch.tensor([example.exact for example in share]),
            "boxed": sum(len(example.boxes.box) > 0 for example in share),
            "weight": weight,
        }
        if self.tail is not None:
            batch["prefix"] = torch.stack([record["prefix"] for record in records])
        return batch

    def training_step(self, batch: dict[str, Any]) -> Tensor:
        return total_loss(self, self.losses(batch), "detector.learning_rate") * batch["weight"]

    def losses(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        tokens, shapes = batch["tokens"], batch["shapes"]
        real = torch.arange(tokens.shape[1], device=tokens.device) < shapes.prod(
            dim=1, keepdim=True
        )
        with autocast(self.device, self.precision):
            if self.tail is not None:
                tokens = self.tail(batch["prefix"], tokens, real)
            scene = self.head(tokens, shapes, batch["tags"])
            total = _tagged_loss(scene, real, batch) + self._absent_loss(scene, real, batch)
            terms = {"class": CLASS_WEIGHT * total / len(tokens)}
            return terms | self._box_losses(scene, batch) if batch["boxed"] else terms

    def configure_optimizers(self) -> Any:
        groups: list[dict[str, Any]] = [{"params": self.head.parameters()}]
        if self.tail is not None:
            groups.append({"params": self.tail.parameters(), "lr": self.rate * BACKBONE_RATE})
        optimizer = torch.optim.AdamW(
            groups, self.rate, BETAS, weight_decay=WEIGHT_DECAY, fused=True
        )
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _absent_loss(self, scene: Scene, real: Tensor, batch: Batch) -> Tensor:
        """No token of an image is of a class that it lacks."""
        tokens, cells, absent = scene.tokens, real.shape[1], batch["absent"]
        if (count := math.ceil(cells * DENSE_CLASSES / absent.shape[1])) < cells:
            some = torch.rand(cells, device=real.device).topk(count).indices
            tokens, real = tokens[:, some], real[:, some]
        losses = softplus(self.head.classify(tokens).float()) * (absent[:, None] & real[..., None])
        return ABSENT_WEIGHT * cells / real.shape[1] * losses.sum()

    def _box_losses(self, scene: Scene, batch: dict[str, Any]) -> dict[str, Tensor]:
        """GIoU for each of a vote's three boxes, and a quality that follows their IoU."""
        if (boxed := batch["boxed"]) < len(scene.tokens):
            scene = Scene(*(column[:boxed] for column in vars(scene).values()))
            batch = {k: value[:boxed] for k, value in batch.items() if isinstance(value, Tensor)}
        cell, slot, target = _draw_queries(scene, batch)
        boxes, qualities = self.head.vote(scene, cell, slot, ~batch["exact"][:, None])
        target = target.expand_as(boxes)
        iou = paired_iou(boxes[1:].detach(), target[1:])
        quality = ((iou - WORST_IOU) / (BEST_IOU - WORST_IOU)).clamp(0, 1)
        return {
            "box": BOX_WEIGHT * generalized_box_iou_loss(boxes, target, reduction="mean"),
            "quality": QUALITY_WEIGHT * binary_cross_entropy_with_logits(qualities, quality),
        }


def _padded(rows: list[Tensor], fill: int = 0) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_value=fill)


def _tagged_loss(scene: Scene, real: Tensor, batch: Batch) -> Tensor:
    """A tag's hot tokens are its class, and its cold ones are not."""
    tags, heat = batch["tags"], batch["heat"].float()
    hot, counted = heat > HOT, real[:, None] & (tags != NO_LABEL)[..., None]
    hot_weight = HOT_WEIGHT / hot.sum(dim=2, keepdim=True).clamp(min=MIN_HOT_TOKENS).sqrt()
    weight = (hot * hot_weight + (heat < COLD)) * counted
    return binary_cross_entropy_with_logits(scene.logits.mT, hot.float(), weight, reduction="sum")


def _draw_queries(scene: Scene, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Cells inside the pseudo-boxes, mostly hot ones, with the slot and box of each, in cells."""
    boxes, slots, cells = batch["boxes"] * scene.extent, batch["box_slots"], scene.tokens.shape[1]
    cell, width = torch.arange(cells, device=boxes.device), scene.width[:, None]
    corner = torch.stack([cell % width, cell // width], dim=1)[:, None]
    low, high = boxes[..., None].chunk(2, dim=2)
    sides = (high.minimum(corner + 1) - low.maximum(corner)).clamp(min=0)
    heat = batch["heat"].take_along_dim(slots[..., None], dim=1).float()
    odds = (
        sides[:, :, 0] * sides[:, :, 1] * (heat - QUERY_HEAT).clamp(MIN_QUERY_ODDS, MAX_QUERY_ODDS)
    )
    odds *= (batch["box_weights"] / odds.sum(dim=2).clamp(min=1e-30))[..., None]
    drawn = torch.multinomial(odds.flatten(1), QUERIES, replacement=True)
    which = drawn // cells
    return drawn % cells, slots.gather(1, which), boxes.take_along_dim(which[..., None], dim=1)
