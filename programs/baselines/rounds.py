"""The loop that Forward and Backward share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.step import Walk

_NUDGE = 1e-3


class Rounds(SingleStep):
    """Picks one of the remaining options a round, and asks again without it.

    Written, it stops when the model names none. Scored, each round picks by its own reading, and the loop stops
    at a pick that the first round's probability, the only one over the whole list, puts on the other side.
    """

    picks_right: ClassVar[bool]

    def walk(self, walk: Walk) -> Iterator[StepResult]:
        options = walk.question.options
        remaining = list(range(len(options)))
        first: list[float] = []
        while remaining:
            question = walk.question.model_copy(update={"options": [options[index] for index in remaining]})
            finding = self.step(replace(walk, question=question))
            first = first or finding.probabilities
            nodes = dict(zip(remaining, finding.nodes, strict=True))
            yield StepResult(
                name=f"{finding.result.name} {len(options) - len(remaining) + 1}",
                nodes=[nodes.get(index) for index in range(len(options))],
                reason=finding.result.reason,
            )
            pick = remaining[finding.probabilities.index((max if self.picks_right else min)(finding.probabilities))]
            right = first[pick] > walk.settings.threshold if walk.scored else nodes[pick].right
            if right != self.picks_right:
                break
            remaining.remove(pick)
        verdicts = [(index not in remaining) == self.picks_right for index in range(len(options))]
        yield StepResult(
            name="result",
            nodes=[_node(right, start, walk) for right, start in zip(verdicts, first, strict=True)],
        )


def _node(right: bool, first_probability: float, walk: Walk) -> Node:
    """Keeps the first round's probability, moved to the side of the threshold that the loop chose."""
    if not walk.scored:
        return Node(right=right, probability=float(right))
    threshold = walk.settings.threshold
    probability = max(first_probability, threshold + _NUDGE) if right else min(first_probability, threshold - _NUDGE)
    return Node(right=right, probability=probability)
