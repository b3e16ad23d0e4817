"""Deleting from a cache: what was used longest ago and is not in use, and what kills left."""

import math
import shutil
from contextlib import suppress
from pathlib import Path

from wsl.data.cache import layout, leases
from wsl.data.cache.layout import LOCK, SETTINGS


def evict(cache: Path, keep: float = math.inf, free: int = 0) -> int:
    """Delete shards until they take `keep` bytes at most, and the disk has `free` bytes, or until
    all that are left are in use. Gives the bytes that went."""
    with leases.guard(cache):
        live = leases.users(cache)
        freed = sum(_delete(file) for file in layout.partials(cache) if _is_left_over(file, live))
        stores = list(filter(layout.is_refillable, layout.stores(cache)))
        shards = layout.shards(*stores)
        excess = max(sum(one.size for one in shards) - keep, free - shutil.disk_usage(cache).free)
        evicted = 0
        for shard in sorted(shards, key=lambda shard: shard.used):
            if evicted >= excess:
                break
            if shard.file not in live.files:
                evicted += _delete(shard.file)
        for store in stores:
            if store / SETTINGS not in live.files:
                _delete_if_empty(store)
    return freed + evicted


def room(cache: Path) -> int:
    """The bytes that a new run could have: those that are free, and those that it may evict."""
    free = shutil.disk_usage(next(p for p in (cache, *cache.absolute().parents) if p.exists())).free
    shards = layout.shards(*filter(layout.is_refillable, layout.stores(cache)))
    held = leases.held(cache)
    return free + sum(shard.size for shard in shards if shard.file not in held)


def _is_left_over(partial: Path, live: leases.Users) -> bool:
    """No live run had begun when it was last written to."""
    try:
        return partial.stat().st_mtime_ns < live.since and not _is_being_filled(partial.parent)
    except OSError:
        return False


def _is_being_filled(store: Path) -> bool:
    """This shows also the writers that have no lease, such as runs of version 0.2.0."""
    return (
        (store / SETTINGS).exists() and (store / LOCK).exists() and leases.is_locked(store / LOCK)
    )


def _delete_if_empty(store: Path) -> None:
    with suppress(OSError):
        if {file.name for file in store.iterdir()} <= {SETTINGS, LOCK} and not _is_being_filled(
            store
        ):
            for name in (LOCK, SETTINGS):
                (store / name).unlink(missing_ok=True)
            store.rmdir()


def _delete(file: Path) -> int:
    """Its bytes, or 0 if it is not ours to delete."""
    try:
        size = file.stat().st_size
        file.unlink()
    except OSError:
        return 0
    return size
