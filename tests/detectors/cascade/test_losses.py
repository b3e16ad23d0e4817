import pytest
import torch
from torchvision.ops import box_iou, generalized_box_iou, nms, roi_align

from wsl.core.boxes import Instances
from wsl.detectors.cascade import decoding, losses, network
from wsl.detectors.cascade.losses import Match, Wanted, assign_boxes, assign_cells, guess_loss
from wsl.detectors.cascade.muon import Muon
from wsl.detectors.cascade.network import Guess, box_means, box_points, centres

VIEWS, ROWS, COLUMNS, CLASSES = 2, 9, 12, 3
CENTRES = centres(torch.zeros(1, ROWS, COLUMNS, 1))


@pytest.fixture
def draw():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.rand(shape, generator=generator)


@pytest.fixture
def guess(draw):
    reach = 0.5 + 2 * draw(VIEWS, len(CENTRES), 4)
    boxes = torch.cat([CENTRES - reach[..., :2], CENTRES + reach[..., 2:]], dim=2)
    return Guess((4 * draw(VIEWS, len(CENTRES), CLASSES) - 2).requires_grad_(), boxes)


def wanted(*rows, unknown=()):
    """The same (label, box, weight) rows in each view, and one of padding."""
    columns = zip(*rows, (0, [0.0] * 4, 0.0), strict=True)
    hidden = torch.tensor([[label in unknown for label in range(CLASSES)]] * VIEWS)
    return Wanted(*(torch.tensor([column] * VIEWS) for column in columns), hidden)


def test_an_object_takes_the_cells_in_it_that_guess_it_best(guess):
    objects = wanted((1, [0.2, 0.2, 5, 6], 1), (2, [6, 3, 11, 8], 0.5))
    match = assign_cells(guess, CENTRES, objects)
    for view in range(VIEWS):
        for row in range(2):
            box, label = objects.box[view, row], objects.label[view, row]
            fit = box_iou(box[None], guess.boxes[view])[0] ** losses.IOU_POWER
            fit *= guess.logits[view, :, label].sigmoid() ** losses.SCORE_POWER
            inside = [
                n for n, c in enumerate(CENTRES) if (box[:2] < c).all() and (c < box[2:]).all()
            ]
            best = sorted(inside, key=fit.tolist().__getitem__)[-losses.CELLS_PER_BOX :]
            assert (match.has & (match.row == row))[view].nonzero()[:, 0].tolist() == sorted(best)


def test_a_tiny_box_keeps_a_cell_even_inside_another(guess):
    objects = wanted((0, [3, 3, 5, 5], 1), (1, [3.1, 3.1, 3.3, 3.2], 1))
    match = assign_cells(guess, CENTRES, objects)
    assert (match.has & (match.row == 1)).nonzero().tolist() == [[0, 39], [1, 39]]


def test_a_box_answers_for_the_object_that_it_overlaps_most(guess):
    objects = wanted((1, [1, 1, 4, 4], 1), (2, [2, 1, 5, 4], 1), (0, [7, 4, 10, 7], 0))
    match = assign_boxes(guess.boxes, objects)
    overlap, row = box_iou(objects.box[0, :2], guess.boxes[0]).max(dim=0)
    assert torch.equal(match.has[0], overlap > losses.MIN_IOU) and match.has[0].any()
    assert torch.equal(match.row[0][match.has[0]], row[match.has[0]])


def test_the_loss_is_quality_focal_and_giou(guess, draw):
    objects = wanted((1, [0, 0, 5, 6], 1), (2, [6, 3, 11, 8], 0.5))
    shape = (VIEWS, len(CENTRES))
    match = Match(draw(*shape).round().long(), draw(*shape) < 0.2, draw(*shape, CLASSES) < 0.8)
    total = mass = 0
    for view, place in torch.ones(shape).nonzero().tolist():
        score, target = guess.logits[view, place].sigmoid(), torch.zeros(CLASSES)
        weight = match.background[view, place]
        if match.has[view, place]:
            label, box, weight = (column[view, match.row[view, place]] for column in objects[:3])
            pair = guess.boxes[view, place][None], box[None]
            target[label] = quality = box_iou(*pair).item()
            total += losses.BOX_WEIGHT * weight * quality * (1 - generalized_box_iou(*pair).item())
            mass += weight * quality
        entropy = -target * score.log() - (1 - target) * (1 - score).log()
        total += (weight * (score - target) ** 2 * entropy).sum()
    assert torch.isclose(guess_loss(guess, match, objects), total / max(mass, 1), rtol=1e-4)


def test_ignored_areas_and_unknown_classes_teach_nothing(guess):
    objects = wanted((0, [0, 0, 4, 9], 0), (-1, [8, 0, 12, 9], 0), unknown=[2])
    guess_loss(guess, assign_cells(guess, CENTRES, objects), objects).backward()
    taught = guess.logits.grad.view(VIEWS, ROWS, COLUMNS, CLASSES) != 0
    expected = [[False, True, False]] * 4 + [[True, True, False]] * 4 + [[False] * 3] * 4
    assert (taught == torch.tensor(expected)).all()


def test_a_partly_unknown_class_weighs_less_but_only_outside_its_boxes(guess):
    sure = wanted((0, [0, 0, 4, 9], 1))
    unsure = sure._replace(unknown=torch.tensor([[0.75, 0, 0]] * VIEWS))
    full, less = (
        torch.autograd.grad(guess_loss(guess, assign_cells(guess, CENTRES, one), one), guess.logits)
        for one in (sure, unsure)
    )
    poor = box_iou(guess.boxes.flatten(0, 1), sure.box[0, :1]).view(VIEWS, -1) > losses.POOR_IOU
    expected = torch.ones_like(full[0])
    expected[..., 0] = torch.where((CENTRES[:, 0] < 4) | poor, 1, 0.25)
    torch.testing.assert_close(less[0], full[0] * expected)


def test_a_loose_box_is_background_even_where_objects_may_have_been_missed():
    known = wanted((0, [2, 2, 4, 4], 1))._replace(unknown=torch.full((VIEWS, CLASSES), 0.75))
    loose, neighbour = [1.0, 1, 5, 5], [4.0, 2, 6, 4]
    match = assign_boxes(torch.tensor([[loose, neighbour]] * VIEWS), known)
    assert not match.has.any() and match.background[0, :, 0].tolist() == [1, 0.25]


def test_pooling_is_roi_align_and_a_plain_mean(draw):
    cells, box = draw(1, ROWS, COLUMNS, 5), torch.tensor([[[2.0, 3, 7, 6]]])
    assert torch.allclose(box_means(cells, box)[0, 0], cells[0, 3:6, 2:7].mean(dim=(0, 1)))
    maps, margin = cells.permute(0, 3, 1, 2), (network.CONTEXT - 1) / 2
    wider = box[0] + margin * torch.tensor([-5, -3, 5, 3])
    plain = roi_align(maps, [wider], network.POINTS, sampling_ratio=1, aligned=True)
    assert torch.allclose(box_points(maps, box)[0], plain.permute(0, 2, 3, 1).flatten(1), atol=1e-5)


def test_suppression_keeps_what_greedy_nms_keeps(draw):
    corner = 0.7 * draw(VIEWS, 100, 2)
    boxes = torch.cat([corner, corner + 0.15 + 0.1 * draw(VIEWS, 100, 2)], dim=2)
    scores = 0.1 + 0.9 * draw(VIEWS, 100, CLASSES)
    found = decoding.final_boxes(scores, boxes)
    for view in range(VIEWS):
        own = Instances.unpadded({name: column[view] for name, column in found.items()})
        for label in range(CLASSES):
            kept = nms(boxes[view], scores[view, :, label], decoding.MAX_IOU)
            assert torch.equal(own.score[own.label == label], scores[view, kept, label])
            assert box_iou(own.box[own.label == label], boxes[view, kept]).diag().min() > 0.6


def test_the_optimiser_follows_torchs_muon_and_adamw(draw):
    ours = [draw(12, 30).requires_grad_(), draw(7).requires_grad_()]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    groups = [
        {"params": ours[:1], "lr": 0.1, "orthogonal": True},
        {"params": ours[1:], "lr": 0.05, "orthogonal": False},
    ]
    optimisers = [
        Muon(groups, 0.1, torch.float32),
        torch.optim.Muon(theirs[:1], 0.1, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1:], 0.05, (0.9, 0.99), weight_decay=0.1),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = draw(*one.shape) - 0.5
            other.grad = one.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert torch.allclose(ours[0], theirs[0], atol=5e-3)  # torch's computes in bfloat16
    assert torch.allclose(ours[1], theirs[1], atol=1e-6)
