"""Teaching a program's weights and its rule, for shots and `compile`. Held-out labels decide what is kept."""

import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from rexgot.errors import InputError, ModelError
from rexgot.inference.records import Record, answer_all, answered
from rexgot.lm.backends import backend_of
from rexgot.lm.weights import Weights
from rexgot.optimize.rule.cross_validation import assured_gain, learn_rule, log_likelihoods, untaught_tags
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import labelled_rows
from rexgot.optimize.split import by_dialogue, folds
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.lesson import LabelledProgress, can_train
from rexgot.programs.program import Program
from rexgot.programs.settings import Learnable
from rexgot.question import Question, are_tags
from rexgot.storage import cache_folder

TRAINING = "training on the labels"
WEIGHT_FOLDS = 2
# The folds together take as long as the last training does.
_FOLD_PERCENT = 50 // WEIGHT_FOLDS
# Weights from half of the labels understate those from all, so they are kept unless worse by this many standard errors.
_ERRORS = 3.0
_NEARLY_ALL = 0.8


class Answers(NamedTuple):
    """Records of questions whose labels did not decide them, and the probability that each gave its gold set."""

    questions: Sequence[Question]
    records: Sequence[Record]
    gold_probabilities: Sequence[float] = ()

    def among(self, questions: Sequence[Question]) -> "Answers":
        """Those of these very questions, in their order."""
        place_of = {id(question): place for place, question in enumerate(self.questions)}
        places = [place_of[id(question)] for question in questions]
        return Answers(questions, [self.records[at] for at in places], [self.gold_probabilities[at] for at in places])


class Taught(NamedTuple):
    """A rule and weights from all the labels, and the answers of others like them that did not see each question."""

    rule: DecisionRule | None
    weights: Weights | None
    held_out: Answers


@dataclass
class Learner:
    """Learns those of `learn` that are the rule and the weights. `notes` gathers why weights were left alone."""

    learn: Collection[Learnable]
    fitter: RuleFitter
    seed: int
    progress: LabelledProgress
    notes: list[str] = field(default_factory=list)

    def taught(self, program: Program, questions: Sequence[Question]) -> Taught:
        if "weights" in self.learn:
            check_trainable(program)
        return self.with_weights(program, self.rule_alone(program, questions))

    def rule_alone(self, program: Program, questions: Sequence[Question]) -> Taught:
        records = []
        for record in answer_all(program.with_settings(rule=None), enumerate(questions)):
            records.append(record)
            self.progress(len(records), len(questions), "reading the labelled questions")
        return self.with_rule(program, questions, records)

    def with_weights(self, program: Program, plain: Taught) -> Taught:
        """`plain` itself, unless weights can be trained and the held-out labels bear them out."""
        questions = plain.held_out.questions
        if "weights" not in self.learn:
            return plain
        if obstacle := _obstacle_to_training(program, questions):
            return self._without_weights(plain, obstacle)
        untuned = program.with_settings(rule=None)
        try:
            tuned = self._beside_weights(questions).with_rule(
                program, questions, self._cross_fitted(untuned, questions)
            )
            before, after = (log_likelihoods(each.held_out.gold_probabilities) for each in (plain, tuned))
            if assured_gain(before, after, _ERRORS) > 0:
                return self._without_weights(plain, "they did worse on held-out labels")
            weights = self._trained(untuned, questions, cache_folder() / "weights", 50, 50)
        except ModelError as error:
            return self._without_weights(plain, str(error))
        return tuned._replace(weights=weights)

    def _beside_weights(self, questions: Sequence[Question]) -> "Learner":
        """On tags, the rule then learns only how sure to be, and an answer count that nearly all labels have.

        The weights learn how often each tag is right. Biases from the folds would mend what half of the labels lack,
        and spoil the weights that saw them all.
        """
        if not are_tags(questions):
            return self
        counts = Counter(len(question.gold) for question in questions if question.gold)
        count_prior = self.fitter.count_prior and max(counts.values()) >= _NEARLY_ALL * len(questions)
        return replace(self, fitter=replace(self.fitter, count_prior=count_prior, tag_biases=False, encoder=""))

    def _without_weights(self, plain: Taught, reason: str) -> Taught:
        self.notes.append(f"The weights were left alone: {reason}.")
        return plain

    def with_rule(self, program: Program, questions: Sequence[Question], records: Sequence[Record]) -> Taught:
        """`records` are from weights that never saw their question, and from no rule. A failed one earns nothing."""
        rows = labelled_rows(answered(questions, records))
        policy = program.settings.policy
        rule = None
        if "rule" in self.learn and rows:
            rule, (answers, probabilities) = learn_rule(self.fitter, rows, policy, self.seed)
        else:
            decisions = [row.decided(policy) for row in rows]
            answers = [decision.answer for decision in decisions]
            probabilities = [each.probability_of(row.question.gold) for each, row in zip(decisions, rows, strict=True)]
        places = [place for place, record in enumerate(records) if record.answer is not None]
        decided = list(records)
        gold = [0.0] * len(records)
        for place, answer, probability in zip(places, answers, probabilities, strict=True):
            decided[place] = records[place].model_copy(update={"answer": answer})
            gold[place] = probability
        return Taught(rule, None, Answers(questions, decided, gold))

    def _cross_fitted(self, program: Program, questions: Sequence[Question]) -> list[Record]:
        """Each question's record, from weights that were trained on the other fold."""
        placed = list(zip(enumerate(questions), folds(questions, WEIGHT_FOLDS, self.seed), strict=True))
        records: list[Record] = []
        with tempfile.TemporaryDirectory() as scratch:
            for fold in range(WEIGHT_FOLDS):
                train = [question for (_, question), own in placed if own != fold]
                weights = self._trained(program, train, Path(scratch), fold * _FOLD_PERCENT, _FOLD_PERCENT)
                held_out = [numbered for numbered, own in placed if own == fold]
                records += answer_all(program.with_settings(weights=weights), held_out)
                del program.main_lm().tuned[weights.checksum]
        return sorted(records, key=lambda record: record.index)

    def _trained(self, program: Program, questions: Sequence[Question], parent: Path, begun: int, part: int) -> Weights:
        """This training is `part` percent of the whole, of which `begun` are done."""
        from rexgot.optimize.finetuning.brief import trained_briefly

        def report(done: int, total: int, loss: str) -> None:
            self.progress(begun + part * done // total, 100, TRAINING)

        return trained_briefly(program, questions, parent, self.seed, report)


def check_trainable(program: Program) -> None:
    backend_of(program.main_lm()).trainable_engine()
    if not can_train(program):
        raise InputError("labels can teach weights only if one model scores every step; use `rexgot finetune`")


def _obstacle_to_training(program: Program, questions: Sequence[Question]) -> str | None:
    if len(by_dialogue(questions)) < 2 * WEIGHT_FOLDS:
        return f"checking them takes labels of {2 * WEIGHT_FOLDS} dialogues or more"
    if not any(question.gold for question in questions):
        return "no label says yes to any option"
    # Only the shipped adapter can stay beside new weights, to decide the tags that those were not taught.
    if program.settings.weights and (untaught := untaught_tags(questions)):
        return f"they would change every tag, and no label says yes to {', '.join(untaught[:3])}"
    return None
