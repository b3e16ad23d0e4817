import numpy as np
import pytest
import torch
from PIL import Image

from wsl.core.boxes import Detections
from wsl.data.images import describe_image
from wsl.detectors.cascade.settings import CascadeSettings
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Start, train_detector
from wsl.engine.run import Run

COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230)}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Photos of red and blue squares on grey noise, at most one in each cell of a grid."""

    def make(count, size=(160, 128), side=30, objects=2, seed=0):
        folder, draw, photos, rows = (
            tmp_path_factory.mktemp("scenes"),
            np.random.default_rng(seed),
            [],
            [],
        )
        columns, cell = size[0] // (2 * side), 2 * side
        for image in range(count):
            pixels = draw.integers(100, 130, (size[1], size[0], 3), np.uint8)
            for place in draw.choice(columns * (size[1] // cell), objects, replace=False):
                x, y = np.array([place % columns, place // columns]) * cell + draw.integers(
                    side, size=2
                )
                label = int(draw.integers(len(COLOURS)))
                pixels[y : y + side, x : x + side] = list(COLOURS.values())[label]
                rows.append([image, label, x, y, x + side, y + side])
            Image.fromarray(pixels).save(file := folder / f"{image}.bmp")
            photos.append(describe_image(file.name, file))
        table = torch.tensor(rows)
        return photos, Detections(
            table[:, 0], table[:, 1], table[:, 2:].float(), torch.ones(len(rows))
        )

    return make


@pytest.fixture(scope="session")
def train(random_backbone, cache, tmp_path_factory):
    def make(
        photos,
        targets,
        classes=tuple(COLOURS),
        init=None,
        folder=None,
        seed=0,
        keep_classes=False,
        source="crops",
        **changes,
    ):
        run = Run(folder or tmp_path_factory.mktemp("run"), cache, seed)
        small = {
            "min_size": 96,
            "max_size": 160,
            "max_crops": 8,
            "epochs": 1,
            "width": 24,
            "depth": 0.3,
            "learning_rate": 0.02,
        }
        targets = targets if isinstance(targets, Targets) else Targets(targets)
        settings = CascadeSettings(**small | changes)
        start = Start(random_backbone(), init, keep_classes)
        return train_detector(run, photos, classes, targets, settings, start, source=source)

    return make


@pytest.fixture(scope="session")
def whole_model(scenes, train):
    return train(*scenes(16), epochs=2)


@pytest.fixture(scope="session")
def tiled_model(scenes, train):
    return train(*scenes(8, (480, 360), objects=12), max_crops=3)
