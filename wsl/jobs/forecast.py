"""What each job will take: its stages in order, with their time and their room in the cache.

Progress bars take the whole run's time left from it, and the disk is checked against it. The names
are those of `run.stage`. The figures are rough, and are for one core with bfloat16.
"""

import logging
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wsl.core.collection import Bag, Collection
from wsl.core.settings import BackboneSettings
from wsl.core.timeline import Stage
from wsl.data.cache.eviction import room
from wsl.data.source import listed
from wsl.detectors.cascade.settings import CascadeSettings, Source, fresh_megapixels
from wsl.discovery.settings import TagsSettings, for_redrawing
from wsl.engine import ranks
from wsl.engine.run import Run
from wsl.jobs.settings import GB, JobSettings, PredictSettings, TrainSettings
from wsl.mining.settings import MiningSettings, RegionSettings, VideoMiningSettings
from wsl.outputs.tables import size_text
from wsl.webly.settings import WeblySettings

if TYPE_CHECKING:  # scoring a file loads no network
    from wsl.detectors.model import Model
    from wsl.regions.backbone import BackboneSpec

log = logging.getLogger(__name__)

VIEW = 0.2  # megapixels: a guess at the cascade's view of a photo, which its boxes will decide
WIDTHS = {"tiny": 192, "small": 384, "base": 768, "large": 1024, "huge": 1280, "giant": 1536}


def _tags(settings: TagsSettings, everyone: int) -> list[Stage]:
    photos = settings.learnt_photos(everyone)
    detector, limits = settings.detector, settings.collages
    stages = [_backbone("tokens", settings.backbone, photos)]
    if detector.unfreeze:
        stages.append(_backbone("frozen", settings.backbone, photos))
    stages.append(Stage("heat", 0.02 * photos, 0.005 * photos))
    collages = min(limits.most, max(limits.least, round(limits.share * photos)))
    for number in range(1, detector.rounds + 1):
        examples = detector.epochs * (photos + 3 * number * collages)
        stages += [
            _backbone("collages", settings.backbone, collages),
            Stage("detector", 0.004 * max(examples, detector.least_steps * detector.batch_size)),
            Stage("relabelling", 0.025 * photos),
        ]
    source: Source = "crops"
    if sample := settings.mined_photos(photos):
        stages += [
            Stage("objects", 0.85 * sample, 0.05 * sample),
            Stage("appearance", 0.45 * sample, 0.13 * sample),
            Stage("guesses", 0.05 * sample, 0.02 * sample),
            Stage("mining", 0.015 * sample),
        ]
        for number in range(settings.objects.redrawings(photos - sample)):
            source, (first, rest) = "both", (0, 0) if number else (sample, photos - sample)
            stages += [
                _crops(VIEW * first),
                _learning(for_redrawing(settings.cascade, number), photos if number else sample),
                _crops(VIEW * rest, "redrawing", 0.02 * photos),
            ]
    if detector.rounds and settings.saved_kind(photos) in ("cascade", "edge"):
        budget = _megapixels(settings.cascade, photos)
        stages += [
            _crops(fresh_megapixels(source, budget, VIEW * photos)),
            _learning(settings.cascade, photos),
        ]
    if detector.rounds and detector.kind == "edge":
        passes = settings.edge.megapixels * settings.edge.epochs
        stages += [Stage("teaching", 0.15 * photos), Stage("edge", 0.6 * passes)]
    if everyone > photos:
        stages.append(Stage("streaming", 0.15 * (everyone - photos)))
    return stages


def _megapixels(settings: CascadeSettings, photos: int) -> float:
    least = photos * settings.min_size**2 / 1e6
    return min(max(settings.megapixels, least), settings.max_crops * least)


def _crops(megapixels: float, name: str = "crops", seconds: float = 0) -> Stage:
    return Stage(name, seconds + 0.8 * megapixels, 6 * megapixels)


def _learning(settings: CascadeSettings, photos: int) -> Stage:
    return Stage("detector", 0.25 * _megapixels(settings, photos) * settings.epochs)


def _mining(settings: MiningSettings, photos: int) -> list[Stage]:
    return [*_regions(settings, photos), Stage("mining", 0.05 * photos)]


def _video(settings: VideoMiningSettings, clips: int) -> list[Stage]:
    return [
        Stage("points", clips, 1 * clips),
        Stage("people", clips),
        Stage("features", 0.2 * clips, 0.8 * clips),
        Stage("mining", 0.05 * clips),
    ]


def _webly(settings: WeblySettings, photos: int) -> list[Stage]:
    learning = [Stage(name, 0.02 * photos) for name in ("patch_pruning", "mil", "refinement")]
    return [*_regions(settings, photos), *learning]


def _regions(settings: RegionSettings, photos: int) -> list[Stage]:
    return [
        _backbone("tokens", settings.backbone, photos, layers=2),
        Stage("proposals", 0.05 * photos),
        _features(settings.features.target, photos),
    ]


def _features(part: str, photos: int) -> Stage:
    """Of 100 regions. Any other part is taken to pool tokens."""
    costs = {"BagOfWords": (0.15, 0.4), "Fc7": (0.15, 0.8)}
    seconds, megabytes = costs.get(part.rpartition(".")[2], (0.01, 0.1))
    return Stage("features", seconds * photos, megabytes * photos)


def _backbone(
    name: str, backbone: BackboneSettings | BackboneSpec, views: int, layers: int = 1
) -> Stage:
    """A ViT's pass, with the tokens of `layers` kept in half precision. Its shape is read from its
    name, so that no model is built."""
    patch = re.search(r"patch(\d+)", backbone.name)
    width = next((one for word, one in WIDTHS.items() if word in backbone.name), WIDTHS["small"])
    values = views * width * (backbone.size / (int(patch[1]) if patch else 16)) ** 2
    return Stage(name, 1.4e-9 * values * width, 2e-6 * values * layers)


METHODS: dict[type, Callable[[Any, int], list[Stage]]] = {
    TagsSettings: _tags,
    MiningSettings: _mining,
    VideoMiningSettings: _video,
    WeblySettings: _webly,
}


def training_stages(settings: TrainSettings, collection: Collection) -> list[Stage]:
    """There are none for a method that is not in `METHODS`, or for ready-made features."""
    method, photos = settings.experiment, len(collection.photos)
    kind = next((one for one in type(method).__mro__ if one in METHODS), None)
    if kind is None or isinstance(collection.photos[0], Bag):
        return []
    return [*METHODS[kind](method, photos), *_publishing(settings, photos)]


def detection_stages(settings: JobSettings, model: Model, photos: int, cached: bool) -> list[Stage]:
    """If `cached`, the model's features go through the cache before it detects."""
    parts: dict[str, Any] = model.extractors() if cached else {}
    stages = []
    for name, part in parts.items():
        if name == "tokens":
            stages.append(_backbone(name, part.spec, photos, 1 + part.early))
        elif name == "features":
            stages.append(_features(type(part).__name__, photos))
    stages.append(Stage("detection", (0.02 if stages else 0.15) * photos))
    return [*stages, *_publishing(settings, photos)]


def video_stages(settings: PredictSettings) -> list[Stage]:
    """For each frame of the video."""
    drawing = [Stage("export", 0.02)] if "drawn" in listed(settings.export) else []
    return [Stage("detection", 0.15 / settings.frame_stride), *drawing]


def _publishing(settings: JobSettings, photos: int) -> list[Stage]:
    wanted = [
        (Stage("masks", 0.5 * photos), getattr(settings, "masks", False)),
        (Stage("export", 0.005 * photos), listed(settings.export)),
        (Stage("report", 0.005 * photos), settings.report),
    ]
    return [stage for stage, asked in wanted if asked]


def expect(run: Run, settings: JobSettings, stages: list[Stage]) -> None:
    """Give progress bars the plan, and say so now if the cache will not hold it."""
    run.timeline.plan = stages
    needed = 1e6 * sum(stage.megabytes for stage in stages)
    if ranks.rank() or not needed:
        return
    need = f"this run needs about {size_text(needed)} in {run.cache}"
    if needed > (available := room(run.cache)):
        log.warning(
            "Warning: %s, and the disk has room for %s. Free some, or choose another cache=...",
            *(need, size_text(available)),
        )
    elif needed > settings.cache_limit * GB:
        log.warning(
            "Warning: %s, which is more than cache_limit=%g GB. The cache is cut to that when the "
            "run ends, so the next one will extract some of it again.",
            *(need, settings.cache_limit),
        )
