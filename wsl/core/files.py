"""Files that appear whole or not at all, and the keys that name cached ones."""

import hashlib
import json
import os
import re
import uuid
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this file
    from torch import Tensor

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")


def write_whole(path: Path, content: bytes | str) -> None:
    """Write beside `path`, then rename, so that no reader ever sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_files(folder: Path) -> list[Path]:
    """Those of `write_whole`, which a kill leaves behind."""
    return [file for file in folder.glob(".*.partial") if PARTIAL_NAME.fullmatch(file.name)]


def spare_name(path: Path) -> Path:
    """A free name beside `path`, for what it held before."""
    names = (path.with_stem(f"{path.stem}.before-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def tensor_digest(values: Tensor) -> str:
    return digest(values.numpy(force=True).tobytes())


def fingerprint(*values: object) -> str:
    """A digest of plain values that is the same in every process."""
    return digest(json.dumps(values, sort_keys=True).encode())
