"""Filling a store with what it lacks, on all ranks and beside other runs."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice

from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.data.store import Record, Store
from wsl.engine import ranks


def fill_store[T](
    store: Store,
    missing: Callable[[], list[T]],
    make: Callable[[Sequence[T]], Iterable[dict[str, Record]]],
    title: str,
    shard_items: int,
) -> Store:
    """`make` gives the records of each of a rank's items. A shard is written while the next is
    made, so two are what a kill can lose, and what is held in memory."""
    if not any(ranks.gather(bool(missing()))):
        return store
    with nullcontext() if ranks.rank() else store.alone():
        if share := ranks.own(ranks.from_first(missing)):
            made = iter(progress(title, make(share), len(share)))
            with ThreadPoolExecutor(1) as writer:
                written = writer.submit(lambda: None)
                while shard := {k: v for one in islice(made, shard_items) for k, v in one.items()}:
                    written.result()
                    written = writer.submit(store.write, shard)
                written.result()
        ranks.gather(None)
    store.refresh()
    if missing():
        raise WslError(f"{store.folder} lacks what other ranks wrote. All must share one cache.")
    return store
