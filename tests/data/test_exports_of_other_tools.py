"""Logs, masks and labels as other tools export them: each is read rightly, or refused with the way out."""

import json
from pathlib import Path

import pytest

from rexgot import load_data
from rexgot.errors import InputError

TAGS = ["Noise", "Heat, damp or mould", "Rent"]
ASKED = {"question": "What is wrong?", "options": TAGS}
TURNS = ["tenant: The wall is wet.", "agent: Since when?", "tenant: Monday."]


def sheet(text, name="rows.csv", **layout):
    Path(name).write_text(text)
    return load_data(name, **layout)


def answers(questions):
    return [question.answer for question in questions]


@pytest.mark.parametrize("form", [list, json.dumps, lambda mask: f"{mask[0]},{mask[1]}"])
def test_masks_of_two_options(form):
    rows = [{"text": "Hi.", "label": form(mask)} for mask in ([0, 1], [0, 0], [1, 0], [1, 1])]
    asked = ASKED | {"options": TAGS[:2]}
    assert answers(load_data(rows, **asked)) == [[1], [], [0], [0, 1]]
    assert answers(load_data(rows, limit=1, **asked)) == [[1]]
    assert answers(load_data([rows[0], {"text": "Hi.", "label": [1]}], **asked)) == [[0, 1], [1]]
    with pytest.raises(InputError, match=r"row 2: .* --answers-as mask"):
        load_data([*rows, {"text": "Hi.", "label": [1]}], **asked)


@pytest.mark.parametrize(
    "options",
    [
        dict(zip(TAGS, [0, 1, 1], strict=True)),
        json.dumps(dict(zip(TAGS, [False, True, True], strict=True))),
        [{"text": tag, "label": tag != "Noise"} for tag in TAGS],
        [{"text": tag, "is_correct": int(tag != "Noise")} for tag in TAGS],
        {"choices": TAGS, "labels": [0, 1, 1]},
    ],
)
def test_options_that_carry_their_own_gold(options):
    (question,) = load_data([{"text": "Hi.", "question": "Why?", "choices": options}])
    assert (question.options, question.answer) == (TAGS, [1, 2])


@pytest.mark.parametrize("options", [{"A": 0, "B": 1}, [{"label": 0, "text": "0"}, {"label": 1, "text": "1"}]])
def test_labels_that_only_name_the_options_are_no_gold(options):
    (question,) = load_data([{"text": "Hi.", "question": "How many?", "choices": options}])
    assert (question.options, question.answer) == (["0", "1"], None)


@pytest.mark.parametrize(
    "log",
    [
        "chat_id,speaker,text\n4,tenant,The wall is wet.\n5,tenant,Hi.\n4,agent,Since when?\n4,tenant,Monday.",
        "Conversation ID,Turn,Role,Message\n4,10,tenant,Monday.\n4,1,tenant,The wall is wet.\n"
        "4,2,agent,Since when?\n5,1,tenant,Hi.",
        "id,chat_id,sender,utterance,time\n1,4,tenant,The wall is wet.,9:00\n2,4,agent,Since when?,9:01\n"
        "3,4,tenant,Monday.,9:02\n4,5,tenant,Hi.,9:03",
    ],
)
def test_one_row_per_turn(log):
    first, second = sheet(log, **ASKED)
    assert (first.id, first.dialogue, first.target, second.dialogue) == ("4", TURNS, "", ["tenant: Hi."])


def test_a_logs_label_stands_on_any_of_its_rows_but_may_not_differ():
    log = "id,speaker,text,label\n4,tenant,The wall is wet.,\n4,agent,Since when?,Rent\n4,tenant,Monday.,"
    assert answers(sheet(log, **ASKED)) == [[2]]
    with pytest.raises(InputError, match=r"label differs .* --rows questions"):
        sheet(log + "Noise", **ASKED)
    assert answers(sheet(log + "Noise", rows="questions", **ASKED)) == [None, [2], [0]]


def test_rows_with_their_own_ids_and_an_author_stay_whole_dialogues():
    assert [each.dialogue for each in sheet("id,author,text\n1,Kim,Hi.\n2,Lee,Bye.", **ASKED)] == [["Hi."], ["Bye."]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chat.csv", "\n".join(["Transcript", *TURNS])),
        ("chat.csv", "\n".join(["chat_id,text", *(f"4,{turn}" for turn in TURNS)])),
        ("chat.csv", "\n".join(["speaker,text", *(turn.replace(": ", ",") for turn in TURNS)])),
    ],
)
def test_rows_that_could_be_turns_are_refused_until_a_flag_says(name, text):
    with pytest.raises(InputError, match="--rows questions or --rows turns"):
        sheet(text, name, **ASKED)
    assert [each.dialogue for each in sheet(text, name, rows="turns", **ASKED)] == [TURNS]
    assert len(sheet(text, name, rows="questions", **ASKED)) == 3


def test_one_column_per_tag():
    text = 'text,RENT,noise,"Heat, damp or mould"\nWet.,no,0,TRUE\nLoud.,x,1,\nHi.,0,0,0\nBye.,,,'
    assert answers(sheet(text, **ASKED)) == [[1], [0, 2], [], None]
    assert answers(sheet(text, blank_as_none=True, **ASKED))[-1] == []
    named = sheet(text, question="Why?", columns={"answer": ["noise", "rent"]})[1]
    assert (named.options, named.answer) == (["noise", "RENT"], [0, 1])
    with pytest.raises(InputError, match="line 2: answer: 'maybe' is no yes or no"):
        sheet(text.replace("TRUE", "maybe"), **ASKED)
    with pytest.raises(InputError, match="have a column, but not 'Rent'"):
        sheet(text.replace("RENT", "Rnet"), **ASKED)


@pytest.mark.parametrize(
    "names",
    [
        "Option A,Option B,Optoin C,Option D",
        "Option A,Option B,Option C,Opiton D",
        "choice1,choice2,x,choice4",
        "A,B,x,D",
    ],
)
def test_a_mistyped_option_column_is_refused(names):
    with pytest.raises(InputError, match=r"line 2: .*correct the header"):
        sheet(f"text,question,{names}\nHi.,Why?,w,x,y,z")


@pytest.mark.parametrize(("column", "asked"), [("Tagret", "Why?"), ("focus", "The cause of target?")])
def test_a_target_that_was_not_found_is_refused(column, asked):
    with pytest.raises(InputError, match=f"{column}.*--column target="):
        sheet(f"text,{column},question,options\nHi.,Hi.,{asked},x|y")
    assert load_data("rows.csv", columns={"target": ""})[0].target == ""


def test_numbered_answer_columns_are_the_gold_beside_options_and_the_options_without():
    first, second = sheet("text,question,Option A,Option B,Answer 1,Answer 2\nHi.,Why?,x,y,B,\nHi.,Why?,x,y,A,B")
    assert (first.options, first.answer, second.answer) == (["x", "y"], [1], [0, 1])
    assert sheet("text,question,Answer 1,Answer 2\nHi.,Why?,x,y")[0].options == ["x", "y"]


@pytest.mark.parametrize("other", ["messages", "context"])
def test_two_columns_that_could_be_the_dialogue_are_refused(other):
    with pytest.raises(InputError, match=f"{other} and text could both be the dialogue"):
        sheet(f"{other},text\n12,The wall is wet.", **ASKED)
    assert sheet(f"{other},text\n12,The wall is wet.", columns={"dialogue": "text"}, **ASKED)


def test_a_tool_call_has_no_text_but_keeps_its_number():
    chat = [
        {
            "role": "tenant",
            "content": [{"type": "image", "url": "wall.png"}, {"type": "text", "value": "The wall is wet."}],
        },
        {"role": "agent", "tool_calls": [{"id": "1"}]},
        {"role": "agent", "content": "Since when?"},
        {"role": "tenant", "parts": [{"text": "Monday."}]},
    ]
    (question,) = load_data([{"messages": chat, "target": 2}], turn_base=0, **ASKED)
    assert (question.dialogue, question.target) == (TURNS, "Since when?")
    with pytest.raises(InputError, match="message 1 has no text"):
        load_data([{"messages": chat, "target": 1}], turn_base=0, **ASKED)
    with pytest.raises(InputError, match="a text part of a message has no text"):
        load_data([{"messages": [{"role": "user", "content": [{"type": "text", "words": "Hi."}]}]}], **ASKED)


@pytest.mark.parametrize("marks", [["(A)", "(B)", "(C)"], ["a.", "b.", "c."], ["1)", "2)", "3)"]])
def test_options_lose_their_own_letters(marks):
    options = [f"{mark} {tag}" for mark, tag in zip(marks, TAGS, strict=True)]
    rows = [
        {"text": "Hi.", "question": "Why?", "options": options, "answer": gold} for gold in ("C", "Rent", options[2])
    ]
    assert [(each.options, each.answer) for each in load_data(rows)] == [(TAGS, [2])] * 3


def test_nested_fields_are_named_with_dots():
    choices = [{"label": label, "text": tag} for label, tag in zip("ABC", TAGS, strict=True)]
    row = {"answerKey": "C", "question": {"stem": "It is due. What is?", "choices": choices}}
    (question,) = load_data([row], columns={"dialogue": "question.stem", "question": "question.stem"})
    assert (question.dialogue, question.options, question.answer) == ([question.question], TAGS, [2])


@pytest.mark.parametrize(
    "label",
    [
        "BC",
        "Heat, damp or mould#Rent",
        "Rent, Heat, damp or mould",
        json.dumps({"choices": TAGS[1:]}),
        {"Noise": False, "Heat, damp or mould": True, "Rent": True},
    ],
)
def test_labels_as_annotation_tools_join_them(label):
    assert answers(load_data([{"text": "Hi.", "label": label}], **ASKED)) == [[1, 2]]


def test_a_blank_label_is_none_only_if_a_flag_says_so():
    with pytest.raises(InputError, match=r"line 2: .*--blank-as-none"):
        sheet("text,label\nHi.,\nLoud.,Noise", labelled=True, **ASKED)
    assert answers(load_data("rows.csv", labelled=True, blank_as_none=True, **ASKED)) == [[], [0]]
