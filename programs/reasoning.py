"""The two ways of reasoning, and the one place where a model gets its own."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import dspy

from rexgot.adapters.scored import LogitsAdapter, LogprobsAdapter
from rexgot.adapters.template import StepTemplates, Template
from rexgot.adapters.written import ProseAdapter, TypedAdapter
from rexgot.lm import usage
from rexgot.lm.adapter import callers_adapter
from rexgot.programs import evidence
from rexgot.programs.evidence import Reading
from rexgot.programs.graph import Reasoning
from rexgot.programs.settings import Effort, StepSettings


class Plan(NamedTuple):
    """The settings of the same names."""

    paths: int
    early_stop: float | None = None
    focus: float | None = None


class Sample(NamedTuple):
    """One asking of a step: which of its samples this is, the template, and how far the options are rotated."""

    number: int
    template: Template
    rotation: int = 0


class Written:
    """The model writes a reason and a verdict. An option's probability is its share of the samples."""

    name: ClassVar[Reasoning] = "written"
    # A written path votes 0 or 1, so each adds 0.5 to a margin: these stop once the others cannot change the vote.
    plans: ClassVar[dict[Effort, Plan]] = {"low": Plan(1), "default": Plan(3, 1.0, 1.0), "high": Plan(5, 1.5, 1.5)}
    fewest_contested: ClassVar[int] = 1

    def __init__(self, local: bool) -> None:
        self.local = local

    def adapter(self, template: Template, implied: str, options: Sequence[str]) -> Any:
        return _usable_adapter(self.local) or (ProseAdapter if self.local else TypedAdapter)(template, implied, options)

    def samples(self, templates: StepTemplates, own: StepSettings, number: int) -> list[Sample]:
        return [Sample(number, templates.written)]

    def is_random(self, templates: StepTemplates) -> bool:
        """Whether temperature changes what a step says."""
        return True

    def calls_per_option(self, template: Template) -> bool:
        """Whether leaving an option out of a yes-or-no step saves a call."""
        return True

    def weigh(self, votes: Sequence[Sequence[bool]], readings: Sequence[Sequence[Reading]]) -> list[tuple[bool, float]]:
        """Each option's verdict and probability. Samples that split evenly go the way of the first."""
        return [(own[0] if fmean(own) == 0.5 else fmean(own) > 0.5, fmean(own)) for own in votes]

    def keeps_pick(self, first_probability: float, right_now: bool, threshold: float) -> bool:
        """Whether a loop over the options takes its latest pick for a right one."""
        return right_now


class Scored(Written):
    """The model's logits are read. An option's probability comes from all the readings of it so far."""

    name = "scored"
    plans: ClassVar[dict[Effort, Plan]] = {"low": Plan(1), "default": Plan(2, 0.1, 0.15), "high": Plan(3, 0.3)}
    # Scores rank options against each other, which takes two.
    fewest_contested = 2

    def adapter(self, template: Template, implied: str, options: Sequence[str]) -> Any:
        if callers_adapter():
            usage.warn("scored reasoning reads logits through its own adapter, and not the one that was set")
        return (LogitsAdapter if self.local else LogprobsAdapter)(template, implied, options)

    def samples(self, templates: StepTemplates, own: StepSettings, number: int) -> list[Sample]:
        """Successive samples take the next templates and, once those run out, rotate the options further."""
        rota: Sequence[Sequence[str | int]] = [[name] for name in own.templates] if own.templates else templates.rota
        rotation, place = divmod(number, len(rota))
        return [Sample(number, templates.named(name), rotation) for name in rota[place]]

    def is_random(self, templates: StepTemplates) -> bool:
        return not self.local or any(template.rationale for template in templates.scored)

    def calls_per_option(self, template: Template) -> bool:
        return not self.local or "{option}" in template.text

    def weigh(self, votes: Sequence[Sequence[bool]], readings: Sequence[Sequence[Reading]]) -> list[tuple[bool, float]]:
        return [(probability > 0.5, probability) for probability in evidence.probabilities(readings)]

    def keeps_pick(self, first_probability: float, right_now: bool, threshold: float) -> bool:
        """Only the first round's probability is over the whole list."""
        return first_probability > threshold


def reasoning_for(local: bool, wanted: Reasoning | None, templates: StepTemplates | None = None) -> Written:
    """Scored on a local model and written on an API, unless the settings or the caller's adapter say otherwise."""
    wanted = wanted or ("scored" if local and not _usable_adapter(local) else "written")
    return Scored(local) if wanted == "scored" and (templates is None or templates.scored) else Written(local)


def _usable_adapter(local: bool) -> dspy.Adapter | None:
    """The caller's adapter. Flan-T5 cannot tokenize the prompts of DSPy's own three."""
    adapter = callers_adapter()
    if local and type(adapter) in (dspy.ChatAdapter, dspy.JSONAdapter, dspy.XMLAdapter):
        usage.warn(f"a local model cannot read the prompts of {type(adapter).__name__}, so the steps kept their own")
        return None
    return adapter
