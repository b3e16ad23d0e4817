"""From the names in a label file to the photos on this machine."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from wsl.core.errors import WslError
from wsl.data.readers.layout import without_masks
from wsl.data.readers.walk import OwnFiles, images_in, is_file, is_image, path_key, walk
from wsl.data.source import existing

log = logging.getLogger(__name__)

PROBES = 50  # names that are tried in each folder that they may start from
_ELSEWHERE = re.compile(r"/|[a-z]:/|[a-z][a-z0-9]+://", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")  # Label Studio puts it before a file's own name
Located = tuple[str, Path]  # the name that outputs use, and the file


def start_folders(file: Path, root: str | Path | None) -> list[Path]:
    """`root`, or the label file's own folder and, as in Flickr8k, a folder `images` in it."""
    if root is not None:
        what = "the folder that the file names start from"
        return [existing(root, what, folder=True, key="data.root")]
    inner = [path for path in file.parent.glob("[Ii][Mm][Aa][Gg][Ee][Ss]") if path.is_dir()]
    return [file.parent, *inner]


def best_folder(folders: Sequence[Path], names: Sequence[str]) -> Path:
    some = names[:: 1 + len(names) // PROBES]
    return max(folders, key=lambda folder: sum(is_file(folder / name) for name in some))


def locate(
    origin: str, names: Iterable[str], folders: Sequence[Path], advice: str = "data.root=..."
) -> dict[str, Located]:
    """Each name's file, starting from the one of `folders` that has most of them.

    A name that is no file there is looked for below the first of `folders`. It may lack its
    extension or its folders, or begin with those of another machine, if only one photo fits. A
    name that fits none keeps its path, and is later reported as missing.
    """
    distinct = list(dict.fromkeys(names))
    folder = best_folder(folders, distinct)
    located = {name: (name, folder / name) for name in distinct}
    lost = [name for name in distinct if not is_file(located[name][1])]
    if not lost:
        return located
    search, claims = _Search(folders[0], folder), defaultdict(list)
    for name in lost:
        fits = search.fits(name)
        if len(fits) > 1:
            raise WslError(
                f'{origin}: "{name}" may be {fits[0].path} or {fits[1].path}.\n'
                f"Write it in full, or say where the photos are with {advice}"
            )
        if fits:
            claims[path_key(fits[0].path)].append(fits[0])
    taken = {path_key(located[name][1]) for name in located.keys() - set(lost)}
    found = []
    for key, rivals in claims.items():
        best = max(fit.shared for fit in rivals)
        rivals = [f for f in rivals if f.shared == best and not (f.extra and key in taken)]
        if len({fit.extra for fit in rivals}) > 1:
            raise WslError(
                f'{origin}: "{rivals[0].name}" and "{rivals[-1].name}" both fit only '
                f"{rivals[0].path}.\nSay where the photos are with {advice}"
            )
        found += rivals
    for fit in found:
        inside = fit.path.is_relative_to(folder)
        located[fit.name] = (
            (fit.path.relative_to(folder) if inside else fit.path).as_posix(),
            fit.path,
        )
    if found:
        first = found[0]
        log.info('Found %d photos by their names: "%s" is %s.', len(found), first.name, first.path)
    return located


def unlisted_photos(listed: Iterable[Path]) -> list[Path]:
    """The photos that lie in the same folders as the listed ones."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for parent, name in map(os.path.split, listed):
        spellings[parent].add(_folded(name))
    folders: dict[Path, tuple[Path, set[str]]] = {}
    for parent, names in spellings.items():
        folders.setdefault(Path(parent).resolve(), (Path(parent), set()))[1].update(names)
    return [
        folder / name
        for real, (folder, names) in folders.items()
        for name in OwnFiles(real.parent).others(Path(real.name), images_in(folder))
        if _folded(name) not in names
    ]


@dataclass(frozen=True)
class _Fit:
    """`shared` counts the last folders that the name and the path have in common, and `extra` is
    what else the name has before its file's name."""

    name: str
    path: Path
    shared: int
    extra: tuple[str, ...]


Index = dict[tuple[str, ...], list[Path]]


class _Search:
    """Folders are listed once, and only when a name needs them."""

    def __init__(self, root: Path, start: Path) -> None:
        self.root, self.start = root, start
        self.listed: dict[str, Index | None] = {}
        self.by_ending: Index | None = None
        self.by_route: Index = defaultdict(list)

    def fits(self, name: str) -> list[_Fit]:
        folder, _, file = name.rpartition("/")
        index = self._listing(folder)
        near = (index or {}).get((_folded(file),), [])
        # A photo that is gone from its own folder is not its namesake in another.
        if near or (folder and index is not None):
            return [_Fit(name, path, name.count("/"), ()) for path in near]
        parts = tuple(p for p in _folded(_served_path(name)).split("/") if p not in ("", ".", ".."))
        foreign = bool(_ELSEWHERE.match(name))
        fits = self._below(name, parts, foreign)
        if not fits and "upload" in parts and (prefix := _UPLOAD_PREFIX.match(parts[-1])):
            fits = self._below(name, (prefix[0], parts[-1][prefix.end() :]), foreign=True)
        return fits

    def _below(self, name: str, parts: tuple[str, ...], foreign: bool) -> list[_Fit]:
        """The whole name ends a photo's path, or the photo's whole path ends the name. Of a path
        from another machine, any ending will do."""
        by_ending = self._tree()
        for cut in range(len(parts)):
            index = by_ending if foreign or not cut else self.by_route
            if paths := index.get(parts[cut:]):
                return [_Fit(name, p, len(parts) - cut - 1, parts[:cut]) for p in paths[:2]]
        return []

    def _listing(self, folder: str) -> Index | None:
        if folder not in self.listed:
            place, index = self.start / folder, defaultdict(list)
            if present := os.path.isdir(place):  # noqa: PTH112, as in is_file
                for file in images_in(place):
                    for key in _spellings((file,)):
                        index[key].append(place / file)
            self.listed[folder] = index if present else None
        return self.listed[folder]

    def _tree(self) -> Index:
        if self.by_ending is None:
            self.by_ending = defaultdict(list)
            for name in without_masks([name for name in walk(self.root) if is_image(name.name)]):
                path = self.root / name
                for key in _spellings(name.parts):
                    self.by_route[key].append(path)
                    if key[0] == "images":
                        self.by_route[key[1:]].append(path)
                    for cut in range(len(key)):
                        self.by_ending[key[cut:]].append(path)
        return self.by_ending


def _spellings(parts: Sequence[str]) -> list[tuple[str, ...]]:
    """With and without the extension."""
    *folders, file = map(_folded, parts)
    return [(*folders, file), (*folders, file.rpartition(".")[0])]


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _served_path(name: str) -> str:
    """The path in a URL, or in one of Label Studio's `/data/...` addresses."""
    if "/local-files/?d=" in name:
        return unquote(name.partition("?d=")[2])
    if "://" in name:
        return unquote(urlsplit(name.replace("[", "%5B").replace("]", "%5D")).path)
    return unquote(name) if name.startswith("/data/upload/") else name
