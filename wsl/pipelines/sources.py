"""The first stage of every command: reading the data that the config names."""

import logging
from pkgutil import resolve_name
from typing import Any

import torch

from wsl.core import ranks
from wsl.core.compute import device_name
from wsl.core.errors import WslError
from wsl.data.source import Source, assemble
from wsl.outputs.summary import describe_data
from wsl.pipelines.run import Run

log = logging.getLogger(__name__)


def build(section: dict[str, Any], **extra: Any) -> Any:
    """Call a section's `_target_`. Hydra's `instantiate` would bury our errors in its own."""
    arguments = {**section, **extra}
    target = arguments.pop("_target_", None)
    try:
        maker = resolve_name(str(target))
    except WslError:  # the module needs an extra
        raise
    except (ImportError, ValueError, AttributeError) as error:
        raise WslError(f"_target_={target} cannot be imported. Is it on PYTHONPATH?") from error
    return maker(**arguments)


def read_source(run: Run, **changes: Any) -> Source:
    """Options that are not set are not passed, so a user's reader needs only those it uses."""
    section = {
        key: value
        for key, value in (run.config["data"] | changes).items()
        if key == "path" or (any(value.values()) if isinstance(value, dict) else value is not None)
    }
    classes, exclude = section.pop("classes", None), section.pop("exclude", ())
    with run.stage("data"):
        return assemble(build(section), classes, exclude, run.cache)


def announce(source: Source, device: torch.device) -> None:
    where = device_name(device) + (f", in {ranks.world()} ranks" if ranks.world() > 1 else "")
    log.info("%s. Device: %s.", describe_data(source.collection, len(source.skipped)), where)
