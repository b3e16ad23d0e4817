"""The caption parser's speed and accuracy with each tagger, beside the taggers alone.

    python benchmarks/parsing.py captions.csv

The perceptron rows need NLTK's weights for that tagger.
"""

import argparse
import csv
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from wsl.text.parse import parse_caption
from wsl.text.tagger import TAGGERS, make_tagger, singular, words

# COCO's classes whose names are one word, without "orange", which is mostly a colour.
OBJECTS = set(
    """person bicycle car motorcycle airplane bus train truck boat bench bird cat dog horse sheep
    cow elephant bear zebra giraffe backpack umbrella handbag tie suitcase frisbee snowboard kite
    skateboard surfboard bottle cup fork knife spoon bowl banana apple sandwich broccoli carrot
    pizza donut cake chair couch bed toilet tv laptop mouse keyboard microwave oven toaster sink
    refrigerator book clock vase scissors toothbrush""".split()  # noqa: SIM905
)
COCO_CAPTIONS = 414_113


def plain_uses(caption: str) -> set[str]:
    """Objects that end a noun phrase: no word follows that both taggers call a noun."""
    text = [*words(caption), "."]
    tags = zip(*(make_tagger(name)(text) for name in TAGGERS), strict=True)
    nouns = [all(tag.startswith("NN") for _, tag in pair) for pair in tags]
    return {
        singular(word)
        for (before, word), continued in zip(pairwise(["", *text]), nouns[1:], strict=False)
        if singular(word) in OBJECTS and not continued and before not in ("hot", "teddy")
    }


def tagger_alone(caption: str, tagger: str) -> set[str]:
    tagged = make_tagger(tagger)(words(caption))
    return {singular(word) for word, tag in tagged if tag.startswith("NN")}


def measure(
    title: str,
    parse: Callable[[str], Collection[str]],
    captions: Sequence[str],
    uses: list[set[str]],
) -> None:
    parse("a dog")
    start = time.perf_counter()
    results = [parse(caption) for caption in captions]
    rate = len(captions) / (time.perf_counter() - start)
    heads = [{concept.split()[-1] for concept in result} for result in results]
    found = sum(len(used & named) for used, named in zip(uses, heads, strict=True))
    commonest = Counter(concept for result in results for concept in result).most_common(100)
    print(
        f"{title}: {100 * found / sum(map(len, uses)):.1f}% of {sum(map(len, uses))} plain uses; "
        f"{rate:.0f} captions a second on one core, {COCO_CAPTIONS / rate:.0f} s for COCO\n"
        f"  commonest: {', '.join(concept for concept, _ in commonest)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    with parser.parse_args().table.open(encoding="utf-8", newline="") as file:
        captions = [row["caption"] for row in csv.DictReader(file)]
    uses = [plain_uses(caption) for caption in captions]
    for tagger in TAGGERS:
        measure(f"{tagger} with rules", partial(parse_caption, tagger=tagger), captions, uses)
        measure(f"{tagger} alone", partial(tagger_alone, tagger=tagger), captions, uses)


if __name__ == "__main__":
    main()
