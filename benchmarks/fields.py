"""The labels that captions from other fields give, against each public set's own labels.

    python benchmarks/fields.py openi indiana_reports.csv
    python benchmarks/fields.py negex Annotations-1-120.txt
    python benchmarks/fields.py rsicd test.jsonl
    python benchmarks/fields.py pave test.jsonl

Open-I and NegEx's set have no splits, so the even reports are scored, and the odd ones are for
writing rules. A case counts only if its text holds the thing's word.
"""

import argparse
import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wsl.text.parse import read_caption
from wsl.text.tagger import singular, words
from wsl.webly.vocabulary import name_concepts

# A finding's word, and what stands for it in Open-I's index terms.
FINDINGS = {"scarring": "cicatrix"} | {
    word: word
    for word in """atelectasis cardiomegaly catheter consolidation edema effusion emphysema fracture
    granuloma hernia infiltrate mass nodule opacity pneumonia pneumothorax scoliosis
    thickening""".split()  # noqa: SIM905
}


class Case(NamedTuple):
    captions: list[str]
    word: str
    there: bool


def stems(text: str) -> list[str]:
    return [singular(word) for word in words(text) if word.isalpha()]


def openi(lines: Iterable[str], parity: int) -> Iterator[Case]:
    """A report's findings and its impression are two captions."""
    for row in csv.DictReader(lines):
        if int(row["uid"]) % 2 == parity and row["Problems"] != "No Indexing":
            terms = stems(row["Problems"])
            for word, term in FINDINGS.items():
                yield Case([row["findings"], row["impression"]], word, term in terms)


def negex(lines: Iterable[str], parity: int) -> Iterator[Case]:
    """A condition goes by its last word before any preposition."""
    for row in csv.DictReader(lines, delimiter="\t"):
        name = stems(re.split(r"\s(?:of|in|on|at|to)\s", row["Concept"].lower())[0])
        if int(row["Report No."]) % 2 == parity and name:
            yield Case([" ".join(row["Sentence"].split())], name[-1], row["Negation"] == "Affirmed")


def rsicd(lines: Iterable[str], _: int) -> Iterator[Case]:
    """Rows of `filename` and `captions`. A file's name starts with its scene."""
    for row in map(json.loads, lines):
        yield Case(row["captions"], Path(row["filename"]).name.split("_")[0], True)


def pave(lines: Iterable[str], _: int) -> Iterator[Case]:
    """The title is the caption, and a product goes by the last word of its type."""
    for row in map(json.loads, lines):
        types = row["target_scores"].get("Product Type", {}).keys() - {"n/a"}
        for word in sorted({word for name in types for word in stems(name)[-1:]}):
            yield Case([row["input_title"]], word, True)


def label(case: Case) -> str:
    named = name_concepts([read_caption(caption) for caption in case.captions], {})
    for name, concepts in (("present", named.counts), ("unknown", named.unknown)):
        if any(case.word in concept.split() for concept in concepts):
            return name
    return "absent" if any(named) else "unknown"


SETS = {reader.__name__: reader for reader in (openi, negex, rsicd, pave)}


def cases(name: str, file: Path, parity: int) -> list[Case]:
    with file.open(encoding="utf-8", newline="") as lines:
        every = list(SETS[name](lines, parity))
    vocabulary = {text: set(stems(text)) for text in {t for case in every for t in case.captions}}
    return [case for case in every if any(case.word in vocabulary[text] for text in case.captions)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--odd", action="store_true", help="score the odd reports")
    options = parser.parse_args()
    scored = cases(options.set, options.file, int(options.odd))
    for there, title in ((True, "There"), (False, "Not there")):
        if labels := Counter(label(case) for case in scored if case.there == there):
            total = labels.total()
            shares = (f"{n} {labels[n] / total:.1%}" for n in ("present", "unknown", "absent"))
            print(f"{title}, {total} cases: {', '.join(shares)}")


if __name__ == "__main__":
    main()
