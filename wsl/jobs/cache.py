"""`wsl-cache`: listing and clearing the cache."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wsl.core.errors import WslError, check_range
from wsl.data.cache import eviction, layout, leases
from wsl.jobs.settings import GB, MAX_CACHE_LIMIT, JobSettings


@dataclass(frozen=True)
class Cached:
    """One folder of the cache. `size` is in bytes. What is `kept` is never evicted or cleared."""

    folder: Path
    size: int
    used: datetime
    in_use: bool
    kept: bool


def list_cache(cache: str | Path | None = None) -> list[Cached]:
    """What wsl has in the cache, the last used first. Other files in its folder are left out."""
    folder = cache_folder(cache)
    stores = layout.stores(folder)
    held = leases.held(folder) if stores else set()
    found = []
    for one in [*stores, *layout.kept_folders(folder)]:
        with suppress(FileNotFoundError):  # a run evicts it just now
            files = layout.shards(one) if one in stores else layout.files_below(one)
            used = max((file.used for file in files), default=one.stat().st_mtime_ns)
            size, in_use = sum(file.size for file in files), one / layout.SETTINGS in held
            kept = one not in stores or not layout.is_refillable(one)
            found.append(Cached(one, size, datetime.fromtimestamp(used / 1e9), in_use, kept))
    return sorted(found, key=lambda entry: entry.used, reverse=True)


def clear_cache(cache: str | Path | None = None, keep: float = 0) -> int:
    """Delete all that runs can make again and none is using, but for the `keep` GB that were used
    last. Gives the bytes that went."""
    check_range("keep", keep, 0, MAX_CACHE_LIMIT, whole=False)
    folder = cache_folder(cache)
    if not layout.stores(folder) and not layout.partials(folder):
        return 0
    return eviction.evict(folder, keep * GB)


def cache_folder(cache: str | Path | None) -> Path:
    folder = Path((JobSettings() if cache is None else JobSettings(cache=cache)).cache)
    if folder.is_file():
        raise WslError(f"{folder} is a file, and cache= must be a folder.")
    return folder
