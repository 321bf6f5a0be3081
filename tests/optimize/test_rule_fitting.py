"""Learning the rule from few labels."""

import random

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import rexgot
from rexgot.errors import ModelError
from rexgot.lm import embedding
from rexgot.lm.embedding import load_encoder
from rexgot.optimize.rule import fitter
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import Labelled
from rexgot.optimize.search.demonstrations import bootstrap
from rexgot.optimize.split import folds
from rexgot.programs.decision.decide import Policy
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.programs.vote import tally_of
from tests.fakes import question, questions

TOPICS = ["kettle", "parcel", "invoice"]
TAGS = [f"an odd thing {topic}" for topic in TOPICS]


def tickets(count, start=0):
    """The fake model says no to every tag, so only the labels can teach which is right."""
    rows = []
    for number in range(start, start + count):
        right = [index for index in range(3) if random.Random(f"{number} {index}").random() < 0.4]
        turn = f"A: Number {number}, about " + " ".join(TOPICS[index] for index in right)
        rows.append(question(number=number, dialogue=[turn], target="", options=TAGS, answer=right))
    return rows


def labelled(rows):
    graphs = [rexgot.ReXGoT(paths=1)(**row.inputs()).graph for row in rows]
    return [
        Labelled(row, tally_of(graph.paths, graph.vote), embedding.embed("fake", texts_to_encode(row)))
        for row, graph in zip(rows, graphs, strict=True)
    ]


def compiled(rows, **options):
    return rexgot.Compiler(trials=1, max_demos=0, **options).compile(rexgot.load_program("prompt"), trainset=rows)


@pytest.mark.parametrize("rows", [tickets(6), questions(6, ["+-", "-+-+-", "--+-------"])], ids=["tags", "varying"])
@pytest.mark.parametrize(("count_prior", "similar_std"), [(True, 2.0), (False, 0.0)])
def test_the_fit_has_the_gradient_and_the_likelihood_of_the_rule_that_it_returns(
    engine, rows, count_prior, similar_std
):
    engine.skill, engine.noise = 0.3, 1
    rows = [row for row in labelled(rows) if all(row.tally.scores[index] is not None for index in row.question.gold)]
    problem = fitter._Problem(RuleFitter("em", count_prior, "fake", similar_std), rows)
    point = np.random.default_rng(0).normal(0, 0.3, problem.size)
    loss, gradient = problem.loss(point)
    assert gradient == pytest.approx(approx_fprime(point, lambda at: problem.loss(at)[0], 1e-6), abs=1e-3)
    likelihoods = [row.decided(Policy(rule=problem.rule(point))).probability_of(row.question.gold) for row in rows]
    assert point @ point / 2 - np.log(likelihoods).sum() == pytest.approx(loss, abs=1e-2)


def test_the_rule_moves_further_as_the_labels_grow(engine):
    engine.skill = 0.2
    rows = labelled([row.model_copy(update={"answer": [0]}) for row in tickets(30)])
    few, many = (RuleFitter("em", True).fit(part).option_bias[TAGS[0]] for part in (rows[:2], rows))
    assert 0 < few < 1 < many


def test_similar_examples_teach_tags_that_the_model_cannot_and_the_file_holds_no_dialogue(engine, tmp_path):
    engine.skill = 0.1
    program, unseen = compiled(tickets(40)), tickets(20, start=100)
    rexgot.save_program(program, "tagger.json")
    assert rexgot.evaluate(rexgot.load_program("tagger.json"), unseen).summary.em >= 90
    assert rexgot.evaluate(compiled(tickets(40), encoder=None), unseen).summary.em < 50
    assert "Number" not in (tmp_path / "tagger.json").read_text()
    assert "holds: the question; the options; weighted sums of sentence vectors" in program.origin.report["notes"][-1]
    assert program(dialogue=["A: Number 7, about parcel"]).answer == [1]
    turned = program(dialogue=["A: Number 7, about kettle"], options=TAGS[::-1])
    assert turned.answer == [2]


def test_cross_validation_does_not_flatter_labels_that_are_noise(engine):
    engine.skill = 0.1
    rows = [
        row.model_copy(update={"answer": other.answer}) for row, other in zip(tickets(30), tickets(30, 50), strict=True)
    ]
    held_out = compiled(rows).origin.report["held_out"]
    assert (held_out["folds"], held_out["questions"]) == (5, 30) and held_out["candidate"]["em"]["value"] < 40


def test_folds_keep_a_dialogue_whole():
    rows = [question(number=index // 3, id=str(index)) for index in range(30)]
    places = folds(rows, 5, seed=0)
    assert set(places) == set(range(5)) and all(len(set(places[at : at + 3])) == 1 for at in range(0, 30, 3))


def test_an_encoder_that_cannot_be_loaded_is_named(engine, monkeypatch):
    def fail(name):
        raise ModelError(f"cannot load {name}")

    monkeypatch.setattr(embedding, "load_encoder", fail)
    assert any("Similar examples were left out" in note for note in compiled(tickets(8)).origin.report["notes"])
    with pytest.raises(ModelError, match="cannot load mine"):
        compiled(tickets(8), encoder="mine")


def test_a_list_that_is_never_wholly_right_still_gives_demonstrations(engine):
    (demo,) = bootstrap(rexgot.load_program("prompt"), [question("++--", answer=[0])])["answer"]
    assert ([*demo["options"].values()], demo["answer"]) == ([question("++--").options[at] for at in (0, 2, 3)], ["A"])


@pytest.mark.real_model
def test_the_real_encoder_finds_the_nearer_text():
    kettle, boiler, invoice = load_encoder(embedding.DEFAULT_ENCODER)(
        ["My kettle leaks.", "The boiler drips.", "Send the bill."]
    )
    assert kettle @ kettle == pytest.approx(1) and kettle @ boiler > kettle @ invoice + 0.2


def test_letters_teach_options_that_the_model_and_the_encoder_cannot_tell_apart(engine):
    engine.skill, unseen = 0.0, questions(20, start=100)
    rexgot.save_program(compiled(questions(30)), "program.json")
    assert rexgot.evaluate(rexgot.load_program("program.json"), unseen).summary.em >= 90
    assert rexgot.evaluate(compiled(questions(30), encoder=None), unseen).summary.em < 50
