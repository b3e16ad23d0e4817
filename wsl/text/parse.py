"""The things that a caption names, and how many of each (Ni et al. 2017, section 2.1).

Taggers trained on news misread captions: they take "sits" for a noun and "bear" for a verb. So a
tag is only a word's prior, and its place in a noun phrase decides.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from wsl.core.errors import WslError
from wsl.text import english
from wsl.text.cues import DENIES, HEDGES
from wsl.text.scope import CUES, OPENING, Claim, Head, judge
from wsl.text.tagger import make_tagger, verb_stems
from wsl.text.words import STOP, Word, read_words

MAX_CHARACTERS = 10_000  # longer text is no caption, but a file read by mistake
MAX_COUNT = 100  # larger digits are a year or a model's name
PLURAL_COUNT = 2  # of a bare plural or a group: the fewest that it can be
DETERMINERS = ("one", "definite", "many", "some")
UNITS = english.UNITS | english.MEASURES | {"years", "months"}
PHRASE_ENDS = ("stop", "aside", "comma")
OBJECT_STARTS = ("one", "definite", "pronoun")


class Mention(NamedTuple):
    """One noun phrase. `new` says that it brings in objects not met before, as "a dog" does."""

    name: str
    claim: Claim
    number: int
    new: bool
    numbered: bool  # by a numeral
    modifiers: tuple[str, ...]


def parse_caption(caption: str, tagger: str = "lexicon") -> dict[str, int]:
    """Each concept in an English caption, in the singular, with its count.

    A singular is 1, a numeral is its value, and a bare plural is 2, the least that it can be.
    What the caption denies ("no dog") or doubts ("possibly a dog") is left out.

    Args:
        caption: at most 10,000 characters.
        tagger: `lexicon`, or `perceptron`, which needs NLTK's weights for it.

    Example:
        >>> parse_caption("Two men and a dog watch the boats")
        {'man': 2, 'dog': 1, 'boat': 2}
    """
    return count_present(read_caption(caption, tagger))


def read_caption(caption: str, tagger: str = "lexicon") -> list[Mention]:
    """Every thing that a caption names, be it present, absent or unknown."""
    if not isinstance(caption, str):
        raise WslError(f"A caption is text, not {type(caption).__name__}.")
    if len(caption) > MAX_CHARACTERS:
        raise WslError(
            f"A caption of {len(caption)} characters is past the limit of {MAX_CHARACTERS}."
        )
    return _Reader().read(read_words(caption, make_tagger(tagger)))


def count_present(mentions: Iterable[Mention]) -> dict[str, int]:
    """New mentions add up, and "the dog" may be one met before."""
    introduced: dict[str, int] = {}
    counts: dict[str, int] = {}
    for name, claim, number, new, numbered, _ in mentions:
        if claim is Claim.PRESENT:
            partial = numbered and number == 1 and counts.get(name, 0) > 1  # "one of them"
            introduced[name] = introduced.get(name, 0) + (number if new and not partial else 0)
            counts[name] = max(counts.get(name, 0), introduced[name], number)
    return counts


@dataclass
class _Phrase:
    """The noun phrase being read. `head` is its last noun so far."""

    determiner: str = ""
    number: int | None = None
    sets: int = 0  # the count that "a pair of" or "a herd of" hands on
    described: bool = False
    modifiers: tuple[str, ...] = ()
    head: Word | None = None
    place: int = 0  # of its last noun, among the caption's words
    thing: bool = False  # and not "a pair of" or "a photo of"

    @property
    def stem(self) -> str:
        assert self.head is not None
        return self.head.stem

    @property
    def begun(self) -> bool:
        return bool(self.determiner or self.number or self.described)

    def mention(self, claim: Claim) -> Mention:
        new = self.determiner == "one" or bool(self.number and not self.determiner)
        claim = Claim.ABSENT if self.number == 0 else claim
        return Mention(self.stem, claim, self.count(), new, bool(self.number), self.modifiers)

    def count(self) -> int:
        assert self.head is not None
        if self.head.stem in english.ONE_IN_PLURAL:
            return self.number or max(1, self.sets // 2)
        unmarked = self.head.stem in english.SAME_IN_PLURAL
        if self.number and (self.head.plural or unmarked or not self.determiner):
            return self.number
        if self.head.plural or (unmarked and self.determiner in ("", "many", "some")):
            return max(PLURAL_COUNT, self.sets)
        return max(1, self.sets * (self.determiner != "one"))


class _Reader:
    """Reads one caption from left to right."""

    def __init__(self) -> None:
        self.phrase, self.before = _Phrase(), STOP
        self.acted = False  # whether the sentence has had a verb
        self.halved = False  # "half a dozen"
        self.words: list[Word] = []  # each with the kind that its place gives it
        self.phrases: list[_Phrase] = []

    def read(self, words: list[Word]) -> list[Mention]:
        for word, after in zip(words, [*words[1:], STOP], strict=True):
            if word.kind == "noun":
                word = self._noun_or_verb(word, after)
            elif word.kind == "gerund":
                word = self._gerund(word, after)
            elif word.kind in ("adjective", "participle"):
                self._adjective(word, after)
            elif word.kind == "number":
                self._number(word, after)
            elif word.kind == HEDGES and self._hedges_adjective(word, after):
                word = word._replace(kind="adverb")
            else:
                self._function_word(word)
            if word.kind == "noun" or word is self.phrase.head:
                self.phrase.place = len(self.words)
            self.words.append(word)
            self.halved = word.text == "half" or (self.halved and word.text == "a")
            if word.kind != "adverb":
                self.before = word
        if CUES.isdisjoint([word.kind for word in words]):
            return [phrase.mention(Claim.PRESENT) for phrase in self.phrases if phrase.thing]
        heads = [Head(phrase.place, phrase.stem, phrase.determiner) for phrase in self.phrases]
        judged = zip(self.phrases, judge(self.words, heads), strict=True)
        return [phrase.mention(claim) for phrase, claim in judged if phrase.thing]

    def _close(self, after: Word) -> None:
        phrase, self.phrase = self.phrase, _Phrase()
        if phrase.head is None:
            return
        self.phrases.append(phrase)
        stem = phrase.stem
        if after.text == "of" and stem in english.SETS:
            self.phrase.sets = phrase.count() * english.SETS[stem]
        elif after.text == "of" and stem in english.GROUPS:
            self.phrase.sets = PLURAL_COUNT
        elif after.text != "of" or not (stem in english.ASPECTS or stem in english.SIGNS):
            phrase.thing = stem not in english.ABSTRACT

    def _hedges_adjective(self, word: Word, after: Word) -> bool:
        """In "a probably benign nodule" the nodule is not in doubt."""
        inside = self.phrase.begun and self.phrase.head is None and self.before.kind != "definite"
        return inside and word.text.endswith("ly") and after.kind in ("adjective", "participle")

    def _function_word(self, word: Word) -> None:
        phrase, kind = self.phrase, word.kind
        if phrase.head is None:
            joins_adjectives = kind in ("and", "or") and self.before.kind == "adjective"
            if kind in ("adverb", "comma", "label") or joins_adjectives:
                return
            if kind in DETERMINERS and (phrase.determiner or phrase.sets) and not phrase.described:
                phrase.determiner = kind if kind == "many" else phrase.determiner or kind
                return
        self._close(word)
        if kind in DETERMINERS:
            self.phrase.determiner = kind
        elif kind == "possessive" and self.before.kind == "noun":
            self.phrase.determiner = "definite"
        self.acted = kind == "be" or (self.acted and kind not in ("stop", "aside"))

    def _number(self, word: Word, after: Word) -> None:
        labelled = self.before.kind == "label" or self.before.text in ("number", "route")
        if self.before.text == "number":
            self.phrase.head = None
        elif self.phrase.head is not None:
            self._close(word)
        phrase, text = self.phrase, word.text
        if text in english.MULTIPLES:
            phrase.number = (phrase.number or 1) * english.MULTIPLES[text] // (1 + self.halved)
            phrase.determiner = ""
            return
        value = english.NUMERALS[text] if text in english.NUMERALS else int(text[:9])
        measure = after.text in UNITS
        if labelled or measure or value > MAX_COUNT or phrase.determiner == "one":
            phrase.described = True
        elif phrase.number is None:
            phrase.number = value
        elif self.before.text.endswith("ty") and value < 10:
            phrase.number += value

    def _adjective(self, word: Word, after: Word) -> None:
        head = self.phrase.head
        if head is not None:
            attribute = word.text in english.ATTRIBUTES and after.kind in ("noun", "adjective")
            if attribute or head.stem in english.UNITS and word.text in ("old", "tall", "long"):
                self.phrase.head = None
            else:
                self._close(word)
        self.phrase.described = True
        self.phrase.modifiers += (word.text,)

    def _gerund(self, word: Word, after: Word) -> Word:
        phrase = self.phrase
        if phrase.head is None and self._is_state(word, after):
            phrase.head = word = word._replace(kind="noun")
            return word
        if self.before.kind in (DENIES, HEDGES) and after.kind in ("noun", "adjective"):
            phrase.described = True  # "no developing opacity"
        if phrase.head is not None or not phrase.determiner and not phrase.described:
            if phrase.head is not None or phrase.number is None:
                return self._verb(word)
        elif not word.action and after.kind != "noun" and phrase.determiner:  # "a painting"
            phrase.head = word
        phrase.described = True
        return word

    def _is_state(self, word: Word, after: Word) -> bool:
        """True for "mild scarring" and "no swelling", but not for "a man in black standing"."""
        before = self.before
        described = before.kind == "adjective" and before.text not in english.ADJECTIVES
        if not described and before.kind not in (DENIES, HEDGES, "versus"):
            return False
        return after.kind not in (*OPENING, "pronoun") and not english.ACTIONS & verb_stems(
            word.text
        )

    def _verb(self, word: Word) -> Word:
        self._close(word)
        self.acted = True
        return word._replace(kind="modal" if word.text == "can" else "verb")

    def _noun_or_verb(self, word: Word, after: Word) -> Word:
        phrase, head = self.phrase, self.phrase.head
        if word.text in english.ADJECTIVE_OR_THING and self._describes(word, after):
            self._adjective(word, after)
            return word._replace(kind="adjective")
        if self._is_verb(word, after):
            return self._verb(word)
        if head is None:
            if (self.before.text, word.text) in (("in", "front"), ("on", "top")):
                return word
        elif head.stem in english.SETS:  # "a couple dogs"
            self.phrase = phrase = _Phrase(sets=english.SETS[head.stem])
        elif head.stem in english.ABSTRACT:
            pass
        elif word.stem in english.PORTIONS or word.stem in english.ABSTRACT:
            return word
        elif head.plural and word.plural:  # a list without commas
            self._close(word)
            phrase = self.phrase
        else:
            phrase.modifiers += (head.text,)
        phrase.head = word
        return word

    def _describes(self, word: Word, after: Word) -> bool:
        """True for "an orange cat" and "the cat is orange", but not for "an orange sits"."""
        if after.kind in ("adjective", "participle") and self.phrase.head is None:
            return after.kind == "adjective"
        if after.kind == "noun":
            return not after.action
        if word.text != "orange":
            return False
        lone = not self.phrase.determiner and self.before.kind != "verb"
        return lone or after.kind in ("and", "comma") and self.before.kind != "and"

    def _is_verb(self, word: Word, after: Word) -> bool:
        if word.text == "can":
            return (
                after.kind in ("be", "not")
                or after.text.startswith("not ")
                or after.action
                and not after.plural
            )
        takes_object = after.kind in OBJECT_STARTS
        if self.phrase.head is None:
            return self._opens_as_verb(word, takes_object)
        head, alone = self.phrase.head, self.phrase.determiner == "one"
        if word.stem.endswith("ing"):  # "a man building a wall"
            return takes_object or head.stem in english.ACTORS
        if word.text in english.ACTION_OR_THING and after.kind in PHRASE_ENDS:
            subject = self.phrase.determiner or self.acted or head.stem in english.ACTORS
            return bool(head.plural or subject)
        if word.action:
            return True
        if head.stem in english.ACTORS:
            return word.verb or (word.plural and alone and head.stem not in english.SETS)
        if word.plural and takes_object and not self.acted:  # "the dog fetches the stick"
            return True
        if not word.verb:
            return False
        if head.plural or (head.stem in english.SAME_IN_PLURAL and not word.plural):
            return not word.plural and (takes_object or not (alone or word.stem in english.THINGS))
        return (takes_object and not self.acted) or (word.plural and alone)

    def _opens_as_verb(self, word: Word, takes_object: bool) -> bool:
        """For a word that has no noun before it in its phrase."""
        phrase, before = self.phrase, self.before
        if phrase.determiner == "one" or phrase.number == 1:  # "another watches"
            return word.plural and (word.action or before.text in ("one", "another", "each"))
        if phrase.begun:  # "while two watch"
            return word.action and not word.plural and before.kind in ("number", "many")
        if before.kind in ("subject", "modal"):
            return word.verb and (before.text != "that" or word.stem not in english.THINGS)
        if before.kind == "to":
            thing = word.stem in english.THINGS and not takes_object
            return word.verb and not word.plural and not thing
        if before.kind in ("verb", "link") and word.plural:
            return False
        if before.kind in ("comma", "or") and word.plural and not (self.acted or takes_object):
            return word.stem in english.ACTIONS  # "no cracks, dents or leaks"
        return word.action or (word.verb and takes_object and before.kind != "link")
