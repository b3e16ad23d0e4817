"""What a command may write in its folder, and what it may replace there."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from wsl.core.errors import WslError
from wsl.core.files import write_whole
from wsl.detectors.saved import FILE, TEACHER
from wsl.jobs.ledger import Ledger, digest_of
from wsl.jobs.settings import JobSettings, fingerprint_of
from wsl.outputs.folders import MANIFEST, written_files

HEADER = "# wsl run, format 1\n"
CONFIG, LABELS, METRICS = "config.yaml", "labels.csv", "metrics.json"
DRY_LABELS = "labels.dry-run.csv"
MODELS = (FILE, TEACHER)
PRECIOUS = ("annotations.json", "detections.json", *MODELS)
TRAINED = ("annotations.json", *MODELS, METRICS, "concepts.json", "clusters.txt", "instances.csv")
SCORED = ("detections.json", METRICS, "matches.json")
PREDICTED = ("detections.json", METRICS)
RESULTS = tuple(dict.fromkeys(TRAINED + SCORED))


class RunFolder:
    """Only the command that made a folder's results may replace them without `overwrite`.

    No command replaces a file that wsl did not write, or one that it reads. `results` are the
    names that this command may write. `inputs` may grow until it starts.
    """

    def __init__(self, settings: JobSettings, results: Sequence[str], inputs: list[Path]) -> None:
        self.path, self.settings = Path(settings.out), settings
        self.results, self.inputs = results, inputs
        self.ledger = Ledger(self.path)
        self._written: dict[str, str] = {}  # the ledger
        self._held: list[str] = []  # the results of an earlier run
        self._same = False  # whether that had these settings
        self._committed: set[str] = set()  # by this command

    def check(self, photos: Iterable[Path] = ()) -> None:
        """Refuse before any work is done."""
        self._look()
        elsewhere = "Choose another out=..."
        for name in (*self.results, *self._held):
            if self._is_input(name):
                raise WslError(
                    f"{self.path / name} is an input, and would be replaced. {elsewhere}"
                )
        for name in self.results:
            if name not in self._written and (self.path / name).exists():
                raise WslError(
                    f"{self.path} already holds {name}, which wsl did not write, and so never "
                    f"replaces.\n{elsewhere}, or move that file."
                )
        taken = self._held or ([CONFIG] if self._config != CONFIG else [])
        if taken and not self._same and not self.settings.overwrite:
            raise WslError(
                f"{self.path} already holds {taken[0]}, which this command did not write.\n"
                f"{elsewhere}, or add overwrite=true, which replaces only what wsl wrote."
            )
        self._check_derived([*self.inputs, *photos])

    def begin(self, labels: bytes) -> None:
        """The settings and labels appear at once, unless they would stand beside old results."""
        config = yaml.safe_dump(self.settings.config(), sort_keys=False, allow_unicode=True)
        write_whole(self.ledger.pending / self._config, HEADER + config)
        write_whole(self.ledger.pending / self._free(LABELS, self._is_replaceable), labels)
        if not self._held:
            self.commit()

    def commit(self) -> None:
        """Exchange the earlier results for those that have been written since."""
        new, written = self.ledger.waiting(), self._written
        boxes_changed = any(new[name] != written.get(name) for name in new.keys() & PRECIOUS)
        outdated = boxes_changed or (bool(self._held) and not self._same)
        staying = self._committed | (set() if outdated else set(self._held))
        # Without a manifest, a folder is known to be ours only by standing beside our results.
        derived = [
            path for path in self.ledger.derived() if self._held or (path / MANIFEST).exists()
        ]
        # A table of labels that was edited or is being read has become the user's.
        gone = [name for name in written if name not in staying | new.keys()]
        tables = [name for name in gone if name.endswith(".csv") and name not in RESULTS]
        users = [name for name in tables if not self._is_replaceable(name)]
        leaving = {name: self._expendable(name, new) for name in (*gone, *new) if name not in users}
        files = {name: key for name, key in written.items() if name not in gone} | new
        self.ledger.exchange(files, leaving, derived if outdated else [])
        self._written, self._same = files, True
        self._held = [name for name in self._held if name in files and name not in new]
        self._committed |= new.keys()

    def write_labels_alone(self, labels: bytes) -> Path:
        """For a dry run. A run that is already there keeps its own table."""
        self._look()
        name = self._free(LABELS, self._is_replaceable)
        file = self.path / name
        if self._stored is not None and not (file.is_file() and file.read_bytes() == labels):
            name = self._free(DRY_LABELS, self._is_replaceable)
        write_whole(self.ledger.pending / name, labels)
        self.ledger.exchange(self._written | self.ledger.waiting(), {}, stale=[])
        return self.path / name

    def _look(self) -> None:
        self._config = self._free(CONFIG, lambda name: _stored_config(self.path / name) is not None)
        self._stored = _stored_config(self.path / self._config)
        mine = fingerprint_of(self.settings.config())
        self._same = self._stored is not None and fingerprint_of(self._stored) == mine
        written = self.ledger.read()
        if written is None and self._stored is not None:
            # Without a ledger, nothing shows that boxes were not edited, so they are kept.
            names = [name for name in (*RESULTS, self._config) if (self.path / name).is_file()]
            written = {n: "" if n in PRECIOUS else digest_of(self.path / n) or "" for n in names}
        self._written = written or {}
        self._held = [n for n in RESULTS if n in self._written and (self.path / n).exists()]

    def _expendable(self, name: str, new: dict[str, str]) -> list[str]:
        """The contents with which a file may be deleted. The same command may have met changed
        data, so without `overwrite` its earlier boxes and model are kept if they differ. So are
        those that have no successor."""
        replaceable = name in self._committed or (self.settings.overwrite and name in new)
        precious = name in PRECIOUS and not replaceable
        sources = [new] if precious else [new, self._written]
        return [digests[name] for digests in sources if name in digests]

    def _free(self, name: str, usable: Callable[[str], bool]) -> str:
        """`labels.csv`, or else `labels.wsl-1.csv` and so on, if the user has a file so named."""
        stem, suffix = Path(name).stem, Path(name).suffix
        names = (f"{stem}.wsl-{number}{suffix}" if number else name for number in count())
        return next(one for one in names if not os.path.lexists(self.path / one) or usable(one))

    def _is_replaceable(self, name: str) -> bool:
        unedited = digest_of(self.path / name) == self._written.get(name, "")
        return unedited and not self._is_input(name)

    def _is_input(self, name: str) -> bool:
        file = self.path / name
        return file.exists() and any(path.exists() and file.samefile(path) for path in self.inputs)

    def _check_derived(self, inputs: Sequence[Path]) -> None:
        """An export can be trained on, but not by a run that will replace it."""
        if not (folders := self.ledger.derived()):
            return
        parents = {parent: parent.resolve() for parent in {path.parent for path in inputs}}
        read = {parents[path.parent] / path.name for path in inputs}
        for folder in map(Path.resolve, folders):
            inside = any(parent.is_relative_to(folder) for parent in parents.values())
            if inside and (both := read.intersection(written_files(folder))):
                raise WslError(
                    f"{min(both)} is an input, and would be replaced. Choose another out=..."
                )


def _stored_config(file: Path) -> dict[str, Any] | None:
    """None if wsl did not write the file, and empty if it has been damaged since."""
    if not file.is_file() or not (content := file.read_bytes()).startswith(HEADER.strip().encode()):
        return None
    try:
        return dict(yaml.safe_load(content))
    except yaml.YAMLError, TypeError, ValueError:
        return {}
