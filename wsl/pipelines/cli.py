"""The commands. Nothing heavy is imported until Hydra has accepted the arguments."""

import gc
import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from wsl.core.errors import WslError

# conf/ is inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def train() -> None:
    _launch("train", "wsl.pipelines.train.train")


def evaluate() -> None:
    _launch("eval", "wsl.pipelines.evaluate.evaluate")


def predict() -> None:
    _launch("predict", "wsl.pipelines.predict.predict")


def _check_paths(cfg: DictConfig) -> None:
    """A mistyped path is reported at once, and not after the seconds that torch takes to load."""
    ours = cfg.data._target_.startswith("wsl.") and not cfg.data.get("download")
    for path in (cfg.get("run"), cfg.data.get("path") if ours else None):
        if path is not None and not Path(str(path)).expanduser().exists():
            raise WslError(f"{path}: no such path.")


def _launch(config: str, job: str) -> None:
    def task(cfg: DictConfig) -> float | None:
        try:
            _check_paths(cfg)
            return hydra.utils.get_method(job)(cfg).get(cfg.get("objective") or "corloc")
        except (WslError, OSError) as error:
            sys.exit(f"Error: {error}")
        finally:
            gc.collect()  # Lightning's cycles would keep a job's features through the next one

    # Hydra finds a config folder from the task's file, unless that is a script.
    task.__module__ = "__main__"
    hydra.main(str(CONF), config, version_base="1.3")(task)()
