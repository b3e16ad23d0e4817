import pytest
import torch

from wsl.mining.bags import Bags
from wsl.mining.normalize import normalize
from wsl.mining.scores import pick_regions
from wsl.search.winners import make_search


@pytest.mark.parametrize(
    ("how", "first"), [("root", [3, 1]), ("l1", [0.75, 0.25]), ("none", [12, 4])]
)
def test_normalisations(how, first):
    assert normalize(torch.tensor([[12, 4], [0, 0]]), how).tolist() == [first, [0, 0]]


@pytest.mark.parametrize("search", ["pruned", "faiss"])
@pytest.mark.parametrize("scorers", [["negative"], ["saliency"], ["negative", "saliency"]])
def test_picks_follow_equations_1_and_2(search, scorers):
    torch.manual_seed(0)
    sizes = torch.randint(1, 30, (40,))
    total = int(sizes.sum())
    features = (torch.rand(total, 12) * 50 * torch.rand(total, 1)).half()
    bags = Bags(sizes, torch.zeros(total, 4), torch.rand(total), features)
    positives, negatives = torch.arange(0, 40, 4), torch.arange(1, 40, 2)
    rows, score = pick_regions(
        bags, positives, negatives, scorers, make_search(search, features, "l1"), torch.Generator()
    )

    each = torch.arange(total).split(sizes.tolist())
    against = features[torch.cat([each[i] for i in negatives])].float()
    n = torch.cdist(features.float(), against, p=1).amin(dim=1)
    terms = {"negative": n / max(n[each[i]].max() for i in positives), "saliency": bags.saliency}
    fused = sum(terms[name] for name in scorers) / len(scorers)
    assert rows.tolist() == [each[i][fused[each[i]].argmax()] for i in positives]
    torch.testing.assert_close(score, fused[rows])
