"""A video with its boxes drawn in. It has no sound, and none of the original's metadata."""

from fractions import Fraction
from pathlib import Path
from typing import cast

import av

from wsl.core.boxes import Detections
from wsl.core.collection import Clip, Collection, Frame
from wsl.core.names import image_stems
from wsl.core.progress import progress
from wsl.data.frames import frame_times, timed_frames
from wsl.outputs.exports import by_photo
from wsl.outputs.pictures import DRAWN_SIDE, Row, draw_boxes

TICK = Fraction(1, 90_000)  # MPEG's clock, which holds every usual rate exactly
ENCODING = {"preset": "veryfast", "crf": "21"}  # a copy to look at, and quick beside the detector


def write_movie(clip: Clip, found: Detections, collection: Collection, folder: Path) -> None:
    """Each frame keeps its time. One that was not looked at shows the last boxes before it."""
    boxed = {cast(Frame, frame).number: rows for frame, rows in by_photo(found, collection)}
    scale, count = min(1, DRAWN_SIDE / max(clip.width, clip.height)), len(frame_times(clip.path))
    width, height = (2 * max(1, round(side * scale / 2)) for side in (clip.width, clip.height))
    rate = Fraction(count / clip.end).limit_denominator(1001)
    rows: list[Row] = []
    with (
        (folder / f"{image_stems([clip.name])[0]}.mp4").open("wb") as file,
        av.open(file, "w", "mp4") as container,
    ):
        stream = container.add_stream(
            "h264", rate, ENCODING, width=width, height=height, time_base=TICK
        )
        stamp, pictures = -1, timed_frames(clip, (width, height))
        for number, (time, picture) in enumerate(progress("Drawing", pictures, count)):
            image, rows = picture(), boxed.get(number, rows)
            draw_boxes(image, clip, rows, collection.classes)
            frame, stamp = av.VideoFrame.from_image(image), max(round(time / TICK), stamp + 1)
            frame.pts, frame.time_base = stamp, TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
