"""The intra-class term: how much a region resembles what its class's other photos chose."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from wsl.core.boxes import volume
from wsl.core.collection import ABSENT
from wsl.discovery.objects.cues import Bags
from wsl.discovery.objects.evidence import minimize
from wsl.discovery.objects.regions import GUESS, Regions

FOLDS, STEPS, DECAY = 4, 25, 1e-3
NESTED, DISTINCT = 0.6, 0.45  # a rival has more of one mask in the other, and a lower IoU
NEGATIVES, EASY = 4000, 0.01  # regions are drawn by their probability, plus this
# A box's size and shape are each seen as bumps along their logarithm.
SIZES, SHAPES = torch.linspace(-4.5, 0, 10), torch.linspace(-1.5, 1.5, 7)
BUMP_WIDTH, BUMP_HEIGHT = 0.6, 0.3


class Likeness:
    """A linear classifier for each class. It tells the chosen regions from their own parts and
    wholes, and from negative photos. A photo is judged by one that never saw it, and so cannot
    confirm its own mistake."""

    def __init__(
        self,
        regions: Regions,
        vectors: Tensor,
        bags: Bags,
        negatives: Tensor,
        extents: Tensor,
        seed: int,
    ) -> None:
        """`negatives` is (photos, regions, classes), from `hard_negatives`."""
        self.bags, self.generator = bags, torch.Generator().manual_seed(seed)
        self.vectors = torch.cat([vectors, _geometry(regions, extents).to(vectors.device)], dim=2)
        self.negatives, self.fold = (
            negatives,
            torch.randperm(len(vectors), generator=self.generator),
        )
        nested = regions.nesting > NESTED
        self.rivals = nested & (regions.iou < DISTINCT) & regions.real[..., None]

    def rivals_of(self, chosen: Tensor) -> Tensor:
        return (self.rivals[self.bags.image] * chosen[:, None]).sum(dim=2)

    def __call__(self, chosen: Tensor, refused: Tensor, labels: Tensor) -> Tensor:
        """(bags, regions) log-odds, for the bags of `labels`, from weights of that shape."""
        logits = torch.zeros_like(chosen)
        for label in labels.tolist():
            rows = (self.bags.label == label).nonzero()[:, 0]
            logits[rows] = self._held_out(label, rows, chosen[rows], refused[rows])
        return logits

    def _held_out(self, label: int, rows: Tensor, chosen: Tensor, refused: Tensor) -> Tensor:
        odds, (_, width) = self.negatives[:, :, label].flatten(), chosen.shape
        own = (width * self.bags.image[rows, None] + torch.arange(width)).flatten()
        drawn = own[:0]
        if odds.any():
            drawn = torch.multinomial(odds, NEGATIVES, True, generator=self.generator)
        places, none = torch.cat([own, drawn]), torch.zeros(len(drawn))
        yes = torch.cat([normalize(chosen.flatten(), p=1, dim=0), none])
        no = torch.cat([normalize(refused.flatten(), p=1, dim=0), none + 1 / NEGATIVES])
        fold = self.fold[places // width] % FOLDS
        learnt = fold != torch.arange(FOLDS)[:, None]
        x = self.vectors.flatten(0, 1)[places].T
        yes, no = (yes * learnt).to(x.device), (no * learnt).to(x.device)
        weight, bias = (x.new_zeros(FOLDS, size, requires_grad=True) for size in (len(x), 1))

        def loss() -> Tensor:
            z = weight @ x + bias
            return ((yes + no) * softplus(z) - yes * z).sum() + DECAY * weight.square().sum()

        minimize(loss, weight, bias, STEPS)
        logits = (weight @ x + bias).detach().cpu().gather(0, fold[None])
        return logits[0, : len(own)].view_as(chosen)


def hard_negatives(regions: Regions, labels: Tensor, probabilities: Tensor) -> Tensor:
    """The odds of drawing each region as a negative of each class."""
    return (probabilities + EASY) * (labels == ABSENT)[:, None] * regions.real[..., None]


def _geometry(regions: Regions, extents: Tensor) -> Tensor:
    sides = (regions.box[..., 2:] - regions.box[..., :2]).clamp(min=1e-3) * extents[:, None, :2]
    size, shape = volume(regions.box).clamp(min=1e-6).log() / 2, sides[..., 0] / sides[..., 1]
    offsets = torch.cat([size[..., None] - SIZES, shape.log()[..., None] - SHAPES], dim=2)
    bumps = (-(offsets / BUMP_WIDTH).square()).exp()
    return BUMP_HEIGHT * torch.cat([bumps, (regions.origin == GUESS)[..., None]], dim=2)
