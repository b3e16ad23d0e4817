"""Candidate boxes, each with a saliency score Φ.

A record holds `boxes`, (regions, 4) in fractions of the image, and `saliency`, (regions,), which
falls from 1 towards 0.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize
from torchvision.ops import box_area, nms

from wsl.core.errors import check_range
from wsl.core.extras import extra
from wsl.data.store import Record
from wsl.regions.extractor import Extractor, Sample

MAX_REGIONS = 5000
OVERLAP = 0.7  # of two proposals with a larger IoU, only the more salient stays
CANDIDATES = 10  # segments that enter that suppression, for each proposal that is wanted
SALIENCY_TEMPERATURE = 0.1  # of cosines; at this, the tokens of one object share their attention
# The weights of Φ: round numbers, guided by a logistic fit to true boxes of VOC2007 trainval.
# An object is large, draws attention, differs from its surroundings and is made of unlike parts.
# A piece of background is uniform, fills its box, is long and lies on the border.
ATTENTION, CONTRAST, UNIFORMITY, FILL, ELONGATION, BORDER = 0.8, 1.2, -2.0, -1.5, -0.5, -1.0
MIN_CONTRAST = 0.02  # keeps its logarithm finite


class Proposer(Extractor):
    """Gives at most `count` regions an image."""

    kind = "proposals"
    method: str

    def __init__(self, count: int = 100) -> None:
        super().__init__()
        check_range("proposals.count", count, 1, MAX_REGIONS)
        self.count = count

    def settings(self) -> dict[str, Any]:
        return {"revision": 1, "method": self.method, "count": self.count}

    def best_apart(self, boxes: Tensor, score: Tensor, candidates: int) -> Tensor:
        """The rows to propose, best first, out of the `candidates` that score highest."""
        best = score.topk(min(len(score), candidates)).indices
        return best[nms(boxes[best], score[best], OVERLAP)[: self.count]]


class SegmentProposals(Proposer):
    """Boxes of the segments in two merge trees over a self-supervised ViT's tokens.

    The last block's tree follows what things are. The earlier block's follows how they look, and
    so parts neighbours of one kind. Φ's weights were chosen on VOC2007's true boxes, and Φ
    decides which segments are kept. `Objectness` has seen no boxes.
    """

    method = "segments"
    needs = ("tokens",)

    def forward(self, sample: Sample) -> Record:
        views = (sample.read("tokens", name) for name in ("tokens", "early", "attention"))
        return self.propose(*views)

    def propose(self, tokens: Tensor, early: Tensor, attention: Tensor) -> Record:
        width = tokens.shape[1]
        last = normalize(tokens.flatten(0, 1).float(), dim=1)
        early = early.flatten(0, 1).float()
        early = normalize(early - early.mean(dim=0), dim=1)
        similarity = last @ last.T
        interest = token_saliency(similarity, attention.flatten())
        trees = [_segments(s, width, last, interest) for s in (similarity, early @ early.T)]
        boxes, score = (torch.cat(column) for column in zip(*trees, strict=True))
        kept = self.best_apart(boxes, score, CANDIDATES * self.count)
        return {"boxes": boxes[kept], "saliency": unit_range(score[kept])}


class SelectiveSearch(Proposer):
    """OpenCV's selective search in fast mode. It has no score, so Φ falls with its rank."""

    method = "selective"
    MAX_SIDE = 500

    def __init__(self, count: int = 100) -> None:
        super().__init__(count)
        with extra("selective", "proposals=selective"):
            from cv2 import ximgproc
        self.new_search = ximgproc.segmentation.createSelectiveSearchSegmentation

    def forward(self, sample: Sample) -> Record:
        image = sample.image(self.MAX_SIDE)
        image.thumbnail((self.MAX_SIDE, self.MAX_SIDE))
        search = self.new_search()
        search.setBaseImage(np.asarray(image)[:, :, ::-1].copy())
        search.switchToSelectiveSearchFast()
        found = np.reshape(search.process(), (-1, 4))
        # OpenCV orders its boxes with the C library's global rand(), which no seed of ours
        # reaches. So sort them, and draw the order here: like OpenCV's, it favours large boxes.
        found = np.unique(np.vstack([found, [[0, 0, *image.size]]]), axis=0)
        rank = 1 + np.argsort(np.argsort(-found[:, 2] * found[:, 3], kind="stable"))
        order = np.argsort(rank * np.random.default_rng(0).random(len(found)))[: self.count]
        boxes = torch.from_numpy(found[order]).float()
        boxes[:, 2:] += boxes[:, :2]
        return {
            "boxes": boxes / torch.tensor(image.size * 2),
            "saliency": torch.linspace(1, 0, len(boxes)),
        }


def token_saliency(similarity: Tensor, attention: Tensor) -> Tensor:
    """The class token's (..., tokens) attention, shared among tokens that are alike. Its mean is
    about 1."""
    shares = (similarity / SALIENCY_TEMPERATURE).softmax(dim=-1)
    return (shares @ attention.to(similarity.dtype)[..., None])[..., 0]


def unit_range(values: Tensor, dim: int = 0) -> Tensor:
    """Map an axis linearly onto [0, 1]. Equal values all become 1."""
    high = values.amax(dim, keepdim=True)
    return 1 - (high - values) / (high - values.amin(dim, keepdim=True)).clamp(min=1e-12)


def _segments(
    similarity: Tensor, width: int, tokens: Tensor, interest: Tensor
) -> tuple[Tensor, Tensor]:
    """The box and the log-odds of being an object, up to a constant, of each merged segment."""
    from wsl.regions.merge_tree import accumulate, ward_tree

    cells, height = len(tokens), len(tokens) // width
    children, _ = ward_tree((2 - 2 * similarity).cpu().numpy(), width)

    def merged(values: Tensor, largest: bool) -> Tensor:
        totals = accumulate(children, values.cpu().numpy(), largest)
        return torch.from_numpy(totals[cells:]).to(tokens.device)

    y, x = torch.arange(cells) // width, torch.arange(cells) % width
    sides = torch.stack([-x / width, -y / height, (x + 1) / width, (y + 1) / height], dim=1)
    boxes = merged(sides, largest=True).abs()
    on_border = ((sides == 0) | (sides == 1)).sum(dim=1) / (2 * width + 2 * height)
    sums = merged(torch.stack([torch.ones(cells), interest.cpu(), on_border], dim=1), largest=False)
    size, attention, border = sums.unbind(dim=1)
    inside = merged(tokens, largest=False)
    mask = merged(torch.eye(cells, dtype=torch.uint8), largest=True).view(-1, height, width)
    around = _ring(mask).flatten(1).float() @ tokens
    around[-1] = inside[-1]  # the whole image has no surroundings to stand out from
    area, extent = box_area(boxes), boxes[:, 2:] - boxes[:, :2]
    elongation = (extent[:, 0] * width / (extent[:, 1] * height)).log().abs()
    contrast = 1 + MIN_CONTRAST - cosine_similarity(inside, around)
    score = (
        size.log()
        + ATTENTION * (attention / size).log()
        + CONTRAST * contrast.log()
        + UNIFORMITY * inside.norm(dim=1) / size
        + FILL * size / (cells * area)
        + ELONGATION * elongation
        + BORDER * border / area.sqrt()
    )
    return boxes, score


def _ring(mask: Tensor) -> Tensor:
    """The cells that touch each (height, width) mask from outside."""
    tall = mask.clone()
    tall[:, 1:] |= mask[:, :-1]
    tall[:, :-1] |= mask[:, 1:]
    grown = tall.clone()
    grown[:, :, 1:] |= tall[:, :, :-1]
    grown[:, :, :-1] |= tall[:, :, 1:]
    return grown - mask
