"""The LightningDataModule: items in, batches of tensors out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler


class EpochOrder(DistributedSampler[int]):
    """Shuffles groups of `variants` neighbouring items, and takes another of each in each epoch."""

    def __init__(self, items: int, variants: int, seed: int) -> None:
        groups: Any = range(0, items, variants)
        super().__init__(groups, 1, 0, seed=seed)
        self.variants = variants

    def __iter__(self) -> Iterator[int]:
        return (group * self.variants + self.epoch % self.variants for group in super().__iter__())


class Batches(LightningDataModule):
    """Serves what `collate` makes of `size` items: in order for prediction, and shuffled each
    epoch for training. All reading belongs in `collate`, which may run in a worker.

    An epoch's order follows from the seed and its number, so a resumed run sees the same batches.
    Where so many neighbouring items are `variants` of one, an epoch has one of them.
    """

    def __init__(
        self,
        items: Sequence[Any],
        size: int,
        seed: int = 0,
        collate: Callable[[list[Any]], Any] = list,
        variants: int = 1,
    ) -> None:
        super().__init__()
        self.items: Any = items
        self.size, self.seed, self.collate, self.variants = size, seed, collate, variants
        self.options: dict[str, Any] = {"generator": torch.Generator()}  # the loader's

    def __len__(self) -> int:
        return -(-len(self.items) // (self.variants * self.size))

    def predict_dataloader(self) -> DataLoader:
        return DataLoader(self.items, batch_size=self.size, collate_fn=self.collate, **self.options)

    def train_dataloader(self) -> DataLoader:
        order = EpochOrder(len(self.items), self.variants, self.seed)
        return DataLoader(
            self.items, batch_size=self.size, sampler=order, collate_fn=self.collate, **self.options
        )
