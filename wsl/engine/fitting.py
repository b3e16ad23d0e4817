"""Training a LightningModule in a run's folder, with logs and a checkpoint to resume from."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from torch import Tensor, nn

from wsl.core.errors import WslError
from wsl.core.files import fingerprint, tensor_digest
from wsl.data.datamodule import Batches
from wsl.engine import ranks
from wsl.engine.archives import read_archive
from wsl.engine.batches import loader_options
from wsl.engine.run import CHECKPOINTS, Run
from wsl.engine.seeds import reseed, seeded
from wsl.engine.trainer import quiet_trainer

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 2.0  # so that one batch of bad pseudo-labels cannot undo the others
LOG_INTERVAL = 10  # steps


class SeededSteps(Callback):
    """A step's random draws follow from its number, so that a resumed run repeats them."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: Any, *args: Any) -> None:
        # A CPU generator keeps 32 bits of its seed, so the three parts are mixed by large primes.
        reseed(
            self.seed * 1_000_003 + ranks.rank() * 15_485_863 + trainer.global_step, module.device
        )


def total_loss(module: LightningModule, terms: dict[str, Tensor], rate: str) -> Tensor:
    """Log and add the terms. A sum that is not finite stops the run, naming the setting `rate`."""
    total: Any = sum(terms.values())
    if not total.isfinite():
        shown = ", ".join(f"{name} {value.item():g}" for name, value in terms.items())
        raise WslError(
            f"The loss is not finite at step {module.global_step} ({shown}). "
            f"Lower {rate}, or try precision=fp32."
        )
    module.log_dict({f"loss/{name}": value for name, value in terms.items()}, batch_size=1)
    return total


def weights(module: nn.Module) -> list[str]:
    """Digests that change with any of its weights."""
    return [tensor_digest(value) for value in module.state_dict().values()]


def fit(
    run: Run,
    name: str,
    module: LightningModule,
    batches: Batches,
    inputs: object,
    epochs: int,
    callbacks: Sequence[Any] = (),
) -> None:
    """Go on from a checkpoint only if it had the same settings, `inputs` and starting weights."""
    key = f"{name}-{fingerprint(run.fingerprint, inputs, weights(module))[:12]}"
    checkpoint = run.folder / CHECKPOINTS / f"{key}.ckpt"
    table = CSVLogger(run.folder / "logs", name)  # a new version at each start
    board = TensorBoardLogger(table.save_dir, table.name, table.version, default_hp_metric=False)
    saving = ModelCheckpoint(checkpoint.parent, key, enable_version_counter=False)
    resumed = checkpoint if ranks.from_first(lambda: _resumable(checkpoint)) else None
    batches.options = loader_options(run.device)
    with (
        seeded(run.seed, run.device),
        quiet_trainer(
            run.device,
            f"Training ({name})",
            epochs * len(batches),
            together=True,
            max_epochs=epochs,
            gradient_clip_val=MAX_GRADIENT_NORM,
            logger=[table, board],
            log_every_n_steps=min(LOG_INTERVAL, len(batches)),
            enable_checkpointing=True,
            callbacks=[SeededSteps(run.seed), *callbacks, saving],
        ) as trainer,
    ):
        trainer.fit(module.train(), datamodule=batches, ckpt_path=resumed, weights_only=True)
    module.to(run.device).eval()


def _resumable(checkpoint: Path) -> bool:
    if not checkpoint.exists():
        return False
    if not (whole := read_archive(checkpoint) is not None):
        log.warning("%s is damaged, so that part of the training starts again.", checkpoint)
    return whole
