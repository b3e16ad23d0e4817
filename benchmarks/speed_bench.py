"""How `speed.py` runs and times things."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import peers
import speed_inputs
import torch

from wsl.engine.devices import CPU, choose_dtype

ROOT = Path(__file__).parents[1]
DTYPE = choose_dtype("auto", CPU)
HEADER = "| Job | Through | wsl, s | Peer or floor | s | Theirs ÷ ours |\n" + "|---" * 6 + "|"
Seconds = Callable[[], float]


def cpu_time() -> float:
    """Of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def python(*arguments: object, fails: bool = False) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if bool(done.returncode) != fails:
        sys.exit(f"{arguments}\n{done.stderr}")
    return done.stdout


@dataclass
class Bench:
    """What is slow to make is kept in `out`, and everything else in `scratch`.

    With `wall`, times are the clock's. With `headline`, only the main rows are timed.
    """

    voc: Path
    out: Path
    scratch: Path
    wall: bool
    headline: bool
    captions: Path
    videos: Path

    def clock(
        self, work: Callable[..., Any], *arguments: Any, calls: int = 1, scale: float = 1
    ) -> Seconds:
        """The median of `calls` in a row. `scale` is for a peer that gets part of the input."""
        now = time.perf_counter if self.wall else cpu_time

        def once() -> float:
            start = now()
            work(*arguments)
            return now() - start

        return lambda: scale * float(np.median([once() for _ in range(calls)]))

    def row(
        self, title: str, ours: Seconds, others: Mapping[str, Seconds], repeats: int = 2
    ) -> None:
        """Each takes its turn, and its best time counts."""
        rounds = [[work() for work in (ours, *others.values())] for _ in range(repeats)]
        own, *theirs = np.min(rounds, axis=0)
        for name, seconds in zip(others, theirs, strict=True):
            print(f"| {title} | {own:.3g} | {name} | {seconds:.3g} | {seconds / own:.2f} |")
        sys.stdout.flush()

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def command(self, line: str, *settings: str, cold: bool = False) -> Seconds:
        """The whole process, into a new folder. `cold` gives it an empty cache."""
        script, *words = line.split()

        def run() -> None:
            places = [f"out={self.fresh()}", f"cache={self.fresh() if cold else self.cache}"]
            python(ROOT / script, *words, "device=cpu", *places, *settings)

        return self.clock(run)

    def script(self, peer: Callable[..., Any], *arguments: object) -> Seconds:
        return self.clock(python, peers.__file__, peer.__name__, *arguments)

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder of `out`, which `make` fills if no earlier run has."""
        folder = self.out / name
        if not (done := folder.with_suffix(".done")).exists():
            folder.mkdir(parents=True, exist_ok=True)
            make(folder)
            done.touch()
        return folder

    def photos(self, count: int) -> Path:
        return self.kept(f"photos{count}", lambda to: speed_inputs.photos(self.voc, to, count))

    def detector(self, tiled: bool = False) -> Path:
        name = "tiled" if tiled else "whole"
        return self.kept(name, lambda folder: speed_inputs.untrained_detector(folder, tiled))

    @cached_property
    def backbone(self) -> Any:
        model = peers.backbone(torch.float32)
        peers.timm_loop(model, speed_inputs.files(self.photos(8))[:1])
        return model
