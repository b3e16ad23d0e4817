"""`predict.py` on a video file: boxes by frame and time, and a drawn copy."""

import logging
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from wsl.core.boxes import Detections
from wsl.core.collection import Clip, Collection, Frame
from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.data.frames import describe_clip, frame_times, timed_frames
from wsl.data.source import listed
from wsl.detectors.model import Model
from wsl.engine import ranks
from wsl.jobs.forecast import expect, video_stages
from wsl.jobs.journal import PHOTOS_A_WRITE, Journal, Result
from wsl.jobs.publish import check_masks, write_exports
from wsl.jobs.session import Session
from wsl.jobs.settings import PredictSettings
from wsl.outputs.coco import coco_json
from wsl.outputs.exports import TABLES
from wsl.outputs.folders import whole_folder
from wsl.outputs.movie import write_movie

log = logging.getLogger(__name__)

MAX_PIXELS = 2**27  # of the frames in hand: 400 MB, or 16 frames of 4K


def predict_video(
    session: Session, settings: PredictSettings, model: Model, open_journal: Callable[[], Journal]
) -> None:
    run, exports, path = session.run, listed(settings.export), settings.inputs()["data.path"]
    if others := set(exports) - {"drawn", *TABLES}:
        raise WslError(f"export={min(others)} is for still images. Use drawn, csv or counts.")
    with run.stage("data"):
        clip = _read(path)
    check_masks(settings.masks, whole := Collection.untagged(str(path), [clip], []))
    session.start(whole)
    expect(run, settings, video_stages(settings))
    journal = open_journal()
    with run.stage("detection"):
        frames = _detect(model, clip, settings, journal)
    if ranks.rank():
        return
    found = Detections.of_images([journal[frame] for frame in frames])
    collection = Collection.untagged(str(path), frames, model.classes)
    run.write("detections.json", coco_json(found, collection))
    session.commit()
    write_exports(run, [name for name in exports if name in TABLES], found, collection)
    if "drawn" in exports:
        with run.stage("export"), whole_folder(run.folder / "export/drawn") as folder:
            write_movie(clip, found, collection, folder)
    log.info("%d boxes in %d of %d frames", len(found), len(found.image.unique()), len(frames))
    session.finish()
    journal.remove()


def _read(path: Path) -> Clip:
    try:
        return describe_clip(path.name, path)
    except ValueError as error:
        raise WslError(f"{path} cannot be read: {error}.") from error


def _detect(model: Model, clip: Clip, settings: PredictSettings, journal: Journal) -> list[Frame]:
    """The frames that are looked at. Their boxes are in the journal."""
    frames: list[Frame] = []
    waiting: list[tuple[Frame, Image.Image]] = []
    at_once = max(1, min(PHOTOS_A_WRITE, MAX_PIXELS // (clip.width * clip.height)))

    def flush() -> None:
        pictures = [picture for _, picture in waiting]
        results: list[Result] = ranks.shared(
            lambda own: model.predict(own, settings.threshold), pictures
        )
        journal.add([(frame, result) for (frame, _), result in zip(waiting, results, strict=True)])
        waiting.clear()

    stream = progress("Detecting", timed_frames(clip), len(frame_times(clip.path)))
    for number, (time, picture) in enumerate(stream):
        if number % settings.frame_stride == 0:
            frames.append(frame := Frame.of(clip, number, time))
            if frame not in journal:
                waiting.append((frame, picture()))
            if len(waiting) == at_once:
                flush()
    flush()
    return frames
