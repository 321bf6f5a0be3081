"""One call of a step: which options it examines, and asking its predictor about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import dspy
from dspy.utils.exceptions import AdapterParseError

from rexgot.errors import QuestionError
from rexgot.lm.adapter import Fields, Signature, StandIn
from rexgot.lm.backends import Backend, backend_of, text_of
from rexgot.lm.model import seed_of, with_weights
from rexgot.programs.asking import windows
from rexgot.programs.asking.forms import Form, form_of
from rexgot.programs.asking.templates import Template
from rexgot.programs.asking.windows import Window
from rexgot.programs.demos import nearest, step_demos
from rexgot.programs.paths import PathContext, UnparsedReplyError
from rexgot.programs.reasoning import Sample, Scored, Written
from rexgot.programs.settings import StepSettings
from rexgot.question import Question, digest
from rexgot.signatures import Verdict, for_several
from rexgot.threads import fan_out

# The inputs that hold an earlier step's verdicts.
EARLIER = ("exclusions", "analysis")
# What a bare yes or no is worth in log-odds, from a model that gives no probabilities.
_VOTE_LOG_ODDS = 5.0
# Room for a dialogue is a multiple of this, so that options of unequal length get the same windows.
_ROOM_STEP = 32


class Judgement(NamedTuple):
    """What one sample said of one option. `logprob` is its log-probability as the best of its list."""

    template: Template
    right: bool
    log_odds: float | None = None
    logprob: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False
    window: Window | None = None

    @property
    def evidence(self) -> float:
        return (_VOTE_LOG_ODDS if self.right else -_VOTE_LOG_ODDS) if self.log_odds is None else self.log_odds

    @property
    def raw(self) -> float:
        return self.evidence if self.logprob is None else self.logprob


Judgements = dict[int, list[Judgement]]


@dataclass(frozen=True)
class StepCall:
    """`predict` is the step's module, around its `predictor`. `inputs` are those beside the question."""

    name: str
    predict: dspy.Module
    predictor: dspy.Predict
    form: Form
    lm: dspy.BaseLM
    reasoning: Scored | Written
    question: Question
    inputs: Mapping[str, Any]
    path: PathContext

    @cached_property
    def own(self) -> StepSettings:
        return self.path.settings.steps.get(self.name, StepSettings())

    @cached_property
    def samples(self) -> list[Sample]:
        count = max(1, self.own.samples)
        numbers = range(self.path.index * count, (self.path.index + 1) * count)
        return [sample for number in numbers for sample in self.reasoning.samples(self.own, number)]

    @cached_property
    def latest(self) -> Sequence[Any]:
        """The verdicts of the step just before; none for a first step."""
        return next((self.inputs[name] for name in reversed(EARLIER) if name in self.inputs), ())

    @cached_property
    def follows_one_pass(self) -> bool:
        """Whether this model has given the options their scores, which this step can only refine."""
        firsts = [each.scores[0] for each in self.latest if getattr(each, "scores", ())]
        same = firsts and all(each.yes_no and each.profile == self.reasoning.profile.name for each in firsts)
        return bool(same and (self.samples[0].template.refines or self.samples[0].template.ending))

    @cached_property
    def is_long(self) -> bool:
        """Whether writing about each option in turn would take too many calls."""
        profile, written = self.reasoning.profile, isinstance(self.reasoning, Written)
        many = len(self.question.options) > profile.longest_list
        return bool(written and many and profile.options_per_call and not self.path.exact)

    def examined(self) -> list[int]:
        """The options to ask about."""
        everyone = list(range(len(self.question.options)))
        kept = [
            index for index in everyone if "exclusions" not in self.inputs or self.inputs["exclusions"][index].right
        ]
        if self.follows_one_pass:
            return self._worth_refining([index for index in kept if getattr(self.latest[index], "scores", ())])
        if self.is_long:
            return kept
        # A written step I may exclude every option, and then a second look is due.
        return (self.reasoning.name == "scored" and kept) or everyone

    def _worth_refining(self, kept: list[int]) -> list[int]:
        """Alone, the most doubtful. In a list, the likeliest, in an order that the caller's does not change."""
        settings, most, options = self.path.settings, self.samples[0].template.refines, self.question.options
        chances = {index: self.latest[index].probability for index in sorted(kept, key=lambda at: digest(options[at]))}
        if self.form.kind == "yes/no":
            distances = {index: abs(chance - settings.threshold) for index, chance in chances.items()}
            doubtful = [index for index in chances if settings.doubt is None or distances[index] < settings.doubt]
            return sorted(doubtful, key=distances.__getitem__)[:most]
        best = sorted(chances, key=lambda index: -chances[index])[:most]
        listed = [
            index for index in chances if index in best and self.latest[index].window == self.latest[best[0]].window
        ]
        return listed if len(listed) > 1 else []

    def read(self, options: Sequence[int]) -> Judgements:
        """What each sample says of each of these options."""
        read = self._each if self.form.kind == "yes/no" else self._list
        calls = [(sample, group) for sample in self.samples for group in self.groups(options)]
        judgements: Judgements = {index: [] for index in sorted(options)}
        for found in fan_out(lambda call: read(*call), calls):
            for index, own in found.items():
                judgements[index] += own
        return judgements

    def groups(self, options: Sequence[int]) -> list[Sequence[int]]:
        """Lists of even length. No prompt shows more than one, so the cost grows only as the options do."""
        longest = len(options) if self.samples[0].template.ending else self.reasoning.longest_list
        if self.is_long and self.form.kind == "yes/no":
            longest = self.reasoning.profile.options_per_call or longest
        count = -(-len(options) // longest)
        return [options[len(options) * at // count : len(options) * (at + 1) // count] for at in range(count)]

    def weights_for(self, template: Template) -> dspy.BaseLM:
        """The model on the user's fine-tuned weights, on the profile's adapter, or as it is."""
        tuned = self.path.settings.weights
        if tuned and self.name in tuned.steps:
            return with_weights(self.lm, tuned)
        adapter = self.reasoning.profile.adapter_weights if template.adapted else None
        return with_weights(self.lm, adapter) if adapter else self.lm

    def _list(self, sample: Sample, group: Sequence[int]) -> Judgements:
        shift = 0 if sample.template.ending else sample.rotation % len(group)
        order = [*group[shift:], *group[:shift]][:: -1 if sample.template.reverse else 1]
        return self._ask(sample, order, order)

    def _each(self, sample: Sample, group: Sequence[int]) -> Judgements:
        """On a later written path, the first path's verdict stands for each option that is no longer contested."""
        found: Judgements = {}
        for step in self.path.earlier if isinstance(self.reasoning, Written) else ():
            for index in group:
                if step.name == self.name and (node := step.nodes[index]) and index not in self.path.focus:
                    found[index] = [Judgement(sample.template, node.right, reason=node.reason, carried=True)]
        asked = [index for index in group if index not in found]
        if asked and self.is_long and (several := self.reasoning.templates.several):
            return found | self._ask(
                sample._replace(template=several), asked, asked, for_several(self.predictor.signature)
            )
        for each in fan_out(lambda index: self._ask(sample, group, [index]), asked):
            found |= each
        return found

    def _ask(
        self, sample: Sample, shown: Sequence[int], judged: Sequence[int], signature: Signature | None = None
    ) -> Judgements:
        """One call of the predictor per window. Each option takes the window that favours it most."""
        template, options = sample.template, [self.question.options[index] for index in shown]
        asking: Fields = {"signature": signature} if signature else {}
        signature = signature or self.predictor.signature
        form = form_of(signature) or self.form
        inputs = self.question.inputs() | {
            "options": form.as_input(options),
            "option": self.question.options[judged[0]],
        }
        inputs = {name: value for name, value in inputs.items() if name in signature.input_fields}
        for name, value in self.inputs.items():
            inputs[name] = [self._restated(value[at], at) for at in shown] if name in EARLIER else value
        lm = self.weights_for(template)
        adapter = self.reasoning.adapter(backend_of(lm), template, options)
        demos = self.predictor.demos
        if self.path.shots and template.shots is not None:
            demos = nearest(demos, self.question, template.shots)
        asking |= {"lm": lm, "config": self._config(sample), "demos": step_demos(self.predictor, demos, form)}
        chosen: Window | None = self.latest[judged[0]].window if self.follows_one_pass else None
        parts = [chosen] if chosen else self._windows(backend_of(lm), adapter, signature, inputs)
        if isinstance(dspy.settings.adapter, StandIn):
            adapter = dspy.settings.adapter.for_step(self.name, adapter)

        def judge(window: Window) -> list[tuple[Judgement, ...]]:
            try:
                with dspy.context(adapter=adapter):
                    reply = self.predict(**inputs | {"dialogue": list(window.turns)}, **asking)
            except AdapterParseError as error:
                raise UnparsedReplyError(error.lm_response) from None
            samples = [_judgements(each, form, options, template, window) for each in reply.completions or [reply]]
            return list(zip(*samples, strict=True))

        by_option = zip(*fan_out(judge, parts), strict=True)
        best = (max(own, key=lambda samples: sum(each.evidence for each in samples)) for own in by_option)
        return dict(zip(judged, map(list, best), strict=True))

    def _windows(self, backend: Backend, adapter: dspy.Adapter, signature: Signature, inputs: Fields) -> list[Window]:
        dialogue, most = self.question.dialogue, self.reasoning.profile.window_tokens or backend.input_budget
        rest = text_of(adapter.format(signature, [], inputs | {"dialogue": [""]})) + max(self.question.options, key=len)
        text = "\n".join(dialogue)
        if (len(text.encode()) < most or backend.count_tokens(text) <= most) and backend.fits(
            f"{rest} {text}" + " ," * len(dialogue)
        ):
            return [Window(dialogue)]
        room = min(
            most, (backend.input_budget - backend.count_tokens(rest)) // _ROOM_STEP * _ROOM_STEP - _ROOM_STEP // 2
        )
        if room <= 0:
            raise QuestionError(
                f"the target, question and options leave no room for the dialogue in {backend.input_budget} tokens; "
                "raise max_input_tokens"
            )
        return windows.split(dialogue, room, lambda turn: backend.count_tokens(turn) + 1)

    def _config(self, sample: Sample) -> Fields:
        """The predictor's temperature comes first, and then that of a copied model, as DSPy's optimizers make."""
        settings, own = self.path.settings, self.lm.kwargs.get("temperature")
        temperature = (
            self.predictor.config.get("temperature", own or (not sample.greedy and settings.temperature)) or 0.0
        )
        several = (self.predictor.config.get("n") or self.lm.kwargs.get("n") or 1) > 1
        # Greedy requests carry no seed, so that they share cache entries.
        seed = {"seed": seed_of(settings.seed, self.name, sample.number)} if temperature or several else {}
        return {"temperature": temperature, **seed, **self.predictor.config}

    def _restated(self, verdict: Verdict, index: int) -> Verdict:
        """An earlier step's verdict, as a model reads it."""
        return Verdict(option=self.question.options[index], right=verdict.right, reason=verdict.reason)


def _judgements(
    reply: dspy.Prediction, form: Form, options: Sequence[str], template: Template, window: Window
) -> list[Judgement]:
    if (right := form.verdicts(reply[form.field], options)) is None:
        raise UnparsedReplyError(reply[form.field])
    reason, unread = str(reply.get("reason") or reply.get("reasoning") or ""), [None] * len(right)
    log_odds = reply.get("log_odds") or unread
    read = zip(right, log_odds, reply.get("list_logprobs") or unread, strict=True)
    return [Judgement(template, *each, reason, bool(reply.get("cut")), window=window) for each in read]
