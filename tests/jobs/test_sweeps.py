import csv

import pytest
import torch
import yaml

from wsl.core.boxes import Detections
from wsl.data.readers.demo import read_demo
from wsl.data.source import assemble
from wsl.data.store import Store
from wsl.evaluation.tightness import tightness
from wsl.regions.pooling import box_masks

SWEEP = "train.py -m experiment=negative_mining features=dinov2 data.images=8 out=sweep cache=own"


def table(folder):
    with (folder / "sweep/sweep.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("launcher", ["joblib", "submitit"])
def test_jobs_side_by_side_extract_once_and_end_in_a_table(command, tiny, tmp_path, launcher):
    jobs = ["normalize=root,wrong,none", f"launcher={launcher}"]
    # joblib's workers end only with their interpreter.
    result = command(SWEEP, *jobs, *tiny, cwd=tmp_path, new=launcher == "joblib")
    assert "1 of 3 jobs failed" in result.stderr and result.returncode == 1, result.stderr
    rows = table(tmp_path)
    assert [(row["job"], row["normalize"], row["status"]) for row in rows] == [
        ("0", "root", "finished"),
        ("1", "wrong", "failed"),
        ("2", "none", "finished"),
    ]
    assert rows[0]["corloc"] and (tmp_path / "sweep/2/annotations.json").exists()
    assert len(list((tmp_path / "own").glob("*-*/*.safetensors"))) == 3  # one for each stage


def test_a_job_that_is_refused_shows_none_of_an_earlier_sweeps_metrics(command, tmp_path):
    (tmp_path / "für (1).json").write_text("[]")
    line = "eval.py -m data.images=8 out=sweep report=false"
    assert command(line, "results=für (1).json", cwd=tmp_path).returncode == 0
    result = command(line, "results=absent,für (1).json", cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    failed, finished = table(tmp_path)
    assert "absent: no such path" in failed["error"] and not failed["map"] and finished["map"]
    assert (tmp_path / "sweep/sweep.before-1.csv").exists()


def test_optuna_needs_no_boxes_and_outlives_a_failed_trial(command, tiny, tmp_path):
    search = ["sweeper=optuna", "hydra.sweeper.n_trials=4", "normalize=root,wrong"]
    result = command(SWEEP, *search, "scorer.saliency.weight=interval(0.1,9)", *tiny, cwd=tmp_path)
    assert "of 4 jobs failed" in result.stderr and result.returncode == 1, result.stderr
    best = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())["best_value"]
    values = [float(row["tightness"]) for row in table(tmp_path) if row["status"] == "finished"]
    assert best == pytest.approx(max(values), abs=1e-4)


def test_the_slurm_launcher_asks_for_a_task_for_each_device(command, tmp_path):
    result = command(
        "train.py launcher=slurm devices=4 --cfg hydra -p hydra.launcher", cwd=tmp_path
    )
    assert "SlurmLauncher" in result.stdout and "tasks_per_node: ${devices}" in result.stdout


def test_tightness_prefers_the_object_to_a_part_and_to_its_surroundings(tmp_path):
    collection = assemble(read_demo(tmp_path, images=8), ["tree"]).collection
    store, images = Store(tmp_path, "tokens", {}), collection.positives(0)
    grids = torch.randn(8, 8, 8, 4) / 10
    grids[images, :, :, 0] += box_masks(torch.tensor([[0.25, 0.25, 0.75, 0.75]]), 8, 8).view(8, 8)
    store.write(
        {key: {"tokens": g.clone()} for key, g in zip(collection.digests(), grids, strict=True)}
    )

    def score(*box):
        boxes = torch.tensor([box] * len(images)) * collection.photos[0].extent
        found = Detections(images, images * 0, boxes, torch.ones(len(images)))
        return tightness(found, collection, store, grids.mean(dim=(1, 2)))

    assert score(0.25, 0.25, 0.75, 0.75) > 0.95 > 0.6 > score(0.25, 0.25, 0.5, 0.5)
    assert 0.6 > score(0.1, 0.1, 0.9, 0.9) > score(0, 0, 1, 1) == pytest.approx(0, abs=1e-5)
