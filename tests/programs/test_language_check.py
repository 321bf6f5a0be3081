"""An English-only model refuses another language, marks what may be one, and answers the rest."""

import json
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.cli import startup
from rexgot.errors import QuestionError
from rexgot.lm.config import resolve
from rexgot.lm.weights import Weights
from rexgot.programs.asking.profile import Profiles, shipped
from tests.fakes import FakeEngine, fake_lm

CASES = Path(__file__).parents[1] / "data/cases"
FLAN = "google/flan-t5-base"
ASK = {"question": "Why did the customer write?", "tags": ["an apt thing a", "an odd thing b"]}


class Plain(dspy.Module):
    def __init__(self):
        self.predict = dspy.Predict("dialogue -> answer")

    def forward(self, **_):
        return dspy.Prediction(answer=[0])


def english_only(**spec):
    return dspy.context(lm=fake_lm(FakeEngine(name=FLAN), **spec))


def predictions(case, program="team"):
    return list(rexgot.predict(program, CASES / f"{case}.csv", review_below=0, **ASK))


def test_english_with_foreign_words_or_a_foreign_footer_is_answered():
    with english_only():
        assert [each.answer for each in predictions("english-refused")] == [[0]] * 7


def test_a_short_foreign_line_is_marked_however_sure_the_model_is():
    with english_only():
        found = predictions("foreign-passed")
    assert len(found) == 23 and all(each.review for each in found)
    assert found[0].answer == [0] and "may not be in English" in found[0].warnings[0]


def fine_tuned():
    weights = Weights(base=FLAN, folder="weights", checksum="0", steps=["classify"])
    program = rexgot.load_program("team")
    program.settings = program.settings.model_copy(update={"weights": weights})
    return program


def with_profiles_that_name_no_language():
    program = rexgot.load_program("team")
    layers = {key: layer | {"english_only": False} for key, layer in shipped().layers.items()}
    program.steps[0].profiles = Profiles(layers)
    return program


@pytest.mark.parametrize("program", [rexgot.ReXGoT, Plain, fine_tuned, with_profiles_that_name_no_language])
def test_every_program_refuses_foreign_sentences(program):
    with english_only():
        found = predictions("foreign-sentences", program())
    assert len(found) == 4 and all("this model reads English" in each.error for each in found)


def test_a_model_of_many_languages_is_not_checked_but_one_english_step_is_enough(engine):
    assert not any(each.review for each in predictions("foreign-sentences"))
    program = rexgot.ReXGoT()
    program.exclude.set_lm(fake_lm(FakeEngine(name=FLAN)))
    with pytest.raises(QuestionError, match="Spanish"):
        program(dialogue=["Mi paquete lleva una semana de retraso."], question="Why?", options=ASK["tags"])


@pytest.mark.parametrize("way", ["flag", "config"])
def test_language_any_turns_the_check_off(cli, monkeypatch, way):
    def load(name, config, cache, language):
        spec = resolve(name, config, **({"language": language} if language else {}))[1]
        return fake_lm(FakeEngine(name=FLAN), language=spec.language)

    monkeypatch.setattr(startup, "load_lm", load)
    command = ["predict", CASES / "foreign-sentences.csv", "--question", "Why?", "--option", "an apt thing a"]
    assert cli(*command).code == 1
    if way == "config":
        Path("rexgot.toml").write_text('[lm.flan-t5-base]\nmodel = "flan-t5-base"\nlanguage = "any"\n')
    outcome = cli(*command, *(["--language", "any"] if way == "flag" else []))
    lines = map(json.loads, outcome.out.splitlines())
    assert [(line["answer"], line["warnings"]) for line in lines] == [([0], [])] * 4
