"""A command's use of a cache. Outside `using`, stores neither lease nor evict anything."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wsl.data.cache import leases
from wsl.data.cache.eviction import evict

# Room is made for this much more than is asked for, so that the cache is not listed at each write.
AHEAD_SHARE, MAX_AHEAD = 0.05, 500 * 10**6
MIN_FREE = 10**6  # on a disk that is fuller, not even a lease may fit


@dataclass
class _Use:
    lease: leases.Lease
    limit: float
    spare: int = 0  # the bytes for which room has been made


_uses: dict[Path, list[_Use]] = {}  # several, where commands run in threads


@contextmanager
def using(cache: Path, limit: float) -> Iterator[None]:
    """What is held stays until the block ends, even beyond `limit` bytes. The cache is then cut to
    the limit, but not after an error, so that the run can resume.

    Nothing is evicted for the limit at the start, when it is not known yet what the run will read.
    A cache that cannot be written is used as it is.
    """
    use = None
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        evict(cache, free=MIN_FREE)
        with leases.guard(cache):
            use = _Use(leases.Lease(cache), limit)
    if use is None:
        yield
        return
    _uses.setdefault(cache, []).append(use)
    try:
        yield
    finally:
        _uses[cache].remove(use)
        use.lease.end()
    with suppress(OSError):
        evict(cache, limit)


def hold(cache: Path, file: Path) -> None:
    """Keep a file from eviction. Only after this call does it mean anything that it exists."""
    for use in list(_uses.get(cache, ())):
        use.lease.add(file)


def make_room(cache: Path, size: int) -> None:
    """Call it before writing so many bytes."""
    for use in list(_uses.get(cache, ())):
        if size > use.spare:
            use.spare = size + math.floor(min(AHEAD_SHARE * use.limit, MAX_AHEAD))
            evict(cache, use.limit - use.spare, use.spare)
        use.spare -= size
