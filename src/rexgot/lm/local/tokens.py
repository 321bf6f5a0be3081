"""Text to tokens, keeping users' text as text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

from rexgot.lm.local.jobs import OptionsJob, ScoreJob, Tokens

# Some checkpoints were trained on these, unknown tokens and all.
_SEPARATORS = re.compile(r" (?:\\n|<utt>) ")
# Many tokenizers do not mark their added control tokens, such as `<think>` and `[INST]`, as special.
_BRACKETED = re.compile(r"\s*[^\w\s].*\w.*[^\w\s]\s*")


class Vocabulary:
    """A tokenizer that never reads a control token, such as `</s>`, out of a text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._controls = re.compile("|".join(map(re.escape, _control_tokens(tokenizer))) or "(?!)")
        self._is_unknown = cache(lambda character: tokenizer.unk_token_id in self.encode(character))

    def encode(self, text: str, *, whole: bool = False) -> Tokens:
        """`whole` adds the tokens that open and close an input."""
        return tuple(self.tokenizer(self.defuse(text), add_special_tokens=whole, verbose=False).input_ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def score_job(self, prompt: Tokens, prefixes: Sequence[str], labels: Sequence[str]) -> ScoreJob:
        """Tokens that all labels start with, such as a bracket, become part of each prefix."""
        encoded = [self.encode(label) for label in labels]
        columns = zip(*(label[:-1] for label in encoded), strict=False)
        shared = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
        return ScoreJob(
            prompt,
            tuple(self.encode(prefix) + shared for prefix in prefixes),
            tuple(label[len(shared) :] for label in encoded),
        )

    def choice_job(
        self, prompt: str, parts: Sequence[str], labels: Sequence[str], ends_prompt: bool
    ) -> ScoreJob | OptionsJob:
        """The job of a seq2seq model for a `Choice`."""
        if not ends_prompt:
            return self.score_job(self.encode(prompt, whole=True), parts, labels)
        start, endings = self.encode(prompt), tuple(self.encode(part, whole=True) for part in parts)
        first_tokens = tuple(self.encode(label)[0] for label in labels)
        return OptionsJob(start, endings, first_tokens)

    def warnings(self, text: str) -> list[str]:
        """Names the characters of `text` that the model sees as unknown."""
        characters = dict.fromkeys(_SEPARATORS.sub(" ", text))
        unreadable = "".join(filter(self._is_unknown, characters))[:40]
        return [f"the model's tokenizer cannot represent these characters: {unreadable}"] if unreadable else []

    def defuse(self, text: str) -> str:
        """The text, with each control token broken by a space."""
        text = self._broken(text)
        # A tokenizer may first turn look-alikes, such as full-width brackets, into the plain characters.
        plain = unicodedata.normalize("NFKC", text)
        return self._broken(plain) if plain != text and self._controls.search(plain) else text

    def _broken(self, text: str) -> str:
        # One control token may lie inside another.
        while self._controls.search(text):
            text = self._controls.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)
        return text


def _control_tokens(tokenizer: Any) -> list[str]:
    """Other added tokens are words or runs of spaces, which a text may well hold."""
    added = tokenizer.added_tokens_decoder.values()
    controls = [token.content for token in added if token.special or _BRACKETED.fullmatch(token.content)]
    stripped = {token.strip() for token in (*tokenizer.all_special_tokens, *controls)}
    # A single character cannot be broken.
    return sorted(token for token in stripped if len(token) > 1 and token[1] != " ")
