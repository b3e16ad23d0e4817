import torch

from wsl.core.boxes import Detections, Truth
from wsl.evaluation.matching import by_names, shortlist, transfer, winners
from wsl.text.synonyms import Synonyms


def test_names_then_synonyms_then_clusters():
    concepts = ["man", "woman", "dude", "plane", "runway", "taxi", "jeep"]
    clusters = [["man", "woman", "dude"], ["plane", "runway"]]
    matches = by_names(
        concepts, ["person", "aeroplane", "car", "taxi", "cow"], Synonyms(), clusters
    )
    assert matches == {"person": [0, 1, 2], "aeroplane": [3], "car": [6], "taxi": [5]}


def test_two_concepts_of_one_object_give_one_box():
    box = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 11], [20, 20, 30, 30], [0, 0, 10, 10]])
    found = Detections(
        torch.tensor([0, 0, 0, 1]),
        torch.tensor([0, 1, 1, 1]),
        box,
        torch.tensor([0.5, 0.9, 0.4, 0.3]),
    )
    assert transfer(found, {"person": [0, 1]}, ["person"]).box.tolist() == box[1:].tolist()


def test_the_winner_has_the_best_boxes_and_not_only_the_right_images():
    presence = torch.tensor([[0.9, 0.1, 0.9, 0.8], [0.1, 0.9, 0.1, 0.2]])
    rivals = shortlist(presence, torch.tensor([[True], [False]]), ["boat"])
    assert sorted(rivals["boat"]) == [0, 2, 3]
    box = torch.tensor([[0.0, 0, 99, 99], [0, 0, 10, 10]])
    found = Detections(torch.tensor([0, 0]), torch.tensor([0, 3]), box, torch.ones(2))
    truth = Truth.from_rows([(0, 0, (0, 0, 10, 10), False)])
    assert winners(found, truth, ["boat"], rivals) == {"boat": [3]}
