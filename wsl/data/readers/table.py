"""A table of images with their tags or captions."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsl.core.collection import UNKNOWN
from wsl.core.errors import WslError, check_choice
from wsl.data.readers.class_names import names_of_ids
from wsl.data.readers.columns import (
    CAPTION,
    IMAGE,
    TAGS,
    Ambiguous,
    Columns,
    Table,
    file_names,
    heading_key,
    heading_stem,
    open_table,
)
from wsl.data.readers.flags import is_binary
from wsl.data.readers.locate import Located, locate, start_folders, unlisted_photos
from wsl.data.readers.run_labels import is_run_labels, run_statements, unescaped
from wsl.data.readers.sheets import is_prose
from wsl.data.readers.statements import Statements, read_statements
from wsl.data.readers.tags import nested
from wsl.data.readers.walk import is_file, is_image, path_key
from wsl.data.source import Entry, Listing, existing

log = logging.getLogger(__name__)

HEADINGS = {
    "image": IMAGE,
    "tags": TAGS,
    "caption": CAPTION,
    "folder": ("relativepath", "folder", "subfolder", "directory", "dir", "filepath", "path"),
    "present": ("confidence", "present", "presence", "ispresent", "encodedpixels", "rle"),
    "count": ("count", "individualcount", "numberofanimals", "quantity"),
    "unknown": ("unknown",),
}
PROSE = ("comment", "sentence", "raw")  # captions, in a table that has nothing else
JOINED = ("imageidclassid", "imagelabel")  # Kaggle's a.jpg_3


def read_table(
    path: str | Path | None,
    columns: Columns = None,
    root: str | Path | None = None,
    separator: str | None = None,
    blank: str | None = None,
    unlisted: str | None = None,
    names: str | Path | None = None,
) -> Listing:
    """Images are relative to the table or to `root`, or absolute. One may take several rows.

    `blank` is what a cell or row that is not there means: "absent" or "unknown". With `unlisted`
    as "negative", the photos beside the listed ones have none of the classes. `names` is a file
    of names for the classes' ids.
    """
    file = existing(path, "a table with the columns image and tags or caption", folder=False)
    table = open_table(file, str(file), HEADINGS, columns)
    return _listing(
        table, file.parent, start_folders(file, root), separator, blank, unlisted, names
    )


def read_records(
    records: Any,
    root: str | Path | None = None,
    columns: Columns = None,
    separator: str | None = None,
    blank: str | None = None,
    unlisted: str | None = None,
    names: str | Path | None = None,
) -> Listing:
    """As `read_table`, from a pandas DataFrame or (image, tags) pairs. `root` defaults to `.`."""
    table = open_table(records, "the records", HEADINGS, columns)
    folders = start_folders(Path("records"), root)
    return _listing(table, folders[0], folders, separator, blank, unlisted, names)


def _listing(
    table: Table,
    home: Path,
    folders: list[Path],
    separator: str | None,
    blank: str | None,
    unlisted: str | None,
    names: str | Path | None,
) -> Listing:
    check_choice("data.blank", "absent" if blank is None else blank, ("absent", "unknown"))
    check_choice(
        "data.unlisted", "ignore" if unlisted is None else unlisted, ("ignore", "negative")
    )
    table = _unjoined(table)
    sheet, own = table.sheet, is_run_labels(table) and not (separator or blank)
    photos, parts = _photos(table, folders, own)
    captions = [] if is_run_labels(table) else _caption_columns(table)
    used = {*captions, *(column for columns in parts.values() for column in columns)}
    free = [column for column in range(len(sheet.header)) if column not in used]
    try:
        listed = [name for name, _ in photos]
        said = (
            run_statements(sheet) if own else read_statements(table, listed, free, separator, blank)
        )
    except Ambiguous as doubt:
        if not captions:
            raise
        log.warning("Only the captions are read. %s", doubt)
        said = Statements([{} for _ in photos])
    if not (said.parts or captions) and len(sheet.header) > 1 and sheet.rows:
        captions = _prose_columns(table, free)
    table.say_columns(parts | said.parts | {"captions": captions}, said.separator)
    titles = names_of_ids({name for row in said.rows for name in row}, names, home)
    entries = _entries(table, photos, said, captions, titles)
    entries += _unlisted(entries, folders[0], unlisted)
    return Listing(
        sheet.origin, entries, literal={t for e in entries for t in e.tags} if own else ()
    )


def _entries(
    table: Table,
    photos: list[Located],
    said: Statements,
    captions: list[int],
    titles: dict[str, str],
) -> list[Entry]:
    entries: dict[str, Entry] = {}
    header = table.sheet.header
    # Label Studio lists the tasks that nobody has done.
    done = header.index("annotation_id") if {"annotation_id", "annotator"} <= set(header) else None
    for row, ((name, path), (_, cells)) in enumerate(zip(photos, table.sheet.rows, strict=True)):
        entry = entries.setdefault(path_key(path), Entry(name, path))
        if row in said.partial or (done is not None and not cells[done] and not said.rows[row]):
            entry.labelled = False
        for tag, value in said.rows[row].items():
            tag = titles.get(tag, tag)
            {0: entry.absent, UNKNOWN: entry.unknown}.get(value, entry.tags).add(tag)
            if value > entry.counts.get(tag, 1):
                entry.counts[tag] = value
        for column in captions:
            entry.captions += _captions(cells[column])
    return list(entries.values())


def _photos(
    table: Table, folders: list[Path], own: bool
) -> tuple[list[Located], dict[str, list[int]]]:
    """Each row's photo, and the columns that say where it is."""
    sheet, image, folder = table.sheet, _image_column(table), table.column("folder")
    names = [unescaped(name) if own else name for name in file_names(sheet, image)]
    advice = "data.root=..., or name a column of folders with data.columns.folder=..."
    cells = [] if folder is None or folder == image else sheet.cells(folder)
    is_class = "folder" not in table.named and is_binary(cells)  # as "path" may be
    if folder is not None and any(cells) and not is_class:
        paths = list(map(_joined, cells, names, strict=False))
        located = locate(sheet.origin, paths, folders, advice)
        needed = "folder" in table.named or len(located) > len(set(names))
        if needed or any(is_file(path) for _, path in located.values()):
            return [located[path] for path in paths], {"image": [image], "folder": [folder]}
    located = locate(sheet.origin, names, folders, advice)
    return [located[name] for name in names], {"image": [image]}


def _image_column(table: Table) -> int:
    """An `id` names the photo only where no column has file names. Else it numbers the rows."""
    sheet, column = table.sheet, table.column("image") or 0
    if sheet.header[column] == "id" and "image" not in table.named and sheet.rows:
        cells = [str(cell).strip() for cell in sheet.rows[0][1]]
        files = [n for n, cell in enumerate(cells) if is_image(cell) and "://" not in cell]
        return column if column in files or not files else files[0]
    return column


def _joined(cell: object, name: str) -> str:
    """The folder's cell may already end in the name, and the name may already begin with it."""
    folder = str(cell).strip().replace("\\", "/").rstrip("/")
    if not folder or Path(name).is_absolute() or f"/{folder}/" in f"/{name}":
        return name
    last = folder.rpartition("/")[2]
    return (
        folder
        if f"/{folder}".endswith(f"/{name}") or last.startswith(f"{name}.")
        else f"{folder}/{name}"
    )


def _unjoined(table: Table) -> Table:
    """Part a column of `a.jpg_3` into the photo and its class."""
    sheet, column = table.sheet, table.column("image") or 0
    if heading_key(sheet.header[column]) not in JOINED or "tags" in table.named:
        return table
    rows = []
    for line, cells in sheet.rows:
        if not (match := re.fullmatch(r"(.+\.[a-zA-Z]{3,4})_(.+)", str(cells[column]).strip())):
            return table
        rows.append((line, [*cells[:column], match[1], *cells[column + 1 :], match[2]]))
    return replace(table, sheet=replace(sheet, header=[*sheet.header, "tags"], rows=rows))


def _caption_columns(table: Table) -> list[int]:
    if "caption" in table.named:
        return table.named["caption"]
    header, column = table.sheet.header, table.column("caption")
    numbered = (n for n, heading in enumerate(header) if heading_stem(heading) == "caption")
    column = next(numbered, None) if column is None else column
    # A class may be called "text".
    if column is None or is_binary(table.sheet.cells(column)):
        return []
    return [n for n in table.family(column) if n not in table.named.get("tags", ())]


def _prose_columns(table: Table, free: list[int]) -> list[int]:
    sheet = table.sheet
    prose = [column for column in free if is_prose(sheet.cells(column))]
    if captions := [column for column in prose if heading_stem(sheet.header[column]) in PROSE]:
        return captions
    raise WslError(
        f"{sheet.origin}: found no tags, no captions and no columns of 0 and 1 among "
        f"{', '.join(sheet.header)}.\nName the column with "
        + ("data.columns.caption=... or " if prose else "")
        + "data.columns.tags=..."
    )


def _captions(cell: Any) -> list[str]:
    texts = nested(cell) if str(cell).lstrip().startswith(('["', "['")) else cell
    return [str(text).strip() for text in (texts if isinstance(texts, list) else [texts])] or [""]


def _unlisted(entries: list[Entry], root: Path, unlisted: str | None) -> list[Entry]:
    paths = unlisted_photos(entry.path for entry in entries)
    if paths and unlisted is None:
        log.warning(
            "%d photos lie beside the listed ones but are not in the table, such as %s. They are "
            "left out. If they show none of the classes, use data.unlisted=negative.",
            len(paths),
            paths[0],
        )
    if unlisted != "negative":
        return []
    log.info("%d photos that are not in the table are taken as negatives.", len(paths))
    return [
        Entry((p.relative_to(root) if p.is_relative_to(root) else p).as_posix(), p) for p in paths
    ]
