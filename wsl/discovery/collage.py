"""Collages: the clearest objects, cut out along their heat maps and pasted in rows.

A heat map joins neighbours into one blob, is split by whatever stands in front, and spills
around small objects. In a collage all three occur with known boxes, so the detector can learn
what the maps cannot show.
"""

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from wsl.core.boxes import Instances
from wsl.core.collection import PRESENT, Photo
from wsl.core.files import fingerprint, tensor_digest
from wsl.data.images import open_photo
from wsl.data.store import Record, Store
from wsl.data.views import scaled_pixels
from wsl.discovery.cutouts import Cutout
from wsl.discovery.examples import OUTLINE, Example
from wsl.engine.batches import Batch, Loaded
from wsl.regions.extractor import BatchExtractor, Sample
from wsl.regions.tokens import FrozenPart

# An object's side, as a share of the photo's: together they span what the backbone can resolve.
LARGE_SIDES, SMALL_SIDES = (0.2, 0.75), (0.06, 0.25)
SIDE_JITTER = (0.78, 1.28)  # between neighbours, which stand at like distances
ROW_LENGTHS = (1, 2, 2, 3, 3, 4)  # mostly pairs and triples, which heat maps join
MAX_ROW_WIDTH = 1.25  # photo widths, so that some objects are cut by the edge
SPACING, ROW_WOBBLE = (0.5, 1.15), 0.2  # in object sides: from half hidden to just apart
NEW_OBJECT = 0.6  # how often a neighbour is another cutout; twins are the hardest to part
# How often another class stands in front, how large it is, and how far off centre.
OCCLUSION, OCCLUDER_SIDE, OCCLUDER_OFFSET = 0.35, 0.55, 0.1
MAX_SMALL_ROWS, SAME_CLASS = 2, 0.3  # some of the large row's class, so that sizes mix
CANVAS_SCALE = 1.1  # above what the backbone sees, so that scaling down smooths the seams
# Alpha rises over this much heat, from this far below the outline. Holes are lifted above that.
FEATHER, FEATHER_START, HOLE_LIFT = 0.12, 0.05, 0.08
MIN_VISIBLE = 0.4  # of a piece, below which it gets no box
PIECE_HEAT = 1.5  # so that a token is hot once about half of it is covered


class Collages(BatchExtractor):
    """Draws collage `photo.id` and stores its tokens, heat maps and boxes."""

    kind = "collages"

    def __init__(
        self,
        photos: Sequence[Photo],
        examples: Sequence[Example],
        cutouts: dict[int, list[Cutout]],
        frozen: FrozenPart,
        seed: str,
    ) -> None:
        super().__init__()
        self.photos, self.examples, self.frozen, self.seed = photos, examples, frozen, seed
        self.labels = torch.stack([example.labels for example in examples])
        self.cutouts, self.classes = cutouts, list(cutouts)
        self.cut = lru_cache(maxsize=1000)(self._cut)

    def settings(self) -> dict[str, Any]:
        material = fingerprint(
            [(e.digest, e.labels.tolist(), tensor_digest(e.heat)) for e in self.examples],
            [[cutout.image for cutout in cutouts] for cutouts in self.cutouts.values()],
        )
        return {
            "revision": 2,
            "frozen": self.frozen.settings(),
            "from": material,
            "seed": self.seed,
        }

    @staticmethod
    def blanks(count: int) -> list[Photo]:
        """Stand-ins that tell the encoder which collages to draw."""
        return [Photo(i, "collage", Path("collage"), 0, 0, str(i)) for i in range(count)]

    @staticmethod
    def stored(store: Store, blanks: Sequence[Photo]) -> list[Example]:
        keys, examples = [blank.digest for blank in blanks], []
        columns = (store.read_many(keys, name) for name in ("labels", "heat", "label", "box"))
        for key, labels, heat, label, box in zip(keys, *columns, strict=True):
            found = Instances(label, box, torch.ones(len(box)))
            examples.append(Example(store, key, labels, labels == PRESENT, heat, found, exact=True))
        return examples

    def prepare(self) -> None:
        self.frozen.prepare()

    def load(self, sample: Sample) -> list[Loaded]:
        rng = random.Random(f"{self.seed} {sample.photo.id}")
        label = self.classes[
            (sample.photo.id + int(fingerprint(self.seed), 16)) % len(self.classes)
        ]
        behind = rng.choice((self.labels[:, label] == PRESENT).nonzero()[:, 0].tolist())
        canvas = Canvas(self._open(behind))
        self._arrange(canvas, label, rng)
        backbone = self.frozen.backbone
        width, height = backbone.shape(*canvas.image.size)
        grid = (height // backbone.stride, width // backbone.stride)
        targets = canvas.targets(self.examples[behind], grid)
        return [{"pixels": scaled_pixels(canvas.image, (width, height)), "targets": targets}]

    def step(self, batch: Batch) -> Batch:
        return self.frozen.step(batch)

    def merge(self, outputs: list[Loaded]) -> Record:
        (output,) = outputs
        return output.pop("targets") | output

    def _arrange(self, canvas: Canvas, label: int, rng: random.Random) -> None:
        """A large row of the class, sometimes with another class in front, then small rows."""
        side = math.sqrt(canvas.image.width * canvas.image.height)
        size = side * _log_uniform(rng, *LARGE_SIDES)
        x, y = self._row(canvas, label, size, rng)
        other = rng.choice(self.classes)
        if other != label and rng.random() < OCCLUSION:
            piece = self._piece(rng.choice(self.cutouts[other]), OCCLUDER_SIDE * size, rng)
            canvas.paste(
                piece,
                other,
                x + rng.gauss(0, OCCLUDER_OFFSET * size),
                y + rng.gauss(0, OCCLUDER_OFFSET * size),
            )
        for _ in range(rng.randint(0, MAX_SMALL_ROWS)):
            kind = label if rng.random() < SAME_CLASS else rng.choice(self.classes)
            self._row(canvas, kind, side * _log_uniform(rng, *SMALL_SIDES), rng)

    def _row(
        self, canvas: Canvas, label: int, size: float, rng: random.Random
    ) -> tuple[float, float]:
        """Paste up to four objects that touch or overlap. Returns the centre of the front one."""
        width, height = canvas.image.size
        cutout, row, x = rng.choice(self.cutouts[label]), [], 0.0
        for _ in range(max(1, min(rng.choice(ROW_LENGTHS), round(MAX_ROW_WIDTH * width / size)))):
            if rng.random() < NEW_OBJECT:
                cutout = rng.choice(self.cutouts[label])
            piece = self._piece(cutout, size, rng)
            row.append((piece, x + piece.width / 2, rng.gauss(0, ROW_WOBBLE) * piece.height))
            x += piece.width * rng.uniform(*SPACING)
        left = rng.random() * (width - x)
        middle = rng.uniform(min(size, height) / 2, height - min(size, height) / 2)
        rng.shuffle(row)
        for piece, x, y in row:
            canvas.paste(piece, label, left + x, middle + y)
        return left + x, middle + y

    def _piece(self, cutout: Cutout, size: float, rng: random.Random) -> Image.Image:
        piece = self.cut(cutout)
        scale = size * _log_uniform(rng, *SIDE_JITTER) / math.sqrt(piece.width * piece.height)
        piece = piece.resize(
            (max(2, round(piece.width * scale)), max(2, round(piece.height * scale)))
        )
        return ImageOps.mirror(piece) if rng.random() < 0.5 else piece

    def _open(self, image: int) -> Image.Image:
        """The photo a little larger than the backbone sees it, whatever its own size."""
        photo = open_photo(self.photos[image], self.frozen.spec.size)
        height, width = self.examples[image].heat.shape[1:]
        scale = CANVAS_SCALE * self.frozen.spec.size / math.sqrt(height * width)
        return photo.resize((round(width * scale), round(height * scale)), reducing_gap=2.0)

    def _cut(self, cutout: Cutout) -> Image.Image:
        image = self._open(cutout.image)
        heat = self.examples[cutout.image].heat_of(torch.tensor(cutout.label)).numpy()
        solid = ndimage.binary_fill_holes(ndimage.binary_closing(heat > OUTLINE))
        heat = np.where(solid, np.maximum(heat, OUTLINE + HOLE_LIFT), heat)
        fine = np.asarray(Image.fromarray(heat).resize(image.size))
        image.putalpha(
            Image.fromarray(
                (((fine - OUTLINE + FEATHER_START) / FEATHER).clip(0, 1) * 255).astype("u1")
            )
        )
        x1, y1, x2, y2 = np.multiply(cutout.box, image.size * 2)
        return image.crop((math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)))


class Canvas:
    """An image, and which pasted piece owns each of its pixels."""

    def __init__(self, image: Image.Image) -> None:
        self.image, self.owner = image, Image.new("L", image.size)
        self.pieces: list[tuple[int, int]] = []  # class, and area in pixels

    def paste(self, piece: Image.Image, label: int, x: float, y: float) -> None:
        corner = (round(x - piece.width / 2), round(y - piece.height / 2))
        solid = np.asarray(piece.getchannel("A")) > 127
        self.pieces.append((label, int(solid.sum())))
        self.image.paste(piece, corner, piece)
        self.owner.paste(len(self.pieces), corner, Image.fromarray(solid))

    def targets(self, behind: Example, grid: Sequence[int]) -> Record:
        """Boxes of the pieces that stay visible, and heat maps of all that shows."""
        owner = np.asarray(self.owner)

        def share(mask: Any) -> Tensor:
            return adaptive_avg_pool2d(torch.from_numpy(mask).float()[None], tuple(grid))[0]  # type: ignore[arg-type]

        uncovered = adaptive_avg_pool2d(behind.heat.float(), tuple(grid)) * share(owner == 0)  # type: ignore[arg-type]
        heat = dict(zip(behind.tags.tolist(), uncovered, strict=True))
        kinds, boxes = [], []
        for number, place in enumerate(ndimage.find_objects(owner), 1):
            if place is not None:
                (label, area), mask = self.pieces[number - 1], owner == number
                heat[label] = heat.get(label, 0) + PIECE_HEAT * share(mask)
                if mask.sum() > MIN_VISIBLE * area:
                    kinds.append(label)
                    boxes.append([place[1].start, place[0].start, place[1].stop, place[0].stop])
        tags = sorted(heat)
        return {
            "labels": behind.labels.index_fill(0, torch.tensor(tags), PRESENT),
            "heat": torch.stack([heat[label] for label in tags]).clamp(max=1).half(),
            "label": torch.tensor(kinds, dtype=torch.long),
            "box": torch.tensor(boxes).view(-1, 4) / torch.tensor(self.image.size * 2),
        }


def _log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
