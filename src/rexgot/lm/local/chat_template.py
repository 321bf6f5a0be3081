"""A chat model's template, continued to the place where its answer begins."""

from collections.abc import Sequence
from typing import Any

from rexgot.errors import ModelError, first_line

Turn = tuple[str, str]
"""A role, and its text."""

# What opens a model's thinking, and what closes it.
_THINKING = {
    "<think>": "\n\n</think>\n\n",
    "<thinking>": "\n\n</thinking>\n\n",
    "<thought>": "\n\n</thought>\n\n",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|><|START_RESPONSE|>",
    "<|channel>thought": "\n<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
# Texts that are found again in a rendered chat.
_ASKED = "What is asked here?"
_ANSWERED = "This is the answer."


class ChatTemplate:
    """Renders turns so that the model's next token is the first of its answer, with any thinking left empty."""

    def __init__(self, name: str, tokenizer: Any) -> None:
        self._name = name
        self._tokenizer = tokenizer
        if not tokenizer.chat_template:
            raise ModelError(
                f"{name} has no chat template, so it cannot be asked questions; "
                "use an instruct model, such as HuggingFaceTB/SmolLM2-135M-Instruct"
            )
        # The templates of some multimodal models drop a text that is not in a list of parts.
        self._in_parts = False
        self._in_parts = not self._shows_the_question()
        prompt = self._apply([("user", _ASKED)])
        if _ASKED not in prompt:
            raise ModelError(f"{name}: its chat template leaves out the user's text; use another model")
        opening = self._opening_of_an_answer(prompt)
        self._lead_in = opening + _closing_of_thinking(prompt + opening)

    def render(self, turns: Sequence[Turn]) -> str:
        return self._apply(turns) + self._lead_in

    def skip_thinking(self, first_words: str) -> None:
        """For a model that opens its thinking by itself, as `first_words` of a reply show."""
        for opener in _THINKING:
            if first_words.lstrip().startswith(opener):
                self._lead_in += opener + _closing_of_thinking(opener)

    def _shows_the_question(self) -> bool:
        try:
            return _ASKED in self._apply([("user", _ASKED)])
        except ModelError:
            return False

    def _opening_of_an_answer(self, prompt: str) -> str:
        """What the template puts between the prompt and a finished answer, such as the name of a channel."""
        try:
            chat = self._apply([("user", _ASKED), ("assistant", _ANSWERED)], to_answer=False)
        except ModelError:
            return ""
        before, found, _ = chat.partition(_ANSWERED)
        if not (found and before.startswith(prompt)):
            return ""
        # A space belongs to the token that follows it.
        return before.removeprefix(prompt).rstrip(" ")

    def _apply(self, turns: Sequence[Turn], to_answer: bool = True) -> str:
        messages = [
            {"role": role, "content": [{"type": "text", "text": text}] if self._in_parts else text}
            for role, text in turns
        ]
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=to_answer, enable_thinking=False
                )
            )
        except Exception as error:
            # A template is a program, and may raise anything.
            raise ModelError(
                f"{self._name}: its chat template fails ({first_line(error)}); use another model"
            ) from None


def _closing_of_thinking(prompt: str) -> str:
    """What ends the thinking that the prompt leaves open, if it does."""
    for opener, closer in _THINKING.items():
        if prompt.rstrip().endswith(opener):
            return closer.removeprefix("\n") if prompt.endswith("\n") else closer
    return ""
