"""Keeping a model that reads only English from answering another language as if it understood."""

from collections.abc import Iterable, Sequence

import dspy

from rexgot.data.language import find_language
from rexgot.errors import QuestionError
from rexgot.lm.backends import backend_of
from rexgot.lm.model import NamedLM
from rexgot.lm.usage import warn
from rexgot.programs.asking.profile import shipped


def check_language(dialogue: Sequence[str], models: Iterable[dspy.BaseLM]) -> None:
    """Refuse a dialogue that one of `models` cannot read, and warn of one that it might not."""
    if _takes_any_language(dspy.settings.lm) or not any(map(_reads_only_english, models)):
        return
    found = find_language(dialogue)
    if found.language:
        fix = "use --lm multilingual, or --language any"
        raise QuestionError(f"the dialogue is in {found.language}, and this model reads English; {fix}")
    if found.may_be_foreign:
        warn("the dialogue may not be in English, which is all that this model reads; check the answer")


def _reads_only_english(lm: dspy.BaseLM) -> bool:
    """It is a fact about the model, so a saved program's own profiles and fine-tuned weights have no say."""
    return not _takes_any_language(lm) and shipped().of(backend_of(lm).profile_keys).english_only


def _takes_any_language(lm: dspy.BaseLM | None) -> bool:
    return isinstance(lm, NamedLM) and lm.spec.language == "any"
