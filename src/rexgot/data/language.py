"""Telling when a dialogue is not in English, or may not be.

A language identifier alone takes many a short English line for another language. So an English dictionary has a say
too, and only the bulk of a dialogue can make it foreign.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import regex

_SPEAKER = regex.compile(r"([^:\n]{1,30}):\s+")
_SENTENCE_END = regex.compile(r"[.!?]\s|[\n。]")
_CODE = regex.compile(r"(?<!\S)\S*?(?:[@_]|://|[a-z]\.[a-z])\S*|[a-zA-Z\d]*\d[a-zA-Z\d]*")
# Scripts that have no spaces are taken two characters at a time.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}|[\p{L}\p{M}']+")
_NO_WORD = regex.compile(r"^[b-hj-z]?$|([a-z])\1\1")
_CONTRACTION = regex.compile(r"'(s|d|m|re|ve|ll)$")
# What the identifier makes of chat spelling and of noise: Nigerian Pidgin, and no language.
_LIKE_ENGLISH = ("en", "pcm", "zxx")
_CHARACTERS_READ = 1000
# The dictionary's rarest entries are mostly names and foreign words.
_RARE_COUNT = 300
_MISSING_WORDS = (
    "pls plz thx tnx thanx ty asap lol omg btw idk imo tbh ur luv hiya cuz coz bcoz tho thru abt ppl cud shud wud "
    "whats wats watz thats theres wheres lemme gimme dunno kinda sorta outta yall acct msg pwd app apps wifi otp sms "
    "hmm mm uh um huh ahh aww ooh haha ok mr mrs ms dr feb aug jul oct nov dec afternoon cheque atm login logout "
    "passcode smartphone"
)
# Common words that few other languages have.
_PLAINLY_ENGLISH = frozenset(
    regex.findall(r"\w+", "the this that my you your it and with have can could does what where when why how please")
)

# Levels of the identifier's probability of English. The more unknown words, the higher the level that clears them.
_ENGLISH_SURE = 0.9
_ENGLISH_LIKELY = 0.7
_ENGLISH_DOUBTFUL = 0.1
_ENGLISH_UNLIKELY = 0.05
# A dialogue is surely foreign only if all of these hold of its suspect sentences.
_FEWEST_WORDS = 5
_FEWEST_UNKNOWN_WORDS = 3
_LEAST_UNKNOWN_SHARE = 0.5
_LEAST_OTHER = 0.25

# One guest's greeting does not cast doubt on a long conversation.
_LEAST_SHARE_OF_TURNS = 0.15
_loading = Lock()


class Finding(NamedTuple):
    """`language` is the name of the one that a dialogue is surely in, if that is not English."""

    language: str | None = None
    may_be_foreign: bool = False


class _Sentence(NamedTuple):
    """`words` leaves out names and codes."""

    words: list[str]
    suspect: bool


class _Turn(NamedTuple):
    speaker: str | None
    sentences: list[_Sentence]


def find_language(dialogue: Sequence[str]) -> Finding:
    """Whether the bulk of these turns is in another language; or else whether enough may be to spoil an answer."""
    turns = [turn for turn in map(_read_turn, dialogue) if turn.sentences]
    if not any(sentence.suspect for sentence in _sentences(turns)):
        return Finding()
    if language := _language_of_bulk(turns):
        return Finding(language, may_be_foreign=True)
    return Finding(may_be_foreign=_opens_suspectly(turns) or any(map(_mostly_suspect, _voices(turns))))


def _language_of_bulk(turns: Sequence[_Turn]) -> str | None:
    messages = _messages(turns)
    # What follows an English opening may be a footer or a quotation, however long it is.
    foreign = [each for each in messages if _mostly_suspect(each) and _opening(each).suspect]
    if 2 * len(foreign) <= len(messages) or not _mostly_suspect(_sentences(turns)):
        return None
    suspects = [sentence for message in foreign for sentence in message if sentence.suspect]
    return _sure_language([word for sentence in suspects for word in sentence.words])


def _sure_language(said: Iterable[str]) -> str | None:
    words = list(dict.fromkeys(said))
    unknown = _unknown(words)
    if len(words) < _FEWEST_WORDS or len(unknown) < max(_FEWEST_UNKNOWN_WORDS, _LEAST_UNKNOWN_SHARE * len(words)):
        return None
    english, others = _chances(words)
    code = max(others, key=others.__getitem__)
    return _name(code) if english < _ENGLISH_UNLIKELY and others[code] > _LEAST_OTHER else None


def _messages(turns: Sequence[_Turn]) -> list[list[_Sentence]]:
    """The lines of one mail arrive as turns, so a turn that names no speaker continues the one before."""
    messages: list[list[_Sentence]] = []
    for turn in turns:
        if turn.speaker or not messages:
            messages.append([])
        messages[-1] += turn.sentences
    return messages


def _voices(turns: Sequence[_Turn]) -> list[list[_Sentence]]:
    """What everyone said, and what each main speaker did. Those who are not named are taken to be two, in turn."""
    speakers: dict[str | int, list[_Turn]] = defaultdict(list)
    for place, turn in enumerate(turns):
        may_be_footer = turn.speaker is None and turn is turns[-1]
        if not may_be_footer:
            speakers[turn.speaker or place % 2].append(turn)
    main = [own for own in speakers.values() if len(own) >= _LEAST_SHARE_OF_TURNS * len(turns)]
    return [_sentences(own) for own in (turns, *main)]


def _opens_suspectly(turns: Sequence[_Turn]) -> bool:
    """In a single message, the English after a foreign opening may be only a footer."""
    first, *others = _messages(turns)
    return not others and _opening(first).suspect


def _mostly_suspect(sentences: Sequence[_Sentence]) -> bool:
    suspect = sum(len(sentence.words) for sentence in sentences if sentence.suspect)
    return 2 * suspect >= sum(len(sentence.words) for sentence in sentences)


def _opening(sentences: Sequence[_Sentence]) -> _Sentence:
    """The first sentence that is more than a greeting and a name."""
    return next((sentence for sentence in sentences if len(sentence.words) > 1), sentences[0])


def _sentences(turns: Iterable[_Turn]) -> list[_Sentence]:
    return [sentence for turn in turns for sentence in turn.sentences]


def _read_turn(turn: str) -> _Turn:
    named = _SPEAKER.match(turn)
    # A few foreign words before a colon are no speaker.
    if named and len(named[1].split()) > 2 and _read_sentence(named[1]).suspect:
        named = None
    text = turn[named.end() if named else 0 :][:_CHARACTERS_READ]
    sentences = map(_read_sentence, _SENTENCE_END.split(_CODE.sub(" ", text.replace("’", "'"))))
    return _Turn(named[1] if named else None, [sentence for sentence in sentences if sentence.words])


def _read_sentence(text: str) -> _Sentence:
    found = _WORD.findall(text)
    # Where every word has a capital, a capital is no sign of a name.
    shows_names = any(word == word.lower() for word in found)
    is_name = [shows_names and place > 0 and word != word.lower() for place, word in enumerate(found)]
    words = _plain(word for word, name in zip(found, is_name, strict=True) if not name)
    names = _plain(word for word, name in zip(found, is_name, strict=True) if name)
    return _Sentence(words, _is_suspect(words, names))


def _plain(words: Iterable[str]) -> list[str]:
    """In lower case, and without initials and stretched words."""
    lowered = (word.lower().strip("'") for word in words)
    return [word for word in lowered if not _NO_WORD.search(word)]


def _is_suspect(words: list[str], names: list[str]) -> bool:
    unknown = _unknown(words)
    if not unknown:
        # Other languages have short sentences of words that English has too, as Italian has "tempo a Roma".
        worth_asking = _PLAINLY_ENGLISH.isdisjoint(words) and (len(words) > 1 or bool(_unknown(names)))
        return worth_asking and _chances(words)[0] < _ENGLISH_UNLIKELY
    # Sloppy English is written in ASCII.
    if not all(word.isascii() for word in unknown):
        return True
    english = _chances(words)[0]
    if len(unknown) > 1:
        # An English title can outweigh the few foreign words around it, so those are also judged by themselves.
        return english < _ENGLISH_SURE or _chances(unknown)[0] < _ENGLISH_UNLIKELY
    if words[0] in unknown:
        return english < _ENGLISH_SURE
    return english < (_ENGLISH_DOUBTFUL if words[0] in _PLAINLY_ENGLISH else _ENGLISH_LIKELY)


def _unknown(words: Iterable[str]) -> list[str]:
    with _loading:
        known = _english_words()
    return [word for word in words if word not in known and _CONTRACTION.sub("", word) not in known]


def _chances(words: Sequence[str]) -> tuple[float, dict[str, float]]:
    """The identifier's probability of English, and of each other language by its code."""
    with _loading:
        identifier = _identifier()
    chances = dict(identifier.rank(" ".join(words)[:_CHARACTERS_READ]))
    return sum(chances.pop(code) for code in _LIKE_ENGLISH), chances


@cache
def _english_words() -> frozenset[str]:
    from spellchecker import SpellChecker

    common = [word for word, count in SpellChecker().word_frequency.items() if count >= _RARE_COUNT]
    bare = [word.replace("'", "") for word in common if regex.search(r"^i'|n't$|'(re|ve)$", word)]
    return frozenset([*common, *bare, *_MISSING_WORDS.split()])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _name(code: str) -> str:
    from iso639 import Lang

    return Lang(code).name.partition(" (")[0]
