"""Shots and `compile` train a tiny random T5 for real."""

import json
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import RexgotWarning
from rexgot.inference.records import answer_all
from rexgot.optimize import learning
from rexgot.optimize.finetuning import brief, memory
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.storage import cache_folder
from tests.fakes import question, questions

TRAIN = questions(12, patterns=("+-", "-+"))
ASKED = question("+-", 500).inputs()


@pytest.fixture
def model(tiny, monkeypatch):
    """A random model learns slowly, so it takes large steps."""
    monkeypatch.setattr(Recipe, "learning_rate_for", lambda recipe, config: 0.01)
    monkeypatch.setattr(learning, "_ERRORS", 1e9)
    with dspy.context(lm=rexgot.load_lm(tiny())):
        yield


def few(**options):
    return rexgot.few_shot(rexgot.ReXGoT(), TRAIN, 4, **options)


def test_shots_train_weights_that_are_cached_saved_and_the_same_for_a_seed(model, monkeypatch):
    program = few()
    scores = program(**ASKED).graph.scores
    assert scores != few(learn="rule")(**ASKED).graph.scores
    assert rexgot.evaluate(program, [question("+-", 500)]).summary.learned == "rule and weights"
    rexgot.save_program(program, "few.json")
    with monkeypatch.context() as untrainable:
        untrainable.delattr(brief, "trained_briefly")
        assert few().lesson == program.lesson
        shutil.rmtree(cache_folder() / "weights")
        assert rexgot.load_program("few.json")(**ASKED).graph.scores == scores
    assert few().lesson.weights.checksum == program.lesson.weights.checksum


def test_if_training_cannot_fit_it_says_so_and_learns_the_rule(model, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 0)
    with pytest.warns(RexgotWarning, match="weights were left alone: training .* needs about"):
        program = few()
    assert rexgot.evaluate(program, [question("+-", 500)]).summary.learned == "rule but not weights"


def test_a_compiled_program_carries_its_weights_into_shots_and_fine_tuning(model):
    compiler = rexgot.Compiler(trials=1, learn="weights")
    compiled = compiler.compile(rexgot.ReXGoT(), trainset=TRAIN)
    report = compiled.origin.report
    assert [change["what"] for change in report["changes"]] == ["Weights"]
    assert sum(part["gain"]["em"]["value"] for part in report["parts"]) == report["held_out"]["gain"]["em"]["value"] > 0
    Path("made").mkdir()
    compiled.save("made/compiled.json")
    shutil.rmtree(cache_folder() / "weights")
    Path("made").rename("moved")
    loaded = rexgot.load_program("moved/compiled.json")
    assert loaded(**ASKED).answer == [0]
    further = rexgot.few_shot(loaded, questions(8, start=50), 4).lesson.weights
    assert further.checksum != loaded.settings.weights.checksum
    tuned = rexgot.finetune(loaded, TRAIN, "tuned", epochs=1)
    assert json.loads(Path("tuned/training.json").read_text())["setup"]["adapter"] == loaded.settings.weights.checksum
    assert not tuned.settings.weights.calibrated


TAGS = ["It is about a parcel.", "It is about a refund.", "It is about the weather."]


def tagged(number):
    """No message is about the weather."""
    text = f"A: My {['parcel', 'refund'][number % 2]} number {number} is late."
    return rexgot.Question(dialogue=[text], question="What is it about?", options=TAGS, answer=[number % 2])


@pytest.mark.parametrize("learn", [None, "weights"])
@pytest.mark.parametrize("added", [[], ["It is about a key.", "None of the above"]])
def test_a_tag_that_no_shot_says_yes_to_is_decided_as_before_though_weights_are_trained(model, learn, added):
    program = rexgot.few_shot(rexgot.ReXGoT(), map(tagged, range(8)), 8, learn=learn)
    rexgot.save_program(program, "few.json")
    asked = tagged(100).inputs() | {"options": TAGS + added, "explain": True}
    before, after = (each(**asked) for each in (rexgot.ReXGoT(), rexgot.load_program("few.json")))

    untaught = [2, 3] if added else [2]
    assert program.lesson.weights.tags == TAGS[:2]
    assert after.graph.scores[0] != before.graph.scores[0]
    for index in untaught:
        assert after.probabilities[index] == pytest.approx(before.probabilities[index])
        assert (index in after.answer) == (index in before.answer)
        assert after.graph.explanations[index] == before.graph.explanations[index]
    assert after.graph.paths[-1].decides == untaught
    assert "without the trained weights, decides C" in after.graph._repr_html_()


def some_untagged():
    return [*map(tagged, range(5)), *(tagged(number).model_copy(update={"answer": []}) for number in range(5, 8))]


@pytest.mark.parametrize(("learn", "has_count"), [("rule", True), (None, False)])
def test_a_run_names_a_learned_answer_count_only_if_its_shots_taught_one(model, learn, has_count):
    program = rexgot.few_shot(rexgot.ReXGoT(), some_untagged(), 8, learn=learn)
    first, again = (rexgot.evaluate(program, [tagged(100)], "run").summary for _ in range(2))
    for summary in (first, again):
        assert ("learned answer count" in summary.title) == (summary.prior == "learned") == has_count


def test_on_tags_the_rule_shifts_no_score_of_trained_weights(model):
    shots = some_untagged()
    alone, beside = (rexgot.few_shot(rexgot.ReXGoT(), shots, 8, learn=each).lesson.rule for each in ("rule", None))
    assert alone.count_prior and any(alone.option_bias.values())
    assert not (beside.count_prior or beside.intercept or beside.similar or any(beside.option_bias.values()))


def test_tags_of_which_one_is_always_right_keep_that_count_beside_trained_weights(model):
    lesson = rexgot.few_shot(rexgot.ReXGoT(), map(tagged, range(8)), 8).lesson
    right = lesson.rule.count_prior.right
    assert lesson.weights and right[1] == max(right) > 0


def test_tags_that_only_some_questions_share_are_not_chosen_for_exact_match(model):
    def feelings(number):
        name = ["Ann", "Bob", "Cyd", "Dee"][number % 4]
        options = [f"{name} is {feeling}." for feeling in ("sad", "glad", "cross")]
        return tagged(number).model_copy(update={"options": options})

    metrics = [
        rexgot.few_shot(rexgot.ReXGoT(), map(feelings, range(shots)), shots, learn="rule").lesson.rule.metric
        for shots in (4, 8)
    ]
    assert metrics == ["em", "f1"]


def test_compile_falls_back_on_the_rule_if_the_weights_show_no_gain(model, monkeypatch):
    def misled(learner, program, asked):
        """As if training had taught the model the opposite of the labels."""
        records = list(answer_all(program, enumerate(asked)))
        for each, record in zip(asked, records, strict=True):
            for path in record.graph.paths:
                path.scores[:] = [-20.0 if index in each.gold else 20.0 for index in range(len(TAGS))]
        return records

    monkeypatch.setattr(learning.Learner, "_cross_fitted", misled)
    compiled = rexgot.Compiler(trials=1, learn=["rule", "weights"]).compile(
        rexgot.ReXGoT(), trainset=map(tagged, range(20))
    )
    report = compiled.origin.report
    assert compiled.settings.rule.option_bias and not compiled.settings.weights
    assert "The weights were left alone: with them, there was no held-out gain." in report["notes"]
    assert sum(part["gain"]["f1"]["value"] for part in report["parts"]) == pytest.approx(
        report["held_out"]["gain"]["f1"]["value"]
    )


def test_weights_that_know_every_tag_or_none_draw_no_further_path(model):
    program = rexgot.few_shot(rexgot.ReXGoT(), map(tagged, range(8)), 8)
    for options in (TAGS[:2], ["It rains.", "It snows."]):
        graph = program(**tagged(100).inputs() | {"options": options}).graph
        assert not any(path.decides for path in graph.paths)
