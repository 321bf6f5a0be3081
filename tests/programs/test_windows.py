"""Dialogues that are too long for one window."""

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rexgot
from rexgot.errors import QuestionError
from rexgot.programs.windows import split
from tests.fakes import fake_lm, question

TURNS = [f"A: This is turn number t{number}." for number in range(200)]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=20), st.integers(4, 40))
def test_windows_fit_their_room_and_hold_every_word_in_order(lengths, room):
    turns = [" ".join(f"w{place}x{word}" for word in range(length)) for place, length in enumerate(lengths)]
    windows = [" ".join(each.turns).split() for each in split(turns, room, lambda turn: len(turn.split()))]
    assert max(map(len, windows)) <= room
    assert list(dict.fromkeys(word for each in windows for word in each)) == " ".join(turns).split()


@pytest.mark.parametrize("name", ["rexgot", "team"])
@pytest.mark.parametrize("place", [0, 100, 199])
def test_the_turn_that_decides_is_found_and_shown_wherever_it_is(engine, name, place):
    lean = engine.lean
    engine.lean = lambda prompt, kind, at: lean(prompt, kind, at) if f"t{place}." in prompt else -4
    graph = rexgot.load_program(name)(**question("-+-", dialogue=TURNS, target="").inputs(), explain=True).graph
    assert graph.answer == [1] and [each.turn for each in graph.support[1]] == [place]
    assert all(any(turn in prompt for prompt in engine.prompts) for turn in TURNS)


def test_over_budget_demonstrations_go_first_and_never_a_turn_or_the_question(engine):
    asked = question(dialogue=TURNS[:41], target="This is turn number t10.").inputs()
    program = rexgot.load_program("prompt")
    program.step.predict.demos = [rexgot.as_example(question("+-", 100, dialogue=TURNS[100:110]))]

    def under(budget):
        engine.requests.clear()
        with dspy.context(lm=fake_lm(engine, max_input_tokens=budget)):
            return " ".join(program(**asked).warnings), " ".join(engine.prompts)

    warnings, sent = under(120)
    assert "demonstrations" in warnings and "n100" not in sent
    assert all(turn in sent for turn in TURNS[:41]) and max(map(engine.count_tokens, engine.prompts)) <= 120
    asked["question"] = "why " * 100
    with pytest.raises(QuestionError, match="raise max_input_tokens"):
        under(120)


@pytest.mark.parametrize(
    ("later", "place", "answer"),
    [("B: Forget that.", 200, []), ("B: No apt thing, forget it.", 120, []), ("B: An apt thing, yes.", 120, [0])],
)
def test_a_later_turn_takes_back_one_in_another_window(engine, later, place, answer):
    def lean(prompt, kind, at):
        return 4 if kind == "apt" and "I need" in prompt and "forget" not in prompt.lower() else -4

    engine.lean = lean
    dialogue = [*TURNS[:place], later, *TURNS[place:]]
    dialogue[5] = "B: I need an apt thing."
    assert rexgot.ReXGoT()(**question("+-", dialogue=dialogue, target="").inputs()).answer == answer
