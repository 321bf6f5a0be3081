"""Writing a reason after its verdict, and dropping one that argues for the opposite."""

from collections.abc import Mapping
from dataclasses import replace

import dspy

from rexgot.lm.adapter import Fields, Signature
from rexgot.lm.backends import backend_of
from rexgot.lm.model import seed_of
from rexgot.programs.asking.askers import Sample
from rexgot.programs.asking.call import Call
from rexgot.programs.asking.forms import Form
from rexgot.programs.asking.prompting import Wording
from rexgot.programs.asking.requests import Request
from rexgot.programs.asking.scorers import scorer_for
from rexgot.programs.asking.templates import Prose, ReasonTemplates, Template
from rexgot.programs.asking.writers import ProseAdapter
from rexgot.programs.evidence import EvidenceByOption
from rexgot.programs.windows import Window
from rexgot.signatures import ClassifyOption, GiveReason
from rexgot.threads import fan_out

# The likeliest reason comes first. If it is dropped, others are drawn at these temperatures.
_TEMPERATURES = (0.0, 0.5, 0.7)


def reasons_for(call: Call, verdicts: Mapping[int, bool], evidence: EvidenceByOption) -> dict[int, str]:
    """A reason for each of these options' verdicts. It is empty if every try argued for the opposite."""

    def reason(index: int) -> str:
        window = next((each.window for each in evidence.get(index, ()) if each.window), Window(call.question.dialogue))
        return _given_earlier(call, index, verdicts[index]) or _written(call, index, verdicts[index], window)

    # Optimizers would take these calls for the step's own.
    with dspy.context(trace=None):
        return dict(zip(verdicts, fan_out(reason, list(verdicts)), strict=True))


def reason_request(call: Call, index: int, right: bool, window: Window) -> Request:
    """Asks why an option is right, or wrong."""
    inputs = {"target": call.question.target, "verdict": "right" if right else "wrong"}
    return _request(call, index, window, _templates(call).write, GiveReason, inputs)


def _given_earlier(call: Call, index: int, right: bool) -> str:
    earlier = (call.inputs[name][index] for name in call.trails)
    return next((verdict.reason for verdict in earlier if verdict.right == right and verdict.reason), "")


def _written(call: Call, index: int, right: bool, window: Window) -> str:
    request = reason_request(call, index, right, window)
    if stand_in := call.path.stand_in:
        reason = stand_in.reply_to(request).reason
        stand_in.reply_to(_check_request(call, index, reason))
        return str(reason)
    for temperature in _TEMPERATURES:
        drawn = {"temperature": temperature, "seed": seed_of(call.path.settings.seed, temperature)}
        reply = (replace(request, config=drawn) if temperature else request).send()
        if reply.reason and not reply.cut and not _argues_against(call, index, right, reply.reason):
            return str(reply.reason)
    return ""


def _argues_against(call: Call, index: int, right: bool, reason: str) -> bool:
    (log_odds,) = _check_request(call, index, reason).send().log_odds
    against = -log_odds if right else log_odds
    return bool(against > _templates(call).margin)


def _check_request(call: Call, index: int, reason: str) -> Request:
    return _request(call, index, Window([reason]), _templates(call).check, ClassifyOption, {"target": ""})


def _request(call: Call, index: int, window: Window, template: Template, signature: Signature, own: Fields) -> Request:
    option = call.question.options[index]
    lm = call.model_for(template)
    wording = Wording(implied=signature.instructions)
    if isinstance(template, Prose):
        adapter: dspy.Adapter = ProseAdapter(backend_of(lm), template, wording, [option])
    else:
        adapter = scorer_for(backend_of(lm), template, wording, [option])
    return Request(
        source=call.source(template),
        sample=Sample(0, template),
        window=window,
        shown=[option],
        judged={index: option},
        form=Form("right", "yes/no"),
        predict=dspy.Predict(signature),
        lm=lm,
        adapter=adapter,
        signature=signature,
        demos=[],
        inputs={"dialogue": list(window.turns), "question": call.question.question, "option": option} | own,
        config={"temperature": 0.0},
    )


def _templates(call: Call) -> ReasonTemplates:
    assert call.asker.profile.reasons
    return call.asker.profile.reasons
