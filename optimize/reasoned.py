"""Demonstrations with reasons: the model answers labelled questions, and is told the answer where it errs."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from rexgot.errors import QuestionError, RexgotWarning
from rexgot.lm.backends import backend_of
from rexgot.lm.model import questions_at_once
from rexgot.programs.asking.demonstrations import Demo, reasoning_steps, showing, with_reasons
from rexgot.programs.asking.lettering import as_lines, in_own_words, split_reasons
from rexgot.programs.asking.prompting import Wording, with_reason
from rexgot.programs.asking.requests import Request, UnparsedReplyError
from rexgot.programs.asking.stand_in import StandIn
from rexgot.programs.asking.writers import ProseAdapter
from rexgot.programs.program import Program
from rexgot.programs.step import Step
from rexgot.question import Question, as_questions
from rexgot.signatures import GiveReason
from rexgot.threads import fan_out, stream


def reasoned_demonstrations(program: Program, shots: Sequence[Question]) -> dict[str, list[Demo]]:
    """By the step's name, a call on each shot that has the right verdicts, their reasons, and the earlier steps'.

    Only the `reasoning_steps` get any. If there are none, no model is asked.
    """
    program = program.with_settings(effort="low", temperature=0.0, rule=None)
    steps = reasoning_steps(program)
    if not steps:
        return {}
    for predictor in program.predictors():
        predictor.demos = []

    def demonstrate(numbered: tuple[int, Question]) -> dict[str, Demo]:
        place, shot = numbered
        tutor = _Tutor(shot, steps={id(step.predict): step for step in program.steps}, shown=steps)
        try:
            tutor.requests_of(program)
        except QuestionError as error:
            warnings.warn(f"the model wrote no reasons for a demonstration: {error}", RexgotWarning, stacklevel=1)
            return {}
        # They alternate, so that the demonstrations of a yes-or-no step do not all say the same.
        return tutor.best_demonstrations(say_yes=place % 2 == 0)

    found: dict[str, list[Demo]] = {step.name: [] for step in steps}
    for demos in stream(demonstrate, enumerate(shots), questions_at_once(program.main_lm())):
        for name, demo in demos.items():
            found[name].append(demo)
    return found


def add_reasons(program: Program) -> None:
    """Replace the labelled questions that the program's steps hold as demonstrations with reasoned ones."""
    steps = reasoning_steps(program)
    shots = {shot.dialogue_key: shot for step in steps for shot in as_questions(step.predictor.demos)}
    with showing(reasoned_demonstrations(program, list(shots.values()))):
        for step in steps:
            step.predictor.demos = list(with_reasons(step.name, step.predictor.demos))


@dataclass
class _Tutor(StandIn):
    """Sends each request to the model, and mends its reply before the next step sees it.

    Attributes:
        steps: All of the program's, by the id of their `predict`.
        shown: Those whose calls may become demonstrations.
    """

    steps: Mapping[int, Step] = field(default_factory=dict)
    shown: Sequence[Step] = ()
    _calls: list[tuple[Request, dspy.Prediction]] = field(default_factory=list)
    _given_reasons: dict[str, str] = field(default_factory=dict)

    def reply_to(self, request: Request) -> dspy.Prediction:
        step = self.steps.get(id(request.predict))
        if step is None:
            return request.send()
        try:
            own = request.send()
            said = request.form.verdicts(own[request.form.field], request.shown)
        except UnparsedReplyError:
            own, said = dspy.Prediction(), None
        reply = own if self._agrees(request, said) else dspy.Prediction(**{**own, **super().reply_to(request)})
        # The labels are about the whole dialogue, and need not hold for a part of it.
        if step not in self.shown or request.window.span:
            return reply
        if {"reason", "reasoning"} & request.signature.output_fields.keys():
            written = "" if own.get("cut") else str(own.get("reason") or own.get("reasoning") or "")
            reason = self._mended_reason(step, request, said, written)
            kept = {name: value for name, value in reply.items() if name != "cut"}
            reply = dspy.Prediction(**kept | with_reason(request.signature, reason))
        self._calls.append((request, reply))
        return reply

    def best_demonstrations(self, say_yes: bool) -> dict[str, Demo]:
        """One call of each step: of an option whose verdict is `say_yes`, or of the list with most right options."""

        def merit(call: tuple[Request, dspy.Prediction]) -> tuple[Any, ...]:
            request, reply = call
            gold = self.gold(request)
            wanted = gold[0] == say_yes if request.form.per_option else sum(gold)
            # Calls run concurrently, so their order must not decide.
            return bool(reply.get("reason")), wanted, -request.sample.number, -min(request.judged)

        best = {request.source.step: (request, reply) for request, reply in sorted(self._calls, key=merit)}
        return {name: request.as_demo(reply) for name, (request, reply) in best.items()}

    def _agrees(self, request: Request, said: Sequence[bool] | None) -> bool:
        """Step I need not exclude every wrong option, but a demonstration that excludes none would show nothing."""
        gold = self.gold(request)
        if said is None or not request.form.naming_wrong or all(said):
            return said == gold
        return all(kept for kept, right in zip(said, gold, strict=True) if right)

    def _mended_reason(self, step: Step, request: Request, said: Sequence[bool] | None, written: str) -> str:
        """What the model wrote, as far as it argues for the right verdicts. The rest it writes with them given."""
        gold = self.gold(request)
        options = list(request.judged.values())
        agrees = self._agrees(request, said)
        written = in_own_words(written, self.question.options)
        if agrees and written and not request.wants_lines:
            return written
        if request.form.per_option:
            return self._given_reason(step, request, options[0], gold[0])

        letters = request.form.letters
        own = split_reasons(written, letters).by_letter if request.wants_lines else {}
        erred = [place for place, right in enumerate(gold) if said and said[place] != right]
        if request.form.naming_wrong:
            stated = said if said and agrees else gold
            explained = [place for place, kept in enumerate(stated) if not kept]
        elif request.wants_lines or not any(gold):
            explained = list(range(len(gold)))
        else:
            explained = [place for place, right in enumerate(gold) if right or place in erred]

        def reason_for(place: int) -> str:
            line = own.get(letters[place], "") if said and place not in erred else ""
            return in_own_words(line, self.question.options) or self._given_reason(
                step, request, options[place], gold[place]
            )

        reasons = fan_out(reason_for, explained)
        return as_lines({letters[place]: reason for place, reason in zip(explained, reasons, strict=True)})

    def _given_reason(self, step: Step, request: Request, option: str, right: bool) -> str:
        """Each option's is written once, and serves every step."""
        if option not in self._given_reasons:
            template = step.profile().demonstration_reason
            assert template
            adapter = ProseAdapter(backend_of(request.lm), template, Wording(GiveReason.instructions), [option])
            asked = {name: value for name, value in self.question.inputs().items() if name != "options"}
            with dspy.context(adapter=adapter, lm=request.lm):
                reply = dspy.Predict(GiveReason, temperature=0.0)(
                    **asked, option=option, verdict="right" if right else "wrong"
                )
            self._given_reasons[option] = _without_preamble(
                _whole_sentences(reply.reason) if reply.cut else reply.reason
            )
        return self._given_reasons[option]


def _without_preamble(reason: str) -> str:
    """A model repeats the verdict that it was given, and would learn from that to decide before it reasons."""
    rest = re.sub(r"^(?:this option|the proposed answer) is [^.]{1,40}? because ", "", reason, flags=re.IGNORECASE)
    return rest[:1].upper() + rest[1:]


def _whole_sentences(unfinished: str) -> str:
    finished = re.match(r".*[.!?](?=\s|$)", unfinished, re.DOTALL)
    return finished[0] if finished else ""
