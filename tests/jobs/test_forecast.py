"""The plan of a run's stages, and its limit on the cache, against a real run."""

import shutil
from types import SimpleNamespace

import pytest

import wsl
from wsl.core.timeline import Timeline
from wsl.data.cache import usage
from wsl.data.store import Store
from wsl.jobs.train import train

QUICK = ["data.images=8", "heat.rounds=1", "collages.least=2", "detector.least_steps=0"]
QUICK += ["objects.photos=1", "cascade.max_size=96", "cascade.min_size=96", "cascade.max_crops=1"]
QUICK += ["cascade.epochs=1", "cascade.width=24", "objects.rounds=2"]
BRIEF = {"data", "evaluation", "whole"}  # stages that no plan needs


def test_a_run_follows_its_plan_and_survives_clearing(configure, tiny, tmp_path, monkeypatch):
    cache, entered, stage, write = tmp_path / "cache", [], Timeline.stage, Store.write

    def run(name, *more):
        train(configure("train", *tiny, *QUICK, f"cache={cache}", f"out={tmp_path / name}", *more))
        return (tmp_path / name / "annotations.json").read_bytes()

    def watched(timeline, name):
        if name not in BRIEF and entered[-1:] != [(timeline, name)]:
            entered.append((timeline, name))
        return stage(timeline, name)

    monkeypatch.setattr(Timeline, "stage", watched)
    first = run("first")
    planned = [one.name for one in entered[0][0].plan]
    assert [name for _, name in entered] == planned, "Bring wsl/jobs/forecast.py up to date."
    assert not all(entry.kept for entry in wsl.list_cache(cache))

    wsl.clear_cache(cache)
    (left := tmp_path / f"second/checkpoints/.{'0' * 32}.partial").parent.mkdir(parents=True)
    left.touch()
    monkeypatch.setattr(Store, "write", lambda *given: (write(*given), wsl.clear_cache(cache)))
    assert run("second", "cache_limit=0", "report=false") == first
    assert all(entry.kept for entry in wsl.list_cache(cache)) and not left.exists()


@pytest.mark.parametrize(
    ("free", "limit", "warning"),
    [
        (10**9, 1, None),
        (10**9, 0.001, "more than cache_limit"),
        (usage.MIN_FREE, 1, "room for 1.0"),
    ],
)
def test_a_dry_run_says_if_the_cache_will_not_fit(
    tmp_path, monkeypatch, caplog, free, limit, warning
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setenv("WSL_CACHE_LIMIT", str(limit))
    demo = wsl.Part.option("data", "demo", images=8)
    wsl.train(demo, dry_run=True, out=tmp_path / "run", cache=tmp_path / "cache")
    assert ("this run needs about" in caplog.text) == bool(warning)
    assert (warning or "") in caplog.text
