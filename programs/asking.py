"""Asking a step's predictor about some options: in lists, or one by one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import dspy
from dspy.utils.exceptions import AdapterParseError

from rexgot.adapters.demos import step_demos
from rexgot.programs.graph import Node
from rexgot.programs.paths import PathContext, UnparsedReplyError
from rexgot.programs.reasoning import Sample, Written
from rexgot.question import Question, digest
from rexgot.signatures import Verdict
from rexgot.threads import fan_out

if TYPE_CHECKING:
    from rexgot.programs.step import Step

# The inputs that hold an earlier step's verdicts.
EARLIER = ("exclusions", "analysis")
# What a bare yes or no is worth in log-odds, from a model that gives no probabilities.
_VOTE_LOG_ODDS = 5.0


class Said(NamedTuple):
    """What one sample said of one option. `logprob` is its log-probability as the best of its list."""

    right: bool
    log_odds: float | None = None
    logprob: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False

    @property
    def evidence(self) -> float:
        return (_VOTE_LOG_ODDS if self.right else -_VOTE_LOG_ODDS) if self.log_odds is None else self.log_odds

    @property
    def raw(self) -> float:
        return self.evidence if self.logprob is None else self.logprob


@dataclass(frozen=True)
class Asking:
    """One call of a step. `inputs` are those beside the question."""

    step: "Step"
    question: Question
    inputs: Mapping[str, Any]
    path: PathContext
    reasoning: Written
    samples: Sequence[Sample]

    def read(self, options: Sequence[int]) -> dict[int, list[Said]]:
        """What each sample says of each of these options."""
        read = self._each if self.step.form.kind == "yes/no" else self._list
        calls = [(sample, group) for sample in self.samples for group in self.groups(options)]
        said: dict[int, list[Said]] = {index: [] for index in options}
        for found in fan_out(lambda call: read(*call), calls):
            for index, each in found.items():
                said[index].append(each)
        return said

    def groups(self, options: Sequence[int]) -> list[Sequence[int]]:
        """Lists of even length. No prompt shows more than one, so the cost grows only as the options do."""
        count = -(-len(options) // self.reasoning.longest_list)
        return [options[len(options) * at // count : len(options) * (at + 1) // count] for at in range(count)]

    def _list(self, sample: Sample, group: Sequence[int]) -> dict[int, Said]:
        shift = sample.rotation % len(group)
        order = [*group[shift:], *group[:shift]][:: -1 if sample.template.reverse else 1]
        return dict(zip(order, self._ask(sample, order), strict=True))

    def _each(self, sample: Sample, group: Sequence[int]) -> dict[int, Said]:
        earlier = [node for step in self.path.earlier if step.name == self.step.name for node in step.nodes if node]
        focus = self.path.focus if earlier and self.reasoning.can_focus(sample.template) else None
        asked = [index for index in group if focus is None or index in focus]
        said = fan_out(lambda index: self._ask(sample, group, option=self.question.options[index])[0], asked)
        fresh = dict(zip(asked, said, strict=True))
        return fresh if len(asked) == len(group) else _merged(fresh, {index: earlier[index] for index in group})

    def _ask(self, sample: Sample, shown: Sequence[int], **extra: str) -> list[Said]:
        """One call of the predictor, which is shown these options in this order."""
        step, settings, options = self.step, self.path.settings, [self.question.options[index] for index in shown]
        predictor, form = step.predictor, step.form
        inputs = self.question.inputs() | {"options": form.as_input(options)} | extra
        inputs = {name: value for name, value in inputs.items() if name in predictor.signature.input_fields}
        for name, value in self.inputs.items():
            inputs[name] = [self._restated(value[at], at) for at in shown] if name in EARLIER else value
        temperature = predictor.config.get("temperature", 0.0 if sample.greedy else settings.temperature) or 0.0
        # Greedy requests carry no seed, so that they share cache entries.
        seed = {"seed": int(digest([settings.seed, step.name, sample.number]), 16) % 2**31} if temperature else {}
        lm, config = step.lm_for(settings), {"temperature": temperature, **seed, **predictor.config}
        try:
            with dspy.context(adapter=self.reasoning.adapter(sample.template, step.templates.instructions, options)):
                reply = step.predict(**inputs, lm=lm, config=config, demos=step_demos(predictor, form))
        except AdapterParseError as error:
            raise UnparsedReplyError(error.lm_response) from None
        if (right := form.verdicts(reply[form.field], options)) is None:
            raise UnparsedReplyError(reply[form.field])
        reason, unread = str(reply.get("reason") or reply.get("reasoning") or ""), [None] * len(right)
        read = zip(right, reply.get("log_odds") or unread, reply.get("list_logprobs") or unread, strict=True)
        return [Said(*each, reason, bool(reply.get("cut"))) for each in read]

    def _restated(self, verdict: Verdict, index: int) -> Verdict:
        """An earlier step's verdict, as a model reads it."""
        return Verdict(option=self.question.options[index], right=verdict.right, reason=verdict.reason)


def _merged(fresh: dict[int, Said], earlier: Mapping[int, Node]) -> dict[int, Said]:
    """Templates differ in bias, so fresh scores re-rank the contested options around their earlier mean."""
    merged = {at: Said(node.right, node.evidence, reason=node.reason, carried=True) for at, node in earlier.items()}
    shift = fmean([merged[index].evidence - said.evidence for index, said in fresh.items()] or [0])
    for index, said in fresh.items():
        merged[index] = said if said.log_odds is None else said._replace(log_odds=said.log_odds + shift)
    return merged
