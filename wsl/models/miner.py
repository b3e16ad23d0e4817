"""The negative miner of Siva et al. 2012. It has a memory of negatives, and no optimiser."""

from dataclasses import dataclass

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.data.datamodule import Batches
from wsl.mining.bags import Bags
from wsl.mining.scores import Problem, Weighted, fuse, prior_of
from wsl.models.trainer import make_trainer
from wsl.search.winners import make_search


@dataclass(frozen=True)
class Mining:
    """`rounds` of a linear detector follow the first picks."""

    scorers: Weighted
    metric: str = "l1"
    search: str = "pruned"
    rounds: int = 0
    seed: int = 0


class NegativeMiner(LightningModule):
    """A batch is a list of classes. The prediction is one box for each photo tagged with them."""

    features: Tensor

    def __init__(self, collection: Collection, bags: Bags, settings: Mining) -> None:
        super().__init__()
        self.collection, self.bags, self.settings = collection, bags, settings
        self.register_buffer("features", bags.features, persistent=False)
        self.picks: dict[int, tuple[Tensor, Tensor]] = {}

    def on_predict_start(self) -> None:
        self.search = make_search(self.settings.search, self.features, self.settings.metric)

    def problem(self, label: int) -> Problem:
        positives, negatives = self.collection.positives(label), self.collection.negatives(label)
        seed = self.settings.seed * len(self.collection.classes) + label
        return Problem(self.bags, positives, negatives, self.search, seed)

    def forward(self, label: int) -> tuple[Tensor, Tensor]:
        """The picked rows and their scores."""
        problem, scorers = self.problem(label), self.settings.scorers
        rows, score = fuse(problem, scorers)
        if not self.settings.rounds:
            return rows, score
        from wsl.mining.misvm import retrain

        return retrain(problem, rows, prior_of(problem, scorers), self.settings.rounds)

    def predict_step(self, batch: list[int]) -> None:
        self.picks |= {label: self(label) for label in batch}

    def annotate(self, device: torch.device) -> Detections:
        """Mine every class."""
        labels = range(len(self.collection.classes))
        trainer = make_trainer(device, "Mining classes", len(labels))
        trainer.predict(self, datamodule=Batches(labels, 1), return_predictions=False)
        return Detections.join([self.detections(label, *self.picks[label]) for label in labels])

    def detections(self, label: int, rows: Tensor, score: Tensor) -> Detections:
        positives = self.collection.positives(label)
        return Detections(positives, torch.full_like(rows, label), self.bags.boxes[rows], score)
