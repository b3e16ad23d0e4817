"""Compose videos with known cuboids from KTH's clips (Schüldt et al. 2004).

    python benchmarks/scenes.py kth scenes --part test
    python train.py experiment=negative_mining_video data=video data.path=scenes/videos.csv \\
        data.truth=scenes/truth.csv

A scene has two or three actors, who do two of the three actions, each at a place, scale and time
of their own. Standing actors are there throughout, and still outside their action.
"""

import argparse
import csv
import random
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image
from scipy import ndimage

from wsl.data.frames import describe_clip, frames

WIDTH, HEIGHT, RATE, FRAMES = 320, 240, 15, 120
# Frame ranges at KTH's 25 frames a second. There is one jogging clip, so its runs are shared out.
PARTS = {
    "choose": {
        "boxing": [("person01_boxing_d1", 1, 360), ("person01_boxing_d2", 1, 265)],
        "clapping": [("person01_handclapping_d1", 1, 378)],
        "jogging": [("person01_jogging_d1", 1, 50), ("person01_jogging_d1", 120, 170)],
    },
    "test": {
        "boxing": [("person03_boxing_d4", 1, 512), ("person04_boxing_d1", 1, 328)],
        "clapping": [("person01_handclapping_d2", 1, 282), ("person01_handclapping_d2", 358, 550)],
        "jogging": [("person01_jogging_d1", 250, 300), ("person01_jogging_d1", 362, 415)],
    },
}


@dataclass
class Actor:
    """`shade` is each pixel's brightness as a share of the background's, which is 1 around them."""

    tag: str
    shade: Any
    box: tuple[int, int, int, int]


def cut_out(folder: Path, name: str, first: int, last: int) -> Any:
    """KTH's actors are dark on a plain ground, which a wide median estimates."""
    file = next(folder.glob(f"{name}*"))
    clip = describe_clip(name, file, (first - 1) / 25, last / 25)
    video = np.stack(list(frames(clip, RATE, 1.0))).astype(np.float32)[:, 3:-3, 3:-3] + 1
    ground = np.percentile(video, 70, axis=2, keepdims=True)
    return video / ndimage.uniform_filter1d(ground, 9, axis=1)


def act(tag: str, shade: Any, chance: random.Random) -> Actor:
    length = min(len(shade), chance.randint(35, 75))
    start, scale = chance.randint(0, len(shade) - length), chance.uniform(0.75, 1.15)
    shade = ndimage.zoom(shade[start : start + length], (1, scale, scale), order=1)
    shade = shade[:, :, ::-1] if chance.random() < 0.5 else shade
    solid = ndimage.binary_opening(shade < 0.62, np.ones((1, 2, 2)))
    parts, _ = ndimage.label(ndimage.binary_dilation(solid, np.ones((1, 7, 7))))
    solid &= parts == np.bincount(parts[solid]).argmax()
    times, rows, columns = ndimage.find_objects(solid.astype(int))[0]
    near = ndimage.gaussian_filter(ndimage.maximum_filter(solid, (1, 13, 13)) * 1.0, (0, 2, 2))
    left, top = max(0, columns.start - 10), max(0, rows.start - 10)
    shade = (1 + near * (shade - 1))[times, top : rows.stop + 10, left : columns.stop + 10]
    box = (columns.start - left, rows.start - top, columns.stop - left, rows.stop - top)
    return Actor(tag, shade, box)


def compose(actors: list[Actor], chance: random.Random) -> tuple[Any, list[list[Any]]]:
    """The frames, and a row of the truth for each actor who found room."""
    noise = np.random.default_rng(chance.randrange(2**32))
    ground = Image.fromarray(noise.normal(165, 14, (9, 12)).astype(np.float32))
    video = np.tile(np.asarray(ground.resize((WIDTH, HEIGHT))), (FRAMES, 1, 1))
    taken, rows = np.zeros((HEIGHT, WIDTH), bool), []
    for actor in sorted(actors, key=lambda actor: -actor.shade[0].size):
        length, height, width = actor.shade.shape
        for _ in range(200):
            x, y = chance.randint(0, WIDTH - width), chance.randint(0, HEIGHT - height)
            x1, y1, x2, y2 = np.add(actor.box, (x, y, x, y)).tolist()
            if not taken[y1:y2, x1:x2].any():
                start = chance.randint(0, FRAMES - length)
                outside = ((start, FRAMES - start - length), (0, 0), (0, 0))
                if actor.tag == "jogging":
                    shade = np.pad(actor.shade, outside, constant_values=1)
                else:
                    shade = np.pad(actor.shade, outside, mode="edge")
                video[:, y : y + height, x : x + width] *= shade
                taken[y1:y2, x1:x2] = True
                rows.append([actor.tag, x1, y1, x2, y2, start / RATE, (start + length) / RATE])
                break
    return (video + noise.normal(0, 1.5, video.shape)).clip(0, 255).astype(np.uint8), rows


def save(file: Path, video: Any) -> None:
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", RATE, width=WIDTH, height=HEIGHT, bit_rate=900_000)
        for picture in video:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kth", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--first", type=int, default=0, help="another number gives other scenes")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    sources = {
        tag: [cut_out(options.kth, *clip) for clip in clips]
        for tag, clips in PARTS[options.part].items()
    }
    pairs, videos = list(combinations(sources, 2)), [["video", "tags"]]
    truth: list[list[Any]] = [["video", "tag", "x1", "y1", "x2", "y2", "start", "end"]]
    for number in range(options.first, options.first + options.scenes):
        chance, name = random.Random(f"{options.part} {number}"), f"{number:03d}.mp4"
        tags = [*pairs[number % 3], *chance.sample(pairs[number % 3], chance.randint(0, 1))]
        video, rows = compose([act(t, chance.choice(sources[t]), chance) for t in tags], chance)
        save(options.out / name, video)
        videos.append([name, ";".join(sorted({row[0] for row in rows}))])
        truth += [[name, *row] for row in rows]
    for name, table in (("videos.csv", videos), ("truth.csv", truth)):
        with (options.out / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(table)


if __name__ == "__main__":
    main()
