"""Decoding video, as a stream. Times are seconds from a file's first frame."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wsl.core.collection import Clip
from wsl.core.extras import extra
from wsl.core.files import fingerprint

with extra("video", "Reading video"):
    import av

MAX_CLIP_SECONDS = 3600  # a clip is one bag, whose points are held in memory
SHORTFALL = 0.5  # seconds by which a whole file may end before its header says
LONE_FRAME = 0.04  # seconds for which the only frame of a file is shown: 25 a second
SEEK_LEAD = 0.5  # seconds, so that frames which are decoded out of order are not missed
JITTER = 1e-3  # seconds by which a time stamp may be rounded: Matroska counts milliseconds
# These list their key frames, so a seek lands on one. In a stream such as MPEG-TS it may not.
INDEXED = ("mov", "matroska", "avi")


class Timeline(NamedTuple):
    """When each frame is shown, when the last ends, and when the header says that it does."""

    times: np.ndarray
    length: float
    promised: float
    indexed: bool


class Display(NamedTuple):
    """How a stored frame is shown: its axes may be swapped, and then each may be reversed."""

    swapped: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def of(frame: av.VideoFrame) -> Display:
        """FFmpeg's display matrix takes (x, y) to (ax + cy, bx + dy)."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return Display()
        a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        return Display(True, c < 0, b < 0) if abs(b) > abs(a) else Display(False, a < 0, d < 0)

    def apply(self, stored: np.ndarray) -> np.ndarray:
        shown = stored.swapaxes(0, 1) if self.swapped else stored
        return shown[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1].copy()


def describe_clip(name: str, path: Path, start: float = 0.0, end: float | None = None) -> Clip:
    """Decodes the whole stretch, so that damage is found before the long work starts."""
    try:
        _, length, promised, indexed = _timeline(path, path.stat().st_mtime_ns)
        if promised - length > SHORTFALL and (end is None or end > length):
            raise ValueError(f"it is truncated: {length:.1f} of its {promised:.1f} s are there")
        end = float(length if end is None else min(end, length))
        if start >= end:
            raise ValueError(
                f"the clip starts at {start:g} s, and the video ends at {length:.2f} s"
            )
        if end - start > MAX_CLIP_SECONDS:
            raise ValueError(f"it is over {MAX_CLIP_SECONDS} s long. Cut it with start and end")
        shapes = {(f.width, f.height, Display.of(f)): None for _, f in _decode(path, start, end)}
        (width, height, display), *_ = shapes
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"it is truncated, damaged or not a video ({error.strerror})") from error
    # Features are stored by this key, and caches may hold wrong frames under the plain one.
    mirrored = sum(display) % 2
    revision = [2] if mirrored or not indexed else []
    key = fingerprint(_file_digest(path, path.stat().st_mtime_ns), start, end, *revision)
    size = (height, width) if display.swapped else (width, height)
    return Clip(0, name, path.absolute(), *size, key, start, end)


def frame_times(path: Path) -> Any:
    """When each frame is shown, without decoding any."""
    return _timeline(path, path.stat().st_mtime_ns).times


@lru_cache(maxsize=8)
def _timeline(path: Path, _version: int) -> Timeline:
    with _open(path) as container:
        stream = container.streams.video[0]
        packets = [
            (p.dts if p.pts is None else p.pts, p.duration or 0, p.is_discard)
            for p in _packets(container, from_key=_may_start_anywhere(container))
            if p.size
        ]
        shown = [(stamp, duration) for stamp, duration, discarded in packets if not discarded]
        if not shown or any(stamp is None for stamp, _ in shown):
            raise ValueError("it has no frames with time stamps. Convert it to MP4")
        if _may_start_anywhere(container):  # these refer to frames before the recording
            shown = [frame for frame in shown if frame[0] >= shown[0][0]]
        times, durations = np.array(sorted(shown)).T * float(stream.time_base)
        times, promised = times - times[0], _promised(container)
        length = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else LONE_FRAME)
        # The last frame may be held. Its packet says so, or a header whose frames are all there.
        held = promised if len(packets) == stream.frames else times[-1] + durations[-1]
        length = held if held > length + SHORTFALL else length
        return Timeline(times, length, promised, container.format.name.startswith(INDEXED))


def frames(clip: Clip, rate: float, scale: float, colour: str = "gray") -> Iterator[Any]:
    """Upright pictures at a steady `rate`, whatever the file's is: the one on show at each tick."""
    size = [max(2, round(side * scale)) for side in (clip.width, clip.height)]
    convert = _converter(size, colour)
    ticks, done, shown = max(1, math.ceil((clip.end - clip.start) * rate - 1e-6)), 0, None
    for time, frame in _decode(clip.path, clip.start, clip.end):
        due = min(ticks, math.ceil((time - clip.start - JITTER) * rate))
        if shown is not None and due > done:
            yield from [convert(shown)] * (due - done)
            done = due
        shown = frame
    assert shown is not None
    yield from [convert(shown)] * (ticks - done)


def timed_frames(
    clip: Clip, size: Sequence[int] | None = None
) -> Iterator[tuple[float, Callable[[], Image.Image]]]:
    """Every frame's time, and a call for its upright picture, which costs more than decoding."""
    convert = _converter(size or (clip.width, clip.height), "rgb24")

    def picture(frame: av.VideoFrame) -> Image.Image:
        return Image.fromarray(convert(frame))

    return ((time, partial(picture, f)) for time, f in _decode(clip.path, clip.start, clip.end))


def _converter(size: Sequence[int], colour: str) -> Callable[[av.VideoFrame], np.ndarray]:
    """From frames to upright pixels. They share a scaler, which is slow to set up."""
    scaler = av.video.reformatter.VideoReformatter()

    def convert(frame: av.VideoFrame) -> np.ndarray:
        display = Display.of(frame)
        width, height = size[::-1] if display.swapped else size
        scaled = scaler.reformat(frame, width, height, colour, interpolation="AREA")
        return display.apply(scaled.to_ndarray())

    return convert


def _decode(path: Path, start: float, end: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """From a key frame at or before `start`. A seek that lands after it is tried further back."""
    with _open(path) as container:
        first = next(_frames(container, _may_start_anywhere(container)), None)
        if first is None or first.pts is None:
            raise ValueError("it has no frame that can be decoded")
        stream, lead = container.streams.video[0], SEEK_LEAD
        while lead < start:
            container.seek(first.pts + int((start - lead) / stream.time_base), stream=stream)
            decoded = _frames(container, from_key=True)
            key = next((frame for frame in decoded if frame.key_frame), None)
            if key is not None and key.time - first.time <= start:
                yield from _timed(chain([key], decoded), first.time, end)
                return
            lead *= 4
    with _open(path) as container:
        yield from _timed(_frames(container, _may_start_anywhere(container)), first.time, end)


def _timed(
    decoded: Iterator[Any], zero: float, end: float
) -> Iterator[tuple[float, av.VideoFrame]]:
    for frame in decoded:
        if frame.time - zero >= end:
            return
        yield frame.time - zero, frame


def _frames(container: Any, from_key: bool) -> Iterator[Any]:
    return (frame for packet in _packets(container, from_key) for frame in packet.decode())


def _packets(container: Any, from_key: bool) -> Iterator[Any]:
    packets = container.demux(container.streams.video[0])
    return dropwhile(lambda packet: from_key and not packet.is_keyframe, packets)


def _may_start_anywhere(container: Any) -> bool:
    """A recording of a broadcast or a network camera need not start on a key frame."""
    return bool(container.format.name == "mpegts")


def _open(path: Path) -> Any:
    """Only as a local file: FFmpeg would follow a playlist's or a name's link to anywhere."""
    container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"})
    if not container.streams.video:
        container.close()
        raise ValueError("it has no video stream")
    return container


def _promised(container: Any) -> float:
    stream = container.streams.video[0]
    if _may_start_anywhere(container):  # it has no header, and any part of it is whole
        return 0.0
    if container.format.name == "avi":  # its duration is guessed from the bytes that are there
        return float(stream.frames * stream.time_base)
    if stream.duration is not None:
        return float(stream.duration * stream.time_base)
    alone = len(container.streams) == 1  # sound may go on for longer
    return (container.duration or 0) / av.time_base * alone


@lru_cache(maxsize=64)
def _file_digest(path: Path, _version: int) -> str:
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            total.update(block)
    return total.hexdigest()
