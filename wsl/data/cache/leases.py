"""Who uses a cache: each process of a live run lists the files that it needs, in a lease.

A lease counts while its lock is held. The system releases that when the process dies, so a killed
run pins nothing. Files are leased and deleted only under the cache's `guard`, so a file that is
still there once it is listed will stay.
"""

import math
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

GUARD = ".wsl-guard"
LEASE_NAME = re.compile(r"\.wsl-[0-9a-f]{32}\.lease")


def guard(cache: Path) -> FileLock:
    return FileLock(cache / GUARD)


def is_locked(file: Path) -> bool:
    """A lock that we may not even try, such as another user's, counts as held."""
    try:
        with FileLock(file, timeout=0):
            return False
    except OSError:  # of which a timeout is one
        return True


class Lease:
    """Make it under the guard. Its first line is when it began, by the disk's own clock."""

    def __init__(self, cache: Path) -> None:
        self.cache, self.file = cache, cache / f".wsl-{uuid.uuid4().hex}.lease"
        self._files: list[Path] = []
        self._lock = FileLock(_lock_of(self.file), thread_local=False)
        try:
            self.file.touch()
            self._lock.acquire()
            self._append(str(self.file.stat().st_mtime_ns))
        except OSError:
            self.end()
            raise

    def add(self, file: Path) -> None:
        """It need not exist yet."""
        with guard(self.cache):
            self._append(file.relative_to(self.cache).as_posix())
        self._files.append(file)
        _mark_used(file)

    def end(self) -> None:
        for file in self._files:
            _mark_used(file)
        self._lock.release()
        _delete(self.file)

    def _append(self, line: str) -> None:
        with self.file.open("ab") as lines:
            lines.write(os.fsencode(line) + b"\n")


@dataclass
class Users:
    """The `files` of all live leases, and when the oldest of them began."""

    files: set[Path] = field(default_factory=set)
    since: float = math.inf


def users(cache: Path) -> Users:
    """Call it under the guard. It removes the leases of dead processes."""
    live = Users()
    for lease in cache.glob(".wsl-*.lease"):
        if not LEASE_NAME.fullmatch(lease.name):
            continue
        if not is_locked(_lock_of(lease)):
            _delete(lease)
            continue
        with suppress(FileNotFoundError, ValueError):  # it has just ended, or never began
            began, *names = lease.read_bytes().splitlines()
            live.files.update(cache / os.fsdecode(name) for name in names)
            live.since = min(live.since, int(began))
    return live


def held(cache: Path) -> set[Path]:
    """The files in use, as far as that can be told in a cache that may be read-only."""
    with suppress(OSError), guard(cache):
        return users(cache).files
    return set()


def _lock_of(lease: Path) -> Path:
    return lease.with_suffix(".lock")


def _delete(lease: Path) -> None:
    for file in (_lock_of(lease), lease):
        with suppress(OSError):
            file.unlink()


def _mark_used(file: Path) -> None:
    if file.suffix == ".safetensors":
        with suppress(OSError):
            os.utime(file)
