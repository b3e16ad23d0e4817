"""A selection of a matrix's rows that is not copied until it is needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Rows `index` of `matrix`, which is contiguous, and float16 or float32.

    All classes of a data set search one matrix of several gigabytes, each with its own rows.
    """

    matrix: Tensor
    index: Tensor

    @staticmethod
    def all_of(matrix: Tensor) -> Rows:
        return Rows(matrix, torch.arange(len(matrix), device=matrix.device))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, part: Tensor | slice) -> Rows:
        return Rows(self.matrix, self.index[part])

    def load(self) -> Tensor:
        """A float32 copy."""
        return self.matrix.index_select(0, self.index).float()

    def chunks(self, rows: int) -> Iterator[tuple[slice, Rows]]:
        for start in range(0, len(self), rows):
            yield slice(start, start + rows), self[start : start + rows]
