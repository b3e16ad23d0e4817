"""Weakly supervised learning: photos with tags or captions go in, boxes and a detector come out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsl.api import evaluate, predict, train
from wsl.core.errors import WslError
from wsl.core.plugins import Part
from wsl.core.settings import BackboneSettings
from wsl.detectors.cascade.settings import CascadeSettings
from wsl.discovery.settings import (
    CaptionsSettings,
    CollageSettings,
    DetectorSettings,
    HeatSettings,
    ObjectSettings,
    TagsLargeSettings,
    TagsSettings,
)
from wsl.mining.settings import MiningSettings, VideoMiningSettings
from wsl.webly.settings import (
    ConceptSettings,
    MilSettings,
    OpenverseSettings,
    PatchSettings,
    RefineSettings,
    WeblySettings,
)

if TYPE_CHECKING:
    from wsl.jobs.cache import clear_cache, list_cache
    from wsl.loading import load
    from wsl.search.mine import mine
    from wsl.text.parse import parse_caption

__version__ = "0.2.0"
__all__ = [
    "train", "evaluate", "predict", "load", "mine", "parse_caption", "WslError", "Part",
    "TagsSettings", "TagsLargeSettings", "CaptionsSettings", "WeblySettings", "MiningSettings",
    "VideoMiningSettings", "BackboneSettings", "HeatSettings", "CollageSettings",
    "DetectorSettings", "ConceptSettings", "OpenverseSettings", "PatchSettings", "MilSettings",
    "RefineSettings", "CascadeSettings", "ObjectSettings", "list_cache", "clear_cache",
]  # fmt: skip

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {"load": "wsl.loading", "mine": "wsl.search.mine", "parse_caption": "wsl.text.parse"}
_HOMES |= dict.fromkeys(("list_cache", "clear_cache"), "wsl.jobs.cache")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wsl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
