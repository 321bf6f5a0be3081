"""`Step`: one typed signature, asked about some of a question's options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dspy

from rexgot.errors import InputError
from rexgot.lm.adapter import Signature, describe_field
from rexgot.lm.backends import backend_of, sharing_choices
from rexgot.lm.model import current_lm
from rexgot.lm.transcript import transcribing
from rexgot.programs.asking.askers import Asker, asker_for
from rexgot.programs.asking.call import Call, PathContext, current_path
from rexgot.programs.asking.forms import Form, form_of, verdict_inputs
from rexgot.programs.asking.profile import Profile, shipped
from rexgot.programs.asking.requests import UnparsedReplyError, gather_evidence
from rexgot.programs.asking.retractions import with_retractions
from rexgot.programs.asking.templates import StepTemplates
from rexgot.programs.conclusion import Examination, concluded, passed_on
from rexgot.programs.graph import Reasoning
from rexgot.programs.selection import options_to_examine
from rexgot.programs.trail import Trail, trail_of
from rexgot.question import INPUT_FIELDS, Question, asked_question
from rexgot.signatures import BUILT_IN, Verdict
from rexgot.threads import BlockingForward


class _PredictorsSignature:
    """On a step's class it is the declared signature. On a step it is the predictor's, so setting it takes effect."""

    def __init__(self, declared: Signature | None) -> None:
        self._declared = declared

    def __get__(self, step: "Step | None", owner: type) -> Any:
        return self._declared if step is None else step.predictor.signature

    def __set__(self, step: "Step", signature: Signature) -> None:
        step.predictor.signature = dspy.ensure_signature(signature)


class Step(BlockingForward, dspy.Module):
    """Asks one signature about the options, and returns `verdicts`, one per option, and its `reason` for them all.

        class Check(rexgot.Step):
            name = "check"
            signature = CheckOption

    A signature with an input `option` and a `bool` output is asked about each option. One with an input `options`
    and a list as output is asked about them all. An input of type `list[Verdict]` takes an earlier step's verdicts.
    """

    name: str = ""
    signature: Any = _PredictorsSignature(None)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "signature" in vars(cls):
            cls.signature = _PredictorsSignature(cls.signature)

    def __init__(self, name: str = "", signature: Signature | None = None) -> None:
        super().__init__()
        self.name = name or self.name
        signature = signature or type(self).signature
        if not self.name or signature is None:
            raise InputError(f"the step {type(self).__name__} needs a name and a signature; set both on its class")
        self.predict = dspy.Predict(signature)
        self.profiles = shipped()

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", **inputs: Any
    ) -> dspy.Prediction:
        call = self.call(asked_question(dialogue, question, options, target), inputs, current_path())
        if call.is_own:
            self._refuse_misnamed(inputs)
        examined = options_to_examine(call)
        if not examined:
            return passed_on(call)
        try:
            with sharing_choices(), transcribing() as exchanges:
                examination = self.examine(call, examined)
        except UnparsedReplyError as error:
            error.steps = call.earlier.steps if call.earlier else ()
            raise
        # Options are asked concurrently, so the exchanges have no order of their own.
        return concluded(call, examination, sorted(exchanges))

    def examine(self, call: Call, options: Sequence[int]) -> Examination:
        evidence = gather_evidence(call, options)
        if call.role == "scores" and call.source(call.template).per_option:
            return Examination(with_retractions(call, evidence))
        return Examination(evidence)

    @property
    def predictor(self) -> dspy.Predict:
        """`predict` itself, or the predictor inside a module that took its place."""
        return self.predict if isinstance(self.predict, dspy.Predict) else self.predict.predictors()[0]

    @property
    def form(self) -> Form:
        form = form_of(self.predictor.signature)
        if form is None:
            raise InputError(
                f"the signature of step {self.name} gives no verdict; "
                "give it an input `option` and a bool output, or an input `options` and a list[str] output"
            )
        return form

    @property
    def is_own(self) -> bool:
        """Whether no profile has prompts for it: its name is new, or its signature gives another kind of verdict."""
        built_in = form_of(BUILT_IN[self.name]) if self.name in BUILT_IN else None
        return built_in is None or replace(self.form, field=built_in.field) != built_in

    def model(self) -> dspy.BaseLM:
        return current_lm(self.predictor, self.name)

    def profile(self, family: str | None = None) -> Profile:
        """That of the step's model or, given one, of a family."""
        return self.profiles.of(self._profile_keys(family))

    def asker(self, wanted: Reasoning | None, family: str | None = None) -> Asker:
        profile = self.profile(family)
        if self.is_own:
            return asker_for(profile, self._own_templates(family), wanted)
        return asker_for(profile, profile.templates(self.name), wanted, self._changed_descriptions())

    def call(self, question: Question, inputs: Mapping[str, Any], path: PathContext) -> Call:
        given = {name: value for name, value in inputs.items() if value is not None}
        return Call(
            name=self.name,
            predict=self.predict,
            predictor=self.predictor,
            form=self.form,
            lm=self.model(),
            asker=self.asker(path.settings.reasoning),
            is_own=self.is_own,
            question=question,
            inputs=given,
            trails=self._trails(given, question),
            path=path,
        )

    def _refuse_misnamed(self, inputs: Mapping[str, Any]) -> None:
        """A keyword that is no input, beside an input that was not given, would leave that out of the prompt."""
        declared = self.predictor.signature.input_fields.keys()
        unknown = inputs.keys() - declared
        missing = declared - inputs.keys() - {*INPUT_FIELDS, "option"}
        if unknown and missing:
            raise InputError(f"step {self.name} has no input {min(unknown)}, and lacks {min(missing)}; rename one")

    def _profile_keys(self, family: str | None) -> list[str]:
        return [family] if family else backend_of(self.model()).profile_keys

    def _own_templates(self, family: str | None) -> StepTemplates:
        templates = self.profile(family).own_steps or shipped().of(self._profile_keys(family)).own_steps
        return templates["per_option" if self.form.per_option else "list"]

    def _changed_descriptions(self) -> list[str]:
        """A built-in step's templates do not show its fields' descriptions, so a changed one is shown apart."""
        signature = self.predictor.signature
        built_in = BUILT_IN[self.name]
        if signature is built_in:
            return []
        described = {name: describe_field(signature, name) for name in built_in.fields if name in signature.fields}
        return [text for name, text in described.items() if text != describe_field(built_in, name)]

    def _trails(self, inputs: Mapping[str, Any], question: Question) -> dict[str, Trail]:
        """Verdicts count as earlier evidence even if the signature does not show them to the model."""
        declared = [name for name in verdict_inputs(self.predictor.signature) if name in inputs]
        others = [name for name, value in inputs.items() if name not in declared and _are_verdicts(value)]
        trails = {}
        for name in declared + others:
            if not _are_verdicts(inputs[name]) or len(inputs[name]) != len(question.options):
                raise InputError(f"{name} of step {self.name} takes an earlier step's verdicts, one per option")
            trails[name] = trail_of(inputs[name], question.options)
        return trails


def _are_verdicts(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(each, Verdict) for each in value)
