import json

import pytest
from pycocotools.coco import COCO

from wsl import WslError
from wsl.data.readers.demo import read_demo
from wsl.jobs.evaluate import evaluate
from wsl.jobs.train import train


@pytest.fixture
def mine(configure, tiny, tmp_path):
    def run(*overrides, out="run"):
        common = ["experiment=negative_mining", "data.images=12", f"out={tmp_path / out}", *tiny]
        if not any(item.startswith("features=") for item in overrides):
            common.append("features.words=30")
        metrics = train(configure("train", *common, *overrides))
        return json.loads((tmp_path / out / "annotations.json").read_text()), metrics

    return run


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["features=dinov2", "metric=cosine"],
        ["features=timm", "metric=l2", "normalize=none"],
        ["proposals=selective", "scorers=[saliency]"],
        ["proposals=objectness", "scorers=[saliency]"],
        ["scorers=[random]"],
    ],
)
def test_every_tag_gets_one_box_inside_its_image(mine, random_backbone, tmp_path, overrides):
    if "features=timm" in overrides:
        weights = random_backbone("test_resnet").weights
        overrides += ["features.backbone.name=test_resnet", f"features.backbone.weights={weights}"]
    _, metrics = mine(*overrides)
    coco = COCO(tmp_path / "run/annotations.json")
    for number, entry in enumerate(read_demo(tmp_path, images=12).entries, 1):
        found = coco.loadAnns(coco.getAnnIds(number))
        names = [coco.cats[item["category_id"]]["name"] for item in found]
        assert sorted(names) == sorted({name for name, _, _ in entry.objects})
        for item in found:
            x, y, width, height = item["bbox"]
            assert 0 <= x < x + width <= 400.001 and 0 <= y < y + height <= 300.001
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == metrics
    assert {"corloc", "corloc/tree", "map", "ap/tree", "seconds/mining"} <= metrics.keys()


def test_the_seed_decides_the_result_and_the_search_does_not(mine, tmp_path):
    first, _ = mine()
    assert mine(f"cache={tmp_path / 'empty'}", out="again")[0] == first
    assert mine("search=faiss", out="flat")[0] == first
    draws = [mine("scorers=[random]", f"seed={s}", out=f"r{i}")[0] for i, s in enumerate([1, 1, 2])]
    assert draws[0] == draws[1] != draws[2]


def test_results_of_another_command_are_not_replaced(mine, tmp_path):
    first, _ = mine()
    assert mine()[0] == first
    with pytest.raises(WslError, match="already holds annotations.json"):
        mine("normalize=l1")
    assert json.loads((tmp_path / "run/annotations.json").read_text()) == first
    assert mine("normalize=l1", "overwrite=true")[0] != first
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/config.yaml").write_text("someone else's")
    with pytest.raises(WslError, match="already holds config.yaml"):
        mine(out="theirs")


@pytest.mark.parametrize(
    "override",
    ["normalize=sqrt", "metric=l3", "scorers=[n]", "scorers=[]", "proposals.count=0", "seed=-1"],
)
def test_a_bad_setting_is_refused_before_any_work(mine, tmp_path, override):
    with pytest.raises(WslError, match=override.partition("=")[0]):
        mine(override)
    assert not (tmp_path / "run").exists()


def test_eval_scores_a_run_and_any_results_file_alike(mine, configure, tmp_path):
    content, metrics = mine()
    plain = [
        {key: item[key] for key in ("image_id", "category_id", "bbox", "score")}
        for item in content["annotations"]
    ]
    (tmp_path / "plain.json").write_text(json.dumps(plain))
    for item in content["categories"]:  # a complete file is matched by name, whatever its ids
        item.update(id=10 - item["id"], name=item["name"].upper())
    for item in content["annotations"]:
        item["category_id"] = 10 - item["category_id"]
    (tmp_path / "renumbered.json").write_text(json.dumps(content))

    def score(key, name, *overrides):
        arguments = [f"{key}={tmp_path / name}", "data.images=12", f"out={tmp_path / name}.out"]
        return evaluate(configure("eval", *arguments, *overrides))

    for given in (("run", "run"), ("results", "plain.json"), ("results", "renumbered.json")):
        scored = score(*given)
        assert (scored["corloc"], scored["map"]) == pytest.approx(
            (metrics["corloc"], metrics["map"])
        )
        assert 0 <= scored["coco/ap"] <= scored["coco/ap50"] <= 1

    with pytest.raises(WslError, match="is an input"):
        score("run", "run", f"out={tmp_path / 'run'}", "overwrite=true")
    for change, message in (
        ({"image_id": 99}, "no image with the id 99"),
        ({"bbox": [1]}, "not a COCO"),
    ):
        (tmp_path / "bad.json").write_text(json.dumps([plain[0] | change]))
        with pytest.raises(WslError, match=message):
            score("results", "bad.json")


class Wide:
    def __call__(self, problem):
        x1, _, x2, _ = problem.bags.boxes[problem.rows].T
        return x2 - x1


def test_a_users_scorer_decides_the_picks(configure, tiny, tmp_path):
    options = ["experiment=negative_mining", "features=dinov2", "scorers=[negative,wide]"]
    options += [f"+scorer.wide._target_={__name__}.Wide", "+scorer.wide.weight=1000"]
    train(configure("train", *options, *tiny, "data.images=8", f"out={tmp_path}"))
    items = json.loads((tmp_path / "annotations.json").read_text())["annotations"]
    assert {item["bbox"][2] for item in items} == {400}


def test_a_rerun_keeps_boxes_that_were_edited(configure, tiny, tmp_path):
    options = ["experiment=negative_mining", "scorers=[saliency]", "data.images=8", *tiny]
    train(configure("train", *options, f"out={tmp_path}"))
    mined = (tmp_path / "annotations.json").read_text()
    (tmp_path / "annotations.json").write_text("edited")
    for _ in range(2):
        train(configure("train", *options, f"out={tmp_path}", "export=[yolo]"))
    kept = {file.name: file.read_text() for file in tmp_path.glob("annotations*")}
    assert kept == {"annotations.json": mined, "annotations.before-1.json": "edited"}
    assert [folder.name for folder in (tmp_path / "export").iterdir()] == ["yolo"]
