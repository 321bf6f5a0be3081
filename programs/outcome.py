"""From a question's paths to its graph, by way of the vote and `decide`."""

import numpy as np

from rexgot.lm.embedding import embed
from rexgot.programs.decision.decide import Policy, decide
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.programs.graph import Graph, Path
from rexgot.programs.settings import Settings
from rexgot.programs.vote import count_vote, tally_of
from rexgot.question import Question


def decided_graph(question: Question, paths: list[Path], settings: Settings) -> Graph:
    vote = count_vote(paths, settings)
    tally = tally_of(paths, vote)
    decision = decide(question, tally, settings.policy, vectors_for(settings.rule, question))
    return Graph(
        question=question.question,
        options=question.options,
        reasoning=settings.reasoning or "scored",
        paths=paths,
        vote=vote,
        answer=decision.answer,
        probabilities=decision.probabilities,
        scores=list(tally.scores),
        prior=tally.prior,
        learned_rule=settings.rule is not None,
        confidence=decision.confidence,
    )


def decided_again(question: Question, graph: Graph, policy: Policy) -> list[int]:
    """The answer that the same paths give under another policy."""
    tally = tally_of(graph.paths, graph.vote)
    return decide(question, tally, policy, vectors_for(policy.rule, question)).answer


def vectors_for(rule: DecisionRule | None, question: Question) -> np.ndarray | None:
    """The sentence vectors that the rule reads, if it reads any."""
    return embed(rule.similar.encoder, texts_to_encode(question)) if rule and rule.similar else None
