"""How `speed.py` runs and times things."""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import peers
import speed_inputs
import torch
from harness import config, source_of, timed

from wsl.engine.devices import choose_dtype
from wsl.jobs.session import make_run
from wsl.mining.regions import region_extraction

ROOT = Path(__file__).parents[1]
DTYPE = choose_dtype("auto", torch.device("cpu"))
HEADER = (
    "| Feature | Through | Input | wsl, s | Peer or floor | s | Theirs ÷ ours |\n"
    + "|---" * 7
    + "|"
)
Seconds = Callable[[], float]


def python(*arguments: object, fails: bool = False) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if bool(done.returncode) != fails:
        sys.exit(f"{arguments}\n{done.stderr}")
    return done.stdout


def clock(work: Callable[..., Any], *arguments: Any, calls: int = 1, scale: float = 1) -> Seconds:
    """The median of `calls` in a row. `scale` is for a slow peer that gets part of the input."""
    return lambda: scale * float(np.median([timed(work, *arguments)[1] for _ in range(calls)]))


def printed(*arguments: object) -> Seconds:
    """The time that a Python process measures for itself."""
    return lambda: float(python(*arguments))


def seconds(metrics: Mapping[str, float], stages: str) -> float:
    return sum(metrics.get(f"seconds/{stage}", 0) for stage in stages.split())


def row(title: str, ours: Seconds, others: Mapping[str, Seconds], repeats: int = 2) -> None:
    """Each takes its turn, and its best time counts."""
    rounds = [[work() for work in (ours, *others.values())] for _ in range(repeats)]
    own, *theirs = np.min(rounds, axis=0)
    for name, time in zip(others, theirs, strict=True):
        print(f"| {title} | {own:.3g} | {name} | {time:.3g} | {time / own:.2f} |", flush=True)


@dataclass
class Bench:
    """Finished runs are kept in `out`, and everything else in `scratch`."""

    voc: Path
    out: Path
    scratch: Path
    captions: Path
    videos: Path

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def command(self, line: str, data: Path, out: Path | None = None, cold: bool = False) -> Any:
        """Its metrics, with the whole process as the stage `wall`. `cold` is an empty cache."""
        (script, *settings), out = shlex.split(line), out or self.fresh()
        with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
            settings += [f"data.path='{data}'", f"out='{out}'", *[f"cache='{cache}'"] * cold]
            _, wall = timed(python, ROOT / script, *settings, "device=cpu")
        return json.loads((out / "metrics.json").read_bytes()) | {"seconds/wall": wall}

    def stages(self, names: str, line: str, data: Path, **options: Any) -> Seconds:
        return lambda: seconds(self.command(line, data, **options), names)

    def extraction(
        self, stage: str, folder: Path, *settings: str, most: int | None = None
    ) -> float:
        """In this process, from files to an empty store, with the weights loaded already."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
            common = ["experiment=negative_mining", "data=folder", "device=cpu", f"cache='{cache}'"]
            given = config("train", self.fresh(), folder, *common, *settings)
            run, photos = make_run(given), source_of(given).collection.photos
            extraction = region_extraction(run, photos[:most], given.experiment)
            extractor = extraction.extractors[stage]
            extractor.prepare()
            extractor.prepare = lambda: None  # type: ignore[method-assign]
            extraction[stage]
        return seconds(run.metrics, stage)

    def bare_backbone(self, folder: Path) -> Seconds:
        shapes = [peers.shape(file) for file in speed_inputs.files(folder)]
        return clock(peers.bare_backbone, self._backbone, shapes)

    @cached_property
    def _backbone(self) -> Any:
        model = peers.backbone(DTYPE)
        peers.bare_backbone(model, [(448, 336)] * 2)
        return model

    @cached_property
    def photos(self) -> dict[str, Path]:
        return {
            "8 photos": speed_inputs.photos(self.voc, self.fresh(), 8),
            "128 photos": speed_inputs.photos(self.voc, self.fresh(), 128),
            "32 of 12 MP": speed_inputs.mosaics(self.voc, self.fresh(), 32),
        }

    @cached_property
    def runs(self) -> dict[str, tuple[Path, Path]]:
        """A small and a large data set, each with its finished run."""
        small = speed_inputs.voc_subset(self.voc, self.out / "voc100", "trainval", 100)
        runs = {
            "100 photos": (small, self.out / "small"),
            "VOC trainval": (self.voc, self.out / "voc"),
        }
        for data, out in runs.values():
            self.command("train.py data=voc objects.photos=0 report=false", data, out)
        return runs

    @property
    def model(self) -> Path:
        return self.runs["VOC trainval"][1]
