"""The one place that decides how work reaches a device: in batches, or a photo to a core.

A stage is two functions. `load` reads one item on the CPU, into named tensors. `step` gets those of
many items stacked on the device, and gives named tensors with a row for each.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.core.threads import in_threads
from wsl.engine import ranks
from wsl.engine.devices import CPU

Batch = dict[str, Tensor]
Loaded = dict[str, Any]  # what is no tensor skips the device, and comes back with the output
Step = Callable[[Batch], Batch]

CPU_BATCH = 8  # of one photo's crops or tiles; more would leave a core's cache
MIN_BATCH, MAX_BATCH = 4, 64  # on a GPU: a view for each GiB of its memory, within these
MAX_WORKERS = 16
FEW_BATCHES = 2  # so few are loaded sooner by threads than workers could start


@dataclass(frozen=True)
class Plan:
    """With `threads`, each core loads and steps an item of its own. On a CPU that is fastest, and
    a result depends on neither the other items nor the number of cores. Otherwise `workers`
    processes load, and batches mix items."""

    batch_size: int
    workers: int = 0
    threads: bool = False


def plan(device: torch.device) -> Plan:
    if device.type == "cpu":
        return Plan(CPU_BATCH, threads=True)
    if device.type != "cuda":
        return Plan(MIN_BATCH)
    size = min(
        max(torch.cuda.get_device_properties(device).total_memory >> 30, MIN_BATCH), MAX_BATCH
    )
    if sys.platform != "linux":  # a worker that is not forked would run the caller's script again
        return Plan(size)
    cores = len(os.sched_getaffinity(0)) // min(ranks.world(), torch.cuda.device_count())
    return Plan(size, min(max(cores - 1, 1), MAX_WORKERS))


def loader_options(device: torch.device, decodes: bool = True) -> dict[str, Any]:
    """For a `DataLoader` that feeds the device. It leaves torch's global generator alone."""
    workers = plan(device).workers if decodes else 0
    return {
        "num_workers": workers,
        "multiprocessing_context": "fork" if workers else None,
        "pin_memory": device.type == "cuda" and workers > 0,
        "generator": torch.Generator(),
    }


def stream_views[T](
    load: Callable[[T], list[Loaded]],
    step: Step,
    items: Sequence[T],
    device: torch.device,
    *,
    decodes: bool = True,
    shape: Callable[[T], Any] | None = None,
    views: int = 1,
    to: torch.device = CPU,
) -> Iterator[tuple[int, list[Loaded]]]:
    """Each item's number and outputs, in no fixed order. An item loads as any number of views.

    Args:
        decodes: whether loading is slow enough to be worth starting workers.
        shape: a sort key that brings items of one shape together, since only they share a batch.
        views: about how many an item has, which bounds the items in hand.
        to: where the outputs go.
    """
    chosen = plan(device)
    gather = partial(_gather, load, items, chosen.batch_size)
    run = partial(_run, step, device, to)
    done: Iterator[dict[int, list[Loaded]]]
    if chosen.threads:
        done = in_threads(lambda number: run(gather([number])), range(len(items)))
    else:
        order: Any = sorted(range(len(items)), key=lambda n: shape(items[n]) if shape else n)
        size = max(1, chosen.batch_size // views)
        options = loader_options(device, decodes and len(items) > FEW_BATCHES * size)
        done = map(run, DataLoader(order, size, collate_fn=gather, **options))
    for outputs in done:
        yield from outputs.items()


def map_views[T](
    load: Callable[[T], list[Loaded]],
    step: Step,
    items: Sequence[T],
    device: torch.device,
    title: str | None = None,
    **options: Any,
) -> list[list[Loaded]]:
    """All of `stream_views`, in the items' order. A `title` shows a progress bar."""
    stream = stream_views(load, step, items, device, **options)
    outputs = dict(stream if title is None else iter(progress(title, stream, len(items))))
    return [outputs[number] for number in range(len(items))]


def map_batches[T](
    load: Callable[[T], Loaded],
    step: Step,
    items: Sequence[T],
    device: torch.device,
    title: str | None = None,
    **options: Any,
) -> list[Loaded]:
    """`map_views` for items of one view each."""
    outputs = map_views(lambda item: [load(item)], step, items, device, title, **options)
    return [output for (output,) in outputs]


def step_views(step: Step, views: list[Loaded], device: torch.device) -> list[Loaded]:
    """The outputs of views that are loaded already, in the calling thread and on the device."""
    return _run(step, device, device, _gather(list, [views], plan(device).batch_size, [0]))[0]


def _gather[T](
    load: Callable[[T], list[Loaded]], items: Sequence[T], size: int, numbers: list[int]
) -> Any:
    """Each item's values that are no tensors, and batches with the item and view of each row.

    An error that users should read is returned, since a worker would wrap it in a traceback.
    """
    try:
        loaded = dict(zip(numbers, in_threads(lambda n: load(items[n]), numbers), strict=True))
    except (WslError, OSError) as error:
        return error
    others: dict[int, list[Loaded]] = {number: [] for number in numbers}
    groups: dict[Any, list[Any]] = defaultdict(list)
    for number, views in loaded.items():
        for place, view in enumerate(views):
            tensors = {name: value for name, value in view.items() if isinstance(value, Tensor)}
            others[number].append({name: view[name] for name in view.keys() - tensors.keys()})
            shapes = tuple((name, value.shape) for name, value in tensors.items())
            groups[shapes].append(((number, place), tensors))
    batches = []
    for group in groups.values():
        for start in range(0, len(group), size):
            places, rows = zip(*group[start : start + size], strict=True)
            batches.append((places, {name: _stack([r[name] for r in rows]) for name in rows[0]}))
    return others, batches


def _stack(rows: list[Tensor]) -> Tensor:
    return rows[0][None] if len(rows) == 1 else torch.stack(rows)


@torch.no_grad()
def _run(
    step: Step, device: torch.device, to: torch.device, gathered: Any
) -> dict[int, list[Loaded]]:
    if isinstance(gathered, Exception):
        raise gathered
    outputs, batches = gathered
    for places, batch in batches:
        moved = {
            name: value.to(device, non_blocking=device.type == "cuda")
            for name, value in batch.items()
        }
        for name, column in step(moved).items():
            for (number, place), row in zip(places, column.to(to).unbind(), strict=True):
                outputs[number][place][name] = row
    return outputs
