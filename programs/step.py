"""What all steps share: choosing how to ask, and turning judgements into verdicts."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy

from rexgot.errors import InputError
from rexgot.lm.backends import backend_of, sharing_choices
from rexgot.lm.model import current_lm
from rexgot.lm.transcript import transcribing
from rexgot.programs.asking.forms import Form, form_of
from rexgot.programs.asking.profile import Profile, shipped
from rexgot.programs.decision.calibration import Score
from rexgot.programs.graph import Node, Reasoning, StepResult
from rexgot.programs.paths import PathContext, UnparsedReplyError, current_path
from rexgot.programs.reasoning import Scored, Written, reasoning_for
from rexgot.programs.step_call import EARLIER, Judgement, Judgements, StepCall
from rexgot.programs.verdicts import Trail, Weighed, WeighedVerdict, steps_behind, trail_of
from rexgot.question import Question, asked_question
from rexgot.signatures import Verdict
from rexgot.threads import BlockingForward


class Step(BlockingForward, dspy.Module):
    """Asks one typed signature about the options: about all in one call or, if it says yes or no, one by one.

    It returns `verdicts`, one per option, and the `reason` that the model gave for them as a whole. If the steps before
    it leave nothing in doubt, it asks nothing and returns their decision. Its prompts are in the model's profile.
    """

    name: str
    signature: type[dspy.Signature]

    def __init__(self) -> None:
        super().__init__()
        self.predict = dspy.Predict(self.signature)
        self.profiles = shipped()

    @property
    def predictor(self) -> dspy.Predict:
        """`predict` itself, or the predictor inside a module that took its place."""
        return self.predict if isinstance(self.predict, dspy.Predict) else self.predict.predictors()[0]

    @property
    def form(self) -> Form:
        if (form := form_of(self.predictor.signature)) is None:
            raise InputError(f"the signature of step {self.name} has no verdict; keep the outputs of its own")
        return form

    def model(self) -> dspy.BaseLM:
        return current_lm(self.predictor, self.name)

    def profile(self, family: str | None = None) -> Profile:
        """That of the step's model or, given one, of a family."""
        return self.profiles.of([family] if family else backend_of(self.model()).profile_keys)

    def reasoning(self, wanted: Reasoning | None, family: str | None = None) -> Scored | Written:
        return reasoning_for(self.profile(family), self.name, wanted)

    def call(self, question: Question, inputs: dict[str, Any], path: PathContext) -> StepCall:
        reasoning = self.reasoning(path.settings.reasoning)
        return StepCall(
            self.name, self.predict, self.predictor, self.form, self.model(), reasoning, question, inputs, path
        )

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", **inputs: Any
    ) -> dspy.Prediction:
        given = {name: value for name, value in inputs.items() if value is not None}
        earlier = [given[name] for name in EARLIER if name in given]
        if any(len(own) != len(options) or not all(isinstance(each, Verdict) for each in own) for own in earlier):
            raise InputError("exclusions and analysis take an earlier step's verdicts, one per option")
        call = self.call(asked_question(dialogue, question, options, target), given, current_path())
        trail, before = trail_of(call.latest), steps_behind(*earlier)
        unchanged = trail and trail.returned == tuple(each.right for each in call.latest)
        needless = trail and unchanged and (not call.own.samples or trail.weighed.settled(call.path.settings))
        if not (examined := [] if needless else call.examined()):
            return self._passed_on(call, before)
        try:
            with sharing_choices(), transcribing() as exchanges:
                judgements, kept = self.read(call, examined)
        except UnparsedReplyError as error:
            error.steps = before
            raise
        # Options are asked concurrently.
        return self._concluded(call, judgements, kept, before, sorted(exchanges))

    def read(self, call: StepCall, options: Sequence[int]) -> tuple[Judgements, Sequence[int] | None]:
        """What was said of these options, and those that the step keeps, if it decides that by itself."""
        return call.read(options), None

    def verdicts_from(self, call: StepCall, weighed: Weighed) -> Sequence[bool]:
        return weighed.right

    def _weighed(self, call: StepCall, judgements: Judgements) -> tuple[Weighed, list[tuple[Score, ...]]]:
        """Where the options stand, and each one's scores so far. Trained steps share one weight."""
        tuned, refines = call.path.settings.weights, call.follows_one_pass
        trained = len(tuned.steps) if tuned and self.name in tuned.steps and not refines else 0
        scores = [getattr(each, "scores", ()) for each in call.latest] or [()] * len(call.question.options)
        for index, own in judgements.items():
            for each in own:
                template = each.template
                weight, yes_no = call.own.weight / (trained or 1), self.form.kind == "yes/no" or bool(template.ending)
                about = (weight, yes_no, trained, call.reasoning.profile.name, bool(template.anchor), refines)
                scores[index] += (Score(self.name, template.name, each.evidence, each.raw, *about),)
        left = list(judgements)
        if refines:
            # An option that step I excluded keeps its score, unlike one that the caller did.
            vetoed = _vetoed(call.inputs.get("exclusions", ()))
            left = [index for index, own in enumerate(scores) if own and index not in vetoed]
        votes = {index: [each.right for each in own] for index, own in judgements.items()}
        return call.reasoning.weigh(votes, scores, left, call.path.settings), scores

    def _passed_on(self, call: StepCall, before: tuple[StepResult, ...]) -> dspy.Prediction:
        """The decision so far, since step I's verdicts say only what it kept."""
        trail = trail_of(call.latest)
        if trail and trail.returned == tuple(each.right for each in call.latest):
            weighed = trail.weighed
        else:
            weighed = self._weighed(call, {})[0]
        passed = Trail(before, weighed, tuple(weighed.right), (*(trail.skipped if trail else ()), self.name))
        verdicts = [
            WeighedVerdict(**dict(each) | {"right": right, "probability": probability, "trail": passed})
            for each, right, probability in zip(call.latest, weighed.right, weighed.probabilities, strict=True)
        ]
        return dspy.Prediction(verdicts=verdicts, reason="")

    def _concluded(
        self,
        call: StepCall,
        judgements: Judgements,
        kept: Sequence[int] | None,
        before: tuple[StepResult, ...],
        exchanges: list[tuple[str, str]],
    ) -> dspy.Prediction:
        options, each_alone = call.question.options, self.form.kind == "yes/no"
        weighed, scores = self._weighed(call, judgements)
        right = self.verdicts_from(call, weighed) if kept is None else [index in kept for index in range(len(options))]
        nodes = [
            _node(judgements[index], right[index], probability, each_alone) if index in judgements else None
            for index, probability in enumerate(weighed.probabilities)
        ]
        reason = "" if each_alone else " ".join(dict.fromkeys(own[0].reason for own in judgements.values())).strip()
        result, earlier = StepResult(name=self.name, nodes=nodes, reason=reason, calls=exchanges), trail_of(call.latest)
        trail = Trail((*before, result), weighed, tuple(right), earlier.skipped if earlier else ())
        # A reason for the whole list is passed on once, with the first option that it rejects.
        first = next((index for index, each in enumerate(right) if not each), 0)
        verdicts = [
            WeighedVerdict(
                option=options[index],
                right=right[index],
                reason=(node and node.reason) or reason * (index == first),
                probability=weighed.probabilities[index],
                scores=scores[index],
                window=judgements[index][0].window if node else getattr(call.latest[index], "window", None),
                trail=trail,
            )
            for index, node in enumerate(nodes)
        ]
        return dspy.Prediction(verdicts=verdicts, reason=reason)


def _vetoed(exclusions: Sequence[Verdict]) -> set[int]:
    trail = trail_of(exclusions)
    return {index for index, each in enumerate(exclusions) if not each.right and (not trail or trail.returned[index])}


def _node(samples: Sequence[Judgement], right: bool, probability: float, own_reason: bool) -> Node:
    agreeing = next((each for each in samples if each.right == right), samples[0])
    read = [each.log_odds for each in samples if each.log_odds is not None]
    return Node(
        right=right,
        probability=probability,
        evidence=fmean(read) if read else None,
        reason=agreeing.reason * own_reason,
        cut=agreeing.cut,
        carried=all(each.carried for each in samples),
        turns=agreeing.window.span if agreeing.window else None,
    )
