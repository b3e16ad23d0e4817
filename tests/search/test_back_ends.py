"""The GPU's code, as far as it can be checked without one, and the approximate search."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode

import wsl
from wsl.detectors.voting.head import VotingHead
from wsl.jobs.train import train
from wsl.regions.pooling import box_means, contains
from wsl.search import winners
from wsl.search.approximate import ApproximateSearch
from wsl.search.blocks import TorchBlock
from wsl.search.rows import Rows
from wsl.search.winners import FlatSearch, PrunedSearch
from wsl.webly.cardinality import CardinalityHead

AGAINST_CDIST = """
import sys, torch
from wsl.search.rows import Rows
from wsl.search.triton_l1 import TritonL1Block
torch.manual_seed(0)
for dtype in (torch.float16, torch.float32):
    pool = torch.randn(200, 21).to(sys.argv[1], dtype)
    x, y = torch.randperm(200).to(pool.device).split([45, 155])
    bound = torch.where(x % 3 == 0, 14.0, torch.inf)
    expected = torch.cdist(pool[x].float(), pool[y].float(), p=1).amin(dim=1).minimum(bound)
    found = TritonL1Block().tighten(Rows(pool, x), Rows(pool, y), bound)
    torch.testing.assert_close(found, expected)
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_triton_kernel_agrees_with_cdist(device):
    pytest.importorskip("triton")
    interpreted = {"TRITON_INTERPRET": str(int(device == "cpu"))}
    subprocess.run(
        [sys.executable, "-c", AGAINST_CDIST, device], env=os.environ | interpreted, check=True
    )


class OnGpu(torch.Tensor):
    """Makes a search choose its blocks as for a GPU."""

    is_cuda, is_cpu = True, False


def test_without_a_c_compiler_torch_takes_tritons_place(monkeypatch, caplog):
    triton_l1 = pytest.importorskip("wsl.search.triton_l1")
    events = []

    def launch(*_, **__):
        events.append("launch")
        raise RuntimeError("Failed to find C compiler.")

    @contextmanager
    def device_of(tensor):
        events.append(tensor.device)
        yield

    monkeypatch.setattr(triton_l1, "smallest_l1", {(1,): launch})
    monkeypatch.setattr(triton_l1, "can_launch", triton_l1.can_launch.__wrapped__)
    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    assert isinstance(PrunedSearch(torch.rand(4, 4).as_subclass(OnGpu), "l1").fast, TorchBlock)
    assert events == [torch.device("cpu"), "launch"] and "C compiler" in caplog.text


@pytest.fixture
def no_faiss(monkeypatch):
    """On macOS, its OpenMP runtime and torch's can crash one process."""
    monkeypatch.setitem(sys.modules, "faiss", None)


def test_no_module_imports_faiss_until_it_is_used():
    for file in Path(wsl.__file__).parent.rglob("*.py"):
        assert not re.search(r"^(import|from) faiss", file.read_text("utf-8"), re.MULTILINE), file


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
@pytest.mark.parametrize("limit", [0, winners.SMALL_SEARCH])
def test_the_default_search_needs_no_faiss(no_faiss, monkeypatch, metric, limit):
    monkeypatch.setattr(winners, "SMALL_SEARCH", limit)
    pool, negatives = torch.rand(300, 8), torch.arange(20, 300)
    assert len(wsl.mine(pool[:20].view(4, 5, 8), pool[20:], metric)[0]) == 4
    search, regions = PrunedSearch(pool, metric), Rows(pool, negatives[:9])
    assert search.distances(regions, negatives).max() < 1e-5
    assert torch.equal(search.nearest(regions, negatives), regions.index)


@pytest.mark.parametrize("experiment", ["tags", "captions", "negative_mining"])
def test_a_run_needs_no_faiss(no_faiss, configure, tiny, tmp_path, noise_image, experiment):
    captioned = experiment == "captions"
    rows = [f"{noise_image(f'{n}.png', n)},{('dog', 'horse')[n % 2]}" for n in range(12)]
    table = tmp_path / "labels.csv"
    table.write_text("\n".join([f"image,{'caption' if captioned else 'tags'}", *rows]))
    options = [
        "detector.rounds=1",
        "detector.least_steps=1",
        "collages.least=2",
        "objects.photos=0",
    ]
    options = ["features=dinov2"] if experiment == "negative_mining" else options
    options += ["concepts.least_ap=0"] * captioned
    data = ["data=table", f"data.path={table}", f"out={tmp_path / 'run'}"]
    train(configure("train", f"experiment={experiment}", *tiny, *options, *data))
    assert (tmp_path / "run/report/index.html").exists()


@pytest.mark.parametrize("capability", [80, 90])
def test_the_triton_kernel_compiles(capability, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from wsl.search.triton_l1 import TILE, smallest_l1

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = ["*fp16", "*i64", "i32"] * 2 + ["i32", "*fp32"] + ["constexpr"] * 3
    signature = dict(zip(smallest_l1.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(smallest_l1, signature, TILE)
    kernel = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    assert f"sm_{capability}" in kernel.asm["ptx"] and kernel.asm["cubin"]


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs torch's CUDA build")
def test_results_stay_on_the_gpu_with_fake_tensors():
    """Fake tensors refuse to mix devices, as real ones do. They have no values to branch on."""
    with FakeTensorMode(), torch.device("cuda"):
        grid, boxes, pool = torch.rand(6, 8, 16), torch.rand(5, 4), torch.rand(600, 16)
        head, mil, bound = (
            VotingHead(16, 3),
            CardinalityHead(16, 4, 3),
            torch.rand(600),
        )
    with grid.fake_mode, torch.no_grad():
        rows = Rows.all_of(pool)
        results = [
            box_means(grid, boxes),
            contains(boxes, torch.empty_like(boxes).chunk(2, dim=1)[0]),
            *vars(head.of_grids(grid.unsqueeze(0))).values(),
            mil(pool),
            *(
                TorchBlock(m, pool.device).tighten(rows, rows, bound)
                for m in ("l1", "l2", "cosine")
            ),
        ]
    assert {result.device.type for result in results} == {"cuda"}


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_approximate_distances_are_mostly_exact_and_never_smaller(metric):
    torch.manual_seed(0)
    pool = torch.randn(4000, 8)
    regions = Rows(pool, torch.arange(300))
    for negatives in (torch.arange(300, 4000), torch.tensor([3999])):
        exact, near = (
            kind(pool, metric).distances(regions, negatives)
            for kind in (FlatSearch, ApproximateSearch)
        )
        assert (near >= exact - 1e-4).all() and (near - exact < 1e-4).float().mean() > 0.95


def test_an_approximate_run_reports_its_changed_picks(configure, tiny, tmp_path, monkeypatch):
    options = ["experiment=negative_mining", "features=dinov2", "data.images=8", "metric=l2"]

    def picks(search):
        out = tmp_path / search
        metrics = train(configure("train", *tiny, *options, f"search={search}", f"out={out}"))
        items = json.loads((out / "annotations.json").read_text())["annotations"]
        return metrics, {(item["image_id"], item["category_id"]): item["bbox"] for item in items}

    def poor(self, regions, negatives):  # an index this small would probe every list, and be exact
        return FlatSearch.distances(self, regions, negatives[::3])

    monkeypatch.setattr(ApproximateSearch, "distances", poor)
    (_, exact), (metrics, rough) = picks("pruned"), picks("approximate")
    changed = sum(rough[tag] != box for tag, box in exact.items()) / len(exact)
    assert changed > 0 and metrics["changed_picks"] == pytest.approx(changed)


@pytest.mark.gpu
@pytest.mark.parametrize("search", ["pruned", "faiss", "approximate"])
def test_a_run_on_the_gpu_picks_as_on_the_cpu(configure, tiny, tmp_path, search):
    options = [
        *tiny,
        "experiment=negative_mining",
        "features=dinov2",
        "metric=l2",
        f"search={search}",
    ]
    for device in ("cuda", "cpu"):
        train(configure("train", *options, f"device={device}", f"out={tmp_path / device}"))
    on_gpu, on_cpu = (
        json.loads((tmp_path / d / "annotations.json").read_text()) for d in ("cuda", "cpu")
    )
    assert [a["bbox"] for a in on_gpu["annotations"]] == [a["bbox"] for a in on_cpu["annotations"]]
