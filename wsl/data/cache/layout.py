"""Which files of a cache are ours. A user may keep anything beside them, so each must prove it."""

import json
import re
import stat
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsl.core.files import fingerprint, partial_files

FORMAT_VERSION = 1
SETTINGS, LOCK = "settings.json", "lock"
STORE_NAME = re.compile(r".+-[0-9a-f]{16}")
SHARD_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
# Each round's boxes are the only record of what version 0.2.0 gave out, which `corrected=` needs.
KEPT_KINDS = ("boxes",)
# Our folders that are no stores. They are small, or hold what no run could make again.
KEPT_FOLDERS = ("codebooks", "demo", "exported", "openverse", "surveys")


@dataclass(frozen=True)
class Stored:
    """`used` is the file's time of modification, in nanoseconds, which each use renews."""

    file: Path
    size: int
    used: int


def store_key(described: Mapping[str, Any]) -> str:
    return f"{described['kind']}-{fingerprint(described)[:16]}"


def new_shard(store: Path) -> Path:
    return store / f"{uuid.uuid4().hex}.safetensors"


def stores(cache: Path) -> list[Path]:
    """The folders whose name is the digest of their settings. One of another format is left out."""
    found = []
    for folder in _folders(cache):
        with suppress(OSError, ValueError, LookupError, TypeError):
            described = json.loads((folder / SETTINGS).read_bytes())
            if (
                described["format_version"] == FORMAT_VERSION
                and store_key(described) == folder.name
            ):
                found.append(folder)
    return found


def is_refillable(store: Path) -> bool:
    return store.name.rpartition("-")[0] not in KEPT_KINDS


def shards(*folders: Path) -> list[Stored]:
    files = (file for store in folders for file in store.glob("*.safetensors"))
    return _plain_files(file for file in files if SHARD_NAME.fullmatch(file.name))


def files_below(folder: Path) -> list[Stored]:
    return _plain_files(folder.rglob("*"))


def kept_folders(cache: Path) -> list[Path]:
    return [folder for name in KEPT_FOLDERS if _is_folder(folder := cache / name)]


def partials(cache: Path) -> list[Path]:
    """Files that are being written, or were when their run was killed."""
    folders = [
        *_folders(cache),
        *kept_folders(cache),
        *filter(_is_folder, cache.glob("openverse/*")),
    ]
    return [file for folder in folders for file in partial_files(folder)]


def _plain_files(paths: Iterable[Path]) -> list[Stored]:
    found = []
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                found.append(Stored(path, status.st_size, status.st_mtime_ns))
    return found


def _folders(cache: Path) -> list[Path]:
    return sorted(
        one for one in cache.glob("*") if STORE_NAME.fullmatch(one.name) and _is_folder(one)
    )


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
