"""Forward and Backward, which pick one option a round."""

from typing import Any, ClassVar

import dspy

from rexgot import signatures
from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.paths import beside, current_path
from rexgot.programs.reasoning import Scored
from rexgot.programs.verdicts import Trail, Weighed, WeighedVerdict, steps_behind


class Rounds(SingleStep):
    """Picks one of the remaining options, and asks again without it, until a pick is of the other kind."""

    picks_right: ClassVar[bool]

    def reason(self, **asked: Any) -> dspy.Prediction:
        options, threshold = asked["options"], current_path().settings.threshold
        everyone, is_scored = range(len(options)), isinstance(self.reasoning(), Scored)
        remaining, first, steps = list(everyone), list[Node](), list[StepResult]()
        while remaining:
            (result,) = steps_behind(self.step(**asked | {"options": [options[at] for at in remaining]}).verdicts)
            nodes = {index: node for index, node in zip(remaining, result.nodes, strict=True) if node}
            name = f"{result.name} {len(steps) + 1}"
            steps.append(result.model_copy(update={"name": name, "nodes": [nodes.get(index) for index in everyone]}))
            first = first or list(nodes.values())
            pick = (max if self.picks_right else min)(nodes, key=lambda index: nodes[index].probability)
            # Only the first round's scores are over the whole list.
            if (first[pick] if is_scored else nodes[pick]).right != self.picks_right:
                break
            remaining.remove(pick)
        right = tuple((index not in remaining) == self.picks_right for index in everyone)
        chances = [beside(each, start.probability, threshold) for each, start in zip(right, first, strict=True)]
        closing = [Node(right=each, probability=chance) for each, chance in zip(right, chances, strict=True)]
        trail = Trail((*steps, StepResult(name="result", nodes=list(closing))), Weighed(right, chances), right)
        return dspy.Prediction(
            verdicts=[WeighedVerdict(right=node.right, probability=node.probability, trail=trail) for node in closing]
        )


class Forward(Rounds):
    """Takes the most plausible remaining option until no right one is left."""

    name = "forward"
    asks = ("take", signatures.PickMostPlausible)
    picks_right = True


class Backward(Rounds):
    """Removes the most wrong remaining option until no wrong one is left."""

    name = "backward"
    asks = ("remove", signatures.PickMostWrong)
    picks_right = False
