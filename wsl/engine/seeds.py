"""Seeded randomness that leaves the caller's generators as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wsl.engine.devices import CPU


def reseed(seed: int, device: torch.device) -> None:
    """Seed the CPU and this device alone. Call it only within `seeded`."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        getattr(torch, device.type).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """For what takes no generator, such as dropout and a module's first weights."""
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type="mps" if device.type == "mps" else "cuda"):
        reseed(seed, device)
        yield
