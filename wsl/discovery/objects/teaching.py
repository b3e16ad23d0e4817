"""What a user's feedback teaches about the other photos: part or whole, and tight or loose."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.boxes import Detections, Instances, intersection, paired_iou, volume
from wsl.discovery.feedback import SAME_BOX, Feedback, centrality
from wsl.discovery.objects.cues import Bags, best_overlap
from wsl.discovery.objects.regions import Regions

WRONG_IOU, RIGHT_IOU = 0.4, 0.7  # a region's merit rises from 0 to 1 between these
LUCK = 0.05  # bounds the loss of a bag in which no region is right
STIFFNESS, CLASS_STIFFNESS, STEPS = 0.15, 0.3, 40  # of weights, in bags for a squared unit
EMPHASIS = 3  # so many corrected bags weigh as much as all the others of their class
NEAR, SHRINKAGE = 0.3, 3  # a pair's lowest IoU; the pairs that a class's margins borrow from all
NESTED = 0.5  # of the smaller of two boxes lies in the other, if they are rivals for one object
ANSWER_WEIGHT = 10.0  # of a region's score, for or against it


def merit(iou: Tensor) -> Tensor:
    return ((iou - WRONG_IOU) / (RIGHT_IOU - WRONG_IOU)).clamp(0, 1)


def choice_loss(scores: Tensor, allowed: Tensor, merits: Tensor) -> Tensor:
    """For each bag, how unlikely a softmax of its regions' scores is to choose a right one."""
    chosen = scores.where(allowed, -torch.inf).softmax(dim=1)
    return -((chosen * merits).sum(dim=1) + LUCK).log()


class Lessons:
    """`judged` marks the (bags, regions) that feedback bears on, and `merit` says how right those
    are. In a `corrected` bag that is all of them. Elsewhere, answers give a region a `bonus`."""

    def __init__(self, regions: Regions, bags: Bags, feedback: Feedback) -> None:
        self.label, self.real = bags.label, regions.real[bags.image]
        images = torch.tensor(list(feedback.corrected), dtype=torch.long)
        self.corrected = torch.isin(bags.image, images)
        self.judged, self.merit = self.real & self.corrected[:, None], torch.zeros_like(bags.guess)
        for image, boxes in feedback.corrected.items():
            rows = bags.image == image
            self.merit[rows] = merit(best_overlap(regions.box[image], bags.label[rows], boxes))
        self.refused = torch.zeros_like(self.real)
        for kind in vars(feedback.answers).values():
            tagged = (bags.image == kind.image[:, None]) & (bags.label == kind.label[:, None])
            for answer, row in tagged.nonzero().tolist():
                offered, wrong = regions.box[bags.image[row]], kind is feedback.answers.wrong
                self._answer(row, offered, kind.box[answer], wrong)
        only_refusals = (self.refused.any(dim=1) & ~self.judged.any(dim=1))[:, None]
        self.bonus = ANSWER_WEIGHT * (self.merit - self.refused.float()) * ~self.corrected[:, None]
        self.merit = (self.merit + only_refusals) * ~self.refused
        self.judged = (self.judged | self.refused | only_refusals) & self.real

    def _answer(self, row: int, boxes: Tensor, box: Tensor, wrong: bool) -> None:
        iou = paired_iou(boxes, box)
        if wrong:
            self.refused[row] |= iou > SAME_BOX
        elif volume(box):
            shared = intersection(boxes, box)
            self.judged[row] |= shared > NESTED * volume(boxes).minimum(volume(box))
            self.merit[row] = self.merit[row].maximum(merit(iou))
        else:
            self.judged[row] |= (central := centrality(boxes, box[:2])) > 0
            self.merit[row] = self.merit[row].maximum(central)

    def weights(self, cues: Tensor, allowed: Tensor, usual: Tensor) -> Tensor:
        """(bags, cues): the usual weights, moved for all classes and a little more for each."""
        shared = torch.zeros_like(usual, requires_grad=True)
        own = torch.zeros(int(self.label.max()) + 1, len(usual), requires_grad=True)
        rows = (allowed & self.judged).any(dim=1)
        cues, label, among = cues[rows], self.label[rows], (allowed & self.judged)[rows]
        optimizer = torch.optim.LBFGS([shared, own], max_iter=STEPS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            scores = (cues * (usual + shared + own[label])[:, None]).sum(dim=2)
            total = choice_loss(scores, among, self.merit[rows]).sum()
            total += STIFFNESS * shared.square().sum() + CLASS_STIFFNESS * own.square().sum()
            total.backward()
            return total.detach()

        optimizer.step(loss)
        return (usual + shared + own[self.label]).detach()

    def examples(self, chosen: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of positive and negative regions. What the user said weighs more."""
        others = torch.bincount(self.label, (~self.corrected).float())[self.label, None].float()
        weight, corrected = (others / EMPHASIS).clamp(min=1), self.corrected[:, None]
        vouched = corrected | (self.bonus > 0).any(dim=1, keepdim=True)
        right = normalize(self.merit * chosen.where(~corrected, 1), p=1, dim=1)
        wrong = (self.merit == 0) * self.judged * (chosen + rivals + 1 / chosen.shape[1])
        wrong = wrong.where(corrected, rivals * (self.merit < 1 / 2))
        refused = weight * normalize(self.refused.float(), p=1, dim=1)
        return chosen.where(~vouched, weight * right), rivals.where(
            ~vouched, weight * wrong
        ) + refused

    def fit_of(self, scores: Tensor) -> Tensor:
        """The merit of each corrected bag's best region, and 0 for the others."""
        return self.merit.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0] * self.corrected


def like_corrections(found: Detections, corrected: dict[int, Instances]) -> Detections:
    """Move every box's sides as the user's lie against ours. Boxes are in fractions."""
    labels, offsets = [], []
    for image, theirs in corrected.items():
        ours = Instances(found.label, found.box, found.score)[found.image == image]
        if len(ours.box) and len(theirs.box):
            iou, row = ours.iou(theirs).max(dim=1)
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
