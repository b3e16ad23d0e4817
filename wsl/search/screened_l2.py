"""The CPU's L2 and cosine block: an 8-bit matrix product rules out most pairs.

Each row is rounded to 255 steps of its own size. By the triangle inequality, the distance of two
rounded rows is within the sum of their rounding errors of the true one. Only pairs that could
still be the nearest are measured in full. Cosine distance is half the squared L2 of unit vectors.
"""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from wsl.search.blocks import TorchBlock
from wsl.search.rows import Rows

REGIONS, NEGATIVES, PAIRS = 2048, 8192, 2**20  # the most of each in one tile
SLACK = 2e-3  # of a row's length, added to its error: covers float32 rounding of squared distances


def has_fast_bytes() -> bool:
    """Without these instructions, the 8-bit product is slower than the float one."""
    return torch.cpu._is_vnni_supported() and torch.backends.mkldnn.is_available()


class ScreenedL2Block(TorchBlock):
    """Exact distances to rows of `pool`, which it encodes once at one byte a value."""

    def __init__(self, metric: str, pool: Tensor) -> None:
        super().__init__(metric, pool.device)
        self.pool = pool
        self.codes, self.terms = self._encode(Rows.all_of(pool))

    def tighten(self, regions: Rows, negatives: Rows, bound: Tensor) -> Tensor:
        bound = bound.clone()
        codes, terms = self._encode(regions)
        width = PAIRS // min(len(regions), REGIONS)
        for _, those in negatives.chunks(min(width, NEGATIVES)):
            their_codes = self.codes.index_select(0, those.index).T
            their_terms = self.terms.index_select(0, those.index).T.contiguous()
            for part, these in regions.chunks(REGIONS):
                products = torch._int_mm(codes[part], their_codes)
                row, column = self._candidates(products, terms[part].T, their_terms, bound[part])
                if len(row) > len(these) + products.numel() // 100:  # many near ties
                    bound[part] = super().tighten(these, those, bound[part])
                elif len(row):
                    x, y = (self._prepare(r, self.pool) for r in (these[row], those[column]))
                    bound[part].scatter_reduce_(0, row, self._paired(x, y), "amin")
        return bound

    def _candidates(
        self, products: Tensor, ours: Tensor, theirs: Tensor, bound: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The pairs that may be both under `bound` and their region's nearest in this tile."""
        (step, square, error), (their_step, their_square, their_error) = ours, theirs
        # Squared distances of the rounded rows, less the region's own square.
        cost = products.float().mul_(-2 * their_step)
        torch.addcmul(their_square, cost, step[:, None], out=cost)
        least, error = cost.amin(dim=1), error + their_error.max()
        radius = (2 * bound).sqrt() if self.metric == "cosine" else bound
        radius = torch.minimum(radius, (least + square).clamp(min=0).sqrt() + error)
        limit = (radius + error).square() - square
        rows = (least <= limit).nonzero()[:, 0]
        within = (cost.numpy()[rows.numpy()] <= limit[rows, None].numpy()).ravel().nonzero()[0]
        pair = torch.from_numpy(within)
        return rows[pair // cost.shape[1]], pair % cost.shape[1]

    def _encode(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each row's code, and its step, squared length and error."""
        width = rows.matrix.shape[1]
        # torch's 8-bit product gives wrong sums for a single column, so there are at least two.
        codes = torch.zeros(len(rows), max(width, 2), dtype=torch.int8)
        terms = torch.empty(len(rows), 3)
        for part, some in rows.chunks(1 + 2**18 // width):
            x = self._prepare(some, self.pool)
            step = x.abs().amax(dim=1).clamp_(min=1e-30) / 127
            rounded = x.div_(step[:, None]).round()
            codes[part, :width] = rounded
            length, error = vector_norm(rounded, dim=1) * step, vector_norm(x.sub_(rounded), dim=1)
            if self.metric == "cosine":  # a zero vector is as far from everything as a right angle
                error = torch.where(length == 0, 2 / step, error)
            terms[part] = torch.stack([step, length.square(), error * step + SLACK * length], dim=1)
        return codes, terms
