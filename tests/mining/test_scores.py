import pytest
import torch
from sklearn.svm import LinearSVC

from wsl import WslError
from wsl.mining.bags import Bags
from wsl.mining.intra import IntraClass
from wsl.mining.misvm import MiSvm, retrain
from wsl.mining.normalize import normalize
from wsl.mining.scores import Negative, Problem, Saliency, fuse
from wsl.search import winners
from wsl.search.rows import Rows
from wsl.search.winners import make_search


@pytest.mark.parametrize(
    ("how", "first"), [("root", [3, 1]), ("l1", [0.75, 0.25]), ("none", [12, 4])]
)
def test_normalisations(how, first):
    assert normalize(torch.tensor([[12, 4], [0, 0]]), how).tolist() == [first, [0, 0]]


def random_problem(search):
    torch.manual_seed(0)
    sizes = torch.randint(1, 30, (40,))
    total = int(sizes.sum())
    features = (torch.rand(total, 12) * 50 * torch.rand(total, 1)).half()
    bags = Bags(sizes, torch.zeros(total, 4), torch.rand(total), features)
    return Problem(
        bags, torch.arange(0, 40, 4), torch.arange(1, 40, 2), make_search(search, features, "l1")
    )


@pytest.mark.parametrize("search", ["pruned", "faiss"])
def test_picks_follow_equations_1_and_2(search, monkeypatch):
    """One problem serves every sum, so the later ones start from the earlier ones' bounds."""
    monkeypatch.setattr(winners, "SMALL_SEARCH", 0)
    problem = random_problem(search)
    features, rows = problem.bags.features.float(), problem.rows
    distances = torch.cdist(features[rows], features[problem.negative_rows], p=1)
    n, phi = distances.amin(dim=1), problem.bags.saliency[rows]
    terms = (n / n.max(), (phi - phi.min()) / (phi.max() - phi.min()))
    for weights in ((1, 1), (1, 0), (0, 1), (1, 0.6), (3, 1)):
        scorers = [pair for pair in zip((Negative(), Saliency()), weights, strict=True) if pair[1]]
        picks, score = fuse(problem, scorers)
        fused = (weights[0] * terms[0] + weights[1] * terms[1]) / sum(weights)
        places = torch.arange(len(rows)).split(problem.sizes.tolist())
        best = torch.stack([own[fused[own].argmax()] for own in places])
        assert picks.tolist() == rows[best].tolist()
        torch.testing.assert_close(score, fused[best])
    nearest = problem.search.nearest(Rows(problem.bags.features, rows), problem.negative_rows)
    assert nearest.tolist() == problem.negative_rows[distances.argmin(dim=1)].tolist()


def planted():
    """Region 3 of each of the first 15 bags, of 8 regions each, has the object's words."""
    torch.manual_seed(0)
    features, boxes = torch.rand(40, 8, 30) ** 4, torch.tensor([0.0, 0, 1, 1]).repeat(40, 8, 1)
    features[:15, 3, :5] += 2
    boxes[:, 0] *= 2
    features[:, 0] = features.mean(dim=1)
    features = features.flatten(0, 1).half()
    bags = Bags(torch.full((40,), 8), boxes.flatten(0, 1), torch.rand(320), features)
    return Problem(
        bags, torch.arange(15), torch.arange(15, 40), make_search("faiss", features, "l1")
    )


@pytest.mark.parametrize(
    "scorer", [MiSvm(), MiSvm("image", None), IntraClass(), IntraClass(0.05, 5)]
)
def test_the_baselines_find_a_planted_object(scorer):
    problem = planted()
    if isinstance(scorer, IntraClass):  # whole images are alike too; start most bags at the object
        problem.bags.saliency[3:80:8] = 1
    assert (fuse(problem, [(scorer, 1.0)])[0] % 8).tolist() == [3] * 15


def test_mi_svm_from_the_means_agrees_with_an_svm_on_every_negative():
    """Most regions are small, and there are too many bags for a plane to part their means."""
    torch.manual_seed(0)
    mass = 10 + 2000 * torch.rand(600, 20, 1) ** 6
    rates = torch.rand(600, 1, 12) * torch.rand(600, 20, 12)
    rates[:200, :, 0] *= 1.2
    features = normalize(torch.poisson(mass * rates), "root").half()
    flat = features.flatten(0, 1)
    bags = Bags(torch.full((600,), 20), torch.zeros(12000, 4), torch.zeros(12000), flat)
    problem = Problem(bags, torch.arange(200), torch.arange(200, 600), None)
    x = torch.cat([features[:200].float().mean(dim=1), flat[4000:].float()])
    svm = LinearSVC(class_weight="balanced", dual=False)
    svm.fit(x / x.norm(dim=1).mean(), torch.arange(len(x)) < 200)
    exact = flat[:4000].float() @ torch.from_numpy(svm.coef_[0]).float()
    assert (problem.best(MiSvm()(problem)) == problem.best(exact)).float().mean() > 0.8


def test_a_detector_corrects_a_minority_of_wrong_picks():
    picks = torch.arange(15) * 8 + torch.tensor([3] * 10 + [5] * 5)
    assert (retrain(planted(), picks, torch.zeros(120), 2)[0] % 8).tolist() == [3] * 15


def test_a_scorer_that_gives_the_wrong_shape_is_named():
    with pytest.raises(WslError, match="must give 120 finite numbers"):
        fuse(planted(), [(lambda problem: torch.zeros(3), 1.0)])
