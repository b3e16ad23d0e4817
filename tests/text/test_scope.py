import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsl.text.parse import parse_caption, read_caption
from wsl.text.scope import Claim

MARKS = {Claim.PRESENT: "", Claim.ABSENT: "-", Claim.UNKNOWN: "?"}
CASES = {
    "No fracture.": "-fracture",
    "0 dogs and zero cats": "-dog -cat",
    # Lists, and where they end
    "No focal consolidation, large effusion, or pneumothorax is seen.": (
        "-consolidation -effusion -pneumothorax"
    ),
    "No acute, displaced rib fractures. Small nodule.": "-fracture nodule",
    "no cracks, dents or leaks": "-crack -dent -leak",
    "no pain, vomiting or fever": "-pain -fever",
    "without evidence of edema and/or a mass": "-edema -mass",
    "no focal area of consolidation, effusion or edema": "-area -consolidation -effusion -edema",
    "No opacity to suggest pneumonia": "-opacity -pneumonia",
    "no developing opacity in the left lung": "-opacity lung",
    "No effusion, heart is enlarged": "-effusion heart",
    "no effusion but a small nodule": "-effusion nodule",
    "a man with no shirt and shorts": "man -shirt ?shorts",
    "no cars, two buses": "-car bus",
    "The lungs are clear of infiltrates": "lung -infiltrate",
    "Negative for pneumothorax": "-pneumothorax",
    "a table w/o drawers": "table -drawer",
    "The film does not show a fracture": "film -fracture",
    "no swelling": "-swelling",
    "acid-free paper": "paper",
    # After the thing
    "A pneumothorax is not seen.": "-pneumothorax",
    "The opacity in the left lung has resolved": "-opacity lung",
    "The catheter and the tube are no longer visible": "-catheter -tube",
    "There is a nodule and the effusion is not visible": "nodule -effusion",
    "Pneumothorax: none. Effusion: small": "-pneumothorax effusion",
    # No denials
    "No change in the effusion": "effusion",
    "without interval increase of mild edema": "edema",
    "No enlargement of the heart": "-enlargement heart",
    "The heart is not enlarged, small effusion": "heart effusion",
    "The effusion has not resolved": "effusion",
    "Partially resolved effusion": "effusion",
    "A nodule, not seen on the prior film": "nodule film",
    "not only a dog but a cat": "dog cat",
    "no one is riding a horse": "horse",
    "a no parking sign": "sign",
    "a pizza has been removed from the oven": "pizza oven",
    "a dog is not chasing a ball": "dog ball",
    # Hedges
    "Possible fracture.": "?fracture",
    "This may represent atelectasis or scarring in the base": "?atelectasis ?scarring base",
    "The opacity is likely a granuloma": "opacity ?granuloma",
    "a small, probably benign nodule": "nodule",
    "A fracture cannot be entirely excluded": "?fracture",
    "can't rule out pneumonia": "?pneumonia",
    "Opacity with effusion not excluded": "opacity ?effusion",
    "A mass suspicious for cancer": "mass ?cancer",
    "scar vs. tumor": "?scar ?tumor",
    "No new nodules": "?nodule",
    "Desk lamp (bulb not included)": "lamp ?bulb",
    "a holder with pads (sold separately)": "holder ?pad",
}


@pytest.mark.parametrize("caption", CASES)
def test_what_a_cue_reaches(caption):
    said = " ".join(MARKS[mention.claim] + mention.name for mention in read_caption(caption))
    assert said == CASES[caption]
    assert list(parse_caption(caption)) == [name for name in said.split() if name[0] not in "-?"]


@given(st.lists(st.sampled_from(sorted({word for text in CASES for word in text.split()}))))
def test_no_cue_reaches_into_the_next_sentence(words):
    last = read_caption(" ".join(words) + " . A zebra")[-1]
    assert (last.name, last.claim) == ("zebra", Claim.PRESENT)
