import pytest
import torch
from torch.nn.functional import grid_sample
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import batched_nms, box_iou

from wsl.core.boxes import Instances
from wsl.detectors.suppression import suppress
from wsl.detectors.voting.head import CONTEXT, MAPS, WINDOW, VotingHead, _windows
from wsl.detectors.voting.votes import detect, merge_votes


def row(batch, image=0):
    return Instances.unpadded({name: column[image] for name, column in batch.items()})


def test_a_small_window_is_bilinear_sampling():
    torch.manual_seed(0)
    maps, centre, size = (
        torch.rand(1, 1, MAPS, 7, 9),
        torch.tensor([1.7, 4.2]),
        torch.tensor([5, 3]),
    )
    steps = (torch.arange(WINDOW) + 0.5) / WINDOW - 0.5
    places = centre + CONTEXT * size * torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    expected = grid_sample(
        maps[0], (2 * places / torch.tensor([9, 7]) - 1)[None], align_corners=False
    )
    found = _windows(maps, centre[None, None], size[None, None]).view(WINDOW, MAPS, WINDOW)
    torch.testing.assert_close(found.transpose(0, 1), expected[0])


def test_votes_do_not_depend_on_the_other_images_of_a_batch():
    torch.manual_seed(0)
    head, grids = VotingHead(16, 3).eval(), [torch.randn(4, 9, 16), torch.randn(8, 5, 16)]
    cell, label, view = torch.randint(36, (2, 6)), torch.randint(3, (2, 6)), torch.ones(1, 1)
    tokens = pad_sequence([grid.flatten(0, 1) for grid in grids], batch_first=True)
    together = head.vote(head(tokens, torch.tensor([[4, 9], [8, 5]])), cell, label, view)
    for i, grid in enumerate(grids):
        alone = head.vote(head.of_grids(grid[None]), cell[i : i + 1], label[i : i + 1], view)
        torch.testing.assert_close([part[:, i : i + 1] for part in together], list(alone))


def test_known_classes_are_scored_as_they_are_among_all():
    torch.manual_seed(0)
    head, grids = VotingHead(16, 5), torch.randn(2, 4, 3, 16)
    head.classify.bias.data.normal_()
    known = torch.tensor([[1, 4], [3, 0]])
    expected = head.of_grids(grids).logits.take_along_dim(known[:, None], dim=2)
    torch.testing.assert_close(head.of_grids(grids, known).logits, expected)


def test_votes_gather_into_one_box_for_each_neighbour():
    torch.manual_seed(0)
    objects = torch.tensor([[0.1, 0.2, 0.4, 0.8], [0.35, 0.2, 0.7, 0.8]])
    votes, sure = objects.repeat(10, 1) + 0.01 * torch.randn(20, 4), torch.ones(1, 20)
    found = row(merge_votes(torch.zeros(1, 20, dtype=torch.long), votes[None], sure, sure, sure))
    assert len(found.box) == 2 and box_iou(objects, found.box).amax(dim=1).min() > 0.93


def test_a_tag_always_gets_a_box_and_an_unsure_head_is_otherwise_quiet():
    head, grid = VotingHead(16, 3).eval(), torch.randn(1, 5, 6, 16)
    head.classify.bias.data.fill_(-200)
    with torch.no_grad():
        assert not len(row(detect(head, grid)).box)
        tagged = row(detect(head, grid, torch.tensor([[0, 2]])))
    assert set(tagged.label.tolist()) == {0, 2} and tagged.score.isfinite().all()
    assert (tagged.box[:, 2:] > tagged.box[:, :2]).all()


@pytest.mark.parametrize("known", [None, torch.tensor([[0, 2], [1, -1], [-1, -1]])])
def test_an_images_boxes_do_not_depend_on_its_batch(known):
    torch.manual_seed(0)
    head, grids = VotingHead(16, 3).eval().requires_grad_(False), 4 * torch.randn(3, 9, 8, 16)
    grids[2] = 0  # so that it has no query
    together = detect(head, grids, known)
    assert len(row(together, 0).box) and not len(row(together, 2).box)
    for i in range(3):
        alone = detect(head, grids[i : i + 1], None if known is None else known[i : i + 1])
        torch.testing.assert_close(vars(row(together, i)), vars(row(alone)))


@pytest.mark.parametrize("seed", range(5))
def test_suppression_is_torchvisions(seed):
    torch.manual_seed(seed)
    label, score, corner = torch.randint(-1, 2, (4, 90)), torch.rand(4, 90), torch.rand(4, 90, 2)
    box = torch.cat([corner, corner + 0.3 + 0.2 * torch.rand(4, 90, 2)], dim=2)
    result = suppress(label, box, score, 0.4)
    for i in range(4):
        real = Instances(label[i], box[i], score[i])[label[i] >= 0]
        expected = real[batched_nms(real.box, real.score, real.label, 0.4)]
        torch.testing.assert_close(vars(row(result, i)), vars(expected))
