"""Folders of results that appear whole."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from filecmp import cmp
from pathlib import Path

from wsl.core.files import spare_name


@contextmanager
def whole_folder(path: Path, disposable: bool = False) -> Iterator[Path]:
    """Fill the yielded folder, which then takes the place of `path`.

    What was there may have been edited. Unless it is `disposable` or the same, it is renamed.
    """
    for left in path.parent.glob(f".{path.name}.*.partial"):
        shutil.rmtree(left, ignore_errors=True)
    partial, old = (path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial") for _ in range(2))
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            lost = disposable or _same(path, partial)
            path.rename(old if lost else spare_name(path))
        partial.rename(path)
    finally:
        for folder in (partial, old):
            shutil.rmtree(folder, ignore_errors=True)


def _same(a: Path, b: Path) -> bool:
    names, others = ({p.relative_to(f) for p in f.rglob("*") if p.is_file()} for f in (a, b))
    return a.is_dir() and names == others and all(cmp(a / n, b / n, shallow=False) for n in names)
