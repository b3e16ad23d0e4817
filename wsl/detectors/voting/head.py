"""The detector's mathematics: every token scores the classes, and votes for its object's box."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

EMBEDDING, HIDDEN = 384, 256  # small enough to learn from a few hundred photos
AFFINITIES, AFFINITY_SIZE, EDGES = 4, 16, 4  # learnt maps of what resembles a query, and of edges
MAPS = AFFINITIES + 2 + EDGES + 1  # also raw similarity, the class's score, and "inside the image"
WINDOW, CONTEXT = 10, 1.8  # a box is refined from 10 x 10 samples over 1.8 times its size
REFINEMENTS = 2
DROPOUT = 0.1
CLASS_PRIOR = -4.0  # a logit: about one token in fifty is of a given class
DISTANCE_PRIOR, MAX_DISTANCE = 1.5, 5.0  # logarithms of cells, from a query to its box's sides
TYPICAL_LOG_SIDE = 2.0  # centres a box's size, in cells, as an input
STYLE_GAIN = 8  # lets one input bit learn as fast as the hundreds of channels beside it
# In training a box is jittered before it is refined, so that the head meets bad guesses too.
CENTRE_JITTER, SIZE_JITTER = 0.075, 0.15
# A refinement starts small, and moves a box by a share of its size.
STEP_INIT, CENTRE_STEP, SIZE_STEP, MAX_SIZE_STEP = 0.1, 0.3, 0.5, 2.0


@dataclass(frozen=True)
class Scene:
    """A batch of images. Tokens are (images, cells, ...), row by row and padded at the end.

    `logits` has a column for every class, or for each of an image's known ones.
    """

    tokens: Tensor
    logits: Tensor
    keys: Tensor
    height: Tensor
    width: Tensor

    @property
    def extent(self) -> Tensor:
        """Multiplies (images, queries, 4) boxes from fractions into cells."""
        return torch.stack([self.width, self.height] * 2, dim=1)[:, None].float()


class VotingHead(nn.Module):
    """A token guesses a box from its own features. Twice, it then looks at a window around the
    guess, in maps of what resembles it, and moves the box and rates it. Only `classify` knows
    the classes, so what is learnt about boxes carries over to new ones.

    A vote is cast in one of two styles: as pseudo-boxes would have it, or as exact boxes would,
    such as a collage's. Without that input, the head learns to tell photos from collages, and
    repeats the pseudo-boxes' faults on every photo.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(()))
        self.classify = nn.Linear(channels, classes)
        self.key = nn.Linear(channels, AFFINITIES * AFFINITY_SIZE + EDGES)
        self.embed = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(channels, EMBEDDING))
        self.query = nn.Sequential(nn.GELU(), nn.Linear(EMBEDDING, HIDDEN), nn.GELU())
        self.style = nn.Parameter(torch.zeros(EMBEDDING + HIDDEN))
        self.distances = nn.Linear(HIDDEN, 4)
        self.affinity = nn.Linear(HIDDEN, AFFINITIES * AFFINITY_SIZE)
        self.from_query = nn.Linear(HIDDEN, HIDDEN)
        self.from_window = nn.Linear(MAPS * WINDOW**2, HIDDEN)
        self.from_shape = nn.Linear(4, HIDDEN)
        self.reason = nn.Sequential(nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU())
        self.move = nn.Linear(HIDDEN, 5)
        nn.init.constant_(self.classify.bias, CLASS_PRIOR)
        nn.init.constant_(self.distances.bias, DISTANCE_PRIOR)
        self.move.weight.data *= STEP_INIT

    def forward(self, tokens: Tensor, shapes: Tensor, known: Tensor | None = None) -> Scene:
        """Score (images, cells, channels) tokens. `shapes` has each image's height and width.

        With (images, slots) `known` labels, which may be padded, only those classes are scored.
        """
        kind = self.mean.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        tokens = (tokens.to(dtype) - self.mean.to(dtype)) / self.spread
        if known is None:
            logits = self.classify(tokens)
        else:
            label = known.clamp(min=0)
            bias = embedding(label, self.classify.bias[:, None])
            logits = torch.baddbmm(bias, embedding(label, self.classify.weight), tokens.mT).mT
        return Scene(tokens, logits.float(), self.key(tokens), *shapes.T)

    def of_grids(self, grids: Tensor, known: Tensor | None = None) -> Scene:
        """The same for (images, height, width, channels), all of one shape."""
        shape = torch.tensor(grids.shape[1:3], device=grids.device)
        return self(grids.flatten(1, 2), shape.expand(len(grids), 2), known)

    def vote(
        self, scene: Scene, cell: Tensor, column: Tensor, pseudo_style: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Boxes in cells, (3, images, queries, 4), and the logits of the last two's quality.

        `cell`, and the `column` of the scene's logits, are (images, queries). `pseudo_style`
        broadcasts to that.
        """
        own = scene.tokens[torch.arange(len(cell), device=cell.device)[:, None], cell]
        early, late = (STYLE_GAIN * pseudo_style[..., None] * self.style).split(
            [EMBEDDING, HIDDEN], dim=-1
        )
        query = self.query(self.embed(own) + early)
        point = torch.stack([cell % scene.width[:, None], cell // scene.width[:, None]], -1) + 0.5
        distances = self.distances(query).float().clamp(max=MAX_DISTANCE).exp()
        boxes, qualities = (
            [torch.cat([point - distances[..., :2], point + distances[..., 2:]], -1)],
            [],
        )
        maps, hint = self._maps(scene, own, query, column), self.from_query(query) + late
        for _ in range(REFINEMENTS):
            box = torch.minimum(boxes[-1].detach().clamp(min=0), scene.extent)
            centre, size = (
                (box[..., :2] + box[..., 2:]) / 2,
                (box[..., 2:] - box[..., :2]).clamp(min=1),
            )
            if self.training:
                centre = centre + CENTRE_JITTER * size * torch.randn_like(size)
                size = size * (SIZE_JITTER * torch.randn_like(size)).exp()
            shape = torch.cat([size.log() - TYPICAL_LOG_SIDE, 2 * (point - centre) / size], dim=-1)
            seen = self.from_window(_windows(maps, centre, size)) + self.from_shape(shape)
            step = self.move(self.reason(seen + hint)).float()
            centre = centre + CENTRE_STEP * size * step[..., :2]
            size = size * (SIZE_STEP * step[..., 2:4]).clamp(-MAX_SIZE_STEP, MAX_SIZE_STEP).exp()
            boxes.append(torch.cat([centre - size / 2, centre + size / 2], dim=-1))
            qualities.append(step[..., 4])
        return torch.stack(boxes), torch.stack(qualities)

    def _maps(self, scene: Scene, own: Tensor, query: Tensor, column: Tensor) -> Tensor:
        """What each query sees of its image: (images, queries, MAPS, height, width)."""
        images, queries = column.shape
        y = torch.arange(int(scene.height.max()), device=column.device)[:, None]
        x = torch.arange(int(scene.width.max()), device=column.device)
        inside = ((y < scene.height[:, None, None]) & (x < scene.width[:, None, None])).flatten(1)
        cell = (y * scene.width[:, None, None] + x).flatten(1) * inside
        image = torch.arange(images, device=column.device)[:, None]
        keys, edges = scene.keys[image, cell].split([AFFINITIES * AFFINITY_SIZE, EDGES], dim=-1)
        pair = (part.unflatten(-1, (AFFINITIES, -1)) for part in (self.affinity(query), keys))
        learnt = (torch.einsum("bqad,bnad->bqan", *pair) / AFFINITY_SIZE**0.5).sigmoid()
        raw = normalize(own, dim=-1) @ scene.tokens.mT / own.shape[-1] ** 0.5
        heat = scene.logits.detach().mT[image, column].sigmoid().to(raw.dtype)
        fixed = torch.stack([raw, heat], dim=2).take_along_dim(cell[:, None, None], dim=3)
        shared = torch.cat([edges, torch.ones_like(edges[..., :1])], dim=-1).mT[:, None]
        maps = torch.cat([learnt, fixed, shared.expand(-1, queries, -1, -1)], dim=2)
        return (maps * inside[:, None, None]).unflatten(-1, (len(y), len(x)))


def _windows(maps: Tensor, centre: Tensor, size: Tensor) -> Tensor:
    """Sample each query's maps around its box, with a tent filter that widens with the box."""
    pitch = size * CONTEXT / WINDOW
    steps = torch.arange(WINDOW, device=maps.device) - (WINDOW - 1) / 2
    places, radius = (
        centre[..., None] + pitch[..., None] * steps,
        pitch.clamp(min=1)[..., None, None],
    )

    def tents(axis: int, cells: int) -> Tensor:
        gap = places[:, :, axis, :, None] - 0.5 - torch.arange(cells, device=maps.device)
        return ((1 - gap.abs() / radius[:, :, axis]).clamp(min=0) / radius[:, :, axis]).to(
            maps.dtype
        )

    height, width = maps.shape[-2:]
    columns = (maps.flatten(2, 3) @ tents(0, width).mT).unflatten(2, (MAPS, height))
    return (tents(1, height) @ columns.transpose(2, 3).flatten(3)).flatten(2)
