"""A caption as the few kinds of word that its noun phrases depend on."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from wsl.text import english
from wsl.text.cues import DENIES, FIRST_WORDS, cue_at
from wsl.text.tagger import Tagger, may_be_verb, singular, words


class Word(NamedTuple):
    """`kind` is a function word's class or a cue's, or number, adjective, gerund, noun or stop.

    A `noun` is anything that may be one. `verb` says that it may also be a verb, and `action` that
    it usually is.
    """

    text: str
    kind: str
    stem: str = ""
    plural: bool = False
    verb: bool = False
    action: bool = False


STOP = Word(".", "stop")
ARTICLES = ("one", "definite")
_FIRST_HALVES = {compound.split()[0] for compound in english.COMPOUNDS}
_PUNCTUATION = {",": "comma", "/": "comma", "'s": "possessive", "#": "label", "$": "label"}
_PUNCTUATION |= {"(": "aside"}
_TAGS = {"JJ": "adjective", "RB": "adverb", "IN": "link", "RP": "link", "MD": "modal"}


def read_words(caption: str, tagger: Tagger) -> list[Word]:
    """A known compound is one word, and so is a cue. The list ends with a stop."""
    result: list[Word] = []
    for word in _with_cues(words(caption), tagger):
        text = word.text
        if word.kind == DENIES and text == "no" and result and result[-1].kind in ARTICLES:
            word = Word(text, "adjective")  # "a no parking sign"
        elif result and result[-1].text in _FIRST_HALVES:
            stem = singular(text)
            compound = english.COMPOUNDS.get(f"{result[-1].text} {stem}")
            if compound and not (word.plural and word.action):  # "the bus stops"
                word = Word(f"{result.pop().text} {text}", "noun", compound, stem != text)
        result.append(word)
    return [*result, STOP]


def _with_cues(texts: list[str], tagger: Tagger) -> Iterator[Word]:
    ended, end = [*texts, STOP.text], 0
    for place, (text, tag) in enumerate(tagger(texts)):
        if place < end:
            continue
        if text in FIRST_WORDS and (cue := cue_at(ended, place)):
            kind, end = cue
            end -= ended[end - 1] in ".,"  # a cue may need the mark, but does not own it
            yield Word(" ".join(texts[place:end]), kind)
        else:
            yield _classify(text, tag)


@lru_cache(maxsize=200_000)
def _classify(text: str, tag: str) -> Word:
    if text in english.FUNCTION_WORDS:
        return Word(text, english.FUNCTION_WORDS[text])
    if text in english.NUMERALS or text in english.MULTIPLES or text.isdecimal():
        return Word(text, "number")
    if not text[0].isalnum():
        return Word(text, _PUNCTUATION.get(text, "adverb" if text[0] == "'" else "stop"))
    code = len(text) == 1 or any(map(str.isdigit, text))  # a size, or a model's number
    if text in english.ADJECTIVES or text in english.MEASURES or code:
        return Word(text, "adjective")
    stem = singular(text)
    thing = stem in english.THINGS or stem in english.ADJECTIVE_OR_THING or stem in english.ACTORS
    plural = stem != text or text in english.PLURALS
    if not thing and not plural and stem not in english.ACTIONS:
        if text.endswith("ing") and set(text[:-3]) & set("aeiouy"):
            return Word(text, "gerund", stem, action=not tag.startswith("NN"))
        if tag in ("VBN", "VBD"):
            return Word(text, "participle")
        if not tag.startswith(("NN", "VB", "FW")):
            return Word(text, _TAGS.get(tag[:2], "adverb"))
    action = stem in english.ACTIONS or (tag.startswith("VB") and not thing)
    regular = text not in english.PLURALS or text.endswith("s")
    verb = action or (regular and may_be_verb(stem))
    return Word(text, "noun", english.SPELLINGS.get(stem, stem), plural, verb, action)
