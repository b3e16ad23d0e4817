import math
from itertools import combinations
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsl.core.collection import Collection, Photo
from wsl.text.synonyms import Synonyms
from wsl.webly import cover
from wsl.webly.concepts import Concepts
from wsl.webly.refine import Refinement, penalty
from wsl.webly.settings import ConceptSettings
from wsl.webly.visual import centred, visualness
from wsl.webly.vocabulary import (
    label_photos,
    merge_words,
    min_photos,
    name_concepts,
    parse_corpus,
)

CAPTIONS = [["a man and a woman", "a woman with two dogs", "a dog"], ["a woman"], ["a cat"], [""]]


def captioned(captions):
    photos = [Photo(i, str(i), Path(), 1, 1, str(i)) for i in range(len(captions))]
    return Collection("here", photos, [], [], torch.zeros(len(photos), 0), captions)


def labelled(captions, merge=True):
    """Each concept's count in each photo, or -1 for unknown."""
    collection = captioned(captions)
    parsed = parse_corpus(collection, "lexicon")
    concept_of = merge_words(parsed, Synonyms()) if merge else {}
    result = label_photos(collection, [name_concepts(c, concept_of) for c in parsed], 1, Synonyms())
    table = torch.where(result.labels < 0, -1, result.min_objects().long())
    return dict(zip(result.classes, table.T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("merge", "expected"),
    [
        (True, {"cat": [0, 0, 1, -1], "dog": [2, 0, 0, -1], "person": [2, 1, 0, -1]}),
        (
            False,
            {
                "cat": [0, 0, 1, -1],
                "dog": [2, 0, 0, -1],
                "man": [1, -1, 0, -1],
                "woman": [1, 1, 0, -1],
            },
        ),
    ],
)
def test_counts_are_the_largest_over_captions_and_a_woman_is_no_negative_of_man(merge, expected):
    assert labelled(CAPTIONS, merge) == expected


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        (["No fracture."], 0),
        (["Possible fracture."], -1),
        (["Unremarkable."], -1),
        (["Possible fracture.", "Two fractures."], 2),
        (["No displaced fracture.", "A fracture cannot be excluded."], -1),
        (["A small fracture.", "No fracture."], -1),
        (["A rib fracture.", "No rib fracture."], -1),
        (["A rib fracture.", "No skull fracture."], 1),
        (["A fracture.", "The fracture is old.", "No fracture."], 1),
        (["A fracture on the left, and no fracture on the right."], 1),
    ],
)
def test_denials_hedges_and_contradictions_reach_the_labels(captions, expected):
    assert labelled([captions, ["a fracture"]])["fracture"] == [expected, 1]


def test_a_hedge_spares_relatives_and_a_denial_does_not():
    captions = [["a man and a woman"], ["a woman and no man"], ["perhaps a boy"], ["no woman"]]
    assert labelled(captions, merge=False) == {"man": [1, 0, -1, 0], "woman": [1, 1, -1, 0]}
    assert labelled([*captions, ["a man", "no woman"]]) == {"person": [2, 1, -1, 0, 1]}


def test_a_denied_photo_stays_a_negative_however_alike_it_looks(monkeypatch):
    run = MagicMock(classes=None, exclude=None)
    captions = [["a crack"], ["a wall"], ["a wall with no cracks"], ["a floor"]]
    concepts = Concepts(run, captioned(captions), ConceptSettings(least_photos=1))
    alike = torch.tensor([True, True, True, False])[:, None].expand(4, 3)
    monkeypatch.setattr(concepts, "_visualness", lambda *_: (np.ones(3), alike))
    pruned = concepts.prune(concepts.collection, MagicMock())
    assert pruned.labels[:, pruned.classes.index("crack")].tolist() == [1, -1, 0, 0]


def test_the_least_frequency_is_the_papers_at_its_size():
    assert [min_photos(n) for n in (10, 3693, 82_783)] == [3, 11, 50]


def test_the_svm_tells_a_visible_concept_from_a_random_one():
    torch.manual_seed(0)
    descriptors, shown = torch.randn(1500, 32), torch.arange(1500) < 120
    descriptors[shown, :4] += 3
    named = (torch.arange(1500) < 100).to(torch.int8).numpy()
    seen = visualness(centred(descriptors), named, 0)
    assert seen.ap > 0.5 and seen.alike[100:120].sum() >= 4 and not seen.alike[120:].any()
    assert visualness(centred(descriptors), np.random.default_rng(0).permutation(named), 0).ap < 0.1
    assert math.isnan(visualness(centred(descriptors), np.eye(1500, dtype=np.int8)[0], 0).ap)


@given(st.lists(st.sets(st.integers(0, 11), max_size=4), min_size=1, max_size=8))
def test_the_cover_is_greedy_and_near_the_brute_force_best(sets):
    edges = np.array([[*nodes, *[-1] * (4 - len(nodes))] for nodes in sets], np.int32)
    chosen, covered = cover.greedy_cover(edges, 12, 1.0), set()
    for size, row in enumerate(chosen, 1):
        assert len(sets[row] - covered) == max(len(nodes - covered) for nodes in sets) > 0
        covered |= sets[row]
        best = max(len(set().union(*some)) for some in combinations(sets, size))
        assert len(covered) >= (1 - 1 / math.e) * best
    assert covered == set().union(*sets)
    half = cover.greedy_cover(edges, 12, 0.5)
    reached = [len(set().union(*(sets[row] for row in rows))) for rows in (half[:-1], half)]
    assert not covered or reached[0] < len(covered) / 2 <= reached[1]


@pytest.mark.parametrize("exact", [True, False])
def test_neighbours_are_the_nearest_region_of_each_other_image(monkeypatch, exact):
    monkeypatch.setattr(cover, "MAX_EXACT", 10_000 * exact)
    torch.manual_seed(0)
    features = torch.nn.functional.normalize(torch.randn(600, 3), dim=1)
    edges = cover.neighbour_graph(features.numpy(), np.arange(600) // 5, 3)
    distance, region = torch.cdist(features, features).view(600, 120, 5).min(dim=2)
    distance[torch.arange(600), torch.arange(600) // 5] = torch.inf
    images = distance.argsort(dim=1)[:, :3]
    assert (edges == (5 * images + region.gather(1, images)).numpy()).mean() >= (
        1 if exact else 0.95
    )


def test_the_relaxed_penalty_is_equation_8_at_a_true_assignment():
    torch.manual_seed(0)
    weights, members = torch.randn(6, 5).double(), torch.eye(3).repeat_interleave(2, 0).double()
    v, u = members @ torch.linalg.pinv(members), torch.full((6, 6), 1 / 6).double()
    centres = v @ weights
    inter, intra = (centres - u @ weights).square().sum(), (weights - centres).square().sum()
    expected = weights.square().sum() + 0.5 * inter + 4 * intra
    torch.testing.assert_close(
        penalty(weights, 1.5 * (v - u) + 5 * (torch.eye(6) - v + u)), expected
    )
    vectors, values = Refinement(between=0.5, clusters=3).covariance(weights)
    assert values.sum().item() == pytest.approx(2 / 1.5 + 4 / 5)
    assert penalty(weights.float(), vectors / values @ vectors.T) <= expected


def test_refinement_finds_planted_clusters_and_gains_from_them():
    torch.manual_seed(0)
    true = torch.randn(3, 40).repeat_interleave(4, 0) + 0.15 * torch.randn(12, 40)
    features, test = torch.randn(360, 40) / 6, torch.randn(2000, 40) / 6
    own = torch.eye(12).repeat(30, 1)  # each concept has 30 instances of its own
    targets = ((features @ true.T).sign() * own).to(torch.int8)

    def accuracy(planes):
        return ((test @ planes[:, :-1].T).sign() == (test @ true.T).sign()).float().mean()

    clustered = Refinement(strength=0.01, within=30, clusters=3, steps=300)
    planes = clustered.fit(features, targets, torch.zeros(12, 41), 0)
    alone = Refinement(strength=0.01, within=0, steps=300).fit(features, targets, planes * 0, 0)
    assert sorted(clustered.assignment(planes)) == torch.arange(12).view(3, 4).tolist()
    assert accuracy(planes) > accuracy(alone) + 0.05
