"""What `wsl.train`, `wsl.evaluate` and `wsl.predict` return."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsl.core.errors import WslError
from wsl.detectors.saved import FILE

if TYPE_CHECKING:
    from wsl.detectors.model import Model


class Trained:
    """A finished run. It stands for its folder wherever a path is taken, as in `init=run`.

    `metrics` and `annotations` are what `metrics.json` and `annotations.json` hold. A dry run, and
    one on ready-made features, has no annotations.
    """

    def __init__(self, folder: Path, metrics: dict[str, float], dry: bool = False) -> None:
        self.folder, self.metrics = folder.absolute(), metrics
        file = self.folder / "annotations.json"
        self.annotations: dict[str, Any] | None = None
        if file.is_file() and not dry:
            self.annotations = json.loads(file.read_bytes())
        self._saved = None if dry else self._model_stamp()

    @cached_property
    def model(self) -> Model | None:
        """The detector, loaded on first use, or None if the experiment trains none."""
        from wsl.loading import load

        if self._saved is None:
            return None
        if self._saved != self._model_stamp():
            raise WslError(f"{self.folder / FILE} was replaced after this run. Use wsl.load.")
        return load(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Trained({str(self.folder)!r}, {_means(self.metrics)})"

    def _model_stamp(self) -> tuple[int, int] | None:
        file = self.folder / FILE
        return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


class Detected(Mapping[str, float]):
    """`metrics` and `detections` are what the JSON files of those names hold.

    It is also a mapping of its metrics, as in `scores["map"]`.
    """

    def __init__(self, folder: Path, metrics: dict[str, float]) -> None:
        self.folder, self.metrics = folder.absolute(), metrics
        self.detections: dict[str, Any] = json.loads((folder / "detections.json").read_bytes())

    def __getitem__(self, key: str) -> float:
        return self.metrics[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __repr__(self) -> str:
        return f"Detected({str(self.folder)!r}, {_means(self.metrics)})"


def _means(metrics: Mapping[str, float]) -> dict[str, float]:
    return {key: round(value, 3) for key, value in metrics.items() if "/" not in key}
