"""One command from start to end: its run, its folder and its log.

Whatever it changes in the process, such as seeds and the logger's level, it puts back.
"""

import json
import logging
import math
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wsl.core.collection import Collection
from wsl.core.files import partial_files
from wsl.data.cache.usage import using
from wsl.detectors.saved import FILE
from wsl.engine import ranks
from wsl.engine.devices import choose_device, choose_dtype
from wsl.engine.run import CHECKPOINTS, Run
from wsl.engine.seeds import seeded
from wsl.jobs.folder import METRICS, RunFolder
from wsl.jobs.lock import STATE, locked
from wsl.jobs.settings import GB, JobSettings, fingerprint_of
from wsl.outputs.labels import labels_csv

log = logging.getLogger("wsl")


def make_run(settings: JobSettings, seed: int = 0) -> Run:
    device, data = choose_device(settings.device), settings.data.arguments
    return Run(
        Path(settings.out),
        Path(settings.cache),
        seed,
        device,
        choose_dtype(settings.precision, device),
        data.get("classes"),
        data.get("exclude") or (),
        fingerprint_of(settings.config()),
        inputs=_files_read(settings),
    )


def _files_read(settings: JobSettings) -> list[Path]:
    named = settings.inputs()
    runs = [named[key] for key in ("run", "init") if key in named and named[key].is_dir()]
    return [*named.values(), *(run / name for run in runs for name in (FILE, "annotations.json"))]


class Session:
    """Nothing is written until `start`, so a command that is refused leaves nothing behind.

    `results` are the files that it may write; a dry run has none. Only rank 0 uses the folder.
    """

    def __init__(self, settings: JobSettings, results: Sequence[str], seed: int = 0) -> None:
        self.run = make_run(settings, seed)
        self._folder = RunFolder(settings, results, self.run.inputs)
        self.run.pending = self._folder.ledger.pending
        self._early = MemoryHandler(capacity=1)  # keeps all records until it has a target
        self._claimed = False
        self._cache_limit = settings.cache_limit * GB if results else math.inf

    def __enter__(self) -> Session:
        with ExitStack() as self._exits:
            self._exits.enter_context(_messages_to(self._early))
            self._exits.enter_context(_seeded(self.run.seed, self.run.device))
            if not ranks.rank():
                if (self.run.folder / STATE).is_dir():
                    self._claim()
                if self._folder.results:
                    self._folder.check()
            self._exits.enter_context(using(self.run.cache, self._cache_limit))
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)

    def start(self, collection: Collection) -> None:
        """Call it once the input is checked."""
        if ranks.rank():
            return
        self.run.protect(Path(collection.origin))
        photos = [photo.path for photo in collection.photos]
        self._claim()
        self._folder.check(photos)
        self._open_log()
        self._folder.begin(labels_csv(collection, self.run.folder))

    def write_labels_alone(self, collection: Collection) -> Path:
        self.run.protect(Path(collection.origin))
        self._claim()
        self._open_log()
        return self._folder.write_labels_alone(labels_csv(collection, self.run.folder))

    def commit(self) -> None:
        """Put the results in place. What is made from them, exports and the report, follows."""
        if not ranks.rank():
            if (self.run.folder / METRICS).exists():  # it too goes only for a successor
                self._write_metrics()
            self._folder.commit()

    def finish(self) -> None:
        if not ranks.rank():
            self._write_metrics()
            self._folder.commit()
            log.info("Results are in %s", self.run.folder)

    def _write_metrics(self) -> None:
        self.run.write(METRICS, json.dumps(self.run.metrics, indent=1))

    def _claim(self) -> None:
        if not self._claimed:
            self._exits.enter_context(locked(self.run.folder))
            self._claimed = True
            for name in (STATE, CHECKPOINTS):  # only the holder of the lock writes there
                for left in partial_files(self.run.folder / name):
                    left.unlink()
            self._folder.ledger.settle()
            self._exits.callback(self._folder.ledger.settle)

    def _open_log(self) -> None:
        file = logging.FileHandler(
            self.run.folder / "run.log", encoding="utf-8", errors="backslashreplace"
        )
        self._exits.callback(file.close)
        self._exits.callback(self._early.setTarget, None)
        self._early.setTarget(file)
        self._early.flush()


@contextmanager
def _messages_to(handler: logging.Handler) -> Iterator[None]:
    """They are also printed, unless the caller has set up logging, which then decides."""
    level = log.level
    handlers = [handler] if log.hasHandlers() else [handler, logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.ERROR if ranks.rank() else level or min(log.root.level, logging.INFO))
    for one in handlers:
        log.addHandler(one)
    try:
        yield
    finally:
        log.setLevel(level)
        for one in handlers:
            log.removeHandler(one)
            one.close()


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Libraries and users' own parts draw from the global generators."""
    states = random.getstate(), np.random.get_state()
    try:
        with seeded(seed, device):
            random.seed(seed)
            np.random.seed(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
