"""The words that deny a thing, or put it in doubt.

As in NegEx (Chapman et al. 2001), a cue looks forward or back, and a longer phrase that holds
one may be no cue at all.
"""

from collections.abc import Iterator
from itertools import product

from wsl.text import english

DENIES, HEDGES, DENIED, HEDGED, INERT = "no", "maybe", "denied", "hedged", "inert"

_SEEN = "|".join(english.SEEN)
_SHOW = (
    "have|having|show|showing|demonstrate|reveal|contain|include|see|identify|wear|wearing"
    "|suggest|represent"
)
_MODAL = "may|might|could"
# One pattern a line. Spaces part its words, and bars the choices for each.
_PATTERNS = {
    DENIES: f"""
        no|without|neither|sans|absent|resolved|deny|denies|denied|denying
        free|clear|devoid|absence|lack|resolution|removal of
        negative for
        not|n't consistent|compatible with
        not|n't|never {_SHOW}
        no longer has|{_SHOW}
        """,
    HEDGES: f"""
        possible|possibly|probable|probably|likely|perhaps|maybe|questionable|questionably
        suspected|favoring|favouring
        presumed|presumably|equivocal|optional|whether|suggest|suggests|suggesting
        {_MODAL} be|represent|reflect|indicate|have|show|contain|include|suggest|relate
        suspicious|suspicion|concern|concerning|worrisome|evaluate|assess|correlate for
        suggestive|suggestion|suspicion|question|possibility|history|risk of
        differential includes|include
        differential diagnosis|considerations includes|include
        there is|are suspected
        rule out
        not|n't exclude
        not|n't rule out
        to exclude
        no|without new|other|additional|further|more
        """,
    DENIED: f"""
        not|n't {_SEEN}
        no longer {_SEEN}
        is|are|was|were|: absent
        has|have|had|is|are resolved
        been removed
        ruled out
        :|- no|none|negative .
        absent|resolved .
        """,
    HEDGED: f"""
        not|n't excluded|included
        not|n't ruled out
        not|n't well {_SEEN}
        is|are|was|were|remains unlikely|suspected|questioned
        is|are|was|were|remains possible|probable|likely|optional .|,
        difficult|hard to exclude .|,
        {_MODAL} be present
        sold separately
        is|are in the differential
        """,
    INERT: f"""
        no one|longer|doubt|matter
        not only|just
        with and|or without
        without doubt|question
        without a doubt
        not|n't {_SEEN} on|in prior|previous
        not|n't {_SEEN} on|in the prior|previous
        not|n't {_SEEN} previously|before
        not|n't previously {_SEEN}
        partial|incomplete|near resolution|removal of
        near complete resolution of
        partially|nearly|mostly|largely resolved
        been removed from
        """,
}
# These may stand inside a cue, and change nothing: "cannot be entirely excluded".
_FILLERS = frozenset(
    """be been also again now since yet entirely completely totally fully definitely definitively
    clearly convincingly currently clinically""".split()  # noqa: SIM905
)


def _phrases() -> Iterator[tuple[tuple[str, ...], str]]:
    for kind, patterns in _PATTERNS.items():
        for pattern in patterns.strip().splitlines():
            for phrase in product(*(choices.split("|") for choices in pattern.split())):
                yield phrase, kind


_KINDS = dict(_phrases())
_BEGINNINGS = {phrase[:length] for phrase in _KINDS for length in range(1, len(phrase) + 1)}
FIRST_WORDS = {phrase[0] for phrase in _KINDS}


def cue_at(words: list[str], start: int) -> tuple[str, int] | None:
    """The kind of the longest cue that begins at `start`, and the place after its last word."""
    found: tuple[str, int] | None = None
    phrase: tuple[str, ...] = ()
    for place in range(start, len(words)):
        if (*phrase, words[place]) in _BEGINNINGS:
            phrase = (*phrase, words[place])
            if phrase in _KINDS:
                found = _KINDS[phrase], place + 1
        elif not phrase or words[place] not in _FILLERS:
            break
    return found
