"""Scores for every region of every tag: evidence, cues and likeness together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.boxes import Instances
from wsl.core.collection import Collection
from wsl.discovery.feedback import Feedback
from wsl.discovery.objects.cues import WEIGHTS, Bags, cues
from wsl.discovery.objects.evidence import class_probabilities, embed
from wsl.discovery.objects.likeness import Likeness, hard_negatives
from wsl.discovery.objects.regions import FOUND, OUTLINED, Regions
from wsl.discovery.objects.teaching import Lessons

LIKENESS_WEIGHT, LIKENESS_ROUNDS = 3.0, 2
# A class's guesses are upheld if this share of the first choices lie on them. Otherwise they are
# taken for parts, groups or scenery, and SAM's masks for them would make that fault convincing.
UPHELD, AGREES = 0.45, 0.5  # and the IoU from which a choice lies on a guess


@dataclass(frozen=True)
class Scores:
    """`total` and `likeness` are (bags, regions). `upheld` is whether each class's guesses are."""

    total: Tensor
    likeness: Tensor
    upheld: Tensor


class ObjectMiner:
    """`collection` holds the photos of `regions`."""

    def __init__(
        self,
        regions: Regions,
        collection: Collection,
        heat: Sequence[Tensor],
        guesses: Sequence[Instances],
        feedback: Feedback,
        device: torch.device,
        seed: int,
    ) -> None:
        labels, vectors = collection.labels, embed(regions).to(device)
        probabilities = class_probabilities(regions, vectors, labels)
        self.regions, self.classes = regions, torch.arange(labels.shape[1])
        self.vectors = vectors
        self.bags = bags = Bags.of(regions, labels, probabilities, heat, guesses)
        negatives = hard_negatives(regions, labels, probabilities)
        self.likeness = Likeness(regions, vectors, bags, negatives, collection.extents(), seed)
        self.lessons = Lessons(regions, bags, feedback)
        self.weights, self.rounds = torch.tensor(list(WEIGHTS.values())), LIKENESS_ROUNDS

    def scores(self) -> Scores:
        """A class chooses among all regions if its guesses are upheld, and else among SAM's own."""
        bags, origin = self.bags, self.regions.origin[self.bags.image]
        real, found = self.regions.real[bags.image], origin == FOUND
        prior, likeness = self._scores(real & (origin != OUTLINED), self.classes, self.weights)
        best = (prior + LIKENESS_WEIGHT * likeness).argmax(dim=1, keepdim=True)
        agreed, convincing = bags.guess.gather(1, best) > AGREES, bags.probability.gather(1, best)
        agreement = (self._by_class(agreed[:, 0]) / self._by_class(convincing[:, 0])).clamp(max=1)
        agrees, corrected = agreement >= UPHELD, self._by_class(self.lessons.corrected) > 0

        prior, again = self._scores(real, self.classes[agrees | corrected], self.weights)
        guided_likeness = (likeness + again) / 2
        guided = prior + LIKENESS_WEIGHT * guided_likeness
        own = found.where(found.any(dim=1, keepdim=True), real)
        unguided = self.weights * torch.tensor([cue != "guess" for cue in WEIGHTS])
        prior, likeness = self._scores(own, self.classes[~agrees | corrected], unguided)
        alone = prior + LIKENESS_WEIGHT * likeness

        gain = self._by_class(self.lessons.fit_of(guided) - self.lessons.fit_of(alone))
        upheld = agreement + gain >= UPHELD
        rows = upheld[bags.label, None]
        return Scores(guided.where(rows, alone), guided_likeness.where(rows, likeness), upheld)

    def terms(self, scores: Scores) -> dict[str, Tensor]:
        """Each class's mean of each term of its best regions' scores, at the usual weights."""
        rows, best = torch.arange(len(scores.total)), scores.total.argmax(dim=1)
        table = cues(self.regions, self.vectors, self.bags, scores.total.isfinite())[rows, best]
        columns = dict(zip(WEIGHTS, (table * self.weights).T, strict=True))
        columns["likeness"] = LIKENESS_WEIGHT * scores.likeness[rows, best]
        bags = self._by_class(torch.ones(len(rows)))
        return {name: self._by_class(column) / bags for name, column in columns.items()}

    def _scores(self, allowed: Tensor, labels: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
        table = cues(self.regions, self.vectors, self.bags, allowed)
        weights = self.lessons.weights(table, allowed, usual)
        prior = (table * weights[:, None]).sum(dim=2) + self.lessons.bonus
        prior = prior.where(allowed, -torch.inf)
        likeness = torch.zeros_like(prior)
        for _ in range(self.rounds):
            chosen = (prior + LIKENESS_WEIGHT * likeness).softmax(dim=1)
            examples = self.lessons.examples(chosen, self.likeness.rivals_of(chosen))
            likeness = self.likeness(*examples, labels)
        return prior, likeness

    def _by_class(self, values: Tensor) -> Tensor:
        return torch.zeros(len(self.classes)).index_add(0, self.bags.label, values.float())
