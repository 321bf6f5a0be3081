import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot.programs.prompting import replies

OPTIONS = ["She missed the bus.", "A friend gave her a lift.", "She overslept.", "It was raining."]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *((form, "AC") for form in ['["A","C"]', "A, C", "[A, C]", "A and C", "a,c,", "(A) (C)", "**A**, **C**"]),
        ("A, B, and C", "ABC"),
        ("A friend gave her a lift.", "B"),
        ("Answer: a friend gave her a lift", "B"),
        ("(B) A friend gave her a lift. (D) It was raining.", "BD"),
        ("None of the above", ""),
        ("All of the above", "ABCD"),
        ("A person would be upset, so C", "C"),
        ("Answer: A, C\nI should look again.\nCorrection. Answer: B, D", "BD"),
        ("A and C are right, but B is not.", "AC"),
        ("I think B, because D would be silly.", "B"),
        ("Speaker A is late. The correct options are B and D.", "BD"),
        ("B is unlikely. So the final answer is (D).", "D"),
        ("**Answer:**\nA, D", "AD"),
        ("Answer:\n- A\n- D", "AD"),
        ("Answer: B. None of the others fit.", "B"),
        ("Answer: None. Option B comes closest.", ""),
        ("I don't know", None),
        ("", None),
        ("(F)", None),
        ("A, F", None),
        ("A person would be upset.", None),
        ("A: Hello there.\nB: Good morning.", None),
    ],
)
def test_a_selection_is_read_or_left_unparsed(reply, expected):
    assert replies.read_selection(reply, OPTIONS) == (None if expected is None else set(map("ABCD".index, expected)))


def test_asked_for_wrong_options_a_reply_may_call_them_wrong():
    assert replies.read_selection("B is unreasonable, and D is wrong.", OPTIONS, naming_wrong=True) == {1, 3}
    assert replies.read_selection("A is reasonable; D is wrong.", OPTIONS, naming_wrong=True) == {3}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes", True),
        ("No, she would not.", False),
        ("No one would mind. So the answer is yes.", True),
        ("Yes, at first sight.\nAnswer: **no**", False),
        ("No one would mind.", None),
        ("Answer: yes or no", None),
        ("", None),
    ],
)
def test_yes_or_no(reply, expected):
    assert replies.read_yes_no(reply) is expected


def test_numbers_and_texts():
    assert replies.read_numbers("(0), (2)", 4) == {0, 2}
    assert replies.read_numbers("4", 4) is None
    assert replies.match_texts("she missed her bus | raining", OPTIONS) == {0, 3}
    assert replies.match_texts("xylophone", OPTIONS) is None


def test_a_reason_is_the_reply_without_its_verdict():
    assert replies.reason_in("Buses leave on time. So the final answer is (A).") == "Buses leave on time."
    assert replies.reason_in("Answer: (A), (C)") == ""


@given(
    st.sets(st.integers(0, 25), min_size=1),
    st.sampled_from(["{}", "({})", "**{}**", '"{}"']),
    st.sampled_from([", ", " and ", " "]),
    st.sampled_from(["", "Answer: ", "I weighed A and B.\nAnswer: "]),
)
def test_any_list_of_letters_is_read_back(chosen, style, separator, opening):
    reply = opening + separator.join(style.format(chr(65 + index)) for index in chosen)
    assert replies.read_selection(reply, [f"choice number {index}" for index in range(26)]) == chosen


@given(st.text() | st.text("ABCDZ ,.:()answer\n"))
def test_any_text_gives_options_that_exist_or_nothing(reply):
    for named in (
        replies.read_selection(reply, OPTIONS),
        replies.read_numbers(reply, 4),
        replies.match_texts(reply, OPTIONS),
    ):
        assert named is None or named <= {0, 1, 2, 3}
