"""From the tokens' votes to one box for each object.

Everything takes a batch of grids of one shape. Results are padded, as `suppress` gives them.
"""

from functools import lru_cache

import torch
from torch import Tensor

from wsl.core.boxes import paired_iou
from wsl.core.padding import NO_LABEL, compact
from wsl.detectors.suppression import suppress
from wsl.detectors.voting.head import VotingHead
from wsl.engine.batches import Batch

# A model of captions sees a dozen concepts in a photo, and each needs its queries.
QUERIES_PER_CLASS, MIN_QUERIES, MAX_QUERIES = 32, 160, 800
SHOWN_PROBABILITY = 0.1  # of a class's best token, from which the class gets that many
MIN_PROBABILITY = 0.03  # a token below it asks for no box, so that an empty photo costs little
MIN_RELATIVE_PROBABILITY = 0.2  # the same for a known class, as a share of its best token's
PRESENCE_TOKENS = 3  # a class shows as strongly as its best few tokens; one alone is noisy
# Exact boxes part neighbours, but also cut up large objects. A query votes in their style unless
# it rates its box in the style of pseudo-boxes this many times higher.
PSEUDO_STYLE_MARGIN = 1.8
AGREEMENT_IOU = 0.55  # above which two votes are for one object, and are averaged
NMS_IOU = 0.4  # below the usual 0.5, since averaged votes for one object still scatter
MIN_SIDE = 1e-3  # in fractions of the image, so that every box has an area


def detect(
    head: VotingHead, grids: Tensor, known: Tensor | None = None, among: Tensor | None = None
) -> Batch:
    """Boxes in (images, height, width, channels) grids, of any class or of those `among`.

    `known` is (images, slots) labels, padded. With it, the boxes are of those classes alone, and
    each gets at least one.
    """
    scene = head.of_grids(grids, known)
    probability = scene.logits.sigmoid()
    if among is not None and known is None:
        probability = probability * probability.new_zeros(probability.shape[2]).index_fill(
            0, among, 1
        )
    cell, column, real = (
        _any_queries(probability) if known is None else _known_queries(probability, known)
    )
    label = column if known is None else known.gather(1, column)
    pseudo_style = torch.arange(2, device=grids.device).repeat_interleave(cell.shape[1])[None]
    boxes, qualities = head.vote(scene, cell.repeat(1, 2), column.repeat(1, 2), pseudo_style)
    exact_box, pseudo_box = (boxes[-1] / scene.extent).clamp(0, 1).chunk(2, dim=1)
    exact, pseudo = qualities[-1].sigmoid().chunk(2, dim=1)
    loose = pseudo > PSEUDO_STYLE_MARGIN * exact
    with torch.autocast(grids.device.type, enabled=False):
        return merge_votes(
            label.where(real, NO_LABEL),
            pseudo_box.where(loose[..., None], exact_box),
            pseudo.where(loose, exact),
            probability.flatten(1).gather(1, cell * probability.shape[2] + column),
            presence(probability).gather(1, column),
        )


def presence(probability: Tensor) -> Tensor:
    """How strongly each class shows in each image, from (images, cells, classes)."""
    return probability.topk(PRESENCE_TOKENS, dim=1).values.mean(dim=1)


@lru_cache(maxsize=256)
def _noise(cells: int, device: torch.device) -> Tensor:
    """The top of weights divided by it is a weighted sample. The best tokens alone would all lie
    on one object. It is fixed, so that prediction is deterministic."""
    generator = torch.Generator().manual_seed(0)
    return torch.empty(cells, 1, device="cpu").exponential_(generator=generator).to(device)


def _any_queries(probability: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The cell and class of each query, and whether it is real and no padding."""
    _, cells, classes = probability.shape
    mass = probability.sum(dim=1, keepdim=True).clamp(min=1)  # so that large objects leave room
    odds = (probability > MIN_PROBABILITY) * probability / mass.sqrt() / _noise(cells, mass.device)
    shown = (probability.amax(dim=1) > SHOWN_PROBABILITY).sum(dim=1)
    count = (QUERIES_PER_CLASS * shown).clamp(MIN_QUERIES, MAX_QUERIES)
    count = count.minimum((odds > 0).sum(dim=(1, 2)))
    drawn = odds.flatten(1).topk(max(1, int(count.max()))).indices
    real = torch.arange(drawn.shape[1], device=drawn.device) < count[:, None]
    return drawn // classes, drawn % classes, real


def _known_queries(probability: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same with a slot of `known` for the class, from (images, cells, slots)."""
    cells, own = probability.shape[1], probability + 1e-30
    relative = own / own.amax(dim=1, keepdim=True)
    odds = (relative > MIN_RELATIVE_PROBABILITY) * relative / _noise(cells, own.device)
    odds, cell = odds.topk(min(QUERIES_PER_CLASS, cells), dim=1)
    places, real = compact(((odds > 0) & (known != NO_LABEL)[:, None]).flatten(1), min_width=1)
    return cell.flatten(1).gather(1, places), places % known.shape[1], real


def merge_votes(
    label: Tensor, box: Tensor, quality: Tensor, probability: Tensor, present: Tensor
) -> Batch:
    """Average the (images, queries) votes that agree, and score each by their confidence and
    number."""
    low = box[..., :2].clamp(max=1 - MIN_SIDE)
    box = torch.cat([low, box[..., 2:].maximum(low + MIN_SIDE)], dim=2)
    same, confidence = label[:, :, None] == label[:, None], probability * quality + 1e-12
    overlap = paired_iou(box[:, :, None], box[:, None]) * same
    agreeing = (overlap > AGREEMENT_IOU) * confidence[:, None]
    agreeing /= agreeing.sum(dim=2, keepdim=True)
    support = (overlap.square() @ probability[..., None])[..., 0] + 1e-12
    share = support / (same * support[:, None]).amax(dim=2)
    mean_confidence = (agreeing @ confidence[..., None])[..., 0]
    score = mean_confidence * (share.sqrt() * present).sqrt() * support / (support + 1)
    return suppress(label, (agreeing @ box).clamp(0, 1), score, NMS_IOU)
