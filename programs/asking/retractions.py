"""A later turn can take back an earlier one, though they lie in different windows."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rexgot.programs.asking.call import Call
from rexgot.programs.asking.requests import gather_evidence
from rexgot.programs.decision.wording import letter_vectors
from rexgot.programs.evidence import Evidence, EvidenceByOption
from rexgot.programs.windows import Window
from rexgot.threads import fan_out


def with_retractions(call: Call, evidence: EvidenceByOption) -> EvidenceByOption:
    """Where a window says yes and later ones do not, read its deciding turn together with theirs.

    That reading replaces the window's only if the deciding turn alone says yes, and together they say no.
    """
    if not call.asker.profile.deciding_turns or not call.asker.reads_logits or call.path.stand_in:
        return evidence
    spans = {index: readings[0].window.span for index, readings in evidence.items() if readings[0].window}
    contested = [
        (index, span)
        for index, span in spans.items()
        if span and span[1] < len(call.question.dialogue) and _score(evidence[index]) > 0
    ]
    reread = fan_out(lambda pair: _retraction(call, *pair), contested)
    return {**evidence, **{index: found for (index, _), found in zip(contested, reread, strict=True) if found}}


def _retraction(call: Call, index: int, span: tuple[int, int]) -> list[Evidence] | None:
    dialogue = call.question.dialogue
    option = call.question.options[index]
    candidates = _most_alike(call, option, range(*span))
    alone = fan_out(lambda turn: _score(_read(call, index, [turn])), candidates)
    if max(alone) <= 0:
        return None
    deciding = candidates[alone.index(max(alone))]
    later = _most_alike(call, f"{option} {dialogue[deciding]}", range(span[1], len(dialogue)))
    # A change of mind may repeat no word, as in "forget that", and then tends to come last.
    turns = sorted({deciding, *later, len(dialogue) - 1})
    together = _read(call, index, turns)
    # Turns that are too long to share a window were not read together after all.
    was_split = any(reading.window and reading.window.span for reading in together)
    if was_split or _score(together) >= 0:
        return None
    window = Window([dialogue[turn] for turn in turns], (deciding, turns[-1] + 1))
    return [reading._replace(window=window) for reading in together]


def _most_alike(call: Call, text: str, turns: Sequence[int]) -> list[int]:
    """Those of the turns that share most runs of letters with `text`."""
    vectors = letter_vectors([text, *(call.question.dialogue[turn] for turn in turns)])
    ranked = (-(vectors[1:] @ vectors[0])).argsort(kind="stable")
    return [turns[place] for place in ranked[: call.asker.profile.deciding_turns]]


def _read(call: Call, index: int, turns: Sequence[int]) -> list[Evidence]:
    """The step's evidence on one option, if the dialogue had only these turns."""
    excerpt = call.question.model_copy(update={"dialogue": [call.question.dialogue[turn] for turn in turns]})
    return gather_evidence(replace(call, question=excerpt), [index])[index]


def _score(readings: Sequence[Evidence]) -> float:
    return fmean(reading.score for reading in readings)
