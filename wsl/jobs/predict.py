"""`predict.py`: a trained model's boxes in images that have no tags."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from wsl.core.boxes import Detections
from wsl.core.collection import Collection, Photo
from wsl.core.errors import WslError
from wsl.core.extras import extra
from wsl.core.files import fingerprint
from wsl.core.progress import progress
from wsl.data.images import UNREADABLE
from wsl.data.readers import is_video
from wsl.detectors.model import Model
from wsl.detectors.saved import model_file
from wsl.engine import ranks
from wsl.engine.launch import launch
from wsl.jobs.folder import PREDICTED
from wsl.jobs.forecast import detection_stages, expect
from wsl.jobs.journal import PHOTOS_A_WRITE, Journal, Result
from wsl.jobs.ledger import digest_of
from wsl.jobs.publish import (
    check_exports,
    check_masks,
    check_onnx,
    with_masks,
    write_exports,
    write_report,
)
from wsl.jobs.session import Session
from wsl.jobs.settings import PredictSettings
from wsl.jobs.sources import announce, read_source
from wsl.loading import load
from wsl.outputs.coco import coco_json
from wsl.outputs.report import Report

log = logging.getLogger(__name__)


def predict(settings: PredictSettings) -> dict[str, float]:
    if settings.run is None:
        raise WslError("Say which model to use, with run=<a run's folder>.")
    return launch(_predict, settings, settings.device, settings.devices, settings.nodes)


def _predict(settings: PredictSettings) -> dict[str, float]:
    assert settings.run is not None
    with Session(settings, PREDICTED) as session:
        run, model = session.run, load(settings.run, settings.device, settings.precision)
        weights = digest_of(model_file(settings.run))
        key = fingerprint(weights, settings.threshold, run.device.type, str(run.dtype))
        open_journal = partial(Journal, run.folder, key, model.classes)
        if is_video(settings.inputs().get("data.path")):
            with extra("video", "Reading video"):
                from wsl.jobs.predict_video import predict_video

            predict_video(session, settings, model, open_journal)
        else:
            _predict_photos(session, settings, model, open_journal)
    return ranks.from_first(lambda: run.metrics)


def _predict_photos(
    session: Session, settings: PredictSettings, model: Model, open_journal: Callable[[], Journal]
) -> None:
    run = session.run
    source = read_source(run, settings.data, classes=[])
    origin, photos = source.collection.origin, source.collection.photos
    if not source.collection.stills:
        raise WslError("predict.py takes still images, or one video file as data.path.")
    check_exports(settings.export, source.collection)
    check_onnx(settings.export, model.kind)
    check_masks(settings.masks, source.collection)
    session.start(source.collection)
    announce(source, run.device)
    expect(run, settings, detection_stages(settings, model, len(photos), cached=False))
    journal, skipped = open_journal(), dict(source.skipped)
    with run.stage("detection"):
        _detect(model, photos, settings.threshold, journal, skipped)
    if ranks.rank():
        return
    while True:
        photos = _still_there(photos, skipped, origin)
        untagged = Collection.untagged(origin, photos, model.classes)
        found = Detections.of_images([journal[photo] for photo in photos])
        try:
            found = with_masks(run, found, untagged) if settings.masks else found
            run.write("detections.json", coco_json(found, untagged))
            session.commit()
            write_exports(run, settings.export, found, untagged, model=model)
            if settings.report:
                parts = (run.title, untagged, found, skipped, run.metrics)
                write_report(
                    run, Report(*parts, threshold=settings.threshold, command=settings.command)
                )
            break
        except WslError, OSError:  # a photo may go even now
            if all(photo.path.exists() for photo in photos):
                raise
    log.info("%d boxes in %d of %d images", len(found), len(found.image.unique()), len(photos))
    session.finish()
    journal.remove()


def _detect(
    model: Model, photos: list[Photo], threshold: float, journal: Journal, skipped: dict[str, str]
) -> None:
    def attempt(some: Sequence[Photo]) -> Sequence[Result | str]:
        """Each photo's boxes, or why it has none."""
        try:
            return model.predict(some, threshold)
        except (WslError, *UNREADABLE) as error:
            if len(some) > 1:
                return [result for photo in some for result in attempt([photo])]
            return [str(error) if some[0].path.exists() else "no such file"]

    left, at_once = (
        [photo for photo in photos if photo not in journal],
        PHOTOS_A_WRITE * ranks.world(),
    )
    if len(left) < len(photos):
        log.info("Resuming: %d of %d images are done.", len(photos) - len(left), len(photos))
    with progress("Detecting", total=len(left)) as bar:
        for start in range(0, len(left), at_once):
            some = left[start : start + at_once]
            results = list(zip(some, ranks.shared(attempt, some), strict=True))
            for photo, result in results:
                if isinstance(result, str):
                    _skip(photo, result, skipped)
            journal.add([(photo, r) for photo, r in results if not isinstance(r, str)])
            bar.update(len(some))


def _still_there(photos: list[Photo], skipped: dict[str, str], origin: str) -> list[Photo]:
    for photo in photos:
        if not photo.path.exists():
            _skip(photo, "no such file", skipped)
    if not (left := [photo for photo in photos if photo.name not in skipped]):
        name, reason = list(skipped.items())[-1]
        raise WslError(f"{origin}: no image could be read any more. The last was {name}: {reason}")
    return left


def _skip(photo: Photo, reason: str, skipped: dict[str, str]) -> None:
    skipped[photo.name] = reason
    log.warning("Skipped %s: %s", photo.path, reason)
