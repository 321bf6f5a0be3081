"""Tag sheets, transcripts, surveys and nested messages: all their text is read, or they are refused."""

import json
from pathlib import Path

import pandas as pd
import pyarrow
import pytest

import rexgot
from rexgot import load_data
from rexgot.data.tags import read_tags
from rexgot.errors import InputError
from tests.data.test_formats import saved
from tests.data.test_ordinary_files import ASKED, CASES, case, dialogues, written
from tests.data.test_tags import parts
from tests.test_predictions import ASK

DESCRIBED = [("late", "A delivery is late.", None), ("broken", "broken", None)]
TAG_FRAME = pd.DataFrame({"name": ["late", "broken"], "description": ["A delivery is late.", None]})


@pytest.mark.parametrize(
    "tags",
    [
        TAG_FRAME,
        TAG_FRAME.convert_dtypes(),
        TAG_FRAME.set_index("name"),
        TAG_FRAME.set_index("name")["description"],
        pyarrow.Table.from_pandas(TAG_FRAME),
    ],
)
def test_a_table_of_tags_gives_its_rows(tags):
    (question,) = load_data([{"text": "Hi"}], question="Why?", tags=tags)
    assert parts(question.options) == parts(read_tags(tags)) == DESCRIBED


def test_a_table_is_no_list_of_options():
    assert load_data([{"text": "Hi"}], question="Why?", tags=TAG_FRAME["name"])[0].names == ["late", "broken"]
    with pytest.raises(InputError, match="options: is a table; pass it as tags"):
        load_data([{"text": "Hi"}], question="Why?", options=TAG_FRAME)


def test_definitions_and_children_are_read():
    definitions = [("T1", "A delivery is late.", None), ("T2", "A product is broken.", None)]
    assert parts(read_tags(CASES / "tags-definition.csv")) == definitions
    family = [("orders", "orders", None), ("late", "late", "orders"), ("broken", "broken", "orders")]
    assert parts(read_tags(CASES / "tags-children.json")) == family
    assert parts(read_tags({"orders": ["late", "broken"]})) == family[1:]
    assert parts(read_tags(saved("tags.json", '[{"name": "orders", "tags": ["late", "broken"]}]'))) == family[1:]


def test_a_tag_may_be_called_name():
    with pytest.raises(InputError, match="'late' would go unused"):
        read_tags(CASES / "tags-one-called-name.json")
    for tags in ({"name": "A new name.", "late": "A."}, saved("tags.csv", "name\nname\nlate")):
        assert [tag.name for tag in read_tags(tags)] == ["name", "late"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,when to use\nlate,A delivery is late.", "line 2: 'when to use' would go unused"),
        ("name,notes\nlate,A delivery is late.", "'notes' would go unused"),
        ("name,description,examples\nlate,It is late.,\nlost,It is lost.,Where is it?", "line 3: 'examples' would"),
        ("name,description,definition\nlate,It is late.,It is slow.", "description and definition both give"),
        ("name,description,description\nlate,It is late.,It is slow.", "both give the tag's description"),
    ],
)
def test_a_tag_sheets_unused_text_is_named(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_tags(saved("tags.csv", text))


def test_a_tag_sheet_may_have_bookkeeping():
    text = ",id,name,description,colour,notes\n0,7,late,A delivery is late.,red,Ask Ann\n1,8,broken,,,"
    assert parts(read_tags(saved("tags.csv", text))) == DESCRIBED


@pytest.mark.parametrize("kind", [pd.DataFrame, lambda columns: pd.Series(columns["text"], name="text")])
def test_a_frame_that_is_sorted_later_keeps_each_rows_own_tags(engine, kind):
    frame = kind({"text": ["Late", None, "Lost"]})
    predictions = rexgot.predict("prompt", frame, **ASK)
    frame.index = [1, 0, 2]
    frame.iloc[:] = frame.to_numpy()[[1, 0, 2]]
    tagged = predictions.to_pandas()
    assert tagged["tags"].to_dict() == {0: ["late"], 1: None, 2: ["late"]} and tagged["text"][2] == "Lost"


class Cursor:
    """An iterable that is no iterator, and yet can be read only once."""

    def __init__(self, rows):
        self._rows = iter(rows)

    def __iter__(self):
        yield from self._rows


@pytest.mark.parametrize("kind", [iter, Cursor, lambda rows: dict(enumerate(rows)).values()])
def test_any_iterable_gives_the_questions_of_a_list(engine, kind):
    rows = [{"text": f"Hi {number}"} for number in range(60)]
    assert load_data(kind(rows), **ASK) == load_data(rows, **ASK)
    assert [each.question for each in rexgot.predict("prompt", kind(rows), **ASK)] == load_data(rows, **ASK)


@pytest.mark.parametrize(
    "text",
    [
        (CASES / "messages-first-has-colon.txt").read_text(),
        "Order 1234: where is it?\nOrder 5678: it broke.\nThanks.",
        "Re: my parcel\nUrgent: it broke\nRe: my refund\nOrder 12: thanks",
        "Ann: it is late\nIt broke.\nAnn: refund me\nThanks.\nBye.",
        "10:30 - the courier did not come.\nIt broke.\nThanks.",
        "One more thing about it: it is late.\nI have to say this too: it broke.",
    ],
)
def test_messages_with_colons_are_no_dialogue(text):
    with pytest.raises(InputError, match="--rows questions or --rows turns"):
        written("a.txt", text)
    assert dialogues(load_data("a.txt", rows="questions", **ASKED)) == [[line] for line in text.splitlines()]


MEETING = [
    "Support Agent: Good morning, how can I help?",
    "Caller: My parcel is a week late.",
    "Support Agent: I am sorry. I will look it up.",
]


@pytest.mark.parametrize("rows", [None, "turns"])
def test_a_meeting_with_names_and_times_on_their_own_lines(rows):
    assert dialogues(case("meeting-name-on-own-line.txt", rows=rows)) == [MEETING]


@pytest.mark.parametrize(
    "shape",
    [
        "{name}\n0:0{n}\n{text}\n",
        "{name}\n9:0{n} AM\n{text}\n\n",
        "00:00:0{n}\n{name}\n{text}\n\n",
        "00:00:0{n} {name}\n{text}\n",
        "{name} 0:0{n}\n{text}\n\n",
        "[{name}] 09:00:0{n}\n{text}\n\n",
        "{name}, 9:0{n} AM\n{text}\n",
        "{name} {n} seconds\n{text}\n",
        "{name}\n0 minutes {n} seconds0:0{n}\n{name} 0 minutes {n} seconds\n{text}\n",
        "0:0:{n}.0 --> 0:0:{n}.900\n{name}\n{text}\n",
    ],
)
def test_other_headings(shape):
    turns = [turn.split(": ") for turn in MEETING]
    text = "".join(shape.format(n=n, name=name, text=text) for n, (name, text) in enumerate(turns))
    assert dialogues(written("a.txt", text)) == [MEETING]


def test_headings_with_only_a_time_or_only_a_name():
    assert dialogues(written("a.txt", "0:02\nhello\n0:06\nit is late\n0:09\nbye")) == [["hello", "it is late", "bye"]]
    assert dialogues(written("a.txt", "\n\n".join(MEETING).replace(": ", "\n"), rows="turns")) == [MEETING]


def test_subtitles_keep_all_their_words():
    assert dialogues(case("less-than.srt")) == [["Ann: I paid <5 pounds but was charged >50, refund me"]]
    assert dialogues(case("cue-without-number.srt")) == [["Ann: Hello", "Ann: I want a refund", "Bob: Bye"]]


def srt(*cues):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue}\n\n" for n, cue in enumerate(cues, start=1))


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ("\n\n" + srt("Hello", "Bye"), ["Hello", "Bye"]),
        (srt("Hello", "Bye").replace("\n", "\n\n"), ["Hello", "Bye"]),
        (srt("Hello", "Bye").replace("\n\n", "\n"), ["Hello", "Bye"]),
        (srt("{\\an8}Ann: <i>Hello</i>", '<font color="red">Bye</font>'), ["Ann: Hello", "Bye"]),
        (srt("Write to <ann@example.com>", "if a<b and c>d"), ["Write to <ann@example.com>", "if a<b and c>d"]),
        (
            srt("It is late.\n\nAnd broken.", "1234", "Leeds --> York"),
            ["It is late. And broken.", "1234", "Leeds --> York"],
        ),
        (srt("No.", "No.", "No. Never."), ["No.", "No.", "No. Never."]),
        (srt("my parcel", "my parcel\nis late", "is late", "is late\nagain"), ["my parcel", "is late", "again"]),
        (
            srt("Ann: my", "Ann: my parcel", "Ann: my parcel is late", "Bob: Sorry"),
            ["Ann: my parcel is late", "Bob: Sorry"],
        ),
        (srt("<v Ann>my parcel\nis late", "<v Ann>is late\nonce again"), ["Ann: my parcel is late once again"]),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("name", ["a.srt", "a.txt"])
def test_the_words_of_subtitles_come_once(name, text, turns):
    assert dialogues(written(name, text)) == [turns]


def test_webvtt_has_names_of_cues_and_notes_which_are_not_said():
    text = (
        "WEBVTT\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:02.000 align:start\n \n"
        "I<00:00:01.200><c> paid</c> <5 &amp; more\n\nNOTE unsure\nof this\n\n00:03.000 --> 00:04.000\nNOTE the date\n"
    )
    assert dialogues(written("a.vtt", text)) == [["I paid <5 & more", "NOTE the date"]]


RESPONSES = [["My parcel was a week late."], ["The lamp came cracked."], ["I want my money back."]]
SURVEY = (CASES / "survey-three-headers.csv").read_text().splitlines()


@pytest.mark.parametrize(
    "lines",
    [
        SURVEY,
        SURVEY[:2] + SURVEY[3:],
        ["Respondent ID,Q2", ",Open-Ended Response", *(f"{n},{text}" for n, (text,) in enumerate(RESPONSES))],
        ["Q1,Q2", "How likely are you to return?,Say why", *(f"{n},{text}" for n, (text,) in enumerate(RESPONSES))],
        ["ResponseId,Q2", "Response ID,What went wrong?", *(f"R_{n},{text}" for n, (text,) in enumerate(RESPONSES))],
    ],
    ids=range(5),
)
def test_a_surveys_further_headers_are_no_responses(lines):
    assert dialogues(written("a.csv", "\n".join(lines), columns={"dialogue": "Q2"})) == RESPONSES


def test_a_survey_in_memory_keeps_its_responses_and_their_index(engine):
    frame = pd.read_csv(CASES / "survey-three-headers.csv")
    assert rexgot.predict("prompt", frame, columns={"dialogue": "Q2"}, **ASK).to_pandas().index.tolist() == [2, 3, 4]
    rows = frame.to_dict("records")
    rows += rows[2:] * 20
    assert len(list(rexgot.predict("prompt", iter(rows), columns={"dialogue": "Q2"}, **ASK))) == 63


def test_a_first_response_is_never_dropped_as_a_header():
    assert len(written("a.csv", "score,text\nunknown,Where is it?\n3,Late\n4,Lost")) == 3
    with pytest.raises(InputError, match="line 2: could be a second header, since score holds 'Rather not say'"):
        written("a.csv", "score,text\nRather not say,Where is it?\n3,Late\n4,Lost")


HI = {"author": "Ann", "text": "Hi"}
REFUND = {"author": "Bob", "text": "I want a refund"}
BOTH = ["Ann: Hi", "Bob: I want a refund"]


@pytest.mark.parametrize(
    ("messages", "turns"),
    [
        ([HI | {"children": [REFUND | {"replies": [HI]}]}, REFUND], BOTH * 2),
        ([HI | {"comments": {"data": [REFUND]}}], BOTH),
        ([HI | {"replies": [{"user": "U2", "ts": "1"}]}, REFUND | {"reply_to": HI}], BOTH),
        ([HI, {"author": "Bob", "content": [{"type": "markdown", "content": "I want a refund"}]}], BOTH),
        ([{"author": "Bob", "subject": "Refund", "body": "See the subject."}], ["Bob: Refund\nSee the subject."]),
        ([HI | {"body": "<p>Hi</p>"}], BOTH[:1]),
    ],
)
def test_nested_messages_are_read(messages, turns):
    assert dialogues(load_data([{"messages": messages}], **ASKED)) == [turns]


def test_replies_are_read_in_a_list_a_log_and_a_chosen_field():
    assert dialogues(case("nested-replies.jsonl")) == [BOTH]
    assert dialogues(case("nested-replies.jsonl", columns={"dialogue": "messages.text"})) == [BOTH]
    assert dialogues(load_data([HI | {"id": 1, "replies": [REFUND]}, REFUND | {"id": 1}], **ASKED)) == [
        [*BOTH, BOTH[1]]
    ]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ({"messages": [HI | {"forwarded": [REFUND]}]}, "other messages under forwarded"),
        ({"messages": [HI, {"text": "", "attachments": [{"caption": "Refund me"}]}]}, "except under caption"),
        ({"messages": [HI | {"body": "I want a refund"}]}, "other text under text than under body"),
        (HI | {"replies": [REFUND]}, "replies holds further messages; .* --column dialogue=replies"),
        ({"data": [HI], "items": [REFUND]}, "has rows under both data and items"),
    ],
)
def test_text_that_would_go_unread_is_named(row, complaint):
    with pytest.raises(InputError, match=complaint):
        written("a.json", json.dumps(row))


def test_a_message_without_the_chosen_field_is_refused():
    with pytest.raises(InputError, match="line 1: dialogue: a message has no text, except under html_body"):
        case("nested-body-missing.jsonl", columns={"dialogue": "comments.body"})


@pytest.mark.parametrize("text", ["[...]", "[ ... ]", "[1234]", "[1, ...]", "[None]", "{...}", "{1}", "[12.50]"])
def test_text_in_brackets_stays_text(text):
    assert dialogues(load_data([{"text": text}], **ASKED)) == [[text]]


@pytest.mark.parametrize("out", ["out.jsonl", "out.xlsx"])
def test_half_an_emoji_stops_nothing(cli, local, out):
    flags = ["--question", "Why?", "--option", "an apt thing a", "--program", "prompt", "--review-out", "review.xlsx"]
    assert cli("predict", CASES / "half-emoji.jsonl", *flags, "--out", out).code == 0 and Path(out).exists()
    assert sorted(dialogues(load_data("review.xlsx")))[2] == ["The lamp came cracked \N{REPLACEMENT CHARACTER}"]


def test_half_an_emoji_in_a_list(engine):
    rows = ["Late", "<p>Cracked \ud83d</p>", [{"role": "\udc00", "content": "Lost"}]]
    assert rexgot.predict("prompt", rows, **ASK).to_pandas()["tags"].tolist() == [["late"]] * 3


def test_a_fence_an_array_and_separate_accents_change_nothing():
    assert [tag.name for tag in read_tags(saved("tags.csv", "```csv\nname\nlate\n```\n"))] == ["late"]
    assert dialogues(written("a.jsonl", json.dumps([{"text": "Hi"}], indent=1))) == [["Hi"]]
    log = "id,speaker,text\nZo\u00eb,A,Caf\u00e9\nZoe\u0308,B,Cafe\u0301?"
    assert dialogues(written("a.csv", log)) == [["A: Caf\u00e9", "B: Caf\u00e9?"]]
