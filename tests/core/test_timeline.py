import re

import pytest

from wsl.core import timeline
from wsl.core.progress import progress
from wsl.core.timeline import Stage, Timeline

PLAN = [Stage("tokens", 100), Stage("train", 50), Stage("label", 10), Stage("train", 40)]


@pytest.fixture
def wait(monkeypatch):
    waits = []
    monkeypatch.setattr(timeline.time, "perf_counter", lambda: sum(waits))
    return waits.append


@pytest.mark.parametrize("pace", [0.01, 1, 30])
def test_the_time_left_is_true_on_a_machine_of_any_speed(wait, pace):
    line, left = Timeline(PLAN), 200 * pace
    for number, stage in enumerate(PLAN, 1):
        with line.stage(stage.name):
            wait(half := pace * stage.seconds / 2)
            assert line.seconds_left(half, half) == pytest.approx(left - half)
            assert line.describe(half, half).startswith(f"{number}/4 {stage.name}, run ends in ~")
            wait(half)
        left -= 2 * half


def test_a_stage_from_the_cache_sets_no_pace_and_a_skipped_one_takes_no_time(wait):
    line = Timeline(PLAN)
    with line.stage("tokens"):
        wait(0.1)
    with line.stage("label"):
        wait(5)
        assert line.seconds_left(5, 15) == pytest.approx(15 + 2 * 40)


def test_one_of_several_loops_is_not_taken_for_its_stage(wait):
    line = Timeline(PLAN)
    with line.stage("tokens"):
        wait(100)
    with line.stage("train"):
        wait(2)
        assert line.seconds_left(2, 3) == pytest.approx(48 + 10 + 40)


def test_a_stage_outside_the_plan_is_named_and_keeps_the_place(wait):
    line = Timeline(PLAN)
    with line.stage("data"):
        assert line.describe(1, 1) == "data"
    with line.stage("tokens"):
        wait(100)
    with line.stage("train"):
        with line.stage("other"):
            wait(1000)
            assert line.describe(1000, 70) == "other, run ends in ~2 min"
        assert line.describe(0, None) == "2/4 train, run ends in ~2 min"


def test_a_bar_shows_the_run_only_within_a_stage():
    with Timeline(PLAN).stage("tokens"), progress("Extracting", total=4) as bar:
        assert str(bar).startswith("[1/4 tokens] Extracting:")
        bar.update()
        assert re.match(r"\[1/4 tokens, run ends in ~\d+ s] Extracting: +25%", str(bar))
    with progress("Extracting", total=4) as bar:
        assert str(bar).startswith("Extracting:")
