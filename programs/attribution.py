"""Measuring how much each turn of a dialogue moves each option's score."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import dspy

from rexgot.programs.asking.call import PathContext, ShownShots
from rexgot.programs.asking.requests import gather_evidence
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.graph import Graph
from rexgot.programs.settings import Settings
from rexgot.programs.step import Step
from rexgot.question import Question
from rexgot.signatures import ClassifyOption
from rexgot.threads import fan_out


class TurnEffect(NamedTuple):
    """What one turn does for one option, in log-odds.

    Attributes:
        removal: How far the score falls when the turn is left out. It is negative if the turn speaks against.
        alone: The score on this turn and no other. It is read for selected options only.
    """

    turn: int
    removal: float
    alone: float | None


def turn_effects(
    question: Question, graph: Graph, steps: Sequence[Step], lm: dspy.BaseLM, settings: Settings, shots: ShownShots
) -> dict[int, list[TurnEffect]]:
    """For each option that was scored, the effect of every turn in the window that decided it."""
    by_reading = defaultdict(list)
    for index in CatchAlls.of(question.options).ordinary:
        is_trained = not graph.paths_of(index)[0].decides
        by_reading[is_trained, _deciding_window(question, graph, index)].append(index)
    effects: dict[int, list[TurnEffect]] = {}
    # Optimizers would take these calls for the step's own.
    with dspy.context(trace=None):
        for (is_trained, window), options in by_reading.items():
            weights = settings.weights if is_trained else None
            path = PathContext(Settings(reasoning="scored", weights=weights), shots=shots)
            reader = _Reader(_scoring_step(question, steps, lm, path), question, path)
            turns = [turn for turn in range(*window) if question.dialogue[turn].strip()]
            effects |= reader.effects(turns, options, [index for index in options if index in graph.answer])
    return effects


def _scoring_step(question: Question, steps: Sequence[Step], lm: dspy.BaseLM, path: PathContext) -> Step:
    """The program's own first step, if it scores each option by itself. A list's scores are only relative."""
    if steps and not steps[0].is_own and steps[0].call(question, {}, path).is_one_pass:
        return steps[0]
    step = Step("classify", ClassifyOption)
    step.predict.update_config(temperature=0.0)
    step.set_lm(lm)
    return step


def _deciding_window(question: Question, graph: Graph, index: int) -> tuple[int, int]:
    steps = (step for path in graph.paths_of(index) for step in path.steps)
    nodes = (step.nodes[index] for step in steps if len(step.nodes) > index)
    return next((node.turns for node in nodes if node and node.turns), (0, len(question.dialogue)))


class _Reader(NamedTuple):
    step: Step
    question: Question
    path: PathContext

    def effects(self, turns: list[int], options: list[int], selected: list[int]) -> dict[int, list[TurnEffect]]:
        whole = self._scores(turns, options, self.question.target)

        def without(left_out: int) -> dict[int, float]:
            return self._scores([turn for turn in turns if turn != left_out], options, self.question.target)

        def alone(turn: int) -> dict[int, float]:
            return self._scores([turn], selected, target="") if selected else {}

        readings = list(zip(turns, fan_out(without, turns), fan_out(alone, turns), strict=True))
        return {
            index: [TurnEffect(turn, whole[index] - rest[index], own.get(index)) for turn, rest, own in readings]
            for index in options
        }

    def _scores(self, turns: Sequence[int], options: Sequence[int], target: str) -> dict[int, float]:
        dialogue = [self.question.dialogue[turn] for turn in turns] or [""]
        excerpt = self.question.model_copy(update={"dialogue": dialogue, "target": target})
        evidence = gather_evidence(self.step.call(excerpt, {}, self.path), options)
        return {index: fmean(reading.score for reading in evidence[index]) for index in options}
