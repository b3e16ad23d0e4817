"""What the commands do, from Python. Nothing heavy is imported until the settings are accepted."""

import os
import random
import signal
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Unpack

from wsl.core.errors import WslError, check_choice
from wsl.core.plugins import Part
from wsl.core.settings import BACKBONES, MethodSettings, Settings, updated
from wsl.jobs.options import EvalOptions, Experiment, PredictOptions, TrainOptions
from wsl.jobs.results import Detected, Trained
from wsl.jobs.settings import EXPERIMENTS, EvalSettings, JobSettings, PredictSettings, TrainSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    type Data = str | Path | DataFrame | Iterable[tuple[str | Path, str | Iterable[str]]] | Part

RECORDS = "wsl.data.readers.table.read_records"


def train(
    data: Data,
    *,
    experiment: Experiment | MethodSettings = "tags",
    **options: Unpack[TrainOptions],
) -> Trained:
    """Find the boxes of tagged or captioned photos, and train a detector on them.

    Args:
        data: a table or a folder, a DataFrame, or (image, tags) pairs.
        experiment: a name, as on the command line, or settings such as `wsl.TagsSettings(...)`.
        options: the command line's keys, and those of `data.` without the prefix. A section is a
            mapping of the keys to change, as in `detector={"rounds": 1}`, or its settings class.
    """
    if not isinstance(experiment, MethodSettings):
        check_choice("experiment", experiment, EXPERIMENTS)
        experiment = EXPERIMENTS[experiment]()
    given: dict[str, Any] = dict(options)
    for group in {"proposals", "features", "points"} & given.keys():
        if isinstance(given[group], str):
            given[group] = Part.option(group, given[group])
    if isinstance(name := given.get("backbone"), str):
        check_choice("backbone", name, BACKBONES)
        given["backbone"] = BACKBONES[name]
    experiment = updated(experiment, _taken(given, experiment))
    settings = _settings(TrainSettings(experiment=experiment), data, given)
    return Trained(Path(settings.out), _run("wsl.jobs.train.train", settings), settings.dry_run)


def evaluate(run: str | Path | Trained, data: Data, **options: Unpack[EvalOptions]) -> Detected:
    """Score a run, or a COCO file of detections, against true boxes or against tags alone."""
    is_file = Path(run).suffix.lower() == ".json" and not Path(run).is_dir()
    settings = _settings(EvalSettings(), data, {"results" if is_file else "run": run, **options})
    return Detected(Path(settings.out), _run("wsl.jobs.evaluate.evaluate", settings))


def predict(run: str | Path | Trained, data: Data, **options: Unpack[PredictOptions]) -> Detected:
    """Write a run's boxes in new photos, with exports and a report. For boxes alone, see `load`."""
    settings = _settings(PredictSettings(), data, {"run": run, **options})
    return Detected(Path(settings.out), _run("wsl.jobs.predict.predict", settings))


def _run(job: str, settings: JobSettings) -> dict[str, float]:
    settings.check_inputs()
    with _leaving_no_trace():
        return resolve_name(job)(settings)


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Libraries that a job imports add warning filters, and draw random numbers, as they load.

    Lightning answers Ctrl-C by exiting, and by ignoring every later one, which a notebook outlives.
    """
    state, handler = random.getstate(), signal.getsignal(signal.SIGINT)
    try:
        with warnings.catch_warnings():
            yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        random.setstate(state)
        if handler is not None and signal.getsignal(signal.SIGINT) != handler:
            signal.signal(signal.SIGINT, handler)


def _taken(options: dict[str, Any], settings: Settings) -> dict[str, Any]:
    return {one.name: options.pop(one.name) for one in fields(settings) if one.name in options}


def _settings[J: JobSettings](defaults: J, data: Any, options: dict[str, Any]) -> J:
    """What is no setting of the command is an option of the reader."""
    own = _taken(options, defaults)
    chosen = {k: v for k, v in own.items() if v is not None or k not in ("out", "cache")}
    settings, reader = updated(defaults, chosen), _reader(data, options.pop("reader", None))
    known = list(reader.arguments)
    if reader.target.startswith("wsl.") and (unknown := options.keys() - known):
        raise WslError(
            f"{min(unknown)} is no setting of this command or experiment, nor an option of this "
            f"reader, which has: {', '.join(known)}."
        )
    if isinstance(folder := reader.arguments.get("folder"), str):  # the demo's is in the cache
        options.setdefault("folder", folder.replace("${cache}", os.fspath(settings.cache)))
    return updated(replace(settings, data=reader), {"data": options})


def _reader(data: Any, name: str | None) -> Part:
    if isinstance(data, Part):
        return data
    if isinstance(data, str | os.PathLike):
        if name is None:
            with _leaving_no_trace():
                name = resolve_name("wsl.data.readers.format_of")(data)
        return Part.option("data", name, path=os.fspath(data))
    if name is not None:
        raise WslError(f"reader={name} needs a path, and not a {type(data).__name__}.")
    if not isinstance(data, Iterable):
        raise WslError(f"data={data!r} must be a path, a DataFrame, or (image, tags) pairs.")
    pairs = data.items() if isinstance(data, Mapping) else data
    records = data if hasattr(data, "columns") else list(pairs)
    return Part(
        RECORDS, {**Part.option("data", "table").without("path").arguments, "records": records}
    )
