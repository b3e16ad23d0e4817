"""Heavy libraries are imported where they are used: the workers start only once this is read."""

import atexit
import gc
import math
import multiprocessing
import os
import zlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from wsl.cli.config import settings_for

# Two workers share the cores, so each takes one, and idle threads must sleep. They inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# These start first, longest first, so that short files fill the gap and the workers end together.
SLOW = (
    "test_accuracy", "test_manual", "test_commands", "test_ranks", "test_tags", "test_install",
    "test_sweeps", "test_shipping",
)  # fmt: skip
PRELOADED = [
    "wsl.cli.commands", "wsl.jobs.train", "wsl.jobs.evaluate", "wsl.jobs.predict",
    "wsl.discovery.captions", "wsl.webly.method", "timm", "torch.utils.tensorboard",
]  # fmt: skip


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector would go through the libraries' objects again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton lists its objects as leaks


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(SLOW)}
    items.sort(key=lambda item: places.get(item.path.stem, len(SLOW)))


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def real_data():
    if "WSL_TEST_DATA" not in os.environ:
        pytest.skip("WSL_TEST_DATA does not name a folder of real test data")
    return Path(os.environ["WSL_TEST_DATA"])


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session", autouse=True)
def never_the_users_cache(cache):
    """Commands evict from their cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WSL_CACHE", str(cache))
        patch.delenv("WSL_CACHE_LIMIT", raising=False)
        yield


@pytest.fixture(scope="session")
def forkserver():
    """Starts processes that have the libraries imported already, which takes a new one seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    return context


@pytest.fixture(scope="session")
def run_forked(forkserver):
    """Runs Python code in a process of its own, and gives its exit status."""

    def run(code, cwd):
        start = f"import gc, os, runpy, sys\ngc.freeze()\nos.chdir({str(cwd)!r})\n"
        start += f"os.environ.clear()\nos.environ.update({dict(os.environ)})\n"
        process = forkserver.Process(target=exec, args=(start + code, {}))
        process.start()
        process.join(400)
        process.kill()
        return process.exitcode

    return run


@pytest.fixture(scope="session")
def random_backbone(tmp_path_factory):
    """A timm model with seeded random weights, for tests of everything but accuracy."""
    import timm
    import torch
    from safetensors.torch import save_file

    from wsl.regions.backbone import BackboneSpec

    folder = tmp_path_factory.mktemp("weights")

    def make(name="test_vit", size=128):
        file = folder / f"{name}.safetensors"
        if not file.exists():
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                save_file(timm.create_model(name).state_dict(), file)
        return BackboneSpec(name, size, str(file))

    return make


@pytest.fixture(scope="session")
def fixed_weights():
    """Weights that follow from their names and shapes, whatever torch's and timm's versions."""
    import torch

    def weight(name, shape):
        random = np.random.RandomState(zlib.crc32(name.encode()))
        values = np.resize(random.standard_normal(min(math.prod(shape), 1_000_003)), shape)
        if len(shape) > 1:
            return torch.tensor(values / np.prod(shape[1:]) ** 0.5).float()
        return torch.tensor(0.1 * values + name.endswith(("weight", "spread"))).float()

    return lambda shapes: {name: weight(name, tuple(shape)) for name, shape in shapes.items()}


@pytest.fixture(scope="session")
def blocks_image():
    """Coloured rectangles, with the same pixels on every machine."""

    def make(seed, size=(160, 120)):
        random, pixels = np.random.RandomState(seed), np.zeros((size[1], size[0], 3), np.uint8)
        for x, y, width, height in random.randint(0, 100, (25, 4)) * (size * 2) // 100:
            pixels[y : y + height // 2, x : x + width // 2] = random.randint(0, 256, 3)
        return Image.fromarray(pixels)

    return make


@pytest.fixture(scope="session")
def tiny(random_backbone):
    """Overrides for a run that takes a second."""
    spec = random_backbone()
    backbone = [f"backbone.{key}={getattr(spec, key)}" for key in ("name", "size", "weights")]
    return [*backbone, "precision=fp32"]


@pytest.fixture(scope="session")
def configure(cache):
    def make(command, *overrides):
        return settings_for(command, [f"cache={cache}", *overrides])

    return make


@pytest.fixture
def noise_image(tmp_path):
    def make(name, seed=0, size=(64, 48)):
        pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path / name

    return make


@pytest.fixture(scope="session")
def write_video():
    def write(file, video, rate=15, stamps=None, rotation=0):
        with av.open(str(file), "w") as container:
            size = {"width": video.shape[2], "height": video.shape[1], "bit_rate": 2_000_000}
            stream = container.add_stream("mpeg4", rate, **size)
            if rotation:
                stream.set_display_rotation(rotation)
            for picture, stamp in zip(video, stamps or range(len(video)), strict=True):
                frame = av.VideoFrame.from_ndarray(picture, "gray")
                frame.pts, frame.time_base = stamp, Fraction(1, rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return file

    return write


@pytest.fixture
def video_file(tmp_path, write_video):
    return lambda name, *others, **options: write_video(tmp_path / name, *others, **options)
