"""The shapes that a row's parts may take."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot import load_data
from rexgot.errors import InputError

TURNS = ["user: My lamp broke.", "assistant: Sorry!", "user: Refund it."]
ROW = {"dialogue": TURNS, "question": "Why?", "options": ["Anger.", "Joy, mostly.", "Cost."]}
CHAT = [
    {"role": "user", "content": "My lamp broke."},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Sorry!"}]},
    {"Role": "user", "Content": "Refund it."},
]


def one(layout=None, **changes):
    return load_data([ROW | changes], **layout or {})[0]


@pytest.mark.parametrize("dialogue", [TURNS, "\r\n\r\n".join(TURNS), str(TURNS), CHAT, json.dumps(CHAT), str(CHAT)])
def test_dialogues(dialogue):
    assert one(dialogue=dialogue).dialogue == TURNS


def test_a_transcript_in_brackets_is_not_a_list():
    assert one(dialogue="[10:01] A: Hi\n[laughs]").dialogue == ["[10:01] A: Hi", "[laughs]"]


@pytest.mark.parametrize(
    "options",
    [
        "Anger.\nJoy, mostly.\nCost.",
        "A) Anger. | B) Joy, mostly. | C) Cost.",
        "Anger.; Joy, mostly.; Cost.",
        "['Anger.' 'Joy, mostly.'\n 'Cost.']",
        {"B": "Joy, mostly.", "A": "Anger.", "C": "Cost."},
        {"label": ["A", "B", "C"], "text": ROW["options"]},
    ],
)
def test_options(options):
    assert one(options=options).options == ROW["options"]


@pytest.mark.parametrize(
    "answer",
    [[0, 2], "0,2", "[0, 2]", "1; 3", "A, C", "a and c", ["A", "C"], "(A) (C)", "anger | Cost.", [True, False, True]],
)
def test_answers(answer):
    assert one(answer=answer).answer == [0, 2]


def test_an_answer_text_may_hold_a_comma_and_a_blank_answer_is_no_label():
    assert one(answer="Joy, mostly.").answer == [1]
    assert (one(answer="None").answer, one(answer=" ").answer, one(answer=float("nan")).answer) == ([], None, None)


@pytest.mark.parametrize(
    ("changes", "flag", "layout", "expected"),
    [
        ({"answer": "2"}, "--answer-base", {"answer_base": 1}, [1]),
        ({"answer": [1, 3]}, "--answer-base", {"answer_base": 1}, [0, 2]),
        ({"answer": [1, 0, 1]}, "--answers-as mask", {"answers_as": "mask"}, [0, 2]),
        ({"answer": "2", "options": ["2", "1", "0"]}, "--answers-as", {"answers_as": "texts"}, [0]),
        ({"answer": "A", "options": ["B", "A"]}, "--answers-as", {"answers_as": "letters"}, [0]),
    ],
)
def test_an_ambiguous_answer_names_the_flag_that_settles_it(changes, flag, layout, expected):
    with pytest.raises(InputError, match=flag):
        one(**changes)
    assert one(layout, **changes).answer == expected


def test_the_whole_file_decides_where_numbers_start():
    rows = [ROW | {"answer": "2"}, ROW | {"answer": "3"}]
    assert load_data(rows, limit=1)[0].answer == [1]
    with pytest.raises(InputError, match=r"row 2: answer counts from 1, but from 0 at .*row 3"):
        load_data([*rows, ROW | {"answer": "0"}])


@pytest.mark.parametrize(("name", "rows"), [("answer", 20), ("labels", 1)])
def test_a_list_of_integers_that_may_count_from_1_is_refused(name, rows):
    Path("rows.jsonl").write_text(json.dumps(ROW | {"answer": [1, 2]}))
    assert load_data("rows.jsonl")[0].answer == [1, 2]
    Path("rows.jsonl").write_text(f"{json.dumps(ROW | {name: [1, 2]})}\n" * rows)
    with pytest.raises(InputError, match="--answer-base"):
        load_data("rows.jsonl")


@pytest.mark.parametrize("answer", [[None, 2], [float("nan"), 2], 1.3, "D", "Anger., Fear.", {"a": 7}])
def test_an_answer_that_names_no_option_is_refused(answer):
    with pytest.raises(InputError, match="row 1: answer: "):
        one(answer=answer)


def test_a_target_is_text_a_turn_number_or_absent():
    assert [one(target=number).target for number in (0, "3", -1, None)] == ["My lamp broke.", *["Refund it."] * 2, ""]
    with pytest.raises(InputError, match="--turn-base"):
        one(target=1)
    assert one({"turn_base": 0}, target=1).target == "Sorry!"
    assert one(dialogue=["A: How many?", "B: 2"], target="2").target == "2"


def test_synonyms_columns_and_one_question_for_all():
    row = {"Messages": CHAT, "Query": "Why?", "A": "Anger.", "B": "Joy, mostly.", "C": "Cost.", "X": 1}
    assert load_data([row])[0] == one() == one(context="A shop.")
    assert load_data([{"Body": TURNS}], columns={"dialogue": "body"}, question="Why?", options=ROW["options"]) == [
        one()
    ]
    assert one({"columns": {"options": ["y", "x"]}}, x="Yes", y="No").options == ["No", "Yes"]
    with pytest.raises(InputError, match="there is no column body; use one of dialogue, question"):
        one({"columns": {"dialogue": "body"}})


LEAVES = st.none() | st.booleans() | st.integers(-2, 5) | st.floats() | st.text("AB01,|\n[]'\"{} x", max_size=8)
KEYS = st.sampled_from(["role", "content", "text", "A"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=5)


@pytest.mark.parametrize("field", ["dialogue", "target", "options", "answer"])
@given(VALUES)
def test_any_value_gives_a_sound_question_or_one_line(field, value):
    try:
        question = one(**{field: value})
    except InputError as error:
        assert "row 1" in str(error) and "\n" not in str(error)
    else:
        assert all(0 <= index < len(question.options) for index in question.answer or ())
        assert all(option.strip() for option in question.options)
