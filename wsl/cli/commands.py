"""The commands. Nothing heavy is imported until Hydra has accepted the arguments."""

import atexit
import gc
import signal
import sys
from argparse import Action, ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from wsl.cli.arguments import as_typed
from wsl.cli.config import register, typed
from wsl.cli.sweep import run_job, tabled
from wsl.core.errors import WslError
from wsl.core.extras import extra
from wsl.core.plugins import CONF
from wsl.engine.cluster import is_one_of_several

PLUGINS = {
    "launcher=joblib": "hydra_joblib_launcher",
    "launcher=slurm": "hydra_submitit_launcher",
    "launcher=submitit": "hydra_submitit_launcher",
    "sweeper=optuna": "hydra_optuna_sweeper",
}


def train() -> None:
    _launch("train", "wsl.jobs.train.train")


def evaluate() -> None:
    _launch("eval", "wsl.jobs.evaluate.evaluate")


def predict() -> None:
    _launch("predict", "wsl.jobs.predict.predict")


def manage_cache() -> None:
    with _without_traceback():
        resolve_name("wsl.cli.cache.main")()


def _check_plugins(arguments: list[str]) -> None:
    """Hydra's own message for a missing plugin names no package."""
    for choice in PLUGINS.keys() & set(arguments):
        with extra("sweeps", choice):
            import_module(f"hydra_plugins.{PLUGINS[choice]}")


@cache
def _import(name: str) -> Any:
    """The garbage collector would spend a third of the time of torch's and Lightning's imports
    on objects that never die."""
    gc.disable()
    try:
        return resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()
        if "triton" in sys.modules:  # at exit, it would list its frozen objects as leaks
            atexit.register(gc.unfreeze)


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (WslError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


@contextmanager
def _for_hydra(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and has a help text that is no string, which argparse refuses."""
    add_argument, before = ArgumentParser.add_argument, sys.argv

    def with_text(parser: ArgumentParser, *names: str, **options: Any) -> Action:
        if options.get("help") is not None:
            options["help"] = str(options["help"])
        return add_argument(parser, *names, **options)

    sys.argv = [before[0], *arguments]
    ArgumentParser.add_argument = with_text  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        sys.argv = before
        ArgumentParser.add_argument = add_argument  # type: ignore[method-assign]


def _launch(command: str, job: str) -> None:
    # Ranks that each run the whole sweep would fall out of step if one of them left a job.
    go_on, line = not is_one_of_several(), tuple(sys.argv)

    def run(cfg: DictConfig, out: Path | None = None) -> dict[str, float]:
        settings = typed(command, cfg)
        settings.check_inputs()
        if out is None:
            return _import(job)(replace(settings, command=line))
        try:
            return _import(job)(replace(settings, out=out))
        finally:
            gc.collect()  # Lightning's cycles would keep a job's features through the next one

    def task(cfg: DictConfig) -> float | None:
        with _without_traceback():
            if HydraConfig.get().mode != RunMode.MULTIRUN:
                metrics = run(cfg)
            else:
                metrics = run_job(partial(run, cfg), cfg, go_on)
        return metrics.get(cfg.get("objective") or "corloc")

    # Hydra finds a config folder from the task's file, unless that is a script.
    task.__module__ = "__main__"
    with _without_traceback(), _for_hydra(as_typed(sys.argv[1:])), tabled():
        _check_plugins(sys.argv[1:])
        register()
        hydra.main(str(CONF), command, version_base="1.3")(task)()
