"""A folder of images without labels."""

from pathlib import Path

from wsl.data.source import Entry, Listing, existing

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}


def read_folder(path: str | Path | None) -> Listing:
    """Every image below `path`, apart from hidden files and folders."""
    root = existing(path, "a folder of images", folder=True)
    names = sorted(file.relative_to(root) for file in root.rglob("*"))
    entries = [
        Entry(name.as_posix(), root / name)
        for name in names
        if name.suffix.lower() in SUFFIXES and not any(part[0] == "." for part in name.parts)
    ]
    return Listing(str(root), entries)
