"""The LightningDataModule: batches of items that a module looks up in the feature store."""

from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader


class Batches(LightningDataModule):
    """Serves `items` as lists: in order for prediction, and shuffled each epoch for training.

    An epoch's order follows from the seed and its number, so a resumed run sees the same batches.
    """

    def __init__(self, items: Sequence[Any], size: int, seed: int = 0) -> None:
        super().__init__()
        self.items, self.size, self.seed = items, size, seed

    def predict_dataloader(self) -> DataLoader:
        return DataLoader(self.items, batch_size=self.size, collate_fn=list)  # type: ignore[arg-type]

    def train_dataloader(self) -> DataLoader:
        sampler = torch.utils.data.DistributedSampler(self.items, 1, 0, seed=self.seed)  # type: ignore[arg-type,var-annotated]
        return DataLoader(self.items, batch_size=self.size, sampler=sampler, collate_fn=list)  # type: ignore[arg-type]

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch
