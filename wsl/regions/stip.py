"""A clip's space-time interest points: found in the stream, or read from Laptev's text files.

A record holds `points`, (x, y, t) in fractions of the clip, and their `descriptors`.
"""

import math
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from wsl.core.collection import Clip, Photo
from wsl.core.errors import WslError, check_range
from wsl.core.files import digest, fingerprint
from wsl.data.frames import frame_times, frames
from wsl.data.source import existing
from wsl.data.store import Record
from wsl.regions.extractor import Extractor, Fitting, Sample
from wsl.regions.harris import MARGIN, interest_points

CHUNK = 90  # frames
POINTS_A_FRAME = 20  # at each scale, on average over a chunk
DESCRIPTOR = 162
LAPTEV_XYT = {169: [1, 2, 3], 171: [5, 4, 6]}  # by the number of columns


class Stip(Extractor):
    """Sees `rate` frames a second, at `size` x `size` pixels in area and at a quarter of that."""

    kind = "stip"

    def __init__(self, size: int = 240, rate: float = 15) -> None:
        super().__init__()
        check_range("points.size", size, 48, 720)
        check_range("points.rate", rate, 1, 60, whole=False)
        self.size, self.rate = size, rate

    def settings(self) -> dict[str, Any]:
        return {"revision": 1, "size": self.size, "rate": self.rate}

    def forward(self, sample: Sample) -> Record:
        clip = sample.clip
        stream = frames(clip, self.rate, self.size / math.sqrt(clip.width * clip.height))
        window, first, done, parts = list(islice(stream, CHUNK + MARGIN)), 0, 0, []
        while done < first + len(window):
            video = torch.from_numpy(np.stack(window)).to(sample.device) / 255
            for level in (video, avg_pool2d(video, 2, ceil_mode=True)):
                parts.append(self._describe(level, first, done, clip))
            done += CHUNK
            window, first = window[max(0, done - MARGIN - first) :], max(0, done - MARGIN)
            window += islice(stream, CHUNK)
        points, descriptors = map(torch.cat, zip(*parts, strict=True))
        return {"points": points, "descriptors": descriptors}

    def _describe(self, video: Tensor, first: int, start: int, clip: Clip) -> tuple[Tensor, Tensor]:
        """The strongest points of the chunk from frame `start`. The video is from frame `first`."""
        places, strength, descriptors = interest_points(video)
        t, y, x = places.T
        own = ((t + first >= start) & (t + first < start + CHUNK)).nonzero()[:, 0]
        own = own[strength[own].argsort(descending=True)[: POINTS_A_FRAME * CHUNK]]
        time = ((t + first) / self.rate / (clip.end - clip.start)).clamp(max=1 - 1e-6)
        points = torch.stack([(x + 0.5) / video.shape[2], (y + 0.5) / video.shape[1], time], dim=1)
        return points[own].cpu(), descriptors[own].half().cpu()


class LaptevFiles(Extractor):
    """`path` holds `<the video's name, without its extension>.txt`, in 169 or 171 columns."""

    kind = "stip"

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self.folder = existing(path, "a folder of STIP files", True, "points.path")

    def fit(self, photos: Sequence[Photo], context: Fitting) -> None:
        videos = {photo.path.resolve(): self._file(photo) for photo in photos}
        if len(set(videos.values())) < len(videos):
            raise WslError("Two videos have one name, so their STIP files cannot be told apart.")
        self.content = fingerprint([digest(f.read_bytes()) for f in sorted(videos.values())])

    def settings(self) -> dict[str, Any]:
        return {"revision": 1, "files": self.content}

    def forward(self, sample: Sample) -> Record:
        clip, file = sample.clip, self._file(sample.clip)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of a file without points
                table = np.loadtxt(file, np.float32, ndmin=2, encoding="utf-8-sig")
        except ValueError as error:
            raise WslError(f"{file} is not a STIP file ({error}).") from error
        table = table if len(table) else np.zeros((0, 169), np.float32)
        if table.shape[1] not in LAPTEV_XYT:
            raise WslError(f"{file} has {table.shape[1]} columns, and a STIP file 169 or 171.")
        (x, y, frame), times = table[:, LAPTEV_XYT[table.shape[1]]].T, frame_times(clip.path)
        if (x > clip.width).any() or (y > clip.height).any() or (frame > len(times)).any():
            raise WslError(
                f"{file} has points outside {clip.name}. Is it of another size or video?"
            )
        time = np.interp(frame, np.arange(len(times)), times) - clip.start
        points = torch.from_numpy(np.stack([x, y, time], axis=1)).float() / clip.extent[:3]
        inside = (points[:, 2] >= 0) & (points[:, 2] < 1)
        descriptors = torch.from_numpy(table[:, -DESCRIPTOR:]).half()
        return {"points": points[inside], "descriptors": descriptors[inside]}

    def _file(self, video: Photo) -> Path:
        return existing(self.folder / f"{video.path.stem}.txt", f"{video.name}'s points", False)
