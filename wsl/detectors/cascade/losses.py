"""Which guess answers for which box, and what its errors cost. Everything is a padded batch."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import generalized_box_iou_loss

from wsl.core.boxes import TINY, intersection, paired_iou, volume
from wsl.detectors.cascade.network import Cascade, Guess, centres, pick

CELLS_PER_BOX, SCORE_POWER, IOU_POWER = 9, 0.5, 6.0  # of task-aligned assignment
PROPOSALS = 64  # of a crop go on to the stages in training
ASSIGNED_BONUS = 0.2  # added to an assigned cell's score, so that stages see objects from the start
JITTER = (
    0.07  # of a box's size, added to its sides, so that stages learn to mend more than they get
)
MIN_IOU = 0.45  # a stage learns to mend a box that overlaps an object by more
IGNORED_SHARE = 0.5  # a box with more of its area in an ignored one is no background
# From this IoU a guess is a poor box of a known object, and not one of an object that was missed.
POOR_IOU = 0.2
BOX_WEIGHT = 2.0


class Wanted(NamedTuple):
    """`label`, `box` (in cells) and `weight` have a row for each view and object. With the weight
    0, a row is an ignored area or padding. `unknown` is (views, classes)."""

    label: Tensor
    box: Tensor
    weight: Tensor
    unknown: Tensor


class Match(NamedTuple):
    """For each guess: the `row` of its object, whether it `has` one, and if not, its weight
    as `background` for each class."""

    row: Tensor
    has: Tensor
    background: Tensor


def cascade_losses(network: Cascade, grids: Tensor, wanted: Wanted) -> dict[str, Tensor]:
    maps, guess = network.propose(grids)
    match = assign_cells(guess, centres(grids), wanted)
    terms = {"proposals": guess_loss(guess, match, wanted)}
    rank = guess.logits.detach().amax(dim=2).sigmoid() + ASSIGNED_BONUS * match.has
    boxes, state = pick(guess.boxes, rank.topk(min(PROPOSALS, rank.shape[1])).indices), None
    for number, stage in enumerate(network.stages, 1):
        boxes = jittered(boxes.detach())
        guess, state = stage(maps, boxes, state)
        terms[f"stage{number}"] = guess_loss(guess, assign_boxes(boxes, wanted), wanted)
        boxes = guess.boxes
    return terms


def jittered(boxes: Tensor) -> Tensor:
    sides = (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
    return boxes + JITTER * sides * torch.randn_like(boxes)


@torch.no_grad()
def assign_cells(guess: Guess, centre: Tensor, wanted: Wanted) -> Match:
    """Task-aligned assignment (Feng et al. 2021, Eq. 9): an object takes the cells in it that
    guess it best. The cell under its middle is always one to choose from, however small it is."""
    (x, y), (x1, y1, x2, y2) = centre.unbind(dim=1), wanted.box[..., None].unbind(dim=2)
    inside = (x1 < x) & (x < x2) & (y1 < y) & (y < y2)
    middle = ((x - (x1 + x2) / 2).abs() <= 0.5) & ((y - (y1 + y2) / 2).abs() <= 0.5)
    eligible = (inside | middle) & (wanted.weight > 0)[..., None]
    overlap = paired_iou(wanted.box[:, :, None], guess.boxes[:, None])
    score = pick(guess.logits.sigmoid().mT, wanted.label.clamp(min=0))
    alignment = (score**SCORE_POWER * overlap**IOU_POWER).where(eligible, -1)
    best = alignment.topk(min(CELLS_PER_BOX, len(centre))).indices
    chosen = torch.zeros_like(eligible).scatter_(2, best, True) & eligible
    # A cell that several want goes to the one that it fits best, but first to one with no other.
    only = chosen.sum(dim=2, keepdim=True) == 1
    claim, row = ((1 + overlap + only) * chosen).max(dim=1)
    covered = inside | (middle & (volume(wanted.box) > 0)[..., None])
    return Match(row, claim > 0, _background(covered, overlap, wanted))


@torch.no_grad()
def assign_boxes(boxes: Tensor, wanted: Wanted) -> Match:
    """A box answers for the object that it overlaps most."""
    objects, boxes = wanted.box[:, :, None], boxes[:, None]
    overlap = paired_iou(objects, boxes)
    best, row = (overlap * (wanted.weight > 0)[..., None]).max(dim=1)
    covered = intersection(objects, boxes) / volume(boxes).clamp(min=TINY) > IGNORED_SHARE
    return Match(row, best > MIN_IOU, _background(covered, overlap, wanted))


def _background(covered: Tensor, overlap: Tensor, wanted: Wanted) -> Tensor:
    """From (views, objects, guesses) to (views, guesses, classes)."""
    label, classes = wanted.label[..., None], wanted.unknown.shape[1]
    own = (label == torch.arange(classes, device=label.device)) | (label < 0)
    ignored, boxed = (
        on.mT.float() @ (own & rows[..., None]).float() > 0
        for on, rows in (
            (covered, wanted.weight == 0),
            (covered | (overlap > POOR_IOU), wanted.weight > 0),
        )
    )
    return ~ignored * (1 - wanted.unknown[:, None].float() * ~boxed)


def guess_loss(guess: Guess, match: Match, wanted: Wanted) -> Tensor:
    """Quality focal loss (Li et al. 2020, Eq. 2), whose target is a guess's IoU, and GIoU."""
    box, label = pick(wanted.box, match.row), wanted.label.gather(1, match.row)
    weight = wanted.weight.gather(1, match.row) * match.has
    quality = paired_iou(guess.boxes.detach(), box) * match.has
    own = label[..., None] == torch.arange(guess.logits.shape[2], device=label.device)
    target = own * quality[..., None]
    focal = binary_cross_entropy_with_logits(guess.logits, target, reduction="none")
    focal = focal * (guess.logits.sigmoid() - target).square()
    counted = torch.where(match.has[..., None], weight[..., None], match.background)
    misfit = generalized_box_iou_loss(guess.boxes, box).where(match.has, 0)
    total = (focal * counted).sum() + BOX_WEIGHT * (misfit * quality * weight).sum()
    return total / (quality * weight).sum().clamp(min=1)
