"""Forward and Backward, which pick one option a round."""

from typing import Any, ClassVar, NamedTuple

import dspy

from rexgot.programs.asking.call import current_path
from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.paths import on_chosen_side, result_step
from rexgot.programs.trail import Standing, Trail, trail_of


class Rounds(SingleStep):
    """Picks one of the remaining options, and asks again without it, until a pick is of the other kind."""

    picks_right: ClassVar[bool]

    def reason(self, **asked: Any) -> dspy.Prediction:
        options = asked["options"]
        ordinary = CatchAlls.of(options).ordinary
        remaining = list(ordinary)
        rounds: list[_Round] = []
        while remaining:
            rounds.append(self._round(asked, remaining, number=len(rounds) + 1))
            pick = self._pick(rounds[-1].nodes)
            # Only the first round's scores are over the whole list.
            deciding = rounds[0] if self.asker().reads_logits else rounds[-1]
            if deciding.nodes[pick].right != self.picks_right:
                break
            remaining.remove(pick)
        right = [index in ordinary and (index not in remaining) == self.picks_right for index in range(len(options))]
        first = rounds[0].standing
        of_first_round = dict(zip(ordinary, first.probabilities, strict=True))
        probabilities = [of_first_round.get(index, 0.0) for index in range(len(options))]
        probabilities = on_chosen_side(right, probabilities, current_path().settings.threshold)
        standing = Standing(right, probabilities, lacks_calibration=first.lacks_calibration)
        steps = (*(each.step for each in rounds), result_step(right, probabilities))
        return dspy.Prediction(verdicts=Trail(options, right, standing, steps=steps).verdicts([""] * len(options)))

    def _round(self, asked: dict[str, Any], remaining: list[int], number: int) -> "_Round":
        options = [asked["options"][index] for index in remaining]
        trail = trail_of(self.step(**asked | {"options": options}).verdicts, options)
        (step,) = trail.steps
        nodes = {index: node for index, node in zip(remaining, step.nodes, strict=True) if node}
        in_place = [nodes.get(index) for index in range(len(asked["options"]))]
        return _Round(
            step.model_copy(update={"name": f"{step.name} {number}", "nodes": in_place}), nodes, trail.standing
        )

    def _pick(self, nodes: dict[int, Node]) -> int:
        extreme = max if self.picks_right else min
        return extreme(nodes, key=lambda index: nodes[index].probability)


class _Round(NamedTuple):
    step: StepResult
    nodes: dict[int, Node]
    standing: Standing


class Forward(Rounds):
    """Takes the most plausible remaining option until no right one is left."""

    name = "forward"
    step_name = "take"
    picks_right = True


class Backward(Rounds):
    """Removes the most wrong remaining option until no wrong one is left."""

    name = "backward"
    step_name = "remove"
    picks_right = False
