"""Heat maps: how strongly each token of a tagged photo belongs to the tag.

Negative mining gives each class a first direction in feature space. Rounds of a linear probe,
trained on its own maps, then improve it, and learning from peaks frees it from its context.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.padding import compact, pad_rows
from wsl.core.progress import progress
from wsl.data.store import Store
from wsl.discovery.examples import COLD, HOT
from wsl.discovery.peaks import OfTokens, sharpen
from wsl.discovery.probe import fit_probes
from wsl.discovery.settings import HeatSettings
from wsl.engine import ranks
from wsl.engine.batches import CPU, Batch, Loaded, Step, map_batches
from wsl.regions.extractor import aspect
from wsl.regions.proposals import token_saliency, unit_range
from wsl.search.blocks import TorchBlock
from wsl.search.rows import Rows

REVISION = 3  # of the stored maps
# Each round reads a fresh sample of these sizes, so that its cost ignores the corpus's size.
POSITIVE_PHOTOS, NEGATIVE_PHOTOS, MAX_TAGGED = 150, 450, 300
NEGATIVE_TOKENS, COVARIANCE_TOKENS = 2000, 50_000
GROUP_TOKENS = 2048  # a probe's hot, cold and untagged ones: at most so many of each
PADDING = GROUP_TOKENS // 8
# The first guess looks at a share of a photo's tokens, since sharing scores costs their square.
# The probe's rounds look at all: with this share they lose a point of CorLoc.
FIRST_SHARE, MIN_SEEN = 1 / 3, 256
SALIENT_DRAWS = 32  # tokens of a photo for the first guess
# For the probe, this many are drawn by each tag's heat, by attention, and three times at random.
PROBE_DRAWS, UNIFORM_DRAWS = 8, 3
MIN_DISTANCE = 1e-3  # added to N, so that a photo whose tokens all have twins still counts
SHRINKAGE = 2  # mean variances added before whitening, which would otherwise blow up noise
TEMPERATURE = 0.15  # of cosines; at this, the parts of one object share their scores


@dataclass(frozen=True)
class Drawn:
    """Some tokens of many photos: their features, and each photo's labels and run of rows."""

    features: Tensor
    labels: Tensor
    start: Tensor
    size: Tensor

    @staticmethod
    def join(labels: Tensor, parts: Sequence[Tensor]) -> Drawn:
        size = torch.tensor([len(part) for part in parts])
        return Drawn(torch.cat(list(parts)), labels, size.cumsum(dim=0) - size, size)

    def untagged(self, label: int, count: int, generator: torch.Generator) -> Tensor:
        """Rows from as many of the class's negative photos as can be, if it has any."""
        photos = _some((self.labels[:, label] == ABSENT).nonzero()[:, 0], count, generator)
        if not len(photos):
            return photos
        turn, size = torch.arange(count), self.size[photos]
        first = torch.randint(2**31, photos.shape, generator=generator)
        lap, which = turn // len(photos), turn % len(photos)
        rows = self.start[photos][which] + (first[which] + lap) % size[which]
        return rows[lap < size[which]]


class HeatMapper:
    def __init__(
        self,
        collection: Collection,
        tokens: Store,
        device: torch.device,
        dtype: torch.dtype,
        seed: int,
    ) -> None:
        self.collection, self.store, self.device, self.dtype = collection, tokens, device, dtype
        self.generator = torch.Generator().manual_seed(seed)
        self.tags, real = compact(collection.labels == PRESENT)
        self.tag_counts = real.sum(dim=1)

    def maps(self, settings: HeatSettings) -> list[Tensor]:
        """For each photo, (tags, height, width) in [0, 1]."""
        directions = self.directions(settings)

        def step(batch: Batch) -> Batch:
            grids = batch["tokens"]
            heat = _heat(grids.flatten(1, 2), directions[_tags(batch)], self.dtype)
            return {"heat": heat.unflatten(2, grids.shape[1:3]).half()}

        def maps_of(images: Sequence[int]) -> list[Tensor]:
            rows = self._over(step, images, self._whole, "Heat maps", CPU)
            return [row["heat"][: row["tagged"]].clone() for row in rows]

        return ranks.shared(maps_of, range(len(self.collection.photos)))

    def directions(self, settings: HeatSettings) -> Tensor:
        """(classes, channels), along which a class's tokens lie."""
        with progress("Probe rounds", total=settings.rounds + 1) as bar:
            directions = self._first_directions(settings.cues)
            for _ in range(settings.rounds):
                bar.update()
                directions = self._refit(directions)
            if settings.peaks:
                directions = self._sharpen(directions)
            bar.update()
        return directions

    def _first_directions(self, cues: Sequence[str]) -> Tensor:
        """The mean of a class's tokens, each weighted by N and Φ, less that of its negatives."""

        def draw(batch: Batch) -> Batch:
            tokens = batch["tokens"]
            saliency = torch.ones(tokens.shape[:2], device=self.device)
            if "saliency" in cues:
                unit = normalize(tokens.float(), dim=2).to(self.dtype)
                saliency = token_saliency(unit @ unit.mT, batch["attention"]).float() + 1e-6
            cells = _sample(saliency, batch["uniform"])
            return {"features": _tokens_at(tokens, cells), "saliency": saliency.gather(1, cells)}

        seeds = self._sample_photos()
        rows = self._over(
            draw,
            list(seeds),
            lambda i: self._to_draw_from(i, seeds[i], SALIENT_DRAWS, share=FIRST_SHARE),
        )
        drawn = Drawn.join(self.collection.labels[list(seeds)], [row["features"] for row in rows])
        saliency = torch.cat([row["saliency"] for row in rows])
        sample = drawn.features[:: 1 + len(drawn.features) // COVARIANCE_TOKENS].float()
        self.mean, covariance = sample.mean(dim=0), sample.T.cov()
        self.variance = covariance.diagonal().mean().clamp(min=1e-12)
        centred = (drawn.features - self.mean).half()
        block, differences = TorchBlock("cosine", self.device), []
        for label in range(len(self.collection.classes)):
            tagged = (drawn.labels[:, label] == PRESENT).nonzero()[:, 0]
            starts = drawn.start[_some(tagged, MAX_TAGGED, self.generator)]
            own = (starts[:, None] + torch.arange(SALIENT_DRAWS)).to(self.device)
            negatives = drawn.untagged(label, NEGATIVE_TOKENS, self.generator).to(self.device)
            weight, plain = saliency[own], saliency[negatives]
            if not len(negatives):  # its own photos' least salient tokens stand in
                negatives, plain = own.flatten(), weight.flatten().reciprocal()
            elif "negative" in cues:
                unbounded = torch.full_like(weight, torch.inf).flatten()
                distance = block.tighten(
                    Rows(centred, own.flatten()), Rows(centred, negatives), unbounded
                )
                weight = weight * (distance.view_as(own) + MIN_DISTANCE).square()
            inside = (normalize(weight, p=1, dim=1)[..., None] * centred[own]).sum(dim=1)
            outside = normalize(plain, p=1, dim=0) @ centred[negatives].float()
            differences.append(inside.mean(dim=0) - outside)
        # Partial whitening: directions in which all tokens vary say little about one class.
        ridge = SHRINKAGE * self.variance * torch.eye(len(covariance), device=self.device)
        return torch.linalg.solve(covariance + ridge, torch.stack(differences, dim=1)).T

    def _refit(self, directions: Tensor) -> Tensor:
        """Tell hot tokens from the cold ones beside them, and from tokens of untagged photos.

        Without the cold ones the probe learns the context, such as sky for aeroplanes.
        """
        others = 1 + UNIFORM_DRAWS

        def draw(batch: Batch) -> Batch:
            tokens, attention = batch["tokens"], batch["attention"]
            heat = _heat(tokens, directions[_tags(batch)], self.dtype)
            uniform = torch.ones_like(attention)[:, None].expand(-1, UNIFORM_DRAWS, -1)
            odds = torch.cat([attention[:, None], uniform, heat > HOT], dim=1)
            cells = _sample(odds, batch["uniform"][:, : odds.shape[1]]).flatten(1)
            drawn_heat = heat.take_along_dim(cells[:, None], dim=2)
            return {"features": _tokens_at(tokens, cells), "heat": drawn_heat}

        seeds, kinds = self._sample_photos(), others + self.tags.shape[1]
        images = list(seeds)
        rows = self._over(
            draw, images, lambda i: self._to_draw_from(i, seeds[i], kinds, PROBE_DRAWS)
        )
        real = [(row, PROBE_DRAWS * (others + row["tagged"])) for row in rows]
        features = [row["features"][:count] for row, count in real]
        drawn = Drawn.join(self.collection.labels[images], features)
        heat = torch.cat([row["heat"][: row["tagged"], :count].flatten() for row, count in real])
        return self._probes(drawn, heat.cpu())

    def _probes(self, drawn: Drawn, heat: Tensor) -> Tensor:
        """`heat` is that of each photo's drawn tokens, for each of its tags in turn."""
        photo, label = (drawn.labels == PRESENT).nonzero().T
        size = drawn.size[photo]
        shift = (drawn.start[photo] - (size.cumsum(dim=0) - size)).repeat_interleave(size)
        label, order = label.repeat_interleave(size).sort(stable=True)
        counts = label.bincount(minlength=drawn.labels.shape[1]).tolist()
        rows, problems = torch.arange(len(heat)) + shift, []
        for label, pairs in enumerate(order.split(counts)):
            own, own_heat = rows[pairs], heat[pairs]
            hot, cold = (
                _some(own[which], GROUP_TOKENS, self.generator)
                for which in (own_heat > HOT, own_heat < COLD)
            )
            untagged = drawn.untagged(label, GROUP_TOKENS, self.generator)
            problems.append((hot, cold, untagged))

        def step(batch: Batch) -> Batch:
            features = drawn.features.index_select(0, batch["rows"].flatten()).float()
            scaled = features.mul_(self.variance.rsqrt()).unflatten(0, batch["rows"].shape)
            return {"direction": fit_probes(scaled, batch["target"], batch["weight"])}

        fitted = self._map(_balanced, step, problems, lambda groups: sum(map(len, groups)))
        return torch.stack([row["direction"] for row in fitted])

    def _sharpen(self, directions: Tensor) -> Tensor:
        images = list(self._sample_photos())

        def over(function: OfTokens, rows: Tensor, slots: Tensor) -> Tensor:
            def load(place: int) -> Loaded:
                return self._whole(chosen[place]) | {"slots": slots[place]}

            def step(batch: Batch) -> Batch:
                unit = _unit(_centred(batch["tokens"].flatten(1, 2)), self.dtype)
                return {"value": function(unit, batch["slots"])}

            chosen, photos = [images[row] for row in rows.tolist()], self.collection.photos
            done = self._map(load, step, range(len(chosen)), lambda n: aspect(photos[chosen[n]]))
            return torch.stack([row["value"] for row in done])

        return sharpen(directions, over, self.collection.labels[images], self.generator)

    def _over(
        self,
        step: Step,
        images: Sequence[int],
        read: Callable[[int], Loaded],
        title: str | None = None,
        to: torch.device | None = None,
    ) -> list[Loaded]:
        """Run a step on what is `read` of photos, and on their tags."""
        photos = self.collection.photos

        def load(image: int) -> Loaded:
            count = self.tag_counts[image]
            return read(image) | {
                "tags": self.tags[image],
                "tag_count": count,
                "tagged": int(count),
            }

        return self._map(load, step, images, lambda image: aspect(photos[image]), title, to)

    def _map[T](
        self,
        load: Callable[[T], Loaded],
        step: Step,
        items: Sequence[T],
        shape: Callable[[T], float],
        title: str | None = None,
        to: torch.device | None = None,
    ) -> list[Loaded]:
        """The results stay on the device, unless they are sent `to` another."""
        options = {"decodes": False, "shape": shape, "to": to or self.device}
        return map_batches(load, step, items, self.device, title, **options)

    def _whole(self, image: int) -> Loaded:
        return self.store.read(self.collection.photos[image].digest, "tokens")

    def _to_draw_from(self, image: int, seed: int, *draws: int, share: float = 1) -> Loaded:
        """A share of a photo's tokens with their attention, and `uniform` numbers. The seed is
        the photo's own, so that its draws do not depend on its batch."""
        record = self.store.read(self.collection.photos[image].digest, "tokens", "attention")
        record = {name: grid.flatten(0, 1) for name, grid in record.items()}
        generator, cells = torch.Generator().manual_seed(seed), len(record["tokens"])
        if (count := max(MIN_SEEN, math.floor(share * cells))) < cells:
            seen = _some(torch.arange(cells), count, generator)
            record = {name: column.index_select(0, seen) for name, column in record.items()}
        uniform = torch.rand(draws, generator=generator, dtype=torch.float64)
        return record | {"uniform": uniform.float()}

    def _sample_photos(self) -> dict[int, int]:
        """Some positives and negatives of every class, and a seed for each."""
        collection = self.collection
        rank, chosen = torch.randperm(len(collection.photos), generator=self.generator), set()
        for label in range(len(collection.classes)):
            positives, negatives = collection.positives(label), collection.negatives(label)
            for images, count in ((positives, POSITIVE_PHOTOS), (negatives, NEGATIVE_PHOTOS)):
                chosen |= set(images[rank[images].argsort()[:count]].tolist())
        seeds = torch.randint(2**31, (len(chosen),), generator=self.generator)
        return dict(zip(sorted(chosen), seeds.tolist(), strict=True))


def _some(values: Tensor, count: int, generator: torch.Generator) -> Tensor:
    return values[torch.randperm(len(values), generator=generator)[:count]]


def _tags(batch: Batch) -> Tensor:
    """Without the padding that all of the batch's photos have."""
    return batch["tags"][:, : int(batch["tag_count"].max())]


def _heat(tokens: Tensor, directions: Tensor, dtype: torch.dtype) -> Tensor:
    """(photos, tags, tokens), from each photo's (tags, channels) directions. Scores are shared
    among tokens that are alike, which keeps a map from shrinking to the most telling part, such as
    a cat's face."""
    if not directions.shape[1]:
        return directions.new_zeros(len(tokens), 0, tokens.shape[1])
    tokens = _centred(tokens)
    scores, unit = (directions @ tokens.mT).to(dtype), _unit(tokens, dtype)
    shares = (unit / TEMPERATURE @ unit.mT).softmax(dim=2)
    return unit_range((scores @ shares.mT).float(), dim=2)


def _sample(odds: Tensor, uniform: Tensor) -> Tensor:
    """Places along the last axis, drawn in proportion to `odds`, one for each uniform number."""
    totals = odds.cumsum(dim=-1)
    return torch.searchsorted(totals, uniform * totals[..., -1:]).clamp(max=odds.shape[-1] - 1)


def _tokens_at(tokens: Tensor, cells: Tensor) -> Tensor:
    return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], cells]


def _centred(tokens: Tensor) -> Tensor:
    """Each photo's tokens less their mean, which holds what they all know of the scene."""
    tokens = tokens.to(torch.float32, copy=True)
    return tokens.sub_(tokens.mean(dim=1, keepdim=True))


def _unit(tokens: Tensor, dtype: torch.dtype) -> Tensor:
    """Scales them in place."""
    return normalize(tokens, dim=2, out=tokens).to(dtype)


def _balanced(groups: Sequence[Tensor]) -> Loaded:
    """The rows of a probe's groups, which weigh the same. The first group is the class. They are
    padded to one of a few lengths, so that classes can share a batch."""
    sizes = torch.tensor([len(group) for group in groups])
    length = PADDING * math.ceil(max(int(sizes.sum()), 1) / PADDING)
    columns = {
        "rows": torch.cat(list(groups)),
        "target": torch.ones(len(groups[0])),
        "weight": sizes.reciprocal().repeat_interleave(sizes),
    }
    return {name: pad_rows(column, length) for name, column in columns.items()}
