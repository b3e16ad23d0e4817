"""What the scripts in this folder share."""

import resource
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wsl.cli.config import settings_for
from wsl.core.collection import Collection
from wsl.core.files import write_whole
from wsl.data.source import Source
from wsl.jobs.session import make_run
from wsl.jobs.settings import JobSettings, TrainSettings
from wsl.jobs.sources import read_source
from wsl.method import Experiment
from wsl.outputs.tables import csv_text


def config(command: str, out: Path, data: str | Path | None, *overrides: str) -> Any:
    path = [] if data is None else [f"data.path={data}"]
    return settings_for(command, [*overrides, *path, f"out={out}"])


def source_of(settings: JobSettings) -> Source:
    return read_source(make_run(settings), settings.data)


def made[E: Experiment](
    kind: type[E], settings: TrainSettings, collection: Collection | None = None
) -> E:
    """A method with no job around it, by default on the settings' data."""
    run = make_run(settings, settings.seed)
    return kind(run, collection or source_of(settings).collection, settings.experiment)


def write_tags(collection: Collection, tags: Mapping[int, Iterable[int]], file: Path) -> Path:
    """A table of these images with these labels, as a user would write it."""
    rows = [
        (collection.photos[image].path.resolve(), ";".join(collection.classes[k] for k in set(own)))
        for image, own in tags.items()
    ]
    write_whole(file, csv_text(("image", "tags"), rows))
    return file


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


@contextmanager
def figure(file: Path, panels: int) -> Iterator[list[Any]]:
    """A row of matplotlib axes, saved on leaving."""
    from matplotlib.figure import Figure

    drawing = Figure((4.5 * panels, 3.8), layout="constrained")
    yield list(drawing.subplots(1, panels, squeeze=False)[0])
    file.parent.mkdir(parents=True, exist_ok=True)
    drawing.savefig(file, dpi=110)
    print(f"Drew {file}")


@contextmanager
def measured(stage: str) -> Iterator[None]:
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{stage}: {time.process_time() - start:.0f} s of CPU, peak so far {peak:.2f} GB",
        flush=True,
    )
