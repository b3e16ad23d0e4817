"""Two CPU processes, against one."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

import wsl
from wsl.engine import ranks
from wsl.jobs.train import train

TRAIN = str(Path(__file__).parents[2] / "train.py")
MINING = ["experiment=negative_mining", "features.words=20", "data.images=9"]
TAGS = ["data.images=13", "heat.rounds=1", "collages.least=3", "detector.rounds=1"]
TAGS += ["detector.epochs=6", "detector.least_steps=0", "detector.batch_size=7", "objects.photos=0"]
# A spawned rank imports everything again. The rerun after a kill is the one that spawns them.
FORKED_RANKS = """
from wsl.engine import processes
real = processes.DDPStrategy
processes.DDPStrategy = lambda start_method, **others: real(
    start_method=start_method.replace("spawn", "fork"), **others
)
"""
WATCHED = """
import atexit, os, pathlib
from wsl.cli.commands import train

@atexit.register  # first, so that it runs last
def list_threads():
    names = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
    pathlib.Path(f"{os.getpid()}.threads").write_text("".join(names))

if __name__ == "__main__":
    train()
"""


def boxes(run):
    return json.loads((run / "annotations.json").read_text())["annotations"]


@pytest.fixture(scope="module")
def alone(configure, tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    train(configure("train", *tiny, *MINING, f"out={out}"))
    return boxes(out)


def test_a_sweep_of_two_rank_jobs_runs_each_once(command, tiny, alone, tmp_path):
    line = "train.py -m devices=2 device=cpu normalize=root,none cache=own out=sweep"
    result = command(line, *tiny, *MINING, cwd=tmp_path, first=FORKED_RANKS)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("in 2 ranks") == result.stdout.count("Results are in") == 2
    assert boxes(tmp_path / "sweep/0") == alone and (tmp_path / "sweep/sweep.csv").exists()
    shards = (tmp_path / "own").glob("words-*/*.safetensors")
    assert sorted(len(load_file(shard)) for shard in shards) == [4, 5]


def test_two_torchrun_nodes_give_the_same_picks(tiny, alone, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    start = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", *meeting]
    job = [TRAIN, *tiny, *MINING, "cache=own", "device=cpu"]
    nodes = [subprocess.Popen([*start, f"--node-rank={n}", *job], cwd=tmp_path) for n in (0, 1)]
    assert [node.wait(200) for node in nodes] == [0, 0]
    (run,) = (tmp_path / "runs").iterdir()
    assert boxes(run) == alone


def test_srun_inside_salloc_joins_the_tasks_of_its_step(tiny, alone, tmp_path):
    """The allocation is larger than the step, and is named as an interactive one is."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = {"MASTER_PORT": str(probe.getsockname()[1])}
    shared = {"JOB_NAME": "interactive", "JOB_ID": 7, "NTASKS": 8, "NNODES": 2, "NODEID": 0}
    shared |= {"STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1, "STEP_NODELIST": "127.0.0.1"}
    line, tasks = (
        [sys.executable, TRAIN, *tiny, *MINING, "cache=own", "device=cpu", "devices=2"],
        [],
    )
    for task in (0, 1):
        own = shared | {"PROCID": task, "LOCALID": task}
        variables = os.environ | meeting | {f"SLURM_{k}": str(v) for k, v in own.items()}
        tasks.append(subprocess.Popen(line, cwd=tmp_path, env=variables))
    assert [task.wait(200) for task in tasks] == [0, 0]
    (run,) = (tmp_path / "runs").iterdir()
    assert boxes(run) == alone and "in 2 ranks" in (run / "run.log").read_text()


def test_a_step_of_another_size_is_refused(configure, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    with pytest.raises(wsl.WslError, match="srun started 3 tasks on 1 nodes"):
        train(configure("train", "devices=2"))


def test_a_killed_rank_ends_the_job_and_the_rerun_resumes(configure, tiny, cache, tmp_path):
    options = [*tiny, *TAGS, f"cache={cache}", "devices=2", "device=cpu", "out=two"]
    code = f"{FORKED_RANKS}from wsl.cli.commands import train\ntrain()"
    line = [sys.executable, "-c", code, *options]
    job = subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while job.poll() is None and not list(tmp_path.glob("two/checkpoints/*.ckpt")):
        time.sleep(0.01)
    children = [
        child for child in psutil.Process(job.pid).children() if "out=two" in child.cmdline()
    ]
    children[-1].kill()
    assert "A rank stopped" in job.communicate(timeout=100)[1] and job.returncode
    assert not (tmp_path / "two/annotations.json").exists()

    (tmp_path / "watched.py").write_text(WATCHED)
    subprocess.run([sys.executable, "watched.py", *options], cwd=tmp_path, check=True, timeout=200)
    # A thread of the group that outlives its rank aborts about one finished job in six.
    threads = [file.read_text() for file in tmp_path.glob("*.threads")]
    assert len(threads) >= 3 and not any("gloo" in names for names in threads)
    one = train(configure("train", *tiny, *TAGS, f"out={tmp_path / 'one'}"))
    two = json.loads((tmp_path / "two/metrics.json").read_text())
    assert abs(two["corloc"] - one["corloc"]) <= 0.25
    heads = [wsl.load(tmp_path / name).head.classify.weight.flatten() for name in ("one", "two")]
    torch.testing.assert_close(*heads, atol=2e-3, rtol=0)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_shares_of_a_batch_average_to_the_whole(monkeypatch, size):
    batch, means = [float(n * n) + 1 for n in range(size)], []
    monkeypatch.setattr(ranks, "world", lambda: 3)
    for rank in range(3):
        monkeypatch.setattr(ranks, "rank", lambda rank=rank: rank)
        share, weight = ranks.own_batch(batch)
        means.append(weight * sum(share) / len(share))
    assert sum(means) / 3 == pytest.approx(sum(batch) / size)
