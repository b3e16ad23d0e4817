"""Folders of results, which may also hold a user's files.

`MANIFEST` lists the files that wsl wrote in a folder, one relative path a line. `DIGESTS` says what
each held, so that an edit is noticed. No other file is ever moved, replaced or deleted.
"""

import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wsl.core.errors import WslError
from wsl.core.files import digest, spare_name, write_whole
from wsl.data.readers.walk import MANIFEST
from wsl.outputs.layouts import export_files, report_files

log = logging.getLogger(__name__)

DIGESTS = ".wsl-digests"
Version = tuple[str, str]  # a file's relative path, and the digest of its bytes


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Fill the yielded folder. Its files then take the place of those that wsl wrote in `path`.

    If one of those was edited, they are all kept in `<path>.before-1`.
    """
    if blocker := next((p for p in (path, path.parent) if p.is_file()), None):
        raise _in_the_way(blocker)
    for left in path.glob(".wsl-*.partial"):
        shutil.rmtree(left, ignore_errors=True)
    partial = path / f".wsl-{uuid.uuid4().hex}.partial"
    partial.mkdir(parents=True)
    try:
        yield partial
        _replace(path, partial)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            path.rmdir()


def remove_written(folder: Path) -> None:
    """Delete what wsl wrote in `folder`, and the folder if nothing else is in it.

    If one of those files was edited, they are all kept in `<folder>.before-1`.
    """
    earlier, pristine = _written(folder)
    if not earlier and not (folder / MANIFEST).is_file():
        return
    if not earlier.items() <= pristine:
        _set_aside(folder, earlier, pristine)
    _delete(folder, [*earlier, DIGESTS, MANIFEST])
    with suppress(OSError):
        folder.rmdir()


def written_files(folder: Path) -> list[Path]:
    """The files in `folder` that wsl wrote, and that a later run may therefore replace."""
    return [folder / name for name in _written(folder)[0]]


def _replace(folder: Path, partial: Path) -> None:
    made = {path.relative_to(partial).as_posix(): path for path in partial.rglob("*")}
    new = {name: digest(path.read_bytes()) for name, path in made.items() if path.is_file()}
    earlier, pristine = _written(folder)
    for name in sorted(new.keys() - earlier.keys()):
        if _is_taken(folder, name, earlier):
            if _digests(folder, [name]) != {name: new[name]}:
                raise _in_the_way(folder / name)
            del new[name]  # it already holds these bytes, and stays the user's
    if not earlier.items() <= pristine | new.items():
        _set_aside(folder, earlier, pristine)
    _record(folder, earlier.items() | new.items())  # a kill from here on leaves nothing unlisted
    _delete(folder, earlier.keys() - new.keys())
    for name, path in made.items():
        if path.is_dir():
            (folder / name).mkdir(parents=True, exist_ok=True)
    for name in sorted(new, key=lambda name: -name.count("/")):  # an index after what it lists
        (partial / name).replace(folder / name)
    _record(folder, new.items())


def _written(folder: Path) -> tuple[dict[str, str], set[Version]]:
    """The digest of each file of ours as it is now, and the versions that wsl is known to have
    written."""
    if (folder / MANIFEST).is_file():
        names = set(_lines(folder / MANIFEST)) - {MANIFEST, DIGESTS}
        rows = (line.partition(" ") for line in _lines(folder / DIGESTS))
        return _digests(folder, names), {(name, key) for key, _, name in rows}
    if report := _digests(folder, report_files(folder)):
        return report, set(report.items())
    return _digests(folder, export_files(folder)), set()


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8", "replace").splitlines() if file.is_file() else []


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    files = {name: folder / name for name in names if _is_inside(folder, name)}
    return {name: digest(file.read_bytes()) for name, file in files.items() if file.is_file()}


def _is_inside(folder: Path, name: str) -> bool:
    """Whether the path is relative, and passes through no `..` and no link."""
    if "\0" in name or Path(name).anchor:
        return False
    return (folder / name).resolve() == folder.resolve() / name


def _is_taken(folder: Path, name: str, ours: Iterable[str]) -> bool:
    if not os.path.lexists(folder / name.partition("/")[0]):
        return False
    file = folder / name
    if not _is_inside(folder, name) or any((folder / p).is_file() for p in Path(name).parents):
        return True
    respelled = (folder / own for own in ours if own.casefold() == name.casefold())
    return file.exists() and not any(map(file.samefile, respelled))


def _in_the_way(path: Path) -> WslError:
    return WslError(
        f"{path} is in the way of a result, and wsl did not write it.\n"
        "Move it and run the command again, or choose another out=..."
    )


def _record(folder: Path, versions: Iterable[Version]) -> None:
    ordered = sorted(versions)
    names = dict.fromkeys([DIGESTS, *(name for name, _ in ordered)])
    write_whole(folder / DIGESTS, "".join(f"{key} {name}\n" for name, key in ordered))
    write_whole(folder / MANIFEST, "".join(f"{name}\n" for name in names))


def _set_aside(folder: Path, files: dict[str, str], pristine: set[Version]) -> None:
    """All of them, since edited labels are of no use without their images."""
    kept = spare_name(folder)
    _record(kept, {(name, key if (name, key) in pristine else "") for name, key in files.items()})
    for name in files:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, kept / name)
    log.warning("The earlier %s may hold your edits, and is kept as %s.", folder, kept.name)


def _delete(folder: Path, names: Iterable[str]) -> None:
    """With the folders that this leaves empty."""
    parents: set[Path] = set()
    for name in names:
        (folder / name).unlink(missing_ok=True)
        parents.update(Path(name).parents[:-1])
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
