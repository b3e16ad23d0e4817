"""What a user's corrections teach about the other photos: part or whole, and tight or loose."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.boxes import Detections, Instances, paired_iou
from wsl.discovery.objects.cues import Bags, best_overlap
from wsl.discovery.objects.regions import Regions

WRONG_IOU, RIGHT_IOU = 0.4, 0.7  # a region's merit rises from 0 to 1 between these
LUCK = 0.05  # bounds the loss of a bag in which no region is right
STIFFNESS, CLASS_STIFFNESS, STEPS = 0.15, 0.3, 40  # of weights, in bags for a squared unit
EMPHASIS = 3  # so many corrected bags weigh as much as all the others of their class
NEAR, SHRINKAGE = 0.3, 3  # a pair's lowest IoU; the pairs that a class's margins borrow from all


def merit(iou: Tensor) -> Tensor:
    return ((iou - WRONG_IOU) / (RIGHT_IOU - WRONG_IOU)).clamp(0, 1)


def choice_loss(scores: Tensor, allowed: Tensor, iou: Tensor) -> Tensor:
    """For each bag, how unlikely a softmax of its regions' scores is to choose a right one."""
    chosen = scores.where(allowed, -torch.inf).softmax(dim=1)
    return -((chosen * merit(iou)).sum(dim=1) + LUCK).log()


class Lessons:
    """`known` marks the corrected bags, and `iou` is their regions' with the user's boxes."""

    def __init__(self, regions: Regions, bags: Bags, corrected: dict[int, Instances]) -> None:
        self.label, self.real = bags.label, regions.real[bags.image]
        self.known = torch.isin(bags.image, torch.tensor(list(corrected), dtype=torch.long))
        self.iou = torch.zeros_like(bags.guess)
        for image, boxes in corrected.items():
            rows = bags.image == image
            self.iou[rows] = best_overlap(regions.box[image], bags.label[rows], boxes)

    def weights(self, cues: Tensor, allowed: Tensor, usual: Tensor) -> Tensor:
        """(bags, cues): the usual weights, moved for all classes and a little more for each."""
        shared = torch.zeros_like(usual, requires_grad=True)
        own = torch.zeros(int(self.label.max()) + 1, len(usual), requires_grad=True)
        known, label = self.known, self.label[self.known]
        optimizer = torch.optim.LBFGS([shared, own], max_iter=STEPS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            scores = (cues[known] * (usual + shared + own[label])[:, None]).sum(dim=2)
            total = choice_loss(scores, allowed[known], self.iou[known]).sum()
            total += STIFFNESS * shared.square().sum() + CLASS_STIFFNESS * own.square().sum()
            total.backward()
            return total.detach()

        optimizer.step(loss)
        return (usual + shared + own[self.label]).detach()

    def examples(self, chosen: Tensor, refused: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of positive and negative regions, with the user's in corrected bags."""
        known, right = self.known[:, None], merit(self.iou)
        wrong = (self.iou < WRONG_IOU) * self.real * (chosen + refused + 1 / chosen.shape[1])
        others = torch.bincount(self.label, (~self.known).float())[self.label, None].float()
        weight = (others / EMPHASIS).clamp(min=1)
        return (
            chosen.where(~known, weight * normalize(right, p=1, dim=1)),
            refused.where(~known, weight * wrong),
        )

    def fit_of(self, scores: Tensor) -> Tensor:
        """The merit of each bag's best region, or 0 where it is not known."""
        return merit(self.iou.gather(1, scores.argmax(dim=1, keepdim=True)))[:, 0]


def like_corrections(found: Detections, corrected: dict[int, Instances]) -> Detections:
    """Move every box's sides as the user's lie against ours. Boxes are in fractions."""
    labels, offsets = [], []
    for image, theirs in corrected.items():
        ours = found[found.image == image]
        if len(ours) and len(theirs.box):
            same = ours.label[:, None] == theirs.label
            iou, row = (paired_iou(ours.box[:, None], theirs.box) * same).max(dim=1)
            offsets.append(((theirs.box[row] - ours.box) / _sides(ours.box))[iou >= NEAR])
            labels.append(ours.label[iou >= NEAR])
    if not sum(map(len, labels)):
        return found
    label, offset, box = torch.cat(labels), torch.cat(offsets), found.box.clone()
    common = _typical(offset, offset.new_zeros(4))
    for one in found.label.unique():
        rows = found.label == one
        box[rows] += _typical(offset[label == one], common) * _sides(box[rows])
    return replace(found, box=box.clamp(0, 1))


def _typical(offsets: Tensor, usual: Tensor) -> Tensor:
    if not len(offsets):
        return usual
    return usual.lerp(offsets.quantile(0.5, dim=0), len(offsets) / (len(offsets) + SHRINKAGE))


def _sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
