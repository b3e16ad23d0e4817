"""A caption as the few kinds of word that its noun phrases depend on."""

from functools import lru_cache
from typing import NamedTuple

from wsl.text import english
from wsl.text.tagger import Tagger, may_be_verb, singular, words


class Word(NamedTuple):
    """`kind` is a function word's class, or number, adjective, gerund, noun, comma or stop.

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
_FIRST_HALVES = {compound.split()[0] for compound in english.COMPOUNDS}
_PUNCTUATION = {",": "comma", "/": "comma", "'s": "possessive", "#": "label", "$": "label"}
_TAGS = {"JJ": "adjective", "RB": "adverb", "IN": "link", "RP": "link", "MD": "subject"}


def read_words(caption: str, tagger: Tagger) -> list[Word]:
    """A known compound is one word. The list ends with a stop."""
    result: list[Word] = []
    for text, tag in tagger(words(caption)):
        word = _classify(text, tag)
        if result and result[-1].text in _FIRST_HALVES:
            stem = singular(text)
            compound = english.COMPOUNDS.get(f"{result[-1].text} {stem}")
            if compound and not (word.plural and word.action):  # "the bus stops"
                word = Word(f"{result.pop().text} {text}", "noun", compound, stem != text)
        result.append(word)
    return [*result, STOP]


@lru_cache(maxsize=200_000)
def _classify(text: str, tag: str) -> Word:
    if text in english.FUNCTION_WORDS:
        return Word(text, english.FUNCTION_WORDS[text])
    if text in english.NUMERALS or text in english.MULTIPLES or text.isdecimal():
        return Word(text, "number")
    if not text[0].isalnum():
        return Word(text, _PUNCTUATION.get(text, "adverb" if text[0] == "'" else "stop"))
    if text in english.ADJECTIVES or text[0].isdigit() or len(text) == 1:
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
