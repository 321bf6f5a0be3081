"""The requests that one call of a step makes, and the evidence in their replies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dspy
from dspy.predict.predict import serialize_object
from dspy.utils.exceptions import AdapterParseError

from rexgot.dialogue import one_line
from rexgot.errors import QuestionError
from rexgot.lm.adapter import Fields, Signature
from rexgot.lm.backends import Backend, backend_of, text_of
from rexgot.lm.model import seed_of
from rexgot.lm.transcript import remarking
from rexgot.programs import windows
from rexgot.programs.asking.askers import Sample
from rexgot.programs.asking.call import Call
from rexgot.programs.asking.forms import Form
from rexgot.programs.asking.framing import Framing, is_batched
from rexgot.programs.asking.templates import OnePass
from rexgot.programs.evidence import Evidence, Source
from rexgot.programs.graph import StepResult
from rexgot.programs.windows import Window
from rexgot.threads import fan_out

# Room for a dialogue is a multiple of this, so that options of unequal length get the same windows.
_ROOM_STEP = 32


class UnparsedReplyError(QuestionError):
    """A reply gave no verdict. The path that asked for it casts no vote, and ends after `steps`."""

    steps: Sequence[StepResult] = ()

    def __init__(self, reply: object, step: str = "", field: str = "") -> None:
        quoted = repr(one_line(str(reply))[:120])
        place = f", from which step {step} could not read `{field}`" if step else ""
        super().__init__(f"unparsed reply {quoted}{place}")


@dataclass(frozen=True)
class Request:
    """One call of a step's `predict`: one sample, on one window of the dialogue.

    Attributes:
        shown: The texts of the options that the prompt may show.
        judged: The texts of those that it asks about, by their index in the question.
        key: For the transcript, if the prompt names the options otherwise than the question does.
    """

    source: Source
    sample: Sample
    window: Window
    shown: Sequence[str]
    judged: dict[int, str]
    form: Form
    predict: dspy.Module
    lm: dspy.BaseLM
    adapter: Any
    signature: Signature
    demos: list[Any]
    inputs: Fields
    config: Fields
    key: str = ""

    @property
    def wants_lines(self) -> bool:
        """Whether the reply's reason has a line for each option that it speaks of."""
        is_batch = self.source.per_option and not self.form.per_option
        return self.sample.template.by_letter and (self.form.naming_wrong or is_batch)

    def send(self) -> dspy.Prediction:
        arguments = {"lm": self.lm, "signature": self.signature, "demos": self.demos, "config": self.config}
        try:
            with dspy.context(adapter=self.adapter), remarking(self.key):
                return self.predict(**self.inputs, **arguments)
        except AdapterParseError as error:
            raise UnparsedReplyError(error.lm_response, self.source.step, self.form.field) from None

    def as_demo(self, reply: dspy.Prediction) -> Fields:
        """It names its dialogue even if the signature does not, so that it is never shown for that one."""
        outputs = {name: reply[name] for name in self.signature.output_fields if reply.get(name) is not None}
        demo: Fields = serialize_object({"dialogue": list(self.window.turns)} | self.inputs | outputs)
        return demo

    def evidence_in(self, reply: dspy.Prediction) -> dict[int, list[Evidence]]:
        """For each judged option, what each of the reply's completions says."""
        completions = [self._read(completion) for completion in reply.completions or [reply]]
        return {index: [readings[place] for readings in completions] for place, index in enumerate(self.judged)}

    def _read(self, reply: dspy.Prediction) -> list[Evidence]:
        stated = self.form.verdicts(reply[self.form.field], self.shown)
        if stated is None:
            raise UnparsedReplyError(reply[self.form.field], self.source.step, self.form.field)
        missing = [None] * len(stated)
        readings = zip(stated, reply.get("log_odds") or missing, reply.get("list_logprobs") or missing, strict=True)
        reason = str(reply.get("reason") or reply.get("reasoning") or "")
        return [
            Evidence(self.source, right, log_odds, logprob, reason, cut=bool(reply.get("cut")), window=self.window)
            for right, log_odds, logprob in readings
        ]


def gather_evidence(call: Call, options: Sequence[int]) -> dict[int, list[Evidence]]:
    """What each sample says of each of these options. An option takes the window that favours it most."""
    carried = _carried_over(call, options)
    requests = list(requests_of(call, options, skip=list(carried)))
    replies = fan_out(call.path.stand_in.reply_to if call.path.stand_in else Request.send, requests)
    by_window: dict[tuple[int, int, str], list[list[Evidence]]] = {}
    for request, reply in zip(requests, replies, strict=True):
        for index, readings in request.evidence_in(reply).items():
            by_window.setdefault((index, request.sample.number, request.source.template), []).append(readings)
    evidence = {index: [carried[index]] if index in carried else [] for index in sorted(options)}
    for (index, _, _), readings_by_window in by_window.items():
        evidence[index] += max(readings_by_window, key=lambda readings: sum(each.score for each in readings))
    return evidence


def _carried_over(call: Call, options: Sequence[int]) -> dict[int, Evidence]:
    """On a later written path, the first path's verdict stands for each option that is no longer contested."""
    first = next((step for step in call.path.first_steps if step.name == call.name), None)
    if first is None or call.asker.reads_logits:
        return {}
    if not call.asker.templates.carries_over:
        options = [index for index in options if call.form.per_option and index not in call.path.focus]
    nodes = {index: first.nodes[index] for index in options}
    source = call.source(call.template)
    return {
        index: Evidence(source, node.right, reason=node.reason, carried=True) for index, node in nodes.items() if node
    }


def requests_of(call: Call, options: Sequence[int], skip: Sequence[int] = ()) -> Iterator[Request]:
    """Every request about these options. Those in `skip` are shown, and not asked about."""
    batched = call.asker.templates.batched if is_batched(call) else None
    for sample in call.samples:
        sample = sample._replace(template=batched or sample.template)
        framing = Framing(call, sample.template)
        for group in lists_of(call, options):
            asked = [index for index in group if index not in skip]
            if not asked:
                continue
            if not call.form.per_option:
                order = _in_order(sample, group)
                yield from _requests(framing, sample, shown=order, judged=order)
            elif batched:
                yield from _requests(framing, sample, shown=asked, judged=asked)
            else:
                for index in asked:
                    yield from _requests(framing, sample, shown=group, judged=[index])


def lists_of(call: Call, options: Sequence[int]) -> list[Sequence[int]]:
    """Lists of even length. No prompt shows more than one, so the cost grows only as the options do."""
    if call.is_one_pass:
        return [options]
    longest = call.asker.longest_list
    if is_batched(call) or (call.has_long_list and call.form.per_option):
        longest = call.asker.profile.options_per_call or longest
    count = -(-len(options) // longest)
    bounds = [len(options) * number // count for number in range(count + 1)]
    return [options[start:end] for start, end in pairwise(bounds)]


def _in_order(sample: Sample, group: Sequence[int]) -> list[int]:
    shift = 0 if isinstance(sample.template, OnePass) else sample.rotation % len(group)
    rotated = [*group[shift:], *group[:shift]]
    return rotated[::-1] if sample.template.reverse_options else rotated


def _requests(framing: Framing, sample: Sample, shown: Sequence[int], judged: Sequence[int]) -> Iterator[Request]:
    """One for each window."""
    call = framing.call
    template = sample.template
    signature = framing.signature
    form = framing.form(shown)
    texts = [call.question.options[index] for index in shown]
    inputs = framing.inputs(shown, judged)
    lm = call.model_for(template)
    adapter = call.asker.adapter(backend_of(lm), template, texts, form.letters)
    for window in _windows(call, judged, backend_of(lm), adapter, signature, inputs):
        yield Request(
            source=call.source(template),
            sample=sample,
            window=window,
            shown=texts,
            judged={index: call.question.options[index] for index in judged},
            form=form,
            predict=call.predict,
            lm=lm,
            adapter=adapter,
            signature=signature,
            demos=framing.demos,
            inputs=inputs | {"dialogue": list(window.turns)} if "dialogue" in inputs else inputs,
            config=_config(call, sample),
            key=framing.key(shown),
        )


def _windows(
    call: Call, judged: Sequence[int], backend: Backend, adapter: dspy.Adapter, signature: Signature, inputs: Fields
) -> list[Window]:
    """The whole dialogue if it fits. A step that refines a score reads the window that gave it."""
    dialogue = call.question.dialogue
    if "dialogue" not in inputs:
        return [Window(dialogue)]
    refined = call.earlier.first_score(judged[0]) if call.earlier and call.role == "refines" else None
    if refined and refined.window:
        return [refined.window]
    most = backend.input_budget
    if call.asker.profile.window_tokens and not call.path.every_option:
        most = call.asker.profile.window_tokens
    rest = text_of(adapter.format(signature, [], inputs | {"dialogue": [""]})) + max(call.question.options, key=len)
    if _fits_whole(dialogue, rest, most, backend):
        return [Window(dialogue)]
    left = backend.input_budget - backend.count_tokens(rest)
    room = min(most, left // _ROOM_STEP * _ROOM_STEP - _ROOM_STEP // 2)
    if room <= 0:
        raise QuestionError(
            f"the target, question and options leave no room for the dialogue in {backend.input_budget} tokens; "
            "raise max_input_tokens"
        )
    return windows.split(dialogue, room, lambda turn: backend.count_tokens(turn) + 1)


def _fits_whole(dialogue: Sequence[str], rest: str, most: int, backend: Backend) -> bool:
    text = "\n".join(dialogue)
    # No token is shorter than a byte, so a short text need not be tokenized.
    is_short = len(text.encode()) < most or backend.count_tokens(text) <= most
    separators = " ," * len(dialogue)
    return is_short and backend.fits(f"{rest} {text}{separators}")


def _config(call: Call, sample: Sample) -> Fields:
    """The predictor's temperature comes first, and then that of a copied model, as DSPy's optimizers make."""
    settings = call.path.settings
    own = call.predictor.config
    of_program = 0.0 if sample.greedy else settings.temperature
    temperature = own.get("temperature", call.lm.kwargs.get("temperature") or of_program) or 0.0
    completions = own.get("n") or call.lm.kwargs.get("n") or 1
    config: Fields = {"temperature": temperature}
    # Greedy requests carry no seed, so that they share cache entries.
    if temperature or completions > 1:
        config["seed"] = seed_of(settings.seed, call.name, sample.number)
    return config | own
