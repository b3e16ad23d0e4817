"""Work on the CPU's threads."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import torch

from wsl.core.progress import progress

# Items in hand for each thread: enough that one slow item stalls no other, and few enough that
# results which nobody has taken yet hold little memory.
LOOKAHEAD = 16


def in_threads[T, R](
    task: Callable[[T], R], items: Sequence[T], title: str | None = None
) -> Generator[R]:
    """A lazy, ordered `map` with one item on each of torch's threads, and without gradients.

    One item a core is faster than splitting each small operation among the cores, and its result
    does not depend on their number. A `title` shows a progress bar.
    """
    with closing(_results(task, items)) as results:
        yield from results if title is None else progress(title, results, len(items))


def _results[T, R](task: Callable[[T], R], items: Sequence[T]) -> Generator[R]:
    if len(items) == 1:  # alone, it has all the cores
        with torch.no_grad():
            result = task(items[0])
        yield result
        return
    threads = torch.get_num_threads()

    def start() -> None:
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)

    pool = ThreadPoolExecutor(threads, initializer=start)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) >= LOOKAHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
