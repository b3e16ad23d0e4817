"""The keywords of the Python API, for editors and type checkers. Defaults are in the settings."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from wsl.core.plugins import Part
from wsl.core.settings import BackboneSettings
from wsl.detectors.cascade.settings import CascadeSettings, EdgeSettings
from wsl.discovery.settings import CollageSettings, DetectorSettings, HeatSettings, ObjectSettings
from wsl.jobs.settings import Objective
from wsl.webly.settings import ConceptSettings, MilSettings, PatchSettings, RefineSettings

AnyPath = str | PathLike[str]
Changes = Mapping[str, Any]
Experiment = Literal[
    "tags", "tags_large", "captions", "webly", "negative_mining", "negative_mining_video"
]


class ReaderOptions(TypedDict, total=False):
    """`reader` is the command line's `data=`, for a path that does not show its format."""

    reader: str
    classes: Sequence[str] | None
    exclude: Sequence[str]
    root: AnyPath | None
    columns: Changes
    separator: str | None
    blank: Literal["absent", "unknown"] | None
    unlisted: Literal["negative", "ignore"] | None
    names: AnyPath | None
    negatives: str | None
    split: str | None
    download: bool
    truth: AnyPath | None
    images: int
    folder: AnyPath


class JobOptions(ReaderOptions, total=False):
    out: AnyPath | None
    overwrite: bool
    cache: AnyPath | None
    cache_limit: float
    device: str
    devices: int
    nodes: int
    precision: Literal["auto", "bf16", "fp32"]
    report: bool
    export: Sequence[str]


class TrainOptions(JobOptions, total=False):
    seed: int
    objective: Objective | None
    dry_run: bool
    threshold: float | None
    masks: bool
    backbone: Literal["dinov2_small", "dinov2_base"] | BackboneSettings | Changes
    # tags and captions
    init: AnyPath | None
    keep_classes: bool
    corrected: AnyPath | None
    max_photos: int
    heat: HeatSettings | Changes
    collages: CollageSettings | Changes
    detector: DetectorSettings | Changes
    objects: ObjectSettings | Changes
    cascade: CascadeSettings | Changes
    edge: EdgeSettings | Changes
    # captions and webly
    concepts: ConceptSettings | Changes
    synonyms: AnyPath | None
    # webly
    patches: PatchSettings | Changes
    mil: MilSettings | Changes
    refine: RefineSettings | Changes
    # webly and negative mining
    proposals: str | Part | Changes
    features: str | Part | Changes
    # negative mining
    normalize: Literal["root", "l1", "none"]
    metric: Literal["l1", "l2", "cosine"]
    scorers: Sequence[str]
    scorer: Mapping[str, Part | Changes]
    rounds: int
    search: Literal["pruned", "faiss", "approximate"]
    points: str | Part | Changes
    people: Part | Changes


class EvalOptions(JobOptions, total=False):
    match: Literal["names", "best"]
    select_on: str
    synonyms: AnyPath | None


class PredictOptions(JobOptions, total=False):
    threshold: float
    masks: bool
    frame_stride: int
