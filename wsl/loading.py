"""Opening a model of any kind."""

from pathlib import Path

import torch

from wsl.core.errors import WslError
from wsl.detectors.cascade.model import CascadeModel, EdgeModel
from wsl.detectors.model import Model, read_model
from wsl.detectors.voting.model import VotingModel
from wsl.engine.devices import choose_device, choose_dtype
from wsl.webly.model import RegionModel

KINDS: dict[str, type[Model]] = {
    model.kind: model for model in (CascadeModel, EdgeModel, VotingModel, RegionModel)
}


def load(run: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Open the model in a run's folder, or a `model.pt` itself. No code in the file is run."""
    chosen, content = choose_device(device), read_model(run)
    if content["kind"] not in KINDS:
        raise WslError(f'{run} is of the kind "{content["kind"]}", which needs a newer wsl.')
    with torch.random.fork_rng([]):  # a module draws weights before it is given the saved ones
        model = KINDS[content["kind"]].restore(content, choose_dtype(precision, chosen))
    return model.to(chosen).eval()
