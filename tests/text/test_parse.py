import csv
import zipfile
from collections import Counter

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wsl
from wsl.text.synonyms import Synonyms
from wsl.text.tagger import make_tagger

CASES = {
    "Two men and a dog watch the boats": {"man": 2, "dog": 1, "boat": 2},
    "A bear sits by the sink": {"bear": 1, "sink": 1},
    "People and children with three sheep": {"person": 2, "child": 2, "sheep": 3},
    "sheep graze": {"sheep": 2},
    "a sheep": {"sheep": 1},
    "4 geese, twenty-one buses and half a dozen knives": {"goose": 4, "bus": 21, "knife": 6},
    "a pair of zebras and two pairs of shoes": {"zebra": 2, "shoe": 4},
    "a pair of scissors": {"scissors": 1},
    "a couple of dogs and a couple cats": {"dog": 2, "cat": 2},
    "a herd of sheep near a flock of 12 ducks": {"sheep": 2, "duck": 12},
    "a hot dog and two teddy bears": {"hot dog": 1, "teddy bear": 2},
    "a hotdog on a surf board": {"hot dog": 1, "surfboard": 1},
    "a baby elephant at a train station": {"elephant": 1, "station": 1},
    "a red sports car": {"car": 1},
    "the bus stops at a bus stop": {"bus": 1, "bus stop": 1},
    "a street with no cars or people": {"street": 1},
    "no cars and a dog": {"dog": 1},
    "a man without a hat on a horse": {"man": 1, "horse": 1},
    "The girl isn't wearing a helmet": {"girl": 1},
    "a 747 jet": {"jet": 1},
    "Boeing 747 jets": {"jet": 2},
    "a two year old boy and a 3-year-old girl": {"boy": 1, "girl": 1},
    "a number 5 bus by a 2 story house": {"bus": 1, "house": 1},
    "TWO DOGS!!!": {"dog": 2},
    "#cat #TeddyBear https://x.org/dog.jpg www.bird.com @horse": {"cat": 1, "teddy bear": 1},
    "a black dog and a white dog": {"dog": 2},
    "three dogs, one dog is brown": {"dog": 3},
    "a dog chews while the dog's ball rests": {"dog": 1, "ball": 1},
    "an orange cat and an orange": {"cat": 1, "orange": 1},
    "a man skis down a snow covered hill": {"man": 1, "hill": 1},
    "a photo of a slice of pizza in front of a building": {"pizza": 1, "building": 1},
    "Steel Monitor Stand, 40 cm, XR200 w/ 2 drawers": {"stand": 1, "drawer": 2},
    "a hot dog stand": {"hot dog": 1},
    "Heart size is within normal limits. Mild basilar crowding": {"heart": 1, "crowding": 1},
    "": {},
    "so very nice!": {},
}


@pytest.mark.parametrize("caption", CASES)
def test_concepts_and_counts(caption):
    assert wsl.parse_caption(caption) == wsl.parse_caption(caption.upper()) == CASES[caption]


WORDS = sorted({word for caption in CASES for word in caption.split()})


@given(st.text() | st.lists(st.sampled_from(WORDS)).map(" ".join))
def test_any_text_gives_positive_counts(text):
    assert all(name and count > 0 for name, count in wsl.parse_caption(text).items())


def test_limits():
    for bad, message in ((None, "is text"), ("dog " * 3000, "past the limit")):
        with pytest.raises(wsl.WslError, match=message):
            wsl.parse_caption(bad)
    assert wsl.parse_caption("9" * 9000 + " dogs") == {"dog": 2}


def test_the_perceptron_tagger_needs_its_weights(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    make_tagger.cache_clear()
    with pytest.raises(wsl.WslError, match="nltk.downloader"):
        wsl.parse_caption("a dog", "perceptron")
    zipfile.ZipFile(next(real_data.glob("nltk/*.zip"))).extractall(tmp_path / "taggers")
    assert wsl.parse_caption("A bear sits by two sheep", "perceptron") == {"bear": 1, "sheep": 2}


def test_real_captions_name_their_subjects(real_data):
    with (real_data / "captions_sample/captions.csv").open(newline="") as file:
        uses = Counter(c for row in csv.DictReader(file) for c in wsl.parse_caption(row["caption"]))
    assert {name for name, _ in uses.most_common(5)} == {"bus", "cat", "dog", "horse", "plane"}


def test_users_extend_the_synonyms(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("Dog: [Pooch, no]\nman: []\nvehicle: car, bus\n")
    table = Synonyms(file)
    names = [table.name(word) for word in ("pooch", "no", "puppy", "man", "woman", "taxi")]
    assert names == ["dog", "dog", "dog", "man", "person", "vehicle"]
    assert table.family("man") == table.family("woman")
    for text, message in (("a: [x]\nb: [x]", "under both"), ("[a, b]", "lines like")):
        file.write_text(text)
        with pytest.raises(wsl.WslError, match=message):
            Synonyms(file)
