"""Reading written replies. A reply that cannot be read gives None, never a guess."""

import re
import string
from collections.abc import Sequence

from rexgot.question import LETTERS

_MARKER = re.compile(r"\b(?:answers?|verdict|excluded?|correction)[*_\s]*(?::|\bis\b|\bare\b)[\s:]*", re.IGNORECASE)
_END_OF_ANSWER = re.compile(r"\n(?! *(?:[-*•] |\(?[A-Z](?:\)|\.|$)))", re.MULTILINE)
_NONE = re.compile(
    r"^\W*(?:none|neither|nothing)\s*(?:[^\w\s]|$|is\b|are\b)|^\s*\[\s*\]\s*$"
    r"|\bnone of (?:the above|the options|these|them)\b|\bno options?\b",
    re.IGNORECASE,
)
_ALL = re.compile(r"^\W*all(?: of (?:the above|them|these|the options)| options)?(?: are \w+)?\W*$", re.IGNORECASE)
_FILLER = re.compile(r"\b(?:and|options?|choices?|both|only)\b", re.IGNORECASE)
_LETTER = re.compile(r"(?<![\w'’-])[A-Z](?![\w'’-])")
_LIST_GOES_ON = re.compile(r"\s+(?:and|or|is|are|because|since|as|only|seems)\b")
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_NEGATION = re.compile(r"\bnot\b|n['’]t\b", re.IGNORECASE)
_REJECTION = re.compile(r"\b(?:wrong|incorrect|unreasonable|implausible|unlikely)\b", re.IGNORECASE)
_APPROVAL = re.compile(r"\b(?:right|correct|reasonable|plausible)\b", re.IGNORECASE)
_SPEAKER = re.compile(r"^[A-Z]: ", re.MULTILINE)
_CLAUSE_END = re.compile(r"[;\n]|\.\s|\b(?:but|while|whereas)\b|,\s*(?=not\b)")
_REASON_START = re.compile(r"\b(?:because|since)\b")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def has_answer_marker(reply: str) -> bool:
    return bool(_MARKER.search(reply))


def _answer_parts(reply: str) -> list[str]:
    """Where the answer may stand: the line or list after the last marker such as `Answer:`, or else anywhere."""
    tail = _MARKER.split(reply)[1:]
    if not tail:
        return [reply]
    return [_END_OF_ANSWER.split(tail[-1].strip())[0], tail[-1]]


def read_selection(reply: str, options: Sequence[str], *, naming_wrong: bool = False) -> set[int] | None:
    """The options that a reply names, by letter or in full. `naming_wrong` says that it was asked for wrong ones."""
    for part in [reply, *_answer_parts(reply)]:
        quoted = {index for index, option in enumerate(options) if _words(option) == _words(part) != []}
        if quoted and not (len(part.strip()) == 1 and part.strip().upper() in LETTERS[: len(options)]):
            return quoted
    for part in _answer_parts(reply):
        if _ALL.search(part):
            return set(range(len(options)))
        if _NONE.match(part):
            return set()
        named = {LETTERS.index(letter) for letter in _letters(_letter_quotations(part, options), naming_wrong)}
        if named:
            return named if max(named) < len(options) else None
        if _NONE.search(part):
            return set()
    return None


def _letter_quotations(text: str, options: Sequence[str]) -> str:
    """Replace options quoted in full by their letters, so that words inside them are not read as letters."""
    for index, option in sorted(enumerate(options), key=lambda pair: -len(pair[1])):
        if len(_words(option)) > 2:
            pattern = r"\b" + r"\W+".join(map(re.escape, _words(option))) + r"\b"
            text = re.sub(pattern, f"({LETTERS[index]})", text, flags=re.IGNORECASE)
    return text


def _letters(text: str, naming_wrong: bool) -> list[str]:
    bare = re.findall(r"[^\W_]+", _FILLER.sub(" ", text))
    if all(len(word) == 1 and word in string.ascii_letters for word in bare):
        return [word.upper() for word in bare]
    text = _SPEAKER.sub("", text)
    found: list[str] = []
    for passage in (_CONCLUSION.split(text)[-1], text):
        for clause in _CLAUSE_END.split(passage):
            claim = _REASON_START.split(clause)[0]
            if _stance(claim) in (None, not naming_wrong):
                found += [match[0] for match in _LETTER.finditer(claim) if _names_option(match, claim)]
        if found:
            break
    return found


def _stance(claim: str) -> bool | None:
    """Whether a clause calls its options right or wrong; None if it only names them."""
    denials = len(_NEGATION.findall(claim)) + bool(_REJECTION.search(claim))
    if denials:
        return denials % 2 == 0
    return True if _APPROVAL.search(claim) else None


def _names_option(match: re.Match[str], text: str) -> bool:
    """Tells the option A from the article and the speaker, and the option I from the pronoun."""
    before, after = text[: match.start()], text[match.end() :]
    if re.search(r"\b(?:options?|choices?)\s+$", before, re.IGNORECASE):
        return True
    if re.search(r"\b(?:speaker|person|to|with|asks?|tells?)\s+$", before, re.IGNORECASE):
        return False
    return not re.match(r"\s+[a-z]", after) or bool(_LIST_GOES_ON.match(after))


def read_numbers(reply: str, count: int) -> set[int] | None:
    """The option numbers, from 0, that a reply names."""
    part = _answer_parts(reply)[0]
    if _NONE.search(part):
        return set()
    named = {int(number) for number in re.findall(r"\((\d{1,4})\)", part) or re.findall(r"\b\d{1,4}\b", part)}
    return named if named and max(named) < count else None


def read_yes_no(reply: str) -> bool | None:
    """A yes or no after an answer marker, at the end, or at the start."""
    patterns = (r"(?:^\W*|[.,:;!?]\W*|\bso )(yes|no)\W*$", r"^\W*(yes|no)\s*(?:[^\w\s]|because)")
    for part in [*_answer_parts(reply), reply]:
        for pattern in patterns:
            if match := re.search(pattern, part.strip(), re.IGNORECASE | re.MULTILINE):
                return match[1].lower() == "yes"
    return None


def match_texts(reply: str, options: Sequence[str]) -> set[int] | None:
    """For each answer written out in a reply, the option that shares most words with it."""
    if _NONE.search(reply):
        return read_selection(reply, options)
    vocabularies = [set(_words(option)) for option in options]
    matched = set()
    for text in re.split(r"[|\n]|(?<=[.!?])\s+", reply):
        words = set(_words(text))
        overlaps = [len(words & other) / (len(words | other) or 1) for other in vocabularies]
        if max(overlaps) > 0:
            matched.add(overlaps.index(max(overlaps)))
    return matched or read_selection(reply, options)


def reason_in(reply: str) -> str:
    """The reply without its closing verdict; empty if it is nothing but a verdict."""
    markers = list(_MARKER.finditer(reply))
    if markers and markers[-1].start() > len(reply) // 3:
        reply = re.sub(r"(?:\b(?:so|therefore|thus|the|final)\b[\s,]*)+$", "", reply[: markers[-1].start()], flags=re.I)
    return " ".join(reply.split()) if any(len(word) > 4 for word in _words(_MARKER.sub("", reply))) else ""
