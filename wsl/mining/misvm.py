"""MI-SVM (Andrews et al. 2002), and rounds of a linear detector that start from given picks."""

import torch
from sklearn.svm import LinearSVC
from torch import Tensor

from wsl.core.boxes import volume
from wsl.core.errors import check_choice, check_range
from wsl.mining.scores import Problem
from wsl.regions.proposals import unit_range

# Hard negative mining. An SVM on every negative region would take minutes for each class.
FIRST_NEGATIVES = 2000  # drawn at random, for the first fit
SEARCHED_NEGATIVES = 40_000  # drawn in each round, and scored by the SVM so far
HARD_NEGATIVES = 500  # the highest of those, which join the training set
MAX_ROUNDS = 20  # for "until the picks stay", since they can also cycle
COST = 1.0  # the SVM's C, for features that are scaled to a mean length of one
TOLERANCE = 1e-2  # loose, since only the order of the scores is used
ROWS_AT_ONCE = 256  # bounds memory only


class LinearDetector:
    """An SVM against the problem's negatives, which keeps the hard ones that it has met."""

    def __init__(self, problem: Problem, cost: float) -> None:
        self.problem, self.cost, self.generator = problem, cost, problem.generator()
        self.negatives = self._draw(FIRST_NEGATIVES)
        self.length = self._load(self.negatives).norm(dim=1).mean().clamp(min=1e-12)

    def scores(self, positives: Tensor) -> Tensor:
        """Train on these features, and score the problem's rows."""
        searched = self._draw(SEARCHED_NEGATIVES)
        hardness = self._apply(self._fit(positives), searched)
        hard = searched[hardness.topk(min(HARD_NEGATIVES, len(searched))).indices]
        self.negatives = torch.cat([self.negatives, hard]).unique()
        return self.scores_without_mining(positives)

    def scores_without_mining(self, positives: Tensor) -> Tensor:
        """The same, against only the negatives that it has."""
        return self._apply(self._fit(positives), self.problem.rows)

    def _fit(self, positives: Tensor) -> Tensor:
        x = torch.cat([positives.float(), self._load(self.negatives)]) / self.length
        svm = LinearSVC(C=self.cost, class_weight="balanced", dual=False, tol=TOLERANCE)
        svm.fit(x.numpy(), (torch.arange(len(x)) < len(positives)).numpy())
        return torch.from_numpy(svm.coef_[0]).float()

    def _apply(self, weights: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([self._load(part) @ weights for part in rows.split(ROWS_AT_ONCE)])

    def _load(self, rows: Tensor) -> Tensor:
        return self.problem.bags.features.index_select(0, rows).float()

    def _draw(self, count: int) -> Tensor:
        rows = self.problem.negative_rows
        return rows[torch.randperm(len(rows), generator=self.generator)[:count]]


class MiSvm:
    """Starts from each bag's `mean` region, or from the whole `image`, which is its largest region.

    Each further round trains on the last one's picks. `rounds=None` goes on until they stay.

    The round on the means mines no hard negatives. Means lie amid the negatives, so nearly all of
    those count in the loss, and a random sample stands for them. The hardest are the largest
    regions: with them the SVM learns that small is positive, and picks specks.
    """

    def __init__(self, start: str = "mean", rounds: int | None = 1, cost: float = COST) -> None:
        check_choice("start", start, ("mean", "image"))
        check_range("rounds", MAX_ROUNDS if rounds is None else rounds, 1, 1000)
        check_range("cost", cost, 1e-9, 1e9, whole=False)
        self.start, self.rounds, self.cost = start, rounds or MAX_ROUNDS, cost

    def __call__(self, problem: Problem) -> Tensor:
        features, rows = problem.bags.features, problem.rows
        if self.start == "mean":
            bags = rows.split(problem.sizes.tolist())
            positives = torch.stack([features[bag].float().mean(dim=0) for bag in bags])
        else:
            positives = features[rows[problem.best(volume(problem.bags.boxes[rows]))]]
        detector, picks = LinearDetector(problem, self.cost), rows[:0]
        for turn in range(self.rounds):
            on_means = self.start == "mean" and turn == 0
            scores = (detector.scores_without_mining if on_means else detector.scores)(positives)
            before, picks = picks, rows[problem.best(scores)]
            if torch.equal(before, picks):
                break
            positives = features[picks]
        return scores


def retrain(problem: Problem, picks: Tensor, prior: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Train a detector on the rows `picks`, and pick again by its score plus `prior`, in turns."""
    detector = LinearDetector(problem, COST)
    for _ in range(rounds):
        score = unit_range(detector.scores(problem.bags.features[picks])) + prior
        best = problem.best(score)
        picks = problem.rows[best]
    return picks, score[best] / (1 + prior.max())
