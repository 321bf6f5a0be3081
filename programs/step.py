"""What all steps share: sampling a predictor, and turning what it says into verdicts."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import dspy
from dspy.utils.exceptions import AdapterParseError

from rexgot.adapters.forms import Form, form_of
from rexgot.adapters.template import StepTemplates
from rexgot.errors import InputError
from rexgot.lm.calls import sharing_scores
from rexgot.lm.model import current_lm, is_local, with_weights
from rexgot.programs.demos import step_demos
from rexgot.programs.evidence import Reading
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.paths import PathContext, UnparsedReplyError, current_path
from rexgot.programs.reasoning import Sample, Written, reasoning_for
from rexgot.programs.settings import Settings, StepSettings
from rexgot.question import Question, asked_question, digest
from rexgot.signatures import Verdict
from rexgot.threads import BlockingForward, fan_out

# What a bare yes or no is worth in log-odds, from a model that gives no probabilities.
_VOTE_LOG_ODDS = 5.0
# The inputs that hold an earlier step's verdicts.
_EARLIER = ("exclusions", "analysis")


class WeighedVerdict(Verdict):
    """A step's result for one option, with the readings that the next step adds to. No model sees these two."""

    probability: float
    readings: tuple[Reading, ...] = ()


class Said(NamedTuple):
    """What one sample said of one option."""

    right: bool
    log_odds: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False

    @property
    def evidence(self) -> float:
        return (_VOTE_LOG_ODDS if self.right else -_VOTE_LOG_ODDS) if self.log_odds is None else self.log_odds


class Task(NamedTuple):
    """One call of a step. `inputs` are those beside the question."""

    question: Question
    inputs: Mapping[str, Any]
    path: PathContext
    reasoning: Written


class Step(BlockingForward, dspy.Module):
    """Asks one typed signature about the options: about all in one call or, if it takes an `option`, one by one.

    It returns `verdicts`, one per option, and the `reason` that the model gave for them as a whole.
    """

    name: str
    signature: type[dspy.Signature]
    templates: StepTemplates

    def __init__(self) -> None:
        super().__init__()
        self.predict = dspy.Predict(self.signature)

    @property
    def predictor(self) -> dspy.Predict:
        """`predict` itself, or the predictor inside a module that took its place."""
        return self.predict if isinstance(self.predict, dspy.Predict) else self.predict.predictors()[0]

    @property
    def form(self) -> Form:
        if (form := form_of(self.predictor.signature)) is None:
            raise InputError(f"the signature of step {self.name} has no verdict; keep the outputs of its own")
        return form

    def lm_for(self, settings: Settings) -> dspy.BaseLM:
        lm, weights = current_lm(self.predictor), settings.weights
        return with_weights(lm, weights) if weights and self.name in weights.steps else lm

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", **inputs: Any
    ) -> dspy.Prediction:
        asked, path = asked_question(dialogue, question, options, target), current_path()
        given = {name: value for name, value in inputs.items() if value is not None}
        reasoning = reasoning_for(is_local(current_lm(self.predictor)), path.settings.reasoning, self.templates)
        task, own = Task(asked, given, path, reasoning), path.settings.steps.get(self.name, StepSettings())
        numbers = range(path.index * own.samples, (path.index + 1) * own.samples)
        samples = [sample for number in numbers for sample in reasoning.samples(self.templates, own, number)]
        read = self._read_each if self.form.kind == "yes/no" else self._read_list
        with sharing_scores():
            by_option = list(zip(*fan_out(lambda sample: read(task, sample), samples), strict=True))
        return self._conclude(task, own, samples, by_option)

    def _read_list(self, task: Task, sample: Sample) -> list[Said]:
        order = list(range(len(task.question.options)))
        shift = sample.rotation % len(order)
        order = (order[shift:] + order[:shift])[:: -1 if sample.template.reverse else 1]
        said = dict(zip(order, self._ask(task, sample, order), strict=True))
        return [said[index] for index in sorted(said)]

    def _read_each(self, task: Task, sample: Sample) -> list[Said]:
        path, options = task.path, task.question.options
        everyone = asked = list(range(len(options)))
        earlier = [node for step in path.earlier if step.name == self.name for node in step.nodes if node]
        if (
            path.focus
            and earlier
            and len(path.focus) < len(options)
            and task.reasoning.calls_per_option(sample.template)
        ):
            asked = path.focus
        fresh = fan_out(lambda index: self._ask(task, sample, everyone, option=options[index])[0], asked)
        return fresh if asked is everyone else _merged(dict(zip(asked, fresh, strict=True)), earlier)

    def _ask(self, task: Task, sample: Sample, shown: Sequence[int], **extra: str) -> list[Said]:
        """One call of the predictor, which is shown these options in this order."""
        options, form, settings = [task.question.options[index] for index in shown], self.form, task.path.settings
        predictor = self.predictor
        inputs = task.question.inputs() | {"options": form.as_input(options)} | extra
        inputs = {name: value for name, value in inputs.items() if name in predictor.signature.input_fields}
        for name, value in task.inputs.items():
            inputs[name] = _restated(value, task.question.options, shown) if name in _EARLIER else value
        temperature = predictor.config.get("temperature", settings.temperature) or 0.0
        # Greedy requests carry no seed, so that they share cache entries.
        seed = {"seed": int(digest([settings.seed, self.name, sample.number]), 16) % 2**31} if temperature else {}
        lm, config = self.lm_for(settings), {"temperature": temperature, **seed, **predictor.config}
        try:
            with dspy.context(adapter=task.reasoning.adapter(sample.template, self.templates.instructions, options)):
                reply = self.predict(**inputs, lm=lm, config=config, demos=step_demos(predictor, form))
        except AdapterParseError as error:
            raise UnparsedReplyError(error.lm_response) from None
        if (right := form.verdicts(reply[form.field], options)) is None:
            raise UnparsedReplyError(reply[form.field])
        reason = str(reply.get("reason") or reply.get("reasoning") or "")
        log_odds = reply.get("log_odds") or [None] * len(right)
        return [Said(*pair, reason, bool(reply.get("cut"))) for pair in zip(right, log_odds, strict=True)]

    def _conclude(
        self, task: Task, own: StepSettings, samples: Sequence[Sample], by_option: Sequence[Sequence[Said]]
    ) -> dspy.Prediction:
        weights, yes_no = task.path.settings.weights, self.form.kind == "yes/no"
        trained = weights.steps if weights and self.name in weights.steps else []
        earlier = next(
            (task.inputs[name] for name in reversed(_EARLIER) if name in task.inputs), [None] * len(by_option)
        )
        weight = own.weight / (len(trained) or 1)
        readings = [
            getattr(before, "readings", ())
            + tuple(
                Reading(self.name, sample.template.name, each.evidence, weight, yes_no, bool(trained))
                for sample, each in zip(samples, said, strict=True)
            )
            for before, said in zip(earlier, by_option, strict=True)
        ]
        weighed = task.reasoning.weigh([[each.right for each in said] for said in by_option], readings)
        nodes = [_node(said, *pair, yes_no) for said, pair in zip(by_option, weighed, strict=True)]
        reason = "" if yes_no else by_option[0][0].reason
        task.path.steps.append(StepResult(name=self.name, nodes=list(nodes), reason=reason))
        # A reason for the whole list is passed on once, with the first option that it rejects.
        first = next((index for index, node in enumerate(nodes) if not node.right), 0)
        verdicts = [
            WeighedVerdict(
                option=option,
                right=node.right,
                reason=node.reason or reason * (index == first),
                probability=node.probability,
                readings=readings[index],
            )
            for index, (option, node) in enumerate(zip(task.question.options, nodes, strict=True))
        ]
        return dspy.Prediction(verdicts=verdicts, reason=reason)


def _restated(verdicts: Sequence[Any], options: Sequence[str], shown: Sequence[int]) -> list[Verdict]:
    """An earlier step's verdicts on the options shown, as a model reads them."""
    if len(verdicts) != len(options) or not all(isinstance(verdict, Verdict) for verdict in verdicts):
        raise InputError("exclusions and analysis take an earlier step's verdicts, one per option")
    return [Verdict(option=options[at], right=verdicts[at].right, reason=verdicts[at].reason) for at in shown]


def _merged(fresh: dict[int, Said], earlier: Sequence[Node]) -> list[Said]:
    """Templates differ in bias, so fresh scores re-rank the contested options around their earlier mean."""
    merged = [Said(node.right, node.evidence, node.reason, carried=True) for node in earlier]
    shift = fmean(merged[index].evidence - said.evidence for index, said in fresh.items())
    for index, said in fresh.items():
        merged[index] = said if said.log_odds is None else said._replace(log_odds=said.log_odds + shift)
    return merged


def _node(samples: Sequence[Said], right: bool, probability: float, own_reason: bool) -> Node:
    agreeing = next((said for said in samples if said.right == right), samples[0])
    read = [said.log_odds for said in samples if said.log_odds is not None]
    return Node(
        right=right,
        probability=probability,
        evidence=fmean(read) if read else None,
        reason=agreeing.reason * own_reason,
        cut=agreeing.cut,
        carried=all(said.carried for said in samples),
    )
