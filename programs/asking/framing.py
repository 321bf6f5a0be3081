"""What a request shows the model: the step's signature as its template has it, its inputs and its demonstrations."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dspy

from rexgot.lm.adapter import Fields, Signature
from rexgot.programs.asking.call import Call
from rexgot.programs.asking.demonstrations import is_traced, nearest, step_demos, with_reasons
from rexgot.programs.asking.forms import Form, form_of, verdict_inputs
from rexgot.programs.asking.lettering import describe_verdicts, key_to
from rexgot.programs.asking.templates import OnePass, Template
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.priors import ANY, Select
from rexgot.question import LETTERS, Question
from rexgot.signatures import Verdict, for_several


def is_batched(call: Call) -> bool:
    """Whether a yes-or-no step judges several options in one request. With `paths` set, it makes the paper's calls."""
    if call.asker.reads_logits or call.path.exact or not call.asker.templates.batched:
        return False
    return len(call.question.options) > call.asker.profile.longest_unbatched


def lettered_as_in(question: Question) -> AbstractContextManager[None]:
    """Inside, a step that is called with only some of the question's options knows their letters."""
    return dspy.context(rexgot_options=question.options)


def _whole_list(call: Call) -> Sequence[str]:
    """The options of the program's question, unless the step was called alone or with others."""
    whole = dspy.settings.get("rexgot_options") or ()
    options = call.question.options
    is_part = len(options) < len(whole) and all(whole.count(option) == 1 for option in options)
    return whole if is_part else options


def letters_of(call: Call) -> Sequence[str]:
    """The letter that each of the call's options has in the graph."""
    options = call.question.options
    whole = _whole_list(call)
    return LETTERS[: len(options)] if whole == options else [LETTERS[whole.index(option)] for option in options]


@dataclass(frozen=True)
class Framing:
    """One call of a step, under one of its templates."""

    call: Call
    template: Template

    @cached_property
    def signature(self) -> Signature:
        declared = self.call.predictor.signature
        signature = for_several(declared, self.call.form.field) if is_batched(self.call) else declared
        if self.template.by_letter:
            signature = self._with_verdicts_as_text(signature)
        if self._states_select:
            field = dspy.InputField(desc="how many of the options are right")
            signature = signature.insert(list(signature.input_fields).index("options") + 1, "select", field, str)
        return self._with_descriptions(signature)

    def form(self, shown: Sequence[int]) -> Form:
        if not self.template.by_letter:
            return self._form
        return replace(self._form, letters=[self._letters[index] for index in shown])

    @cached_property
    def _form(self) -> Form:
        return form_of(self.signature) or self.call.form

    @cached_property
    def _letters(self) -> Sequence[str]:
        return letters_of(self.call)

    def key(self, shown: Sequence[int]) -> str:
        """Empty unless the request lists the options under other names than they have in the question."""
        form = self.form(shown)
        if form.kind not in ("letters", "numbers") or isinstance(self.template, OnePass):
            return ""
        in_question = [self._letters[index] for index in shown]
        if in_question == list(form.letters[: len(shown)]):
            return ""
        options = [self.call.question.options[index] for index in shown]
        return key_to(form.names(options), in_question, options)

    def inputs(self, shown: Sequence[int], judged: Sequence[int]) -> Fields:
        call = self.call
        options = call.question.options
        form = self.form(shown)
        known = call.question.inputs()
        known["options"] = form.as_input([options[index] for index in shown])
        known["option"] = options[judged[0]]
        if self._states_select:
            known["select"] = self._how_many(shown)
        for name in call.trails:
            given = call.inputs[name]
            verdicts = [Verdict(option=options[at], right=given[at].right, reason=given[at].reason) for at in shown]
            known[name] = self._as_text(name, verdicts, form.letters) if self.template.by_letter else verdicts
        taken = {name: value for name, value in known.items() if name in self.signature.input_fields}
        return taken | {name: value for name, value in call.inputs.items() if name not in call.trails}

    @cached_property
    def demos(self) -> list[Fields]:
        shown = self._demonstrations()
        form = self._form
        if not self.template.by_letter:
            return step_demos(self.signature, shown, form)
        shown = [demo if is_traced(demo, form) else self._with_labels_as_verdicts(demo) for demo in shown]
        return [self._completed(demo, form) for demo in step_demos(self.signature, shown, form, by_letter=True)]

    def _demonstrations(self) -> Sequence[Any]:
        call = self.call
        demos = with_reasons(call.name, call.predictor.demos)
        if call.path.shots == "none":
            return []
        if call.path.shots == "others":
            return [demo for demo in demos if demo["dialogue"] != call.question.dialogue]
        if call.path.shots == "nearest" and self.template.nearest_shots is not None:
            return nearest(demos, call.question, self.template.nearest_shots)
        return demos

    @property
    def _states_select(self) -> bool:
        inputs = self.call.predictor.signature.input_fields
        return self.template.states_select and "options" in inputs and "select" not in inputs

    def _how_many(self, shown: Sequence[int]) -> str:
        catch_alls = CatchAlls.of(_whole_list(self.call))
        select = catch_alls.narrowed(self.call.path.settings.allowed)
        if len(shown) < len(catch_alls.ordinary):
            # The right options may be among those that are not shown.
            select = Select(most=select.most)
        return describe_select(select, len(shown))

    def _with_verdicts_as_text(self, signature: Signature) -> Signature:
        """An input for a step that did not run is left out."""
        for name in verdict_inputs(signature):
            if name in self.call.trails:
                signature = signature.with_updated_fields(name, type_=str)
            else:
                signature = signature.delete(name)
        return signature

    def _with_descriptions(self, signature: Signature) -> Signature:
        """The template's take the place of the signature's. Any that the user changed join the instructions."""
        described = {name: text for name, text in self.template.descriptions.items() if name in signature.fields}
        for name, text in described.items():
            signature = signature.with_updated_fields(name, desc=text)
        if described and (notes := self.call.asker.wording.notes):
            signature = signature.with_instructions("\n".join([signature.instructions, *notes]))
        return signature

    def _as_text(self, name: str, verdicts: Sequence[Any], letters: Sequence[str]) -> str:
        """A loaded demonstration holds its verdicts as dicts."""
        steps = self.call.trails[name].steps
        only_excludes = name == "exclusions" or bool(steps and steps[-1].name == "exclude")
        by_letter = dict(zip(letters, map(Verdict.model_validate, verdicts), strict=False))
        return describe_verdicts(by_letter, only_excludes, with_texts="options" not in self.signature.input_fields)

    def _with_labels_as_verdicts(self, demo: Mapping[str, Any]) -> Fields:
        """No step has run on a labelled question, so the earlier ones are shown as having been right."""
        gold = demo.get("answer") or ()
        verdicts = [Verdict(option=text, right=at in gold) for at, text in enumerate(demo.get("options") or ())]
        return dict.fromkeys(self.call.trails, verdicts) | {**demo}

    def _completed(self, demo: Fields, form: Form) -> Fields:
        """With all that the template adds to the signature."""
        completed = {"reason": "", "select": describe_select(ANY, 1)} | demo
        for name in self.call.trails:
            verdicts = demo.get(name) or ""
            if not isinstance(verdicts, str):
                verdicts = self._as_text(name, verdicts, form.lettered_as(demo).letters)
            completed[name] = verdicts
        return completed


def describe_select(select: Select, options: int) -> str:
    """A sentence on how many of so many options are right."""
    has_limit = select.most < options
    if not select.fewest and not has_limit:
        return "Any number of these options may be right, or none."
    if select.fewest == select.most:
        count = f"Exactly {select.fewest}"
    elif not has_limit:
        count = f"At least {select.fewest}"
    else:
        count = f"From {select.fewest} to {select.most}" if select.fewest else f"At most {select.most}"
    verb = "is" if count.endswith(" 1") else "are"
    exceptions = ["none is"] if 0 in select.also and select.fewest else []
    exceptions += ["all are"] if options in select.also and has_limit else []
    unless = f", unless {' or '.join(exceptions)}" if exceptions else ""
    return f"{count} of these options {verb} right{unless}."
