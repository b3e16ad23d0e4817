"""Which of a caption's noun phrases each denial and each hedge reaches.

A cue reaches the nearest phrase and the list that it belongs to, but not the place where that is:
"no cars or people on the street" leaves the street. Where English allows two readings, as in "no
shirt and shorts", the later thing is unknown, so that a wrong guess teaches nothing.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise, takewhile
from typing import NamedTuple

from wsl.text import english
from wsl.text.cues import DENIED, DENIES, HEDGED, HEDGES
from wsl.text.words import Word


class Claim(Enum):
    """What a caption says of a thing."""

    PRESENT = "present"
    ABSENT = "absent"
    UNKNOWN = "unknown"


DESCRIBING = {"adjective", "participle", "gerund", "noun", "number", "adverb", "label"}
OPENING = DESCRIBING | {"one", "definite", "many", "some", "possessive"}
JOINING = {"comma", "and", "or"}
LEADING = {
    DENIES: Claim.ABSENT,
    "not": Claim.ABSENT,
    HEDGES: Claim.UNKNOWN,
    "versus": Claim.UNKNOWN,
}
TRAILING = {DENIED: Claim.ABSENT, HEDGED: Claim.UNKNOWN}
CUES = {*LEADING, *TRAILING}


class Head(NamedTuple):
    """A noun phrase, by the place of its last noun among the words."""

    place: int
    stem: str
    determiner: str


def judge(words: Sequence[Word], heads: Sequence[Head]) -> list[Claim]:
    """Each phrase's claim. Of two cues that reach it, the first decides."""
    claims: dict[Head, Claim] = {}
    for place, word in enumerate(words):
        if word.kind not in CUES:
            continue
        later = [head for head in heads if head.place > place]
        earlier = [head for head in heads if head.place < place][::-1]
        if word.kind in TRAILING:
            reached = [(head, TRAILING[word.kind]) for head in _subjects(words, place, earlier)]
        else:
            reached = list(_forward(words, place, later))
        if word.kind == "versus":  # it looks both ways
            reached += [(head, Claim.UNKNOWN) for head in earlier[:1] if head.place == place - 1]
        for head, claim in reached:
            claims.setdefault(head, claim)
    return [claims.get(head, Claim.PRESENT) for head in heads]


def _forward(
    words: Sequence[Word], cue: int, heads: Sequence[Head]
) -> Iterator[tuple[Head, Claim]]:
    if not heads or not _opens(words[cue], words[cue + 1 : heads[0].place], heads[0]):
        return
    claim = LEADING[words[cue].kind]
    yield heads[0], claim
    pending: list[Head] = []  # after a comma or "and": in the list only if an "or" follows
    for before, head in pairwise(heads):
        gap = [  # a lone gerund is one of the list: "no pain, vomiting or fever"
            word
            for word, after in pairwise(words[before.place + 1 : head.place + 1])
            if not (word.kind == "verb" and word.text.endswith("ing") and after.kind in JOINING)
        ]
        joint = _joint(before, gap, head)
        if joint is None:
            break
        if joint == "and":
            if head.determiner or any(word.kind == "number" for word in gap):
                break
            if _has_predicate(words, head):  # "no effusion, heart is normal"
                break
            pending.append(head)
        elif joint == "of" and pending:
            pending.append(head)
        else:
            yield from ((listed, claim) for listed in (*pending, head))
            pending = []
    yield from ((head, Claim.UNKNOWN) for head in pending)


def _opens(cue: Word, gap: Sequence[Word], head: Head) -> bool:
    """Whether a cue is about the first phrase after it. "The" says that the thing is there."""
    kinds = {word.kind for word in gap}
    if head.determiner == "definite" and cue.text not in ("without", "absence of", "removal of"):
        return False
    if gap and gap[0].kind in JOINING and cue.kind != HEDGES:
        return False
    if cue.kind == "not":  # "not a dog" and "not in any pain", but not "not large, small nodule"
        if any(word.text == "any" for word in gap):
            return kinds <= OPENING | JOINING | {"link", "verb", "be"}
        return kinds <= OPENING and (not gap or gap[0].kind == "one")
    if cue.kind == HEDGES:  # "may be due to a small or early infection"
        return kinds <= OPENING | JOINING | {"link", "to", "verb", "be", HEDGES}
    return kinds <= OPENING | JOINING


def _joint(before: Head, gap: Sequence[Word], head: Head) -> str | None:
    """How a phrase carries on from the one before it: by `of`, `or`, `and` or not at all.

    A comma counts as `and`.
    """
    links = [word for word in gap if word.kind not in OPENING]
    if not links:  # "no large, focal air space disease"
        return None if head.determiner else "of"
    first, rest = links[0], {word.kind for word in links[1:]}
    if first.kind in JOINING and rest <= JOINING:
        marks = takewhile(lambda word: word.kind in JOINING, gap[gap.index(first) :])
        return "or" if any(word.kind == "or" or word.text == "/" for word in marks) else "and"
    if before.stem in english.CHANGES or not rest <= JOINING | {HEDGES}:
        return None
    if first.kind == HEDGES or (first.kind == "to" and HEDGES in rest):  # "no mass to suggest"
        return "of"
    if first.text == "of" or (first.text == "for" and before.stem in english.SIGNS):
        return "of" if head.determiner != "definite" or before.stem in english.SIGNS else None
    return None


def _has_predicate(words: Sequence[Word], head: Head) -> bool:
    """Whether the phrase is the subject of a clause of its own. "Is seen" makes no clause."""
    after = [word for word in words[head.place + 1 : head.place + 5] if word.kind != "adverb"]
    if after[0].kind == "be":
        return len(after) > 1 and after[1].text not in english.SEEN
    return after[0].kind == "verb" and not after[0].text.endswith("ing")


def _subjects(words: Sequence[Word], cue: int, heads: Sequence[Head]) -> Iterator[Head]:
    """What a trailing cue is said of. `heads` runs backwards from it.

    In "the mass in the lung has resolved" that is the mass, and not the lung.
    """
    if not heads:
        return
    verbs = words[heads[0].place + 1 : cue]
    if any(word.kind not in ("be", "adverb", "modal", "participle", "aside") for word in verbs):
        return
    several = not {"is", "was", "has"} & {w.text.split()[0] for w in (*verbs, words[cue])}
    listed = False
    for head, before in zip(heads, [*heads[1:], None], strict=True):
        gap = words[before.place + 1 : head.place] if before else ()
        links = [word for word in gap if word.kind not in OPENING]
        if before and links and all(word.text in english.PLACES for word in links):
            if before.stem in english.SIGNS:
                yield head
            continue
        yield head
        kinds = {word.kind for word in links}
        listed = listed or "or" in kinds or (several and "and" in kinds)
        if not (listed and kinds and kinds <= JOINING):
            return
