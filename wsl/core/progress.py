"""Progress bars with the time remaining, of the loop and of the whole run."""

import sys
from collections.abc import Iterable
from typing import Any

from torch import distributed
from tqdm import tqdm

from wsl.core import timeline

# A loop's first items wait for weights and workers, so its speed counts only after either of these.
STEADY_SHARE, STEADY_SECONDS = 0.1, 20


class _Bar(tqdm):
    """Within a stage, its title follows the run's progress."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._timeline = timeline.current.get()  # tqdm may redraw from a thread of its own
        super().__init__(*args, **options)

    @property
    def format_dict(self) -> Any:
        values = super().format_dict
        if self._timeline is not None and "prefix" in values:
            done, total, elapsed = values["n"], values["total"], values["elapsed"]
            steady = total and done and (done >= STEADY_SHARE * total or elapsed >= STEADY_SECONDS)
            left = (total - done) * elapsed / done if steady else None
            values["prefix"] = f"[{self._timeline.describe(elapsed, left)}] {values['prefix']}"
        return values


def progress(title: str, items: Iterable[Any] | None = None, total: int | None = None) -> tqdm:
    """A bar on stderr. It stays hidden for a stage under a second, and is sparing in a log file."""
    others = distributed.is_initialized() and distributed.get_rank() > 0
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a notebook redraws a line too
    interval = 0.2 if watched else 15.0
    return _Bar(
        items,
        title,
        total,
        delay=1.0,
        mininterval=interval,
        maxinterval=30,
        smoothing=0.05,
        disable=others,
    )
