"""Reading a written reply strictly: the agreed form gives its verdict, and anything else gives None."""

import re
from collections.abc import Sequence

_OPENING = r"(?:^|[.!?,;\n])[\s#*_]*(?:(?:so|therefore|thus|hence|the|my|final)\b[\s,]*)*"
_COLON = r"[*_ ]*(?::|\bis\b|\bare\b)[:*_]*"
_ANSWER = re.compile(rf"{_OPENING}(?:correct )?answers?{_COLON}|, so\b(?! the)", re.IGNORECASE)
_WRONG_ANSWER = re.compile(rf"{_OPENING}(?:answers?|excluded){_COLON}", re.IGNORECASE)
_NONE = re.compile(r"\W*(?:none(?: of (?:the above|the options|these|them))?|\[\s*\])\W*", re.IGNORECASE)
_ALL = re.compile(r"\W*all(?: of (?:the above|the options|these|them))?\W*", re.IGNORECASE)
_SEPARATOR = re.compile(r"(?:[\s,;&.*_\"'\[\]()]|\b(?:and|options?)\b|(?<![^\n])[-•] )*", re.IGNORECASE)
# A capital that stands alone, unless it is the article or the pronoun.
_LETTER = re.compile(r"(?<![\w'’])(?![AI] (?!(?:and|or|is|are|too)\b)[a-z])[A-Z](?![\w'’])")
_VERDICT_WORDS = re.compile(r"\b(?:answers?|verdict|excluded?|correction)[*_\s]*(?::|\bis\b|\bare\b)[\s:]*", re.I)
# An answer written out must take this share of its words from the option that it is matched to.
_LEAST_OVERLAP = 0.5


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _pattern(text: str) -> str:
    """Matches the words of `text`, whatever stands between them."""
    return r"\W+".join(map(re.escape, _words(text))) or "(?!)"


def without_thinking(reply: str) -> str:
    """What follows a `<think>` block. Nothing follows one that was never closed."""
    reply = reply.rpartition("</think>")[2]
    return "" if "<think>" in reply else reply.strip()


def has_answer_line(reply: str) -> bool:
    return bool(_VERDICT_WORDS.search(reply))


def read_selection(reply: str, options: Sequence[str], names: Sequence[str], naming_wrong: bool) -> set[int] | None:
    """The options of a reply that is a list, or that ends with `Answer:` and a list.

    A sentence may follow the list, unless it names an option too.
    """
    if (bare := read_list(reply, options, names)) is not None:
        return bare
    *before, answer = (_WRONG_ANSWER if naming_wrong else _ANSWER).split(reply)
    # Beside `Excluded:`, an `Answer:` may name either side.
    if not before or (naming_wrong and re.search(r"excluded\W*:", reply, re.I) and len(before) > 1):
        return None
    if (whole := read_list(answer, options, names)) is not None:
        return whole
    listed, *rest = re.split(r"\.\s|\n", answer.strip(), maxsplit=1)
    if not rest or _LETTER.search(rest[0]) or re.search(r"\d", rest[0]):
        return None
    quoted = any(re.search(rf"\b{_pattern(option)}\b", rest[0], re.IGNORECASE) for option in options)
    return None if quoted else read_list(listed, options, names)


def read_list(text: str, options: Sequence[str], names: Sequence[str]) -> set[int] | None:
    """The options of a text that is nothing but their names, their full texts, or both."""
    texts = [_pattern(option) for option in options]
    forms = [rf"{name}\b(?:\W+{text}\b)?" for name, text in zip(names, texts, strict=True)]
    # An option whose text is another's name is read as that name.
    forms += [rf"{text}\b" for text in texts]
    patterns = [re.compile(form, re.IGNORECASE) for form in forms]
    named, place = set(), 0
    while (place := _SEPARATOR.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        ends = [match.end() if (match := pattern.match(text, place)) else 0 for pattern in patterns]
        if not max(ends):
            break
        named.add(ends.index(max(ends)) % len(options))
        place = max(ends)
    if named and not text[place:].strip("?!"):
        return named
    return set() if _NONE.fullmatch(text) else set(range(len(options))) if _ALL.fullmatch(text) else None


def read_yes_no(reply: str) -> bool | None:
    """The yes or no that follows the last `Answer:`, or that opens a reply which has none."""
    answer = _ANSWER.split(reply)[-1]
    match = re.match(r"\W*(yes|no|true|false)(?:\W*$|\s*[.,;:!\n]|\s+(?:it|because)\b)", answer, re.IGNORECASE)
    said = {word in ("yes", "true") for word in _words(answer) if word in ("yes", "no", "true", "false")}
    return said.pop() if match and len(said) == 1 else None


def match_texts(reply: str, options: Sequence[str]) -> set[int] | None:
    """For each answer written out in a reply, the option that shares most words with it."""
    vocabularies = [set(_words(option)) for option in options]
    matched = set()
    for words in filter(None, (set(_words(text)) for text in re.split(r"[|\n]|(?<=[.!?])\s+", reply))):
        best = max(vocabularies, key=lambda other: len(words & other) / len(words | other))
        if len(words & best) >= _LEAST_OVERLAP * len(words):
            matched.add(vocabularies.index(best))
    return matched or None


def reason_in(reply: str, keep_lines: bool = False) -> str:
    """The reply without its closing verdict; empty if it is nothing but a verdict."""
    markers = list(_VERDICT_WORDS.finditer(reply))
    # A marker in the first third opens the reply, and the reason follows it.
    if markers and markers[-1].start() > len(reply) // 3:
        reply = re.sub(r"(?:\b(?:so|therefore|thus|the|final)\b[\s,]*)+$", "", reply[: markers[-1].start()], flags=re.I)
    words = [word for word in _words(_VERDICT_WORDS.sub("", reply)) if len(word) > 1 and word != "and"]
    if len(words) <= 3 and all(len(word) <= 4 for word in words):
        return ""
    return reply.strip() if keep_lines else " ".join(reply.split())
