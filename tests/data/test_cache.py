import errno
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import wsl
from wsl.cli.commands import manage_cache
from wsl.data import store as stores
from wsl.data.cache import leases
from wsl.data.cache.usage import using
from wsl.data.store import Store

SIZE = 10_000  # bytes of a record; its shard has a header too
PARTIAL = f".{'a' * 32}.partial"
HOLDER = """
import sys
from pathlib import Path
from wsl.data.cache.usage import hold, using
cache, shard, partial = map(Path, sys.argv[1:])
with using(cache, 1e9):
    hold(cache, shard)
    partial.touch()
    print(flush=True)
    sys.stdin.read()
"""


def fill(cache, keys, kind="tokens"):
    """A shard for each key, each used a second after the one before, and long ago."""
    store = Store(cache, kind, {})
    for key in keys:
        before = set(store.folder.glob("*.safetensors"))
        store.write({key: {"v": torch.full([SIZE], ord(key), dtype=torch.uint8)}})
        (shard,) = set(store.folder.glob("*.safetensors")) - before
        os.utime(shard, (ord(key), ord(key)))
    return store


def left(cache, kind="tokens"):
    store = Store(cache, kind, {})
    return "".join(key for key in "abcdefgh" if key in store)


def files(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and file.name != leases.GUARD)
    return {file: file.read_bytes() for file in found}


def test_what_was_used_longest_ago_goes_first_from_any_store(tmp_path):
    fill(tmp_path, "acd")
    fill(tmp_path, "be", "crops")
    with using(tmp_path, 5.5 * SIZE):
        assert "a" in Store(tmp_path, "tokens", {})
    with using(tmp_path, 3.5 * SIZE):
        pass
    assert (left(tmp_path), left(tmp_path, "crops")) == ("ad", "e")


def test_the_limit_holds_while_a_run_writes_unless_it_needs_more(tmp_path):
    fill(tmp_path, "abc")
    with using(tmp_path, 3.5 * SIZE):
        assert "a" in Store(tmp_path, "tokens", {})
        fill(tmp_path, "de")
        assert len(list(tmp_path.rglob("*.safetensors"))) == 3
        fill(tmp_path, "fg")
        assert left(tmp_path) == "adefg"
    assert len(left(tmp_path)) == 3


def test_a_run_that_fails_keeps_what_it_needs_to_resume(tmp_path):
    with pytest.raises(KeyboardInterrupt), using(tmp_path, 0):
        fill(tmp_path, "ab")
        raise KeyboardInterrupt
    assert left(tmp_path) == "ab" and not list(tmp_path.glob(".wsl-*.l*"))


def test_a_full_disk_evicts_below_the_limit(tmp_path, monkeypatch):
    fill(tmp_path, "abc")
    with using(tmp_path, 10 * SIZE):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=SIZE))
        fill(tmp_path, "d")
    assert left(tmp_path) == "bcd"


def test_a_shard_that_went_since_the_store_was_opened_counts_as_missing(tmp_path):
    fill(tmp_path, "abc")
    with using(tmp_path, 1e9):
        store, unasked = Store(tmp_path, "tokens", {}), fill(tmp_path, "d", "heat")
        assert "b" in store
        wsl.clear_cache(tmp_path)
        assert [key in store for key in "abc"] == [False, True, False]
        assert store.read("b")["v"][0] == ord("b") and not unasked.empty
    opened = Store(tmp_path, "heat", {})
    wsl.clear_cache(tmp_path)
    assert opened.empty


def test_another_process_pins_its_files_until_it_is_killed(tmp_path):
    folder = fill(tmp_path, "a").folder
    (shard,) = folder.glob("*.safetensors")
    fill(tmp_path, "b")
    line = [sys.executable, "-c", HOLDER, tmp_path, shard, folder / PARTIAL]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        wsl.clear_cache(tmp_path)
        assert left(tmp_path) == "a" and (folder / PARTIAL).exists()
        other.kill()
    wsl.clear_cache(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [leases.GUARD]


def test_a_run_removes_what_a_kill_left_but_not_what_is_being_written(tmp_path, monkeypatch):
    store, sync = fill(tmp_path, "a"), os.fsync
    dead = [store.folder / PARTIAL, tmp_path / "exported" / PARTIAL]
    for file in dead:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    with store.alone():  # as a writer without a lease
        wsl.clear_cache(tmp_path, keep=1)
        assert [file.exists() for file in dead] == [True, False]
    with using(tmp_path, 1e9):
        assert not dead[0].exists()
        monkeypatch.setattr(os, "fsync", lambda file: (wsl.clear_cache(tmp_path), sync(file)))
        fill(tmp_path, "b")
    assert left(tmp_path) == "b"


def test_only_our_own_files_that_can_be_made_again_are_deleted(tmp_path):
    cache, shard = tmp_path / "cache", f"{'0' * 32}.safetensors"
    ours, moved = fill(cache, "a").folder, fill(tmp_path / "elsewhere", "a", "heat").folder
    doomed = list(ours.glob("*.safetensors"))
    fill(cache, "a", "boxes")
    shutil.copytree(ours, cache / "tokens-0123456789abcdef")
    (cache / moved.name).symlink_to(moved)
    (ours / f"{'1' * 32}.safetensors").symlink_to(next(moved.glob("*.safetensors")))
    for name in (
        *(f"{folder}/{shard}" for folder in ("exported", "codebooks", "mine", "x-" + "0" * 16)),
        *(f"{ours.name}/{name}" for name in ("model.safetensors", "notes.txt", ".my.partial")),
        *("openverse/images/0", "demo/a.jpg", shard, f"mine/{PARTIAL}", ".wsl-mine.lease"),
    ):
        (cache / name).parent.mkdir(exist_ok=True, parents=True)
        (cache / name).write_text("[]")
    before = files(tmp_path)
    assert wsl.clear_cache(cache) == len(before.pop(*doomed))
    assert files(tmp_path) == before


def test_a_store_of_a_later_format_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "FORMAT_VERSION", 2)
    folder = fill(tmp_path, "a").folder
    assert json.loads((folder / "settings.json").read_text())["format_version"] == 2
    assert wsl.clear_cache(tmp_path) == 0 and left(tmp_path) == "a"


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    fill(tmp_path, "ab")
    monkeypatch.setattr(leases, "guard", refuse)
    with using(tmp_path, 0):
        assert left(tmp_path) == "ab" and len(wsl.list_cache(tmp_path)) == 1
    assert left(tmp_path) == "ab"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setenv("WSL_CACHE", str(tmp_path))
        monkeypatch.setattr(sys, "argv", ["wsl-cache", *words])
        manage_cache()
        return capsys.readouterr().out

    return run


def test_the_command_lists_and_clears(command, tmp_path):
    assert "holds nothing" in command("clear", f"cache={tmp_path}/none") + command("clear")
    assert not list(tmp_path.iterdir())
    fill(tmp_path, "abc"), fill(tmp_path, "d", "boxes")
    with using(tmp_path, 1e9):
        fill(tmp_path, "e", "heat")
        rows = [row.split() for row in command().splitlines()[1:4]]
    shown = [(row[0].partition("-")[0], row[1], row[-1]) for row in rows]
    assert shown == [("heat", "10.1", "use"), ("boxes", "10.1", "kept"), ("tokens", "30.2", "-")]
    assert command("clear", "keep=0.000025").startswith("Removed 20.1 kB.")
    assert (left(tmp_path), left(tmp_path, "heat")) == ("c", "e")
    assert "holds 10.1 kB, of which 10.1 kB" in command("clear")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clean", "Choose from: list, clear"),
        ("clear elsewhere", "Choose from: list, clear"),
        ("clear --cache=elsewhere", "--cache is no key"),
        ("clear cache=", "must be a path"),
        ("clear keep=5GB", "keep=5GB must be a number"),
        ("keep=1", "keep is no key of list"),
    ],
)
def test_a_mistyped_command_deletes_nothing(command, tmp_path, line, message):
    fill(tmp_path, "a")
    with pytest.raises(SystemExit, match=message):
        command(*line.split())
    assert left(tmp_path) == "a"
