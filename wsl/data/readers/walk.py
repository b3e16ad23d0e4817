"""The user's files below a folder, without hidden ones and without those that wsl wrote."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wsl.data.images import IMAGE_SUFFIXES

LITTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
MANIFEST = ".wsl-files"
TRAINING_FOLDERS = ("checkpoints", "logs")
RUN_HEADER = b"# wsl run"
_EXPORT = re.compile(r"(coco|yolo|voc|drawn)(\.before-\d+)?")
_REPORT = re.compile(r"report(\.before-\d+)?")


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def is_file(path: Path) -> bool:
    """False too for what cannot be a path, such as a cell of 300 characters."""
    return os.path.isfile(path)  # noqa: PTH113


def path_key(path: Path) -> str:
    """One spelling for `a.jpg` and `./b/../a.jpg`, without asking the disk."""
    return os.path.abspath(path)  # noqa: PTH100  Path's own are several times slower


def walk(root: Path) -> list[Path]:
    """Relative to `root`, and sorted. Links to folders are followed, once each."""
    names, seen, own = [], set(), OwnFiles(root)
    for folder, inner, files in os.walk(root, followlinks=True):
        place = Path(folder)
        if (real := place.resolve()) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in LITTER)
        start = place.relative_to(root)
        names += [start / name for name in own.others(start, files)]
    return sorted(names, key=lambda name: name.parts)


def images_in(folder: Path) -> list[str]:
    """The names of the images in `folder` itself."""
    _, _, files = next(os.walk(folder), ("", [], []))
    return sorted(name for name in files if name[0] != "." and is_image(name))


class OwnFiles:
    """What runs have written below `root`.

    A `root` that is itself an export was named on purpose, so its files count as the user's.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifests: dict[Path, set[str] | None] = {}
        self.runs: dict[Path, bool] = {}

    def others(self, folder: Path, files: list[str]) -> list[str]:
        """Those `files` of `folder`, which is relative to the root, that are the user's."""
        files = [name for name in files if name[0] != "."]
        runs = [f.parent for f in (folder, *folder.parents) if f.name in TRAINING_FOLDERS]
        if any(map(self._is_run, (folder, *runs))):
            files = [name for name in files if is_image(name) or name.lower().endswith(".txt")]
        for above in self._folders(folder):
            if (written := self._manifest(above)) is not None:
                inside = folder.relative_to(above)
                files = [name for name in files if (inside / name).as_posix() not in written]
            elif self._is_unmarked_output(above):
                return []
        return files

    def _folders(self, folder: Path) -> Iterator[Path]:
        return (f for f in (folder, *folder.parents) if f.parts or self._is_run(f))

    def _manifest(self, folder: Path) -> set[str] | None:
        if folder not in self.manifests:
            file = self.root / folder / MANIFEST
            lines = file.read_text("utf-8", "replace").splitlines() if is_file(file) else None
            self.manifests[folder] = None if lines is None else set(lines)
        return self.manifests[folder]

    def _is_run(self, folder: Path) -> bool:
        if folder not in self.runs:
            file = self.root / folder / "config.yaml"
            self.runs[folder] = is_file(file) and (
                file.with_name("run.log").exists() or file.read_bytes().startswith(RUN_HEADER)
            )
        return self.runs[folder]

    def _is_unmarked_output(self, folder: Path) -> bool:
        """The runs of 0.2.0 have no manifests."""
        above = folder.parent
        if _REPORT.fullmatch(folder.name):
            return self._is_run(above) and (self.root / folder / "index.html").is_file()
        if above.name == "export" and _EXPORT.fullmatch(folder.name):
            return self._is_run(above.parent)
        if folder.name == "clips" and self._is_run(above):
            return all(file.suffix == ".gif" for file in (self.root / folder).iterdir())
        return False
