"""Text to tokens, keeping users' text as text."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from rexgot.lm.local.jobs import ScoreJob, Tokens


class Vocabulary:
    """A tokenizer that never reads a control token, such as `</s>`, out of a text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        controls = "|".join(re.escape(token) for token in tokenizer.all_special_tokens)
        self._controls = re.compile(controls)

    def encode(self, text: str, *, whole: bool = False) -> Tokens:
        """`whole` adds the tokens that open and close an input."""
        return tuple(self.tokenizer(self._defuse(text), add_special_tokens=whole, verbose=False).input_ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def score_job(self, prompt: str, prefixes: Sequence[str], labels: Sequence[str]) -> ScoreJob:
        """Tokens that all labels start with, such as a bracket, become part of each prefix."""
        encoded = [self.encode(label) for label in labels]
        columns = zip(*(label[:-1] for label in encoded), strict=False)
        shared = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
        return ScoreJob(
            self.encode(prompt, whole=True),
            tuple(self.encode(prefix) + shared for prefix in prefixes),
            tuple(label[len(shared) :] for label in encoded),
        )

    def unreadable(self, text: str) -> str:
        """The distinct characters of `text` that the model sees as unknown."""
        unknown = self.tokenizer.unk_token_id
        return "".join(character for character in dict.fromkeys(text) if unknown in self.encode(character))

    def _defuse(self, text: str) -> str:
        return self._controls.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)
