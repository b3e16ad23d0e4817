"""From photos and boxes to a trained model: `train_detector`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.files import fingerprint
from wsl.data.datamodule import Batches
from wsl.data.store import Store
from wsl.detectors.cascade.crops import Crop, draw_crops, render_crops
from wsl.detectors.cascade.decoding import MIN_SCORE, final_boxes
from wsl.detectors.cascade.features import Features, can_store, from_stored, store_crops
from wsl.detectors.cascade.head import Head
from wsl.detectors.cascade.layout import Layout, choose_layout
from wsl.detectors.cascade.losses import Wanted, assign_boxes, cascade_losses
from wsl.detectors.cascade.model import CascadeModel
from wsl.detectors.cascade.muon import Muon
from wsl.detectors.cascade.network import Cascade
from wsl.detectors.cascade.settings import CascadeSettings, EdgeSettings, Source
from wsl.detectors.cascade.targets import Targets
from wsl.engine import ranks
from wsl.engine.batches import Batch, map_batches
from wsl.engine.devices import autocast
from wsl.engine.fitting import fit, total_loss
from wsl.engine.run import Run
from wsl.engine.seeds import seeded
from wsl.regions.backbone import BackboneSpec, SavedWeights, TokenBackbone

log = logging.getLogger(__name__)

WARM_UP_STEPS, DECAY_SHARE = 20, 0.7  # the rate falls to 0 over this last share of the steps
ADAM_RATE = 0.4  # of the learning rate, for the outputs, norms and biases
WEIGHT_DECAY = 0.05
CALIBRATION_CROPS = 200
# Of an object's typical score. Crops that were learnt by heart have no false box to set it by.
MIN_MIDPOINT = 0.4


@dataclass(frozen=True)
class Example:
    """A crop, with its boxes in fractions of it and its photo's unknown classes."""

    crop: Crop
    boxes: Instances
    unknown: Tensor
    store: Store | None

    def read(self) -> Tensor:
        """Its features if there is a store of them, and otherwise its pixels."""
        if self.store is None:
            return render_crops([self.crop])[0]
        return self.crop.part_of(self.store.read(self.crop.seen.key, "grid")["grid"])


@dataclass(frozen=True)
class Start:
    """What a training goes on from.

    Args:
        backbone: a ViT. Its `size` plays no part, since the boxes decide that.
        model: its backbone, depth and width replace those given. It passes on all its weights but
            those of classes that are not trained.
        keep_classes: whether the result finds those classes too, as `model` does. If it has any,
            its layout is kept as well.
        layout: by default, that which the boxes call for.
    """

    backbone: BackboneSpec
    model: CascadeModel | None = None
    keep_classes: bool = False
    layout: Layout | None = None


def train_detector(
    run: Run,
    photos: Sequence[Photo],
    classes: Sequence[str],
    targets: Targets,
    settings: CascadeSettings,
    start: Start,
    name: str = "detector",
    source: Source = "crops",
) -> CascadeModel:
    """The schedule is fixed and the last weights are kept, so nothing needs to be held out.

    Args:
        name: of the logs and the checkpoint.
        source: cuts pay where the model will box these photos, or one with this layout has done
            so. If the cache cannot hold their views, it learns from crops.
    """
    init = start.model
    spec, depth = (init.spec, init.features.depth) if init else (start.backbone, settings.depth)
    width = init.heads[0].network.width if init else settings.width
    features = Features(_with_weights(spec), run.dtype, depth).to(run.device)
    kept = init if start.keep_classes and init and set(init.classes) - set(classes) else None
    layout = kept.layout if kept else start.layout
    layout, examples, variants = draw_examples(
        photos, classes, targets, settings, features.stride, run.seed, layout, source
    )
    with run.stage("crops"):
        store = store_crops(run, features, [example.crop for example in examples])
    examples = [replace(example, store=store) for example in examples]
    with run.stage("detector"):
        with seeded(run.seed):
            network = Cascade(features.channels, len(classes), width)
        if init is not None:
            _inherit(network, classes, init.heads[0])
        module = Training(network, run.dtype, settings.learning_rate, settings.dropout)
        midpoint = learn(run, name, module, examples, settings, store.key, variants, targets.sure)
    head = Head(list(classes), network, midpoint)
    model = CascadeModel(features, [head], layout).to(run.device).eval()
    return model.keeping(kept) if kept else model


def draw_examples(
    photos: Sequence[Photo],
    classes: Sequence[str],
    targets: Targets,
    settings: CascadeSettings | EdgeSettings,
    stride: int,
    seed: int,
    layout: Layout | None = None,
    source: Source = "crops",
) -> tuple[Layout, list[Example], int]:
    """The layout, the crops at its scales, and how many neighbouring ones are variants of one."""
    boxes = targets.by_photo(torch.stack([photo.extent for photo in photos]))
    if not any(own.score.any() for own in boxes):
        raise WslError("There is no box to train the detector on. Check the labels.")
    if layout is None:
        layout = choose_layout(photos, boxes, settings, stride)
        tiles = f", in tiles of {layout.tile} px" if layout.tile else ""
        log.info("The detector sees photos at %d x %d px%s.", *layout.size, tiles)
    source = source if can_store(layout, photos) else "crops"
    unknown = targets.unknown
    if unknown is None:
        unknown = torch.zeros(len(photos), len(classes), dtype=torch.bool)
    examples = [
        Example(crop, crop.holds(boxes[crop.image], layout), unknown[crop.image], None)
        for crop in draw_crops(
            photos, boxes, layout, settings, stride, seed, targets.checked, source
        )
    ]
    return layout, examples, 1 if source == "crops" else settings.epochs


def learn(
    run: Run,
    name: str,
    module: Training,
    examples: Sequence[Example],
    settings: CascadeSettings | EdgeSettings,
    origin: str,
    variants: int = 1,
    sure: float = 0,
) -> float:
    """Train, and return the counting threshold. `origin` names what the examples are read from."""
    batches = Batches(examples, settings.batch_size, run.seed, collate, variants)
    inputs = [origin, repr(settings), *map(_describe, examples)]
    fit(run, name, module, batches, inputs, settings.epochs)
    sample = examples[:: 1 + len(examples) // CALIBRATION_CROPS]
    return ranks.from_first(lambda: counting_threshold(module, sample, sure))


class Training(LightningModule):
    rate_key = "cascade.learning_rate"

    def __init__(
        self, network: Cascade, precision: torch.dtype, rate: float, dropout: float = 0
    ) -> None:
        super().__init__()
        self.network, self.precision, self.rate = network, precision, rate
        self.dropout = nn.Dropout2d(dropout)

    def grids(self, crops: Tensor) -> Tensor:
        """From a stack of what examples read."""
        return self.dropout(from_stored(crops, self.precision).movedim(3, 1)).movedim(1, 3)

    def forward(self, batch: Batch) -> Batch:
        """The final boxes of crops."""
        with autocast(self.device, self.precision):
            scores, boxes = self.network(self.grids(batch["crops"]))
        return final_boxes(scores, boxes)

    def training_step(self, batch: dict[str, Any]) -> Tensor:
        with autocast(self.device, self.precision):
            grids, wanted = self.grids(batch["crops"]), batch["wanted"]
            cells = wanted.box.new_tensor([grids.shape[2], grids.shape[1]] * 2)
            terms = cascade_losses(self.network, grids, wanted._replace(box=wanted.box * cells))
        return total_loss(self, terms, self.rate_key) * batch["weight"]

    def groups(self) -> list[dict[str, Any]]:
        """The optimiser's."""
        return weight_groups(self.network, self.rate)

    def configure_optimizers(self) -> Any:
        optimizer = Muon(self.groups(), WEIGHT_DECAY, self.precision)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / DECAY_SHARE),
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def weight_groups(module: nn.Module, rate: float) -> list[dict[str, Any]]:
    """Muon takes the hidden matrices. A depthwise convolution is none."""
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for name, weight in module.named_parameters():
        mixes = weight.ndim > 1 and weight.shape[1] > 1 and "output." not in name
        if weight.requires_grad:
            (hidden if mixes else others).append(weight)
    return [
        {"params": hidden, "lr": rate, "orthogonal": True},
        {"params": others, "lr": rate * ADAM_RATE, "orthogonal": False},
    ]


def collate(examples: Sequence[Example]) -> dict[str, Any]:
    """This rank's share, with boxes in fractions of the crops."""
    share, weight = ranks.own_batch(examples)
    crops = torch.stack([example.read() for example in share])
    return {"crops": crops, "wanted": _wanted(share), "weight": weight}


def counting_threshold(module: Training, examples: Sequence[Example], sure: float) -> float:
    """The `balance` of these crops. A box in an ignored area or of an unknown class may be right,
    and is left out."""
    device = module.device
    rows = map_batches(lambda e: {"crops": e.read()}, module, examples, device, decodes=False)
    label, box, score = (torch.stack([row[n] for row in rows]) for n in ("label", "box", "score"))
    wanted = _wanted(examples)
    match = assign_boxes(box, wanted)
    counted = match.has | (match.background.gather(2, label.clamp(min=0)[..., None])[..., 0] > 0)
    return balance((score * counted).flatten(), wanted.weight * (wanted.weight >= sure))


def balance(scores: Tensor, weights: Tensor) -> float:
    """The score above which there are as many boxes as objects.

    Objects can be counted by their number or by their `weights`, and this is the geometric mean of
    both results. Over rounds of redrawing, the first alone adds ever more weak boxes, and the
    second loses ever more sure ones.
    """
    objects = min(int((weights > 0).sum()), len(scores) - 1)
    best = scores.topk(objects + 1).values
    middle = (best[-1] * best[min(int(weights.sum()), objects)]).sqrt()
    return max(middle.item(), MIN_MIDPOINT * best.median().item(), MIN_SCORE)


def _wanted(examples: Sequence[Example]) -> Wanted:
    """Every view gets a row of padding, so that none is without rows."""
    label, box, score = (
        pad_sequence([getattr(example.boxes, name) for example in examples], batch_first=True)
        for name in ("label", "box", "score")
    )
    unknown = torch.stack([example.unknown for example in examples])
    return Wanted(pad(label, (0, 1)), pad(box, (0, 0, 0, 1)), pad(score, (0, 1)), unknown)


def _with_weights(spec: BackboneSpec) -> BackboneSpec:
    if spec.saved is not None:
        return spec
    state = TokenBackbone(spec, torch.float32).model.state_dict()
    return replace(spec, weights=None, saved=SavedWeights(state, spec.key))


def _describe(example: Example) -> str:
    columns = (*vars(example.boxes).values(), example.unknown)
    return fingerprint(example.crop.key, [column.tolist() for column in columns])


def _inherit(network: Cascade, classes: Sequence[str], earlier: Head) -> None:
    state = {name: value.cpu() for name, value in earlier.network.state_dict().items()}
    labels = [label for label, name in enumerate(classes) if name in earlier.classes]
    before = [earlier.classes.index(classes[label]) for label in labels]
    for name, rows in network.state_dict().items():
        if ".classify." in name:
            rows[labels] = state[name][before]
            state[name] = rows
    network.load_state_dict(state)
