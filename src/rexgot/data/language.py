"""Telling when a dialogue is not in English.

A language identifier alone takes many a short English line for another language. So it is asked only about text with
several words that an English dictionary lacks.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

_SPEAKER = regex.compile(r"([^:\n]{1,30}):\s+")
_CODE = regex.compile(r"(?<!\S)\S*?(?:[@_]|://|[a-z]\.[a-z])\S*|[a-zA-Z\d]*\d[a-zA-Z\d]*")
# Scripts that have no spaces are taken two characters at a time.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}|[\p{L}\p{M}']+")
_NO_WORD = regex.compile(r"^[b-hj-z]?$|([a-z])\1\1")
# What the identifier makes of chat spelling and of noise: Nigerian Pidgin, and no language.
_LIKE_ENGLISH = ("en", "pcm", "zxx")
_CHARACTERS_READ = 1000
# The dictionary's rarest entries are mostly names and foreign words.
_RARE_COUNT = 300
_CHAT_WORDS = (
    "pls plz thx tnx thanx ty asap lol omg btw idk imo tbh ur luv hiya cuz coz bcoz tho thru abt ppl cud shud wud "
    "whats wats watz thats theres wheres lemme gimme dunno kinda sorta outta yall acct msg pwd app apps wifi otp sms"
)
_FEWEST_WORDS = 3
_FEWEST_UNKNOWN_WORDS = 2
_LEAST_UNKNOWN_SHARE = 0.3
_MOST_ENGLISH = 0.1
_LEAST_OTHER = 0.25
# One guest's greeting does not make a long conversation foreign.
_LEAST_SHARE_OF_TURNS = 0.15
_loading = threading.Lock()


def other_language(texts: Sequence[str]) -> str | None:
    """The name of the language, if one of the speakers of these turns clearly does not write English."""
    speakers: dict[str | int, list[str]] = defaultdict(list)
    for place, turn in enumerate(texts):
        if named := _SPEAKER.match(turn):
            speakers[named[1]].append(turn[named.end() :][:_CHARACTERS_READ])
        else:
            # Turns that name no speaker are taken to alternate between two.
            speakers[place % 2].append(turn[:_CHARACTERS_READ])
    main = (turns for turns in speakers.values() if len(turns) >= _LEAST_SHARE_OF_TURNS * len(texts))
    everyone = [turn for turns in speakers.values() for turn in turns]
    parts = ("\n".join(turns)[:_CHARACTERS_READ] for turns in (*main, everyone))
    return next(filter(None, map(_language_of, dict.fromkeys(parts))), None)


def _language_of(text: str) -> str | None:
    words = _plain_words(text)
    with _loading:
        unknown = [word for word in words if word not in _english_words()]
    if not _may_be_foreign(text, words, unknown):
        return None
    with _loading:
        chances = dict(_identifier().rank(" ".join(words)))
    english = sum(chances.pop(code) for code in _LIKE_ENGLISH)
    code = max(chances, key=chances.__getitem__)
    return _name(code) if english < _MOST_ENGLISH and chances[code] > _LEAST_OTHER else None


def _may_be_foreign(text: str, words: list[str], unknown: list[str]) -> bool:
    if unknown and not any(regex.search(r"\p{Latin}", word) for word in unknown):
        return len(unknown) >= len(words) / 2
    # Sloppy English is written in ASCII, so an accent counts as one more unknown word.
    has_accent = any(not word.isascii() for word in unknown)
    weight = len(unknown) + 1 if has_accent else len(unknown)
    enough = weight >= _FEWEST_UNKNOWN_WORDS and len(unknown) >= _LEAST_UNKNOWN_SHARE * len(words)
    return enough and len(_WORD.findall(_CODE.sub(" ", text))) >= _FEWEST_WORDS


def _plain_words(text: str) -> list[str]:
    """The distinct words in lower case, without addresses, codes, initials, stretched words and capitalised names."""
    words = []
    for sentence in regex.split(r"[.!?]\s|\n", _CODE.sub(" ", text.replace("’", "'"))):
        found = _WORD.findall(sentence)
        if sentence.isupper():
            words += found
        else:
            words += found[:1]
            words += [word for word in found[1:] if not word[0].isupper()]
    lowered = (word.lower().strip("'") for word in words)
    return list(dict.fromkeys(word for word in lowered if not _NO_WORD.search(word)))


@cache
def _english_words() -> frozenset[str]:
    from spellchecker import SpellChecker

    common = [word for word, count in SpellChecker().word_frequency.items() if count >= _RARE_COUNT]
    bare = [word.replace("'", "") for word in common if regex.search(r"^i'|n't$|'(re|ve)$", word)]
    return frozenset([*common, *bare, *_CHAT_WORDS.split()])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _name(code: str) -> str:
    from iso639 import Lang

    return Lang(code).name.partition(" (")[0]
