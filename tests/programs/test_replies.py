"""A written reply is read as what it says, or not at all."""

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rexgot
from rexgot.programs.asking import replies
from rexgot.programs.asking.forms import Form
from tests.fakes import question

OPTIONS = ["She missed the bus.", "A friend gave her a lift.", "She overslept.", "It was raining."]
RIGHT, WRONG = Form("answer", "letters"), Form("excluded", "letters", naming_wrong=True)


def named(reply, form=RIGHT, options=OPTIONS):
    verdicts = form.read(replies.without_thinking(reply), options)
    return verdicts and "".join(map(str, form.as_output(options, verdicts)))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *((form, "AC") for form in ['["A","C"]', "A, C", "[A, C]", "A and C", "a,c,", "(A) (C)", "**A**, **C**"]),
        ("A, B, and C", "ABC"),
        ("A friend gave her a lift.", "B"),
        ("Answer: a friend gave her a lift", "B"),
        ("(B) A friend gave her a lift. (D) It was raining.", "BD"),
        ("Answer:\n\nA. She missed the bus.\n\nC. She overslept.", "AC"),
        ("None of the above", ""),
        ("All of the above", "ABCD"),
        ("A person would be upset, so C", "C"),
        ("Answer: A, C\nI should look again.\nCorrection. Answer: B, D", "BD"),
        ("B is unlikely. So the final answer is (D).", "D"),
        ("The correct answers are B and D.", "BD"),
        ("**Answer:**\nA, D", "AD"),
        ("Answer:\n- A\n- D", "AD"),
        ("Answer: B. None of the others fit.", "B"),
        ("<think>The answer is B, I suppose.</think>\nA, C", "AC"),
        ("Maybe B.</think> A, C", "AC"),
    ],
)
def test_the_agreed_form_is_read(reply, expected):
    assert named(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        *("I don't know", "", "(F)", "A, F", "A person would be upset.", "A: Hello there.\nB: Good morning."),
        "Answer: A, C\nExcluded: B, D",
        "The correct answer is A. The incorrect answers are B and D.",
        "Right answers: A\nWrong answers: B, D",
        "Answer: all except B",
        "Answer: A, C (B is excluded)",
        "Answer: A. C is right as well.",
        "Answer: A. She overslept, too.",
        "Answer: B to D",
        "Answer: B-D",
        "Answer: A or C",
        "Answer: not B",
        "B is wrong, so is C",
        "B is wrong, and so C.",
        "<think>The answer is B",
    ],
)
def test_anything_else_is_left_unparsed(reply):
    assert named(reply) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("They ignore the bus. Answer: B, D", "BD"),
        ("Excluded: none", ""),
        ("The reasonable answers are A and C.", None),
        ("The correct answer is A.", None),
        ("Excluded: B, D\nAnswer: A, C", None),
        ("The bus was gone, so A", None),
    ],
)
def test_asked_for_the_wrong_options(reply, expected):
    assert named(reply, WRONG) == expected


def test_a_letter_inside_an_options_text_is_text():
    assert named("Answer: (C) Plan B", options=["Wait", "Walk", "Plan B"]) == "C"
    assert named("Answer: Walk, Wait", options=["Wait", "Walk", "Plan B"]) == "AB"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes", True),
        ("No, she would not.", False),
        ("No one would mind. So the answer is yes.", True),
        ("Yes, at first sight.\nAnswer: **no**", False),
        ("Answer: yes it is", True),
        ("No one would mind.", None),
        ("Answer: yes or no", None),
        ("Yes, it seems so. Is it really? No.", None),
        ("", None),
    ],
)
def test_yes_or_no(reply, expected):
    assert replies.read_yes_no(reply) is expected


def test_numbers_and_texts():
    assert [named(reply, Form("numbers", "numbers")) for reply in ("(0), (2)", "4")] == ["02", None]
    assert replies.match_texts("she missed her bus | raining", OPTIONS) == {0, 3}
    assert replies.match_texts("I do not know the answer", OPTIONS) is None


def test_a_reason_is_the_reply_without_its_verdict():
    assert replies.reason_in("Buses leave on time. So the final answer is (A).") == "Buses leave on time."
    assert replies.reason_in("He is late so he ran.") == "He is late so he ran."
    assert replies.reason_in("Answer: (A), (C)") == ""


@given(
    st.sets(st.integers(0, 25), min_size=1),
    st.sampled_from(["{}", "({})", "**{}**", '"{}"']),
    st.sampled_from([", ", " and ", " "]),
    st.sampled_from(["", "Answer: ", "I weighed A and B.\nAnswer: "]),
)
def test_any_list_of_letters_is_read_back(chosen, style, separator, opening):
    letters = [chr(65 + index) for index in sorted(chosen)]
    reply = opening + separator.join(map(style.format, letters))
    assert named(reply, options=[f"choice number {index}" for index in range(26)]) == "".join(letters)


@given(st.text() | st.text("ABCDZ ,.:()answer\n"), st.sampled_from(["letters", "numbers", "texts"]))
def test_any_text_gives_a_verdict_per_option_or_nothing(reply, kind):
    assert len(Form("answer", kind).read(reply, OPTIONS) or OPTIONS) == len(OPTIONS)


def ask_api(server, *answers, program="cot"):
    scripted = iter(answers)
    server.write = lambda prompt: next(scripted)
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        return rexgot.load_program(program)(**question().inputs())


@pytest.mark.parametrize(
    "reply",
    [
        "<reason>B is out.</reason><answer><item>A</item><item>C</item></answer>",
        "<reason>B is out.</reason><answer>A, C</answer>",
        "Option B is far-fetched.\n<answer>A, C</answer>",
        "B is out.\nAnswer: A, C",
    ],
)
def test_an_api_reply_is_read_in_one_call(server, reply):
    assert ask_api(server, reply).answer == [0, 2]


@pytest.mark.parametrize("first", ["Answer: A, C\nExcluded: B, D", "<reason>Hm.</reason><answer>F</answer>"])
def test_an_unclear_api_reply_is_asked_for_again_and_then_counted(server, first):
    assert ask_api(server, first, "Answer: C").answer == [2]
    assert 'end with "Answer:"' in server.bodies[-1]["messages"][-1]["content"]
    with pytest.raises(rexgot.QuestionError, match="unparsed reply"):
        ask_api(server, first, first)


def test_an_api_reason_that_hits_the_token_limit_is_kept_and_marked(server):
    step = ask_api(server, ("<reason>It seems rather that", "length"), "<answer>A</answer>").graph.paths[0].steps[0]
    assert (step.reason, step.nodes[0].cut, step.nodes[0].right) == ("It seems rather that", True, True)
