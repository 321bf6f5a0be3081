"""A labelled question with what a program found out about it, which is all that fitting and scoring a rule need."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from rexgot.inference.records import Record
from rexgot.lm.embedding import embed
from rexgot.programs.decision.decide import Decision, Policy, Tally, decide
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.programs.outcome import vectors_for
from rexgot.programs.vote import tally_of
from rexgot.question import Question


class Labelled(NamedTuple):
    """`vectors` are the sentence vectors of the dialogue and the options, if similar examples are read."""

    question: Question
    tally: Tally
    vectors: np.ndarray | None = None

    def with_vectors(self, encoder: str) -> Self:
        return self._replace(vectors=embed(encoder, texts_to_encode(self.question)))

    def decided(self, policy: Policy) -> Decision:
        """What the program would serve under this policy."""
        vectors = vectors_for(policy.rule, self.question) if self.vectors is None else self.vectors
        return decide(self.question, self.tally, policy, vectors)


def labelled_rows(pairs: Iterable[tuple[Question, Record]]) -> list[Labelled]:
    """From questions and their records. A failed question has no row."""
    graphs = ((question, record.graph) for question, record in pairs)
    return [Labelled(question, tally_of(graph.paths, graph.vote)) for question, graph in graphs if graph]
