"""Words and their parts of speech, through NLTK."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files

from nltk.tag import PerceptronTagger, RegexpTagger, UnigramTagger
from nltk.tokenize import RegexpTokenizer

from wsl.core.errors import WslError, check_choice
from wsl.text import english

TAGGERS = ("lexicon", "perceptron")
Tagger = Callable[[list[str]], list[tuple[str, str]]]

_NOT_PROSE = re.compile(
    r"(?:https?://|www\.)\S+|(?<![\w.+-])[\w.+-]*@[\w.-]+|&\w+;|<[^<>]*>"
    r"|(?<![\w.-])[\w.-]+\.(?:com|org|net|io|ly|jpe?g|png)\b\S*",
    re.IGNORECASE,
)
_HASHTAG = re.compile(r"#([^\W\d]\w*)")
_SHORT_FORMS = {"w/o": "without", "w/": "with", "r/o": "rule out", "cannot": "can not",
                "can't": "can not", "vs.": "versus"}  # fmt: skip
_SHORT_FORM = re.compile(r"\b(?:[wr]/o\b|w/|cannot\b|can't\b|vs\.)")
_WORDS = RegexpTokenizer(
    r"[txe]-[^\W\d_]+|[^\W_]+-free\b|\d+(?:[.,:]\d+)*[^\W_]*|[^\W_]+?(?=n't\b)|n't|'s\b|'(?:re|m|ve|ll|d)\b"
    r"|[^\W_]+|[.,;:!?()|&/$#\n]|(?<=\s)[-–—]|[^\w\s\x00-\x7f]"
)
_SUFFIXES = [
    (r"'|.*ly$", "RB"),
    (r"\W", "."),
    (r"\d|.*(ous|ful|less|ish|-free)$|.{3,}([eiu]lar|[cinr]al|ic|ary|like)$", "JJ"),
    (r".{3,}ing$", "VBG"),
    (r".{3,}ed$", "VBN"),
    (r"", "NN"),
]


def words(caption: str) -> list[str]:
    """In lower case, without links and addresses. Each hashtag is a phrase of its own."""
    text = unicodedata.normalize("NFKC", caption).replace("’", "'").replace("&amp;", "&")
    text = _HASHTAG.sub(_hashtag, _NOT_PROSE.sub(" . ", text))
    return _WORDS.tokenize(_SHORT_FORM.sub(lambda form: f"{_SHORT_FORMS[form[0]]} ", text.lower()))


def _hashtag(match: re.Match[str]) -> str:
    return f" , {re.sub('(?<=[a-z])(?=[A-Z])', ' ', match[1])} , "


@cache
def lexicon() -> dict[str, str]:
    """Each word's commonest tag, from Brill's lexicon as the TextBlob package installs it."""
    text = (files("textblob") / "en" / "en-lexicon.txt").read_text(encoding="utf-8")
    entries = (line.split() for line in text.splitlines() if line[:1].islower())
    return {entry[0]: entry[1] for entry in entries}


@cache
def make_tagger(name: str) -> Tagger:
    check_choice("concepts.tagger", name, TAGGERS)
    if name == "lexicon":
        return UnigramTagger(model=lexicon(), backoff=RegexpTagger(_SUFFIXES)).tag
    try:
        return PerceptronTagger().tag
    except LookupError as error:
        raise WslError(
            "The perceptron tagger needs its weights: "
            "python -m nltk.downloader averaged_perceptron_tagger_eng"
        ) from error


@lru_cache(maxsize=200_000)
def singular(word: str) -> str:
    """A plural noun's singular, and also the plain form of a verb in -s."""
    if word in english.PLURALS:
        return english.PLURALS[word]
    if word in english.NOT_PLURAL or word in english.ONE_IN_PLURAL:
        return word
    if word.endswith("men"):
        return word[:-2] + "an"
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    guesses = [word[:-1]]
    if word.endswith("ies"):
        guesses.insert(0, word[:-3] + "y")
    elif word.endswith(("sses", "shes", "ches", "xes", "oes")):
        guesses.insert(0, word[:-2])
    elif word.endswith(("ses", "zes")):
        guesses.append(word[:-2])
    return next((guess for guess in guesses if guess in lexicon()), guesses[0])


def may_be_verb(stem: str) -> bool:
    forms = (stem + "ing", stem.removesuffix("e") + "ing", stem + stem[-1] + "ing")
    return any(form in lexicon() for form in forms)


def verb_stems(gerund: str) -> set[str]:
    """The plain forms that a word in -ing may have."""
    stem = gerund.removesuffix("ing")
    return {stem, stem + "e", stem[:-1], stem.removesuffix("y") + "ie"}
