"""The negative miner of Siva et al. 2012. It has a memory of negatives, and no optimiser."""

from collections.abc import Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.data.datamodule import Batches
from wsl.mining.bags import Bags
from wsl.mining.scores import pick_regions
from wsl.models.trainer import make_trainer
from wsl.search.winners import make_search


class NegativeMiner(LightningModule):
    """A batch is a list of classes. The prediction is one box for each photo tagged with them."""

    features: Tensor

    def __init__(
        self,
        collection: Collection,
        bags: Bags,
        scorers: Sequence[str],
        metric: str,
        search: str,
        seed: int,
    ) -> None:
        super().__init__()
        self.collection, self.bags, self.scorers = collection, bags, scorers
        self.metric, self.search_name, self.seed = metric, search, seed
        self.register_buffer("features", bags.features, persistent=False)

    def on_predict_start(self) -> None:
        self.search = make_search(self.search_name, self.features, self.metric)

    def forward(self, label: int) -> Detections:
        positives, negatives = self.collection.positives(label), self.collection.negatives(label)
        generator = torch.Generator().manual_seed(self.seed * len(self.collection.classes) + label)
        rows, score = pick_regions(
            self.bags, positives, negatives, self.scorers, self.search, generator
        )
        return Detections(positives, torch.full_like(rows, label), self.bags.boxes[rows], score)

    def predict_step(self, batch: list[int]) -> None:
        self.found += [self(label) for label in batch]

    def annotate(self, device: torch.device) -> Detections:
        """Mine every class."""
        self.found: list[Detections] = []
        labels = range(len(self.collection.classes))
        trainer = make_trainer(device, "Mining classes", len(labels))
        trainer.predict(self, datamodule=Batches(labels, 1), return_predictions=False)
        return Detections.join(self.found)
