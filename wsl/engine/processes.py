"""Running a job as several processes: started here, by torchrun, or by Slurm."""

import atexit
import os
import sys
from datetime import timedelta
from functools import partial

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning_fabric.strategies import DDPStrategy

from wsl.core.errors import WslError
from wsl.engine import cluster, ranks
from wsl.engine.devices import choose_device
from wsl.engine.launch import Job

PATIENCE = timedelta(hours=24)  # for a live rank that works alone; a dead one is noticed at once


class SlurmStep(LightningEnvironment):
    """The tasks of one `srun`. Lightning's own class takes those inside `salloc` for a lone
    process, and reads the allocation's size and nodes, which may be more than the step's."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "")
        first = SLURMEnvironment.resolve_root_node_address(nodes) or "127.0.0.1"
        return os.environ.get("MASTER_ADDR", first)

    @property
    def main_port(self) -> int:
        """The same in each task, and another in a job or step that may share the node."""
        job, step = (int(os.environ.get(f"SLURM_{name}_ID", 0)) for name in ("JOB", "STEP"))
        return int(os.environ.get("MASTER_PORT", 15_000 + (job + 997 * step) % 10_000))

    def local_rank(self) -> int:
        return int(os.environ["SLURM_LOCALID"])

    def node_rank(self) -> int:
        return int(os.environ["SLURM_NODEID"])


def run_in_ranks[S](
    job: Job[S], settings: S, device: str, layout: cluster.Layout
) -> dict[str, float]:
    """Ranks are spawned with the job itself. Lightning's default would run the command line again,
    and so the whole of a sweep."""
    devices, nodes = layout.devices, layout.nodes
    kind = choose_device(device).type
    if kind == "cuda" and devices > torch.cuda.device_count():
        raise WslError(f"devices={devices}, but PyTorch sees {torch.cuda.device_count()} GPUs.")
    started = cluster.is_one_of_several()
    environment = SlurmStep() if started else LightningEnvironment()
    strategy = DDPStrategy(
        cluster_environment=TorchElasticEnvironment() if cluster.by_torchrun() else environment,
        process_group_backend="gloo" if kind == "cpu" else "cpu:gloo,cuda:nccl",
        timeout=PATIENCE,
        start_method="popen" if started else "spawn",
    )
    fabric = Fabric(accelerator=kind, devices=devices, num_nodes=nodes, strategy=strategy)
    if started:
        fabric.launch()
        _join()
        return job(ranks.from_first(lambda: settings))  # each rank's clock would name its own `out`
    try:
        threads = max(1, torch.get_num_threads() // devices)
        return fabric.launch(partial(_spawned, job, settings, threads))
    except torch.multiprocessing.ProcessExitedException as error:
        raise WslError(f"A rank stopped ({error}). The same command resumes the run.") from error


def _spawned[S](job: Job[S], settings: S, threads: int, _: Fabric) -> dict[str, float]:
    torch.set_num_threads(threads)
    _join()
    try:
        return job(settings)
    except (WslError, OSError) as error:
        sys.exit(f"Error: {error}")


def _join() -> None:
    """The group lasts as long as the process, which under torchrun may run a whole sweep."""
    atexit.register(ranks.leave)
