"""Forward and Backward, which pick one option a round."""

from typing import Any, ClassVar

import dspy

from rexgot import signatures
from rexgot.programs import templates as stock
from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.paths import beside, current_path


class Rounds(SingleStep):
    """Picks one of the remaining options, and asks again without it, until a pick is of the other kind."""

    picks_right: ClassVar[bool]

    def reason(self, **asked: Any) -> dspy.Prediction:
        path, options, reasoning = current_path(), asked["options"], self.reasoning()
        everyone, threshold = range(len(options)), path.settings.threshold
        remaining, first = list(everyone), list[Node]()
        while remaining:
            self.step(**asked | {"options": [options[index] for index in remaining]})
            result = path.steps[-1]
            nodes = {index: node for index, node in zip(remaining, result.nodes, strict=True) if node}
            result.name += f" {len(options) - len(remaining) + 1}"
            result.nodes = [nodes.get(index) for index in everyone]
            first = first or list(nodes.values())
            pick = (max if self.picks_right else min)(nodes, key=lambda index: nodes[index].probability)
            if reasoning.keeps_pick(first[pick], nodes[pick], threshold) != self.picks_right:
                break
            remaining.remove(pick)
        right = [(index not in remaining) == self.picks_right for index in everyone]
        closing = [
            Node(right=each, probability=beside(each, start.probability, threshold))
            for each, start in zip(right, first, strict=True)
        ]
        path.weighed = None
        path.steps.append(StepResult(name="result", nodes=list(closing)))
        return dspy.Prediction(verdicts=[signatures.Verdict(right=each) for each in right])


class Forward(Rounds):
    """Takes the most plausible remaining option until no right one is left."""

    name = "forward"
    asks = ("take", signatures.PickMostPlausible)
    templates = {"written": stock.MOST_PLAUSIBLE, "scored": [stock.BEST_ANSWER]}
    picks_right = True


class Backward(Rounds):
    """Removes the most wrong remaining option until no wrong one is left."""

    name = "backward"
    asks = ("remove", signatures.PickMostWrong)
    templates = {"written": stock.MOST_WRONG, "scored": [stock.BEST_ANSWER]}
    picks_right = False
