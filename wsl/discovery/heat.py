"""Heat maps: how strongly each token of a tagged photo belongs to the tag.

Negative mining gives each class a first direction in feature space. Rounds of a linear probe,
trained on its own maps, then improve it, and learning from peaks frees it from its context.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.padding import compact
from wsl.core.progress import progress
from wsl.data.store import Store
from wsl.discovery.examples import COLD, HOT
from wsl.discovery.peaks import sharpen
from wsl.discovery.settings import HeatSettings
from wsl.engine import ranks
from wsl.engine.batches import CPU, Batch, Loaded, Step, map_batches
from wsl.regions.extractor import aspect
from wsl.regions.proposals import token_saliency, unit_range
from wsl.search.blocks import TorchBlock
from wsl.search.rows import Rows

REVISION = 2  # of the stored maps
# Each round reads a fresh sample of these sizes, so that its cost ignores the corpus's size.
POSITIVE_PHOTOS, NEGATIVE_PHOTOS, MAX_TAGGED = 150, 450, 300
NEGATIVE_TOKENS, COVARIANCE_TOKENS = 12_000, 50_000
SALIENT_DRAWS = 32  # tokens of a photo for the first guess
# For the probe, this many are drawn by each tag's heat, by attention, and three times at random.
PROBE_DRAWS, UNIFORM_DRAWS = 8, 3
MIN_DISTANCE = 1e-3  # added to N, so that a photo whose tokens all have twins still counts
SHRINKAGE = 2  # mean variances added before whitening, which would otherwise blow up noise
TEMPERATURE = 0.15  # of cosines; at this, the parts of one object share their scores
PROBE_DECAY, PROBE_STEPS = 0.3, 15  # a weak probe does not learn its own maps' faults by heart


@dataclass(frozen=True)
class Drawn:
    """Some tokens of many photos: their features, their photo, and each photo's rows."""

    features: Tensor
    image: Tensor
    rows: dict[int, Tensor]

    @staticmethod
    def join(images: Sequence[int], parts: Sequence[Tensor]) -> "Drawn":
        sizes = [len(part) for part in parts]
        rows = dict(zip(images, torch.arange(sum(sizes)).split(sizes), strict=True))
        image = torch.tensor(images).repeat_interleave(torch.tensor(sizes))
        return Drawn(torch.cat(list(parts)), image, rows)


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
        with progress("Probe rounds", total=settings.rounds + 1) as bar:
            directions = self._first_directions(settings.cues)
            for _ in range(settings.rounds):
                bar.update()
                directions = self._refit(directions)
            if settings.peaks:
                directions = self._sharpen(directions)
            bar.update()

        def step(batch: Batch) -> Batch:
            return {"heat": self._heat(batch, directions).half()}

        def maps_of(images: Sequence[int]) -> list[Tensor]:
            rows = self._over(step, images, title="Heat maps", to=CPU)
            return [row["heat"][: row["tagged"]].clone() for row in rows]

        return ranks.shared(maps_of, range(len(self.collection.photos)))

    def _first_directions(self, cues: Sequence[str]) -> Tensor:
        """The mean of a class's tokens, each weighted by N and Φ, less that of its negatives."""

        def draw(batch: Batch) -> Batch:
            tokens = batch["tokens"].flatten(1, 2)
            saliency = torch.ones(tokens.shape[:2], device=self.device)
            if "saliency" in cues:
                unit = normalize(tokens.float(), dim=2).to(self.dtype)
                saliency = (
                    token_saliency(unit @ unit.mT, batch["attention"].flatten(1)).float() + 1e-6
                )
            cells = _sample(saliency, batch["uniform"])
            return {"features": _tokens_at(tokens, cells), "saliency": saliency.gather(1, cells)}

        seeds = self._sample_photos()
        rows = self._over(draw, list(seeds), lambda image: _uniform(seeds[image], SALIENT_DRAWS))
        drawn = Drawn.join(list(seeds), [row["features"] for row in rows])
        saliency = torch.cat([row["saliency"] for row in rows])
        sample = drawn.features[:: 1 + len(drawn.features) // COVARIANCE_TOKENS].float()
        self.mean, covariance = sample.mean(dim=0), sample.T.cov()
        self.variance = covariance.diagonal().mean().clamp(min=1e-12)
        centred = (drawn.features - self.mean).half()
        block, differences = TorchBlock("cosine", self.device), []
        for label in range(len(self.collection.classes)):
            own = torch.stack([drawn.rows[i] for i in self._tagged(drawn, label)]).to(self.device)
            negatives, weight = self._untagged(drawn, label).to(self.device), saliency[own]
            plain = saliency[negatives]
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
            heat, attention = (
                self._heat(batch, directions).flatten(2),
                batch["attention"].flatten(1),
            )
            uniform = torch.ones_like(attention)[:, None].expand(-1, UNIFORM_DRAWS, -1)
            odds = torch.cat([attention[:, None], uniform, heat > HOT], dim=1)
            cells = _sample(odds, batch["uniform"][:, : odds.shape[1]]).flatten(1)
            features = _tokens_at(batch["tokens"].flatten(1, 2), cells)
            return {"features": features, "heat": heat.take_along_dim(cells[:, None], dim=2)}

        seeds, kinds = self._sample_photos(), others + self.tags.shape[1]
        rows = self._over(draw, list(seeds), lambda i: _uniform(seeds[i], kinds, PROBE_DRAWS))
        real = [PROBE_DRAWS * (others + row["tagged"]) for row in rows]
        drawn = Drawn.join(
            list(seeds), [r["features"][:n] for r, n in zip(rows, real, strict=True)]
        )
        heat_of = {
            (image, label): row["heat"][slot, :count]
            for image, row, count in zip(seeds, rows, real, strict=True)
            for slot, label in enumerate(self.tags[image, : row["tagged"]].tolist())
        }
        fitted = []
        for label in range(len(directions)):
            tagged = self._tagged(drawn, label)
            own = torch.cat([drawn.rows[i] for i in tagged]).to(self.device)
            heat = torch.cat([heat_of[i, label] for i in tagged])
            groups = (own[heat > HOT], own[heat < COLD], self._untagged(drawn, label)[::2])
            scaled = [(drawn.features[g] - self.mean) / self.variance.sqrt() for g in groups]
            fitted.append(_probe(*scaled))
        return torch.stack(fitted)

    def _sharpen(self, directions: Tensor) -> Tensor:
        images = list(self._sample_photos())

        def over(function: Callable[[Tensor], Tensor], rows: list[int]) -> Tensor:
            def step(batch: Batch) -> Batch:
                return {
                    "value": function(normalize(_centred(batch["tokens"]), dim=2).to(self.dtype))
                }

            return torch.stack(
                [row["value"] for row in self._over(step, [images[r] for r in rows])]
            )

        return sharpen(directions, over, self.collection.labels[images], self.generator)

    def _heat(self, batch: Batch, directions: Tensor) -> Tensor:
        """(photos, most tags, height, width). Scores are shared among tokens that are alike, which
        keeps a map from shrinking to the most telling part, such as a cat's face."""
        grids, tags = batch["tokens"], batch["tags"][:, : int(batch["tag_count"].max())]
        if not tags.shape[1]:
            return grids.new_zeros(len(grids), 0, *grids.shape[1:3], dtype=torch.float32)
        tokens = _centred(grids)
        unit, scores = normalize(tokens, dim=2).to(self.dtype), tokens @ directions[tags].mT
        smoothed = (unit / TEMPERATURE @ unit.mT).softmax(dim=2) @ scores.to(self.dtype)
        return unit_range(smoothed.float(), dim=1).mT.unflatten(2, grids.shape[1:3])

    def _over(
        self,
        step: Step,
        images: Sequence[int],
        uniform: Callable[[int], Tensor] | None = None,
        title: str | None = None,
        to: torch.device | None = None,
    ) -> list[Loaded]:
        """Run a step on photos. One that draws tokens also gets attention and `uniform`."""
        photos = self.collection.photos

        def load(image: int) -> Loaded:
            count, read = self.tag_counts[image], partial(self.store.read, photos[image].digest)
            tags = {"tags": self.tags[image], "tag_count": count, "tagged": int(count)}
            if uniform is None:
                return read("tokens") | tags
            return read("tokens", "attention") | tags | {"uniform": uniform(image)}

        options = {"decodes": False, "shape": lambda i: aspect(photos[i]), "to": to or self.device}
        return map_batches(load, step, images, self.device, title, **options)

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

    def _tagged(self, drawn: Drawn, label: int) -> list[int]:
        present = [i for i in self.collection.positives(label).tolist() if i in drawn.rows]
        return self._some(torch.tensor(present), MAX_TAGGED).tolist()

    def _untagged(self, drawn: Drawn, label: int) -> Tensor:
        absent = self.collection.labels[drawn.image, label] == ABSENT
        return self._some(absent.nonzero()[:, 0], NEGATIVE_TOKENS)

    def _some(self, values: Tensor, count: int) -> Tensor:
        return values[torch.randperm(len(values), generator=self.generator)[:count]]


def _uniform(seed: int, *shape: int) -> Tensor:
    """A photo's own random numbers, so that its draws do not depend on its batch."""
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(shape, generator=generator, dtype=torch.float64).float()


def _sample(odds: Tensor, uniform: Tensor) -> Tensor:
    """Places along the last axis, drawn in proportion to `odds`, one for each uniform number."""
    totals = odds.cumsum(dim=-1)
    return torch.searchsorted(totals, uniform * totals[..., -1:]).clamp(max=odds.shape[-1] - 1)


def _tokens_at(tokens: Tensor, cells: Tensor) -> Tensor:
    return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], cells]


def _centred(grids: Tensor) -> Tensor:
    """Each photo's tokens less their mean, which holds what they all know of the scene."""
    tokens = grids.flatten(1, 2).float()
    return tokens.sub_(tokens.mean(dim=1, keepdim=True))


def _probe(hot: Tensor, cold: Tensor, untagged: Tensor) -> Tensor:
    """Strongly regularised logistic regression, in which the three groups weigh the same."""
    weight, bias = (hot.new_zeros(size, requires_grad=True) for size in (hot.shape[1], 1))
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=PROBE_STEPS, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = PROBE_DECAY * weight.square().sum()
        for group, sign in ((hot, -1), (cold, 1), (untagged, 1)):
            total = total + softplus(sign * (group @ weight + bias)).sum() / max(len(group), 1)
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return weight.detach()
