"""What a few labelled questions teach the decision rule."""

from collections.abc import Callable, Sequence

from rexgot.errors import QuestionError
from rexgot.lm import usage
from rexgot.lm.embedding import DEFAULT_ENCODER, embed
from rexgot.optimize.rule.fitter import Labelled, RuleFitter
from rexgot.programs.decision.priors import ANY, Select, ShippedPrior
from rexgot.programs.decision.rule import DecisionRule, Scores
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.programs.graph import Graph
from rexgot.question import Question, shared_options
from rexgot.threads import fan_out

# So few labels cannot choose how far to trust similar examples. They help on a fixed list of tags.
_TRUST_ON_TAGS = 2.0


class FewShotRule(DecisionRule):
    """Selects nothing only where that is more likely than not.

    Few labels leave a hard kind's options about equally likely, and the empty set would then beat each of them.
    """

    def decide(
        self, scores: Scores, prior: ShippedPrior | None = None, select: Select = ANY, threshold: float = 0.5
    ) -> tuple[list[int], list[float]]:
        answer, probabilities = super().decide(scores, prior, select, threshold)
        if not answer and self.chance(scores, [], prior, select) < 0.5:
            answer, _ = super().decide(scores, prior, select._replace(fewest=1), threshold)
        return answer, probabilities


def rule_of_shots(shots: Sequence[Question], answer: Callable[[Question], Graph]) -> DecisionRule | None:
    """How many options tend to be right and, on tags, each one's bias and similar examples."""
    trust = _TRUST_ON_TAGS * bool(shared_options(shots))

    def labelled(question: Question) -> Labelled | None:
        try:
            return Labelled(
                question, answer(question), embed(DEFAULT_ENCODER, texts_to_encode(question)) if trust else None
            )
        except QuestionError as error:
            usage.warn(f"a demonstration taught the rule nothing: {error}")
            return None

    if not (rows := [row for row in fan_out(labelled, shots) if row]):
        return None
    return FewShotRule(**dict(RuleFitter("em", True, DEFAULT_ENCODER, trust if len(rows) > 1 else 0.0).fit(rows)))
