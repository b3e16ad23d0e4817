"""From tags to what leaves the project: the cascade, ONNX, masks, and predictions on video."""

import csv
import json

import av
import numpy as np
import onnxruntime
import pytest
import shapely
import torch
from lightning_fabric.strategies import DDPStrategy
from PIL import Image
from pycocotools.coco import COCO

import wsl
from wsl.core.boxes import Instances
from wsl.data.readers.demo import read_demo
from wsl.detectors.cascade.model import CascadeModel
from wsl.jobs.evaluate import evaluate
from wsl.jobs.predict import predict
from wsl.jobs.train import train

QUICK = [
    "data.images=10", "heat.rounds=1", "collages.least=4", "detector.least_steps=6",
    "objects.photos=0",
    "detector.rounds=1", "cascade.min_size=96", "cascade.max_size=160",
    "cascade.object_size=8", "cascade.max_crops=8", "cascade.epochs=4", "cascade.width=24",
]  # fmt: skip


def read(file):
    return json.loads(file.read_text())


def rows(file):
    with file.open(newline="") as text:
        return list(csv.DictReader(text))


@pytest.fixture(scope="module")
def fit(configure, tiny):
    return lambda out, *more: train(configure("train", *tiny, *QUICK, f"out={out}", *more))


@pytest.fixture(scope="module")
def run(fit, tmp_path_factory):
    fit(out := tmp_path_factory.mktemp("cascade"), "export=onnx")
    return out


def test_a_runs_onnx_file_gives_its_models_boxes(run, tmp_path):
    model = wsl.load(run, "cpu", "fp32")
    image = Image.open(read_demo(tmp_path, images=8).entries[1].path)
    session = onnxruntime.InferenceSession(run / "export/onnx/model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    boxes, _, scores = session.run(["boxes", "labels", "scores"], {"image": np.array(image)})
    (found,) = model.predict(image, threshold=0)
    assert len(scores) and scores[0] == pytest.approx(found["scores"][0].item(), abs=0.02)
    assert (found["boxes"][:10] - torch.from_numpy(boxes[0])).abs().amax(dim=1).min() < 1


@pytest.mark.parametrize("other", ["detector.kind=voting", "detector.rounds=0"])
def test_onnx_is_refused_before_training_a_model_without_it(fit, tmp_path, other):
    with pytest.raises(wsl.WslError, match="detector.kind=cascade"):
        fit(tmp_path / "run", other, "export=onnx")
    assert not (tmp_path / "run").exists()


def test_init_carries_on_both_the_cascade_and_the_head_that_boxes_photos(fit, run, tmp_path):
    fit(tmp_path, f"init={run}", "detector.learning_rate=0", "cascade.learning_rate=0")
    old, new = (torch.load(folder / "model.pt") for folder in (run, tmp_path))
    torch.testing.assert_close(new["head_state"], old["head_state"])
    torch.testing.assert_close(*(one["heads"][0]["network_state"] for one in (new, old)))


def test_an_edge_run_saves_a_student_beside_its_teacher(fit, run, random_backbone, tmp_path):
    cnn = random_backbone("test_efficientnet")
    small = [f"backbone={cnn.name}", f"weights={cnn.weights}", "max_crops=1", "width=12"]
    student = [f"edge.{one}" for one in (*small, "min_size=64", "max_size=128", "object_size=8")]
    fit(tmp_path, "detector.kind=edge", f"init={run}", "cascade.epochs=1", "report=false", *student)
    model, teacher = wsl.load(tmp_path), torch.load(tmp_path / "teacher.pt")
    assert (model.kind, teacher["kind"]) == ("edge", "cascade")
    assert model.classes == teacher["classes"]
    assert teacher.keys() == torch.load(run / "model.pt").keys()  # so `init` takes it


def test_a_threshold_on_a_finished_run_changes_only_its_exports(fit, tmp_path):
    fit(tmp_path, "detector.rounds=0")
    before = read(tmp_path / "annotations.json")
    scores = sorted(item["score"] for item in before["annotations"])
    assert scores[0] < scores[-1] < 1  # 1 would mean that a person gave the box
    fit(tmp_path, "detector.rounds=0", f"threshold={scores[0] + 1e-4}", "export=csv")
    assert read(tmp_path / "annotations.json") == before
    assert len(rows(tmp_path / "export/csv/boxes.csv")) == sum(s > scores[0] + 1e-4 for s in scores)


@pytest.fixture
def clip(video_file, blocks_image):
    frames = np.stack([np.asarray(blocks_image(n).convert("L")) for n in range(7)])
    return video_file("a clip.mp4", frames, rate=10, stamps=[0, 1, 2, 5, 6, 7, 9])


def test_a_video_gives_boxes_by_frame_and_time_and_a_drawn_copy(configure, run, clip, tmp_path):
    options = [f"run={run}", f"data.path={clip}", "threshold=0", "frame_stride=3"]
    predict(configure("predict", *options, "export=[drawn,csv,counts]", f"out={tmp_path}/out"))
    content = read(tmp_path / "out/detections.json")
    moments = [(image["frame"], image["time"]) for image in content["images"]]
    assert moments == [(0, 0), (3, 0.5), (6, 0.9)]
    with av.open(str(clip)) as original:
        frames = [(frame.time, frame.to_image()) for frame in original.decode(video=0)]
    expected = wsl.load(run).predict([image for _, image in frames[::3]], 0)
    table = rows(tmp_path / "out/export/csv/boxes.csv")
    assert table and [int(row["frame"]) for row in table] == [
        3 * n for n, found in enumerate(expected) for _ in found["scores"]
    ]
    assert float(table[0]["x2"]) == pytest.approx(expected[0]["boxes"][0, 2].item(), abs=0.5)
    counts = rows(tmp_path / "out/export/counts/counts.csv")
    assert [(row["video"], row["time"]) for row in counts][1] == ("a clip.mp4", "0.5")
    with av.open(str(tmp_path / "out/export/drawn/a_clip.mp4")) as drawn:
        copies = [(frame.time, np.array(frame.to_image())) for frame in drawn.decode(video=0)]
    assert [time for time, _ in copies] == pytest.approx([time for time, _ in frames])
    assert all(np.ptp(pixels, axis=2).max() > 60 for _, pixels in copies)  # colour, in a grey video


def test_a_video_resumes_and_a_broken_one_is_named(configure, run, clip, tmp_path, monkeypatch):
    settings, seen = (
        configure("predict", f"run={run}", f"data.path={clip}", f"out={tmp_path}/o"),
        [],
    )
    detect = CascadeModel.detect

    def interrupted(self, photos):
        seen.append(len(photos))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return detect(self, photos)

    monkeypatch.setattr("wsl.jobs.predict_video.PHOTOS_A_WRITE", 2)
    monkeypatch.setattr(CascadeModel, "detect", interrupted)
    with pytest.raises(KeyboardInterrupt):
        predict(settings)
    predict(settings)
    assert seen == [2, 2, 2, 2, 1] and len(read(tmp_path / "o/detections.json")["images"]) == 7
    clip.write_bytes(b"no video")
    with pytest.raises(wsl.WslError, match="a clip.mp4 cannot be read"):
        predict(settings)


@pytest.mark.parametrize(("job", "name"), [(predict, "predict"), (evaluate, "eval")])
@pytest.mark.usefixtures("forkserver")
def test_two_ranks_give_the_boxes_of_one(configure, run, tmp_path, monkeypatch, job, name):
    def preloaded(**options):
        return DDPStrategy(**options | {"start_method": "forkserver"})

    monkeypatch.setattr("wsl.engine.processes.DDPStrategy", preloaded)
    options = [f"run={run}", "data=demo", "data.images=9", "device=cpu", "export=[csv]"]
    for devices in (1, 2):
        job(configure(name, *options, f"devices={devices}", f"out={tmp_path}/{devices}"))
    one, two = (read(tmp_path / out / "detections.json") for out in "12")
    assert one["annotations"] and one == two and (tmp_path / "2/export/csv/boxes.csv").exists()
    assert "in 2 ranks" in (tmp_path / "2/run.log").read_text()


def test_masks_reach_python_and_every_export(configure, run, tmp_path, monkeypatch):
    """A large disc and a tiny one, whose boxes are given: only the masks are under test."""
    y, x = np.mgrid[:900, :1200] + 0.5
    discs = [
        (x - cx) ** 2 + (y - cy) ** 2 < r**2 for cx, cy, r in ((300, 400, 200), (1100, 60, 15))
    ]
    pixels = np.where((discs[0] | discs[1])[..., None], (200, 40, 40), (90, 140, 90))
    Image.fromarray(pixels.astype(np.uint8)).save(photo := tmp_path / "discs.png")
    boxes = torch.tensor([[100, 200, 500, 600], [1085, 45, 1115, 75]]) / torch.tensor(
        [1200, 900] * 2
    )
    given = Instances(torch.tensor([0, 1]), boxes, torch.tensor([0.9, 0.8]))
    monkeypatch.setattr(CascadeModel, "detect", lambda self, photos: [given] * len(photos))

    def agrees(masks):  # a disc's box would reach 0.79
        pairs = zip(masks, discs, strict=True)
        return all((mask & disc).sum() / (mask | disc).sum() > 0.88 for mask, disc in pairs)

    assert agrees(wsl.load(run).predict(photo, masks=True)[0]["masks"].numpy())
    options = [f"run={run}", f"data.path={photo}", "masks=true", "export=[coco,yolo,drawn]"]
    predict(configure("predict", *options, f"out={tmp_path}/out"))
    for file in ("detections.json", "export/coco/annotations.json"):
        coco = COCO(str(tmp_path / "out" / file))
        assert agrees([coco.annToMask(item) > 0 for item in coco.anns.values()])
    lines = (tmp_path / "out/export/yolo/labels/discs.txt").read_text().splitlines()
    shapes = [np.array(line.split()[1:], float).reshape(-1, 2) * (1200, 900) for line in lines]
    assert agrees([shapely.contains_xy(shapely.Polygon(shape), x, y) for shape in shapes])
    drawn = np.array(Image.open(tmp_path / "out/export/drawn/discs.jpg")).astype(int)
    change = np.abs(drawn - pixels).max(axis=2)
    assert change[400, 300] > 10 > change[585, 485]  # inside the disc, and in its box's corner
