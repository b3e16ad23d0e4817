"""PASCAL VOC in the devkit's layout."""

from pathlib import Path
from xml.etree import ElementTree

from wsl.core.errors import WslError
from wsl.core.names import class_name
from wsl.data.source import Entry, Listing, existing


def read_voc(
    path: str | Path | None,
    split: str = "trainval",
    download: bool = False,
) -> Listing:
    """`path` holds `JPEGImages`, or holds the `VOCdevkit/VOC2007` that `download` makes."""
    if download and path is not None and not _split_file(Path(path).expanduser(), split).exists():
        from torchvision.datasets import VOCDetection

        try:
            VOCDetection(Path(path).expanduser(), "2007", split, download=True)
        except (OSError, RuntimeError, ValueError) as error:
            raise WslError(f"VOC2007 {split} could not be downloaded to {path}: {error}") from error
    listing = _split_file(existing(path, "the VOC2007 folder", folder=True), split)
    if not listing.exists():
        raise WslError(
            f"{listing}: no such file. Check data.path and data.split, "
            "or fetch VOC2007 with data.download=true."
        )
    lines = listing.read_text(encoding="utf-8-sig").splitlines()
    stems = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    entries = [_read_annotation(listing.parents[2], stem) for stem in stems]
    if all(stem.isdecimal() for stem in stems) and len(set(map(int, stems))) == len(stems):
        for entry, stem in zip(entries, stems, strict=True):
            entry.id = int(stem)
    return Listing(str(listing), entries, boxed=True)


def _split_file(path: Path, split: str) -> Path:
    roots = (path, path / "VOC2007", path / "VOCdevkit" / "VOC2007")
    root = next((root for root in roots if (root / "ImageSets").is_dir()), path)
    return root / "ImageSets" / "Main" / f"{split}.txt"


def _read_annotation(root: Path, stem: str) -> Entry:
    entry = Entry(f"{stem}.jpg", root / "JPEGImages" / f"{stem}.jpg")
    file = root / "Annotations" / f"{stem}.xml"
    try:
        for item in ElementTree.parse(file).findall("object"):
            x1, y1, x2, y2 = (
                float(item.findtext(f"bndbox/{side}", ""))
                for side in ("xmin", "ymin", "xmax", "ymax")
            )
            difficult = item.findtext("difficult", "").strip() == "1"
            # VOC counts pixels from 1 and includes the last.
            box = (x1 - 1, y1 - 1, x2, y2)
            entry.objects.append((class_name(item.findtext("name", "")), box, difficult))
    except (OSError, ElementTree.ParseError, ValueError) as error:
        raise WslError(f"{file}: cannot be read as a VOC annotation ({error}).") from error
    return entry
