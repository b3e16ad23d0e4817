"""Ward's merge tree over a grid of tokens, in which only touching segments merge."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]


@njit(nogil=True, cache=True)
def ward_tree(cost: Array, width: int) -> tuple[Array, Array]:
    """Merge the cheapest touching pair until one segment is left.

    `cost` holds the squared distances of the n tokens, in rows of `width`, and is overwritten.
    Tokens are nodes 0 to n - 1, and merge m makes node n + m. Returns each merge's two nodes and
    its cost. scikit-learn builds the same tree, but far more slowly and on one thread.
    """
    n = len(cost)
    across = [(i, i + 1) for i in range(n) if (i + 1) % width]
    edges = np.array(across + [(i, i + width) for i in range(n - width)]).reshape(-1, 2)
    edge_cost = np.array([cost[a, b] for a, b in edges], dtype=np.float32)
    size, node, born = np.ones(n, np.float32), np.arange(n), np.zeros(n, np.int64)
    children, heights = np.empty((n - 1, 2), np.int64), np.empty(n - 1, np.float32)
    alive, count = np.arange(n), len(edges)
    for merge in range(n - 1):
        cheapest = edge_cost[:count].argmin()
        a, b, height = edges[cheapest, 0], edges[cheapest, 1], edge_cost[cheapest]
        children[merge, 0], children[merge, 1], heights[merge] = node[a], node[b], height
        # Lance and Williams's update. Only a's row is rewritten, so a pair's current cost is in
        # the row of whichever segment is younger.
        for slot in range(n - merge - 1):
            if alive[slot] == b:
                alive[slot] = alive[n - merge - 1]
            k = alive[slot]
            to_a = cost[a, k] if born[a] >= born[k] else cost[k, a]
            to_b = cost[b, k] if born[b] >= born[k] else cost[k, b]
            joined = (size[a] + size[k]) * to_a + (size[b] + size[k]) * to_b - size[k] * height
            cost[a, k] = joined / (size[a] + size[b] + size[k])
        size[a] += size[b]
        node[a], born[a] = n + merge, merge + 1
        kept = 0
        for edge in range(count):
            p = a if edges[edge, 0] == b else edges[edge, 0]
            q = a if edges[edge, 1] == b else edges[edge, 1]
            if p != q:
                edges[kept, 0], edges[kept, 1] = p, q
                edge_cost[kept] = cost[a, p + q - a] if a in (p, q) else edge_cost[edge]
                kept += 1
        count = kept
    return children, heights


@njit(nogil=True, cache=True)
def accumulate(children: Array, values: Array, largest: bool) -> Array:
    """Each node's sum, or maximum, of the (tokens, columns) `values` beneath it."""
    n = len(values)
    totals = np.empty((2 * n - 1, values.shape[1]), values.dtype)
    totals[:n] = values
    for merge in range(n - 1):
        for column in range(values.shape[1]):
            a, b = totals[children[merge, 0], column], totals[children[merge, 1], column]
            totals[n + merge, column] = max(a, b) if largest else a + b
    return totals
