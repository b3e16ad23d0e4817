"""The trained part: every cell proposes a box, and two stages look into the best and mend them.

The proposals are FCOS's (Tian et al. 2019), and the stages a light form of Cascade R-CNN's (Cai
and Vasconcelos 2018). Boxes are in cells of the grid, until `forward` returns them.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, grid_sample

DILATIONS = (1, 2)  # of the grid's residual blocks
STAGES = 2
POINTS, CONTEXT = 4, 1.3  # a stage samples 4 x 4 points over 1.3 times its box
NARROWING = 3  # those points have so many times fewer channels than the grid
FIRST_SCORE = 0.01  # of every class before training, so that the background does not swamp it
FIRST_DISTANCE, MAX_LOG_DISTANCE = 2.0, 6.0  # cells from a proposal's centre to its sides, at first
SHIFT = 0.1  # a stage's output of 1 moves a side by this share of the box
MIN_SIDE = 0.1  # cells; keeps the logarithm of a collapsed box finite
# Of the cells go on to the stages in prediction. With a third, a crowd of 300 loses 8%.
PROPOSAL_SHARE, MAX_PROPOSALS = 1 / 2, 1200


class Guess(NamedTuple):
    """`logits` is (views, boxes, classes), and `boxes` (views, boxes, 4)."""

    logits: Tensor
    boxes: Tensor


class Maps(NamedTuple):
    """What stages read: `cells` is channels last, and the narrower `points` channels first."""

    cells: Tensor
    points: Tensor


class Cascade(nn.Module):
    """`channels` are the backbone's, and `width` its own."""

    def __init__(
        self, channels: int, classes: int, width: int, max_proposals: int = MAX_PROPOSALS
    ) -> None:
        super().__init__()
        self.width, self.max_proposals = width, max_proposals
        self.fuse = nn.Linear(channels, width)
        self.blocks = nn.Sequential(*(Residual(width, d) for d in DILATIONS), nn.LayerNorm(width))
        self.narrow = nn.Linear(width, width // NARROWING)
        self.output = Output(width, classes)
        self.stages = nn.ModuleList(Stage(width, classes) for _ in range(STAGES))

    def forward(self, grids: Tensor) -> tuple[Tensor, Tensor]:
        """From (views, rows, columns, channels) to each candidate's class scores and its box, in
        fractions of the view. A score is the geometric mean of the proposal's and the stages'."""
        maps, (logits, boxes) = self.propose(grids)
        _, rows, columns, _ = grids.shape
        count = min(math.ceil(rows * columns * PROPOSAL_SHARE), self.max_proposals)
        best = logits.amax(dim=2).topk(count).indices
        scores, boxes, state = pick(logits, best).sigmoid(), pick(boxes, best), None
        for stage in self.stages:
            (logits, boxes), state = stage(maps, boxes, state)
            scores = scores * logits.sigmoid()
        return scores ** (1 / (STAGES + 1)), boxes / boxes.new_tensor([columns, rows] * 2)

    def propose(self, grids: Tensor) -> tuple[Maps, Guess]:
        cells = self.blocks(self.fuse(grids))
        logits, sides = self.output(cells.flatten(1, 2))
        distance, centre = FIRST_DISTANCE * sides.clamp(max=MAX_LOG_DISTANCE).exp(), centres(grids)
        boxes = torch.cat([centre - distance[..., :2], centre + distance[..., 2:]], dim=2)
        return Maps(cells, self.narrow(cells).float().permute(0, 3, 1, 2)), Guess(logits, boxes)


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolve = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Linear(width, width)
        nn.init.zeros_(self.mix.weight)

    def forward(self, cells: Tensor) -> Tensor:
        around = self.convolve(self.norm(cells).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return cells + self.mix(gelu(around))


class Stage(nn.Module):
    """Names and mends boxes from points in and around each, the mean of its cells, and its size."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.of_points = nn.Linear(POINTS**2 * (width // NARROWING), width)
        self.of_mean = nn.Linear(width + 2, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
        )
        self.norm = nn.LayerNorm(width)
        self.output = Output(width, classes)

    def forward(self, maps: Maps, boxes: Tensor, state: Tensor | None) -> tuple[Guess, Tensor]:
        """`state` is what the stage before made of the same boxes."""
        sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=MIN_SIDE)
        summary = torch.cat([box_means(maps.cells, boxes).float(), sides.log()], dim=2)
        seen = self.of_points(box_points(maps.points, boxes)) + self.of_mean(summary)
        seen = seen if state is None else state + seen
        seen = seen + self.mlp(seen)
        logits, shifts = self.output(self.norm(seen))
        return Guess(logits, boxes + SHIFT * shifts * sides.repeat(1, 1, 2)), seen


class Output(nn.Module):
    """Class logits, and a number for each side of a box, in float32."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classify, self.locate = nn.Linear(width, classes), nn.Linear(width, 4)
        nn.init.normal_(self.classify.weight, std=0.01)
        nn.init.constant_(self.classify.bias, math.log(FIRST_SCORE / (1 - FIRST_SCORE)))
        nn.init.zeros_(self.locate.weight)
        nn.init.zeros_(self.locate.bias)

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.classify(values).float(), self.locate(values).float()


def centres(grids: Tensor) -> Tensor:
    """The x and y of each cell of (views, rows, columns, channels), row by row."""
    y, x = (torch.arange(length, device=grids.device) + 0.5 for length in grids.shape[1:3])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2).flatten(0, 1)


def pick(values: Tensor, places: Tensor) -> Tensor:
    """From (views, rows, width), the rows at (views, places)."""
    return values.gather(1, places[..., None].expand(-1, -1, values.shape[2]))


def box_points(maps: Tensor, boxes: Tensor) -> Tensor:
    """RoIAlign with one sample a bin, as (views, boxes, points x channels)."""
    steps = ((torch.arange(POINTS, device=boxes.device) + 0.5) / POINTS - 0.5) * CONTEXT + 0.5
    shares = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2).flatten(0, 1)
    low, high = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    places = (low + (high - low) * shares) / boxes.new_tensor([maps.shape[3], maps.shape[2]])
    return grid_sample(maps, 2 * places - 1, align_corners=False).permute(0, 2, 3, 1).flatten(2)


def box_means(cells: Tensor, boxes: Tensor) -> Tensor:
    """The mean of the cells under each box, weighted by how much of each it covers."""

    def shares(low: Tensor, high: Tensor, length: int) -> Tensor:
        edges = torch.arange(length, device=boxes.device, dtype=boxes.dtype)
        covered = (high[..., None].minimum(edges + 1) - low[..., None].maximum(edges)).clamp(min=0)
        return (covered / covered.sum(dim=2, keepdim=True).clamp(min=1e-6)).to(cells.dtype)

    x1, y1, x2, y2 = boxes.unbind(dim=2)
    down, across = shares(y1, y2, cells.shape[1]), shares(x1, x2, cells.shape[2])
    return (down[..., None] * across[:, :, None]).flatten(2) @ cells.flatten(1, 2)
