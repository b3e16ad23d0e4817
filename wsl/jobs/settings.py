"""The settings of training, scoring and predicting. Nothing here needs torch."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from wsl.core.errors import WslError, check_range
from wsl.core.files import fingerprint
from wsl.core.plugins import Part
from wsl.core.settings import MethodSettings, Range, Settings, as_number, chosen_from, plain
from wsl.detectors.saved import THRESHOLD
from wsl.discovery.settings import CaptionsSettings, TagsLargeSettings, TagsSettings
from wsl.mining.settings import MiningSettings, VideoMiningSettings
from wsl.webly.settings import WeblySettings

EXPERIMENTS: dict[str, type[MethodSettings]] = {
    "tags": TagsSettings,
    "tags_large": TagsLargeSettings,
    "captions": CaptionsSettings,
    "webly": WeblySettings,
    "negative_mining": MiningSettings,
    "negative_mining_video": VideoMiningSettings,
}
Objective = Literal["tightness", "corloc", "map", "map_all_points", "found"]
DATED_FOLDER = "runs/%Y-%m-%d_%H-%M-%S_%f"
INPUT_PATHS = (
    "run", "results", "init", "corrected", "synonyms", "data.path", "data.root", "data.truth",
    "backbone.weights", "features.backbone.weights", "proposals.path", "points.path",
    "concepts.folder", "data.names",
)  # fmt: skip
# These say where and how work is done, not what it gives.
INCIDENTAL = (
    "out", "overwrite", "cache", "device", "devices", "nodes", "report", "export", "objective",
    "dry_run", "masks", "cache_limit",
)  # fmt: skip
GB, MAX_CACHE_LIMIT = 10**9, 10**6
CACHE_LIMIT = 50  # GB: enough to train and score `tags_large` on VOC, the manual's largest job


def fingerprint_of(config: Mapping[str, Any]) -> str:
    """Of the settings that shape results."""
    # In training, which alone has a method, the threshold only chooses what is exported.
    left_out = (*INCIDENTAL, "threshold") if "method" in config else INCIDENTAL
    return fingerprint(repr(_sorted({k: v for k, v in config.items() if k not in left_out})))


def _sorted(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted((str(key), _sorted(item)) for key, item in value.items())
    return value


def _default_cache() -> str:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("WSL_CACHE") or f"{shared}/wsl"


def _default_cache_limit() -> float:
    limit = as_number(os.environ.get("WSL_CACHE_LIMIT") or str(CACHE_LIMIT))
    check_range("WSL_CACHE_LIMIT", limit, 0, MAX_CACHE_LIMIT, whole=False)
    return limit


@dataclass(frozen=True)
class JobSettings(Settings):
    data: Part = chosen_from("data", "demo")
    out: str | Path = field(default_factory=lambda: datetime.now().strftime(DATED_FOLDER))
    overwrite: bool = False
    """Allow replacing what another command wrote to `out`."""
    cache: str | Path = field(default_factory=_default_cache)
    cache_limit: Annotated[float, Range(0, MAX_CACHE_LIMIT)] = field(
        default_factory=_default_cache_limit
    )
    """In GB. Beyond it, what was used longest ago and is not in use is deleted."""
    device: str = "auto"
    devices: Annotated[int, Range(1, 64)] = 1
    """Processes on each machine, one for each GPU."""
    nodes: Annotated[int, Range(1, 4096)] = 1
    """Machines, under Slurm. torchrun gives both itself."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    report: bool = True
    export: Sequence[str] = ()
    command: Sequence[str] = field(default=(), metadata={"group": True})
    """The command line as it was typed, from which the report makes the next ones."""

    def config(self) -> dict[str, Any]:
        """Under the command line's keys. Records given in Python are data, and left out."""
        config = plain(replace(self, data=self.data.without("records")))
        del config["command"]
        return config

    def inputs(self) -> dict[str, Path]:
        """The files and folders that are named as inputs. A user's own part checks its own."""
        found, config = {}, self.config()
        for key in INPUT_PATHS:
            *sections, name = key.split(".")
            part = config
            for section in sections:
                part = part.get(section) or {}
            ours = part.get("_target_", "wsl.").startswith("wsl.") and not part.get("download")
            if ours and part.get(name) is not None:
                found[key] = Path(os.path.expanduser(str(part[name])))  # noqa: PTH111
        return found

    def check_inputs(self) -> None:
        for key, path in self.inputs().items():
            matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207
            if not path.exists() and not (key == "data.path" and any(matches)):
                raise WslError(f"{path}: no such path. Check {key}.")


@dataclass(frozen=True)
class TrainSettings(JobSettings):
    experiment: MethodSettings = field(default=TagsSettings(), metadata={"group": True})
    seed: Annotated[int, Range(0, 2**31 - 1)] = 0
    objective: Objective | None = None
    """The metric that a sweeper optimises. Only tightness needs no true boxes."""
    dry_run: bool = False
    """Read and check everything, write `labels.csv`, and train nothing."""
    threshold: Annotated[float, Range(0, 1)] | None = None
    """The lowest score that is exported. None is all, and so a box for every tag."""
    masks: bool = False
    """Give each box the outline of its object."""

    def config(self) -> dict[str, Any]:
        config = super().config()
        own = config.pop("experiment")
        return config | {"method": self.experiment.method} | own


@dataclass(frozen=True)
class EvalSettings(JobSettings):
    run: str | Path | None = None
    results: str | Path | None = None
    """A COCO file to score instead of a run: complete, or a plain list of detections."""
    match: Literal["names", "best"] = "names"
    """Concepts meet classes by name, synonym and cluster, or by AP on the split `select_on`."""
    select_on: str = "trainval"
    synonyms: str | Path | None = None
    """A YAML file of further lines like `dog: [pooch]`."""


@dataclass(frozen=True)
class PredictSettings(JobSettings):
    data: Part = chosen_from("data", "folder")
    export: Sequence[str] = ("drawn",)
    run: str | Path | None = None
    threshold: Annotated[float, Range(0, 1)] = THRESHOLD
    """The lowest score to keep."""
    masks: bool = False
    """Give each box the outline of its object."""
    frame_stride: Annotated[int, Range(1, 100_000)] = 1
    """Look at every so many frames of a video."""
