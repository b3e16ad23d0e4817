"""From a corpus's captions to weak labels with counts."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.data.copies import spare_copies
from wsl.data.source import MAX_CLASSES
from wsl.text.parse import MAX_COUNT, Mention, count_present, read_caption
from wsl.text.scope import Claim
from wsl.text.synonyms import Synonyms

log = logging.getLogger(__name__)

PAPER_MIN_PHOTOS, PAPER_CORPUS = 50, 82_783  # its limit for a concept, among COCO train2014
MIN_PHOTOS = 3  # with fewer, what the photos share may be anything
Caption = Sequence[Mention]


class Named(NamedTuple):
    """What one photo's captions say of each concept. No concept is in two of these."""

    counts: Counter[str]
    unknown: set[str]
    denied: set[str]


def min_photos(photos: int) -> int:
    """The paper's 50, scaled by the root of the corpus's size. In proportion, a corpus of a few
    thousand would keep concepts with too few photos to learn from."""
    return max(MIN_PHOTOS, round(PAPER_MIN_PHOTOS * math.sqrt(photos / PAPER_CORPUS)))


def parse_corpus(collection: Collection, tagger: str) -> list[list[Caption]]:
    """Each photo's captions, parsed. It is an error if none of them names a thing."""
    origin, captions = collection.origin, collection.captions or []
    empty = sum(not any(texts) for texts in captions)
    if empty == len(captions):
        raise WslError(
            f"{origin}: every caption is empty or missing. A table needs a caption column, and a "
            "folder a .txt file beside each image. For tags, use experiment=tags."
        )
    parsed: list[list[Caption]] = []
    for photo, texts in progress(
        "Parsing", zip(collection.photos, captions, strict=True), len(captions)
    ):
        try:
            parsed.append([read_caption(text, tagger) for text in texts])
        except WslError as error:
            raise WslError(f"{origin}, {photo.name}: {error}") from error
    silent = sum(not any(mentions) for mentions in parsed)
    if silent == len(parsed):
        raise WslError(f"{origin}: no caption has a noun that names a thing. Are they in English?")
    if silent:
        log.warning(
            "%d photos have an empty caption and %d a caption with no noun. "
            "They are neither positives nor negatives.",
            empty,
            silent - empty,
        )
    return parsed


def word_uses(parsed: Sequence[Sequence[Caption]]) -> Counter[str]:
    """How many captions say that each word's thing is there."""
    return Counter(word for photo in parsed for caption in photo for word in count_present(caption))


def merge_words(parsed: Sequence[Sequence[Caption]], synonyms: Synonyms) -> dict[str, str]:
    """Each word's concept: the name of its synonyms, if the corpus uses more than one of them."""
    words = word_uses(parsed)
    sizes = Counter(map(synonyms.name, words))
    return {word: synonyms.name(word) if sizes[synonyms.name(word)] > 1 else word for word in words}


def name_concepts(captions: Sequence[Caption], concept_of: dict[str, str]) -> Named:
    """A man and a woman are two people, but two captions tell of the same ones.

    Present outweighs unknown, and unknown outweighs absent. "No woman" does not deny a person.
    """
    largest: Counter[str] = Counter()
    disputed = _disputed(captions)
    for caption in captions:
        total: Counter[str] = Counter()
        for word, count in count_present(caption).items():
            if word not in disputed:
                total[concept_of.get(word, word)] += count
        largest |= total
    mentions = [mention for caption in captions for mention in caption]
    doubted = disputed | {mention.name for mention in mentions if mention.claim is Claim.UNKNOWN}
    unknown = {concept_of.get(word, word) for word in doubted} - largest.keys()
    denied = {mention.name for mention in mentions if mention.claim is Claim.ABSENT}
    return Named(largest, unknown, denied - unknown - largest.keys())


def _disputed(captions: Sequence[Caption]) -> set[str]:
    """The words that as many captions contradict as affirm.

    "No effusion" contradicts "a small effusion", and "no large effusion" does not. Nor does a
    caption that has it both ways, as "a man with a hat and a boy without a hat" does.
    """
    disputed = set()
    for word in {m.name for caption in captions for m in caption if m.claim is Claim.ABSENT}:
        said = [[mention for mention in caption if mention.name == word] for caption in captions]
        affirming = [own for own in said if any(m.claim is Claim.PRESENT for m in own)]
        kinds = [set(m.modifiers) for own in affirming for m in own if m.claim is Claim.PRESENT]
        against = sum(
            any(
                m.claim is Claim.ABSENT and all(kind >= set(m.modifiers) for kind in kinds)
                for m in own
            )
            for own in said
            if own not in affirming
        )
        if 0 < len(affirming) <= against:
            disputed.add(word)
    return disputed


def label_photos(
    collection: Collection, named: Sequence[Named], min_uses: int, synonyms: Synonyms
) -> Collection:
    """The concepts that at least `min_uses` photos name, as the collection's classes.

    A photo that names a relative of a concept, as "woman" is of "man", is no negative of it. Nor
    is one that hedges it, or whose captions name nothing at all.
    """
    uses = Counter(concept for own in named for concept in own.counts)
    classes = sorted(concept for concept, n in uses.most_common(MAX_CLASSES) if n >= min_uses)
    if not classes:
        commonest = ", ".join(f"{concept} ({n})" for concept, n in uses.most_common(5)) or "none"
        raise WslError(
            f"{collection.origin}: no concept is named for {min_uses} photos. The commonest are "
            f"{commonest}.\nAdd photos, or lower concepts.least_photos."
        )
    column, relatives = {name: k for k, name in enumerate(classes)}, defaultdict(list)
    for name, label in column.items():
        relatives[synonyms.family(name)].append(label)
    labels = torch.full((len(named), len(classes)), ABSENT, dtype=torch.int8)
    counts = torch.zeros_like(labels, dtype=torch.uint8)
    label_rows, count_rows = labels.numpy(), counts.numpy()
    for image, (own, unknown, denied) in enumerate(named):
        families = map(synonyms.family, (*own, *unknown))
        related = [k for family in families for k in relatives.get(family, ())]
        label_rows[image, related if own or unknown or denied else slice(None)] = UNKNOWN
        label_rows[image, [column[concept] for concept in denied & column.keys()]] = ABSENT
        for concept in own.keys() & column.keys():
            label_rows[image, column[concept]] = PRESENT
            count_rows[image, column[concept]] = min(own[concept], MAX_COUNT)
    labels = spare_copies(collection.photos, labels)
    ids = list(range(1, len(classes) + 1))
    return replace(collection, classes=classes, class_ids=ids, labels=labels, counts=counts)
