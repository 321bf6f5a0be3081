"""From a step's evidence to what it returns: verdicts that carry the trail on, and its part of the graph."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import dspy

from rexgot.lm.transcript import transcribing
from rexgot.programs.asking.askers import ScoredThenReason
from rexgot.programs.asking.call import Call
from rexgot.programs.asking.framing import is_batched, letters_of
from rexgot.programs.asking.lettering import Reasons, in_own_words, split_reasons
from rexgot.programs.asking.reasons import reasons_for
from rexgot.programs.evidence import Evidence, EvidenceByOption
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.selection import options_in_play
from rexgot.programs.trail import Standing, Trail


class Examination(NamedTuple):
    """A step's evidence, and how it judges the options by their standing. Most steps say what is selected so far.

    With `only_excludes`, a verdict of right means kept.
    """

    evidence: EvidenceByOption
    judge: Callable[[Standing], Sequence[bool]] = lambda standing: standing.right
    only_excludes: bool = False


def concluded(call: Call, examination: Examination, exchanges: list[tuple[str, str]]) -> dspy.Prediction:
    evidence = examination.evidence
    standing, every = _standing(call, evidence)
    right = examination.judge(standing)
    nodes: list[Node | None] = [None] * len(right)
    for index, readings in evidence.items():
        nodes[index] = _node(call, index, readings, right[index], standing.probabilities[index])
    if isinstance(call.asker, ScoredThenReason):
        # To keep an option is not yet to say that it is right, so only its exclusion needs a reason.
        verdicts = {index: right[index] for index in every if not (examination.only_excludes and right[index])}
        with transcribing() as written:
            reasons = reasons_for(call, verdicts, every)
        exchanges = [*exchanges, *sorted(written)]
        for index, own in reasons.items():
            node = nodes[index] or Node(right=right[index], probability=standing.probabilities[index])
            nodes[index] = node.model_copy(update={"reason": own})
    written_for_lists = dict.fromkeys(each[0].reason for each in evidence.values() if _is_of_list(call, each[0]))
    shared = _unless_an_echo(call, _each_once(_taken_apart(call, text).shared for text in written_for_lists))
    result = StepResult(name=call.name, nodes=nodes, reason=shared, calls=exchanges)
    steps = call.earlier.steps if call.earlier else ()
    skipped = call.earlier.skipped if call.earlier else ()
    trail = Trail(call.question.options, right, standing, every, (*steps, result), skipped)
    return dspy.Prediction(verdicts=trail.verdicts(_reasons(call, result, right)), reason=_each_once(written_for_lists))


def passed_on(call: Call) -> dspy.Prediction:
    """A step that asks nothing returns the decision so far, since step I's verdicts say only what it kept."""
    earlier = call.earlier
    assert earlier, "a first step examines every option"
    standing = _standing(call, {})[0] if earlier.overruled else earlier.standing
    skipped = (*earlier.skipped, call.name)
    trail = Trail(earlier.options, standing.right, standing, earlier.evidence, earlier.steps, skipped)
    latest = call.inputs[list(call.trails)[-1]]
    return dspy.Prediction(verdicts=trail.verdicts([verdict.reason for verdict in latest]), reason="")


def _standing(call: Call, new: EvidenceByOption) -> tuple[Standing, EvidenceByOption]:
    """Where the options stand with the `new` evidence, and all the evidence so far."""
    before = call.earlier.evidence if call.earlier else {}
    every = {index: [*before.get(index, ()), *new.get(index, ())] for index in sorted({*before, *new})}
    in_play = {index: every[index] for index in options_in_play(call, examined=list(new))}
    return call.asker.standing(call.question, new, in_play, call.path.settings), every


def _node(call: Call, index: int, readings: Sequence[Evidence], right: bool, probability: float) -> Node:
    agreeing = next((reading for reading in readings if reading.right == right), readings[0])
    log_odds = [reading.log_odds for reading in readings if reading.log_odds is not None]
    return Node(
        right=right,
        probability=probability,
        evidence=fmean(log_odds) if log_odds else None,
        reason=_own_reason(call, index, agreeing),
        cut=agreeing.cut,
        carried=all(reading.carried for reading in readings),
        turns=agreeing.window.span if agreeing.window else None,
    )


def _is_of_list(call: Call, reading: Evidence) -> bool:
    """Whether its reason was written about several options at once, and cannot be taken for each one's own."""
    if reading.carried:
        return False
    return not call.form.per_option or (is_batched(call) and call.template.by_letter)


def _taken_apart(call: Call, reason: str) -> Reasons:
    """Only a step that was asked for a line about each option is read so."""
    has_lines = call.template.by_letter and (call.form.naming_wrong or call.form.per_option)
    return split_reasons(reason, letters_of(call)) if has_lines else Reasons({}, reason)


def _own_reason(call: Call, index: int, reading: Evidence) -> str:
    if not _is_of_list(call, reading):
        return _unless_an_echo(call, reading.reason)
    if call.form.naming_wrong and reading.right:
        return ""
    return _unless_an_echo(call, _taken_apart(call, reading.reason).by_letter.get(letters_of(call)[index], ""))


def _unless_an_echo(call: Call, reason: str) -> str:
    """A small chat model often copies the options where its reason belongs."""
    return in_own_words(reason, call.question.options) if call.template.by_letter else reason


def _each_once(reasons: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(reasons)).strip()


def _reasons(call: Call, result: StepResult, right: Sequence[bool]) -> list[str]:
    """What the verdicts carry. A reason for the whole list stands for each option that has none of its own."""
    reasons = [node.reason if node else "" for node in result.nodes]
    if not result.reason:
        return reasons
    if not call.template.by_letter:
        # These templates show every verdict's reason, so it is passed on once.
        first_rejected = next((index for index, each in enumerate(right) if not each), 0)
        reasons[first_rejected] = result.reason
        return reasons
    for index, node in enumerate(result.nodes):
        was_only_kept = call.form.naming_wrong and right[index]
        if node and not node.reason and not was_only_kept:
            reasons[index] = result.reason
    return reasons
