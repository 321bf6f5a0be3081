"""`Other`, `None of the above` and `All of the above`."""

from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot import Option
from rexgot.data.tags import read_tags
from rexgot.errors import InputError
from rexgot.programs.catalog import PROGRAMS
from tests.fakes import question
from tests.optimize.test_rule_fitting import TAGS, tickets


def ask(pattern, *more, name="rexgot", **settings):
    asked = question(pattern).inputs()
    return rexgot.load_program(name, **settings)(**asked | {"options": [*asked["options"], *more]})


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("pattern", "answer"), [("---", [3]), ("+-+", [0, 2]), ("+++", [0, 1, 2, 4])])
def test_they_follow_from_the_other_options_and_no_model_sees_them(engine, name, pattern, answer):
    result = ask(pattern, "None of the above.", "ALL OF THE ABOVE", name=name)
    # A list that is only ranked cannot say that all or none are right.
    if name.startswith("rexgot") or name in ("team", "ccid") or pattern == "+-+":
        assert result.answer == answer
    assert (3 in result.answer) == (result.answer == [3]) and result.answer
    assert "above" not in repr(engine.requests).lower().replace("conversation above", "")


def test_on_an_api_too(server):
    with dspy.context(lm=rexgot.load_lm("api")):
        assert [ask(pattern, "Other").answer for pattern in ("--", "-+")] == [[2], [1]]


def test_a_fallback_changes_nothing_for_the_others_and_has_the_probability_of_an_empty_answer(engine):
    engine.skill = 1.5
    plain, with_other = ask("---"), ask("---", "Other")
    assert with_other.probabilities == pytest.approx([*plain.probabilities, plain.confidence])
    assert with_other.confidence == pytest.approx(plain.confidence)


@pytest.mark.parametrize(("pattern", "answer"), [("---", [3]), ("-+-", [1]), ("+++", [4])])
def test_each_counts_as_one_under_select(engine, pattern, answer):
    assert ask(pattern, "None of the above", "All of the above", select=1).answer == answer


def test_a_tag_sheet_says_which_tag_is_the_fallback(engine):
    Path("tags.csv").write_text("name,description,fallback\nlate,an odd thing a,\nother,an odd thing b,no\nrest,,x\n")
    program = rexgot.ReXGoT()
    (prediction,) = rexgot.predict(program, ["Hello."], question="Why?", tags="tags.csv")
    assert prediction.tags == ["rest"] and "odd thing b" in repr(engine.requests)
    stored = rexgot.Question.model_validate_json(prediction.question.model_dump_json())
    assert [option.fallback for option in stored.options] == [None, False, True]


@pytest.mark.parametrize(
    ("sheet", "complaint"), [("a,,maybe", "write yes or no"), ("a,,\nb,a,yes", "cannot have a parent")]
)
def test_a_fallback_cell_with_no_clear_meaning_is_refused(sheet, complaint):
    Path("tags.csv").write_text(f"name,parent,fallback\n{sheet}\n")
    with pytest.raises(InputError, match=complaint):
        read_tags("tags.csv")


def test_other_under_a_parent_is_an_ordinary_tag(engine):
    options = [Option("billing", "an odd thing a"), Option("other", "an apt thing b", parent="billing")]
    assert rexgot.ReXGoT()(**question().inputs() | {"options": options}).answer == [0, 1]


def test_compiling_learns_the_other_tags_and_keeps_the_fallback(engine):
    def with_other(rows):
        return [row.model_copy(update={"options": [*TAGS, "Other"], "answer": row.gold or [3]}) for row in rows]

    compiled = rexgot.Compiler(trials=1, max_demos=0).compile(rexgot.ReXGoT(), trainset=with_other(tickets(40)))
    test = with_other(tickets(20, start=100))
    assert any(row.gold == [3] for row in test) and rexgot.evaluate(compiled, test).summary.em == 100
