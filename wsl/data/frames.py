"""Decoding video, as a stream. Times are seconds from a file's first frame."""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wsl.core.collection import Clip
from wsl.core.extras import extra
from wsl.core.files import fingerprint

with extra("video", "Reading video"):
    import av

LONGEST_CLIP = 3600
SHORTFALL = 0.5  # seconds by which a whole file may end before its header says


def describe_clip(name: str, path: Path, start: float = 0.0, end: float | None = None) -> Clip:
    """Decodes the whole stretch, so that damage is found before the long work starts."""
    try:
        times, promised = frame_times(path), _promised(path)
        length = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0.04)
        if promised - length > SHORTFALL and (end is None or end > length):
            raise ValueError(f"it is truncated: {length:.1f} of its {promised:.1f} s are there")
        end = float(length if end is None else min(end, length))
        if start >= end:
            raise ValueError(
                f"the clip starts at {start:g} s, and the video ends at {length:.2f} s"
            )
        if end - start > LONGEST_CLIP:
            raise ValueError(f"it is past the limit of {LONGEST_CLIP} s. Cut it with start and end")
        (width, height), *_ = {_upright_size(f): None for _, f in _decode(path, start, end)}
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"it is truncated, damaged or not a video ({error.strerror})") from error
    key = fingerprint(_file_digest(path, path.stat().st_mtime_ns), start, end)
    return Clip(0, name, path.absolute(), width, height, key, start, end)


def frame_times(path: Path) -> Any:
    """When each frame is shown, without decoding any."""
    return _frame_times(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _frame_times(path: Path, _version: int) -> Any:
    with _open(path) as container:
        stream = container.streams.video[0]
        shown = (p for p in container.demux(stream) if p.size and not p.is_discard)
        stamps = [packet.dts if packet.pts is None else packet.pts for packet in shown]
        if not stamps or None in stamps:
            raise ValueError("it has no frames with time stamps. Convert it to MP4")
        times = np.sort(np.array(stamps)) * float(stream.time_base)
    return times - times[0]


def frames(clip: Clip, rate: float, scale: float, colour: str = "gray") -> Iterator[Any]:
    """Upright pictures at a steady `rate`, whatever the file's is: the one on show at each tick."""
    size = [max(2, round(side * scale)) for side in (clip.width, clip.height)]

    def picture(frame: av.VideoFrame) -> Any:
        turns = round(frame.rotation / 90)
        width, height = size[::-1] if turns % 2 else size
        scaled = frame.reformat(width, height, colour, interpolation="AREA")
        return np.rot90(scaled.to_ndarray(), turns).copy()

    ticks, done, shown = max(1, math.ceil((clip.end - clip.start) * rate - 1e-6)), 0, None
    for time, frame in _decode(clip.path, clip.start, clip.end):
        due = min(ticks, math.ceil((time - clip.start - 1e-3) * rate))
        if shown is not None and due > done:
            yield from [picture(shown)] * (due - done)
            done = due
        shown = frame
    assert shown is not None
    yield from [picture(shown)] * (ticks - done)


def _decode(path: Path, start: float, end: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """From the key frame before `start`."""
    with _open(path) as container:
        stream = container.streams.video[0]
        decoded = container.decode(stream)
        first = next(decoded, None)
        if first is None or first.pts is None:
            raise ValueError("it has no frame that can be decoded")
        if start > 1:
            container.seek(first.pts + int((start - 0.5) / stream.time_base), stream=stream)
            decoded = container.decode(stream)
        else:
            yield 0.0, first
        for frame in decoded:
            if frame.time - first.time >= end:
                return
            yield frame.time - first.time, frame


def _open(path: Path) -> Any:
    """Only as a local file: FFmpeg would follow a playlist's or a name's link to anywhere."""
    container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"})
    if not container.streams.video:
        container.close()
        raise ValueError("it has no video stream")
    return container


def _promised(path: Path) -> float:
    with _open(path) as container:
        stream = container.streams.video[0]
        if container.format.name == "avi":  # its duration is guessed from the bytes that are there
            return float(stream.frames * stream.time_base)
        if stream.duration is not None:
            return float(stream.duration * stream.time_base)
        alone = len(container.streams) == 1  # sound may go on for longer
        return (container.duration or 0) / av.time_base * alone


def _upright_size(frame: av.VideoFrame) -> tuple[int, int]:
    turned = round(frame.rotation / 90) % 2
    return (frame.height, frame.width) if turned else (frame.width, frame.height)


@lru_cache(maxsize=64)
def _file_digest(path: Path, _version: int) -> str:
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            total.update(block)
    return total.hexdigest()
