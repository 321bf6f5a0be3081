"""Text in which options go by their letters: a line for each verdict, and the lines of a reply."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rexgot.dialogue import one_line
from rexgot.option import Option
from rexgot.signatures import Verdict

_NAME = r"[*_]*(?:Options? )?\(?[A-Z]{1,2}\)?[*_]*(?!\w)"
_NAMES = re.compile(rf"(?:[-•*]\s+|\d+[.)]\s+)?(?P<names>{_NAME}(?:(?:,? and |, ?| & ){_NAME})*)")
_AFTER_NAMES = re.compile(r"\s*[:.\-–—][*_]*(?:\s+|$)")
_SENTENCE_END = re.compile(r"(?<=[a-z\"'”][.!?;])\s+")
_EMPTY_WORDS = re.compile(r"and|answer|are|excluded|is|not|option|reason|(?:un)?reasonable|right|wrong|[a-z]")


class Reasons(NamedTuple):
    """A written reason, taken apart. `shared` is what it says before it comes to any one option."""

    by_letter: dict[str, str]
    shared: str = ""


def split_reasons(text: str, letters: Collection[str]) -> Reasons:
    """A line that opens with letters is about those options, and so is what follows it, up to the next such line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) == 1:
        lines = _SENTENCE_END.split(lines[0])
    parts: defaultdict[str, list[str]] = defaultdict(list)
    about = [""]
    for line in lines:
        named, said = _opening_letters(line, letters)
        about = named or about
        for letter in about:
            parts[letter].append(said)
    joined = {letter: one_line(" ".join(own)).strip() for letter, own in parts.items()}
    return Reasons({letter: own for letter, own in joined.items() if letter and own}, joined.get("", ""))


def _opening_letters(line: str, letters: Collection[str]) -> tuple[list[str], str]:
    """The letters that open a line, and the rest of it. A sentence whose subject they are stays whole."""
    opening = _NAMES.match(line)
    named = re.findall(r"(?<![A-Za-z])[A-Z]{1,2}(?![a-z])", opening["names"]) if opening else []
    if not opening or not set(named) <= set(letters):
        return [], line
    rest = line[opening.end() :]
    if mark := _AFTER_NAMES.match(rest):
        return named, rest[mark.end() :]
    # Without a bracket, A may be the article or a speaker, and I the pronoun.
    if not re.search(r"\)|Option", opening["names"]):
        return [], line
    is_subject = re.match(r"\s*(?:is|are|was|were|does|do|has|have|can|cannot|seems?)\b", rest)
    return named, line[opening.start("names") :] if is_subject else rest.strip()


def in_own_words(reason: str, options: Sequence[str]) -> str:
    """The reason without a list's tags. It is empty if it only repeats options, their letters and a verdict."""
    reason = re.sub(r"</?item>", "", reason).strip()
    rest = one_line(reason).casefold()
    for option in sorted(options, key=len, reverse=True):
        rest = re.sub(rf"(?<!\w){re.escape(one_line(option).casefold().rstrip('.'))}(?!\w)", " ", rest)
    says_nothing = all(map(_EMPTY_WORDS.fullmatch, re.findall(r"\w+", rest)))
    return "" if says_nothing else reason


def as_lines(reasons: Mapping[str, str]) -> str:
    """Reasons by letter, in the form that `split_reasons` reads."""
    return "\n".join(f"({letter}) {one_line(reason)}" for letter, reason in reasons.items() if reason)


def describe_verdicts(verdicts: Mapping[str, Verdict], only_excludes: bool, with_texts: bool) -> str:
    """A line for each verdict, by letter. Options that share a verdict and its reason share a line.

    With `only_excludes`, they are step I's. To keep an option is no verdict on it, so it gets no line.
    """
    names: defaultdict[str, list[str]] = defaultdict(list)
    for letter, verdict in verdicts.items():
        if only_excludes and verdict.right:
            continue
        word = "excluded" if only_excludes else "reasonable" if verdict.right else "unreasonable"
        said = f"{word}: {one_line(verdict.reason)}" if verdict.reason else word
        names[said].append(f'({letter}) "{one_line(verdict.option)}"' if with_texts else f"({letter})")
    return "\n".join(f"{', '.join(own)} {said}" for said, own in names.items()) or "No option was excluded."


def key_to(names: Sequence[object], letters: Sequence[str], options: Sequence[str]) -> str:
    """For the reader of a prompt whose `names` for the options are not their `letters`. A tag goes by its name."""
    lettered = zip(letters, options, strict=True)
    in_graph = [option.name if isinstance(option, Option) else letter for letter, option in lettered]
    pairs = ", ".join(f"({name}) = {own}" for name, own in zip(names, in_graph, strict=True))
    return f"[Key, from this prompt to the question: {pairs}]"
