"""Sharing work among the processes of a `torch.distributed` group. Alone, each is a plain call."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import distributed


def world() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def leave() -> None:
    """End the group's threads. One that frees a tensor while Python exits aborts the process."""
    gc.collect()  # DDP's cycles hold the group, whose threads end only with its last reference
    if distributed.is_initialized():
        distributed.destroy_process_group()


def own[T](items: Sequence[T]) -> Sequence[T]:
    """This rank's share. Nothing is added to make the shares equal."""
    return items[rank() :: world()]


def own_batch[T](batch: Sequence[T]) -> tuple[list[T], float]:
    """This rank's share of a batch, and the weight that makes DDP's mean loss the batch's.

    Every rank must take a step, so one with no share gets an item that weighs nothing.
    """
    return list(own(batch) or batch[:1]), len(own(batch)) * world() / len(batch)


def gather[T](value: T) -> list[T]:
    """Every rank's value. It waits for all of them."""
    values: list[Any] = [value] * world()
    if world() > 1:
        distributed.all_gather_object(values, value)
    return values


def from_first[T](make: Callable[[], T]) -> T:
    """Made by rank 0, for all."""
    values: list[Any] = [None if rank() else make()]
    if world() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


@contextmanager
def first_rank_first() -> Iterator[None]:
    """The other ranks enter once rank 0 has left, and so find what it cached."""
    if rank():
        gather(None)
    yield
    if not rank():
        gather(None)


def shared[T, R](work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
    """Each rank does `work` on its share, a result an item. All get every result, in order."""
    shares = gather(work(own(items)))
    return [shares[number % len(shares)][number // len(shares)] for number in range(len(items))]
