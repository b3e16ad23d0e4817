"""Tables: as CSV that spreadsheets open safely, and as text."""

import csv
import io
from collections.abc import Iterable, Sequence


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in [header, *rows])
    return text.getvalue()


def csv_bytes(text: str) -> bytes:
    """UTF-8. Excel needs a byte order mark to see that, and plain readers take the mark for part
    of the first heading. So only a table that needs it has it."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def size_text(size: float) -> str:
    """Bytes, in the decimal units in which disks are sold."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.1f} kB"


def aligned(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        name.ljust(first) + "".join(v.rjust(w + 2) for v, w in zip(values, others, strict=True))
        for name, *values in cells
    )
