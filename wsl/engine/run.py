"""What a method is given to work with, beside its settings and its photos."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from wsl.core.files import write_whole
from wsl.core.timeline import Timeline
from wsl.engine import ranks
from wsl.engine.devices import CPU

CHECKPOINTS = "checkpoints"


@dataclass
class Run:
    """`fingerprint` changes with any setting that shapes results.

    `classes` and `exclude` are the user's choice, for a method that finds its own classes.
    Results wait in `pending`, if there is one, until all of them can enter `folder` together.
    """

    folder: Path
    cache: Path
    seed: int = 0
    device: torch.device = CPU
    dtype: torch.dtype = torch.float32
    classes: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    fingerprint: str = ""
    pending: Path | None = None
    inputs: list[Path] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def title(self) -> str:
        return self.folder.resolve().name

    def protect(self, source: Path) -> None:
        """Name a file that this run reads, so that no result takes its place."""
        self.inputs.append(source)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with self.timeline.stage(name):
            yield
        before = self.metrics.get(f"seconds/{name}", 0)
        self.metrics[f"seconds/{name}"] = round(before + time.perf_counter() - start, 3)

    def write(self, name: str, content: bytes | str) -> None:
        """Only rank 0 writes."""
        if not ranks.rank():
            write_whole((self.pending or self.folder) / name, content)
