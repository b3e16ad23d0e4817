"""Running a job in as many processes as it asks for."""

from collections.abc import Callable

from wsl.engine import cluster

type Job[S] = Callable[[S], dict[str, float]]


def launch[S](job: Job[S], settings: S, device: str, devices: int, nodes: int) -> dict[str, float]:
    layout = cluster.layout(cluster.Layout(devices, nodes))
    if layout.devices * layout.nodes == 1:
        return job(settings)
    from wsl.engine.processes import run_in_ranks  # loads Lightning, which takes seconds

    return run_in_ranks(job, settings, device, layout)
