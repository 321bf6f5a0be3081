"""Files as helpdesks, chat tools, transcribers and forms export them: the right reading, or one line."""

import json
import time
from pathlib import Path

import pytest

from rexgot import load_data
from rexgot.cli.options import Reading
from rexgot.cli.reading import read, read_beside
from rexgot.errors import InputError
from rexgot.programs.shots import from_other_dialogues
from rexgot.question import Task
from tests.data.test_formats import workbook

CASES = Path(__file__).with_name("cases")
OPTIONS = ["A delivery is late.", "A product is broken.", "The customer wants a refund."]
ASKED = {"question": "Why did the customer write?", "options": OPTIONS}
AS_IT_IS = {"question": None, "options": None}
CALLS = ["Agent: Good morning, how can I help?", "Caller: My desk was meant to come on Tuesday."]


def case(name, **layout):
    return load_data(CASES / name, **ASKED | layout)


def written(name, text, **layout):
    Path(name).write_text(text, encoding="utf-8")
    return load_data(name, **ASKED | layout)


def dialogues(questions):
    return [question.dialogue for question in questions]


def gold(questions):
    return [None if each.answer is None else [each.names[index] for index in each.answer] for each in questions]


DIALOGUES = [
    ("row-like-a-header.csv", {}, ["My parcel is late.", "Lamp cracked.", "Where is my order?", "Refund me."]),
    (
        "time-order.csv",
        {},
        [
            "customer: The teapot came with its spout snapped off./agent: Would you like a refund?/"
            "customer: No, keep the money, a new one is all I want.",
            "customer: My rug was due last Monday and has not come./agent: I will chase the courier today.",
        ],
    ),
    (
        "threads.json",
        {"id": "thread_ts", "speaker": "user"},
        [
            "U01: The monitor I ordered has not turned up./U02: When was it due?/U01: Last Friday.",
            "U04: My headset only plays on the left side./U02: We will swap it.",
        ],
    ),
    ("log-callid-turns.csv", {}, ["customer: My kettle came cracked./agent: Shall I refund it?", "customer: Late"]),
    ("merged.xlsx", {}, ["customer: Cracked./agent: Refund?", "customer: Late"]),
    (
        "speaker-lost.json",
        {"speaker": "ParticipantId"},
        [
            "AGENT: Would you like a refund today?/CUSTOMER: No. I only want to know where my sofa is./"
            "AGENT: It is at the depot."
        ],
    ),
    (
        "tsv-openquote.tsv",
        {},
        ['"Where is my parcel', "The lamp came cracked.", 'I ordered a monitor of 27"', "Refund."],
    ),
    ("tsv-quote.tsv", {}, ['"Express" delivery took a week.', "The lamp came cracked."]),
    (
        "helpdesk-json.jsonl",
        {"dialogue": "comments.body"},
        ["The kettle will not switch on./We will replace it.", "My shelves are ten days overdue./Chasing now."],
    ),
    (
        "helpdesk-json.jsonl",
        {"dialogue": ["subject", "comments.body"], "speaker": "comments.author_id"},
        [
            "Kettle/11: The kettle will not switch on./22: We will replace it.",
            "Order/12: My shelves are ten days overdue./22: Chasing now.",
        ],
    ),
    (
        "author-object.json",
        {"speaker": "author.name"},
        ["buyer: My keyboard has two dead keys./helper: We will post a new one."],
    ),
    (
        "subject-body.csv",
        {"dialogue": ["Description", "Subject"]},
        ["See the subject. Thanks./Refund please for order 1182", "Photo attached./Toaster broken on arrival"],
    ),
    ("subtitles.vtt", {}, ["/".join([*CALLS, "Agent: Let me trace it for you."])]),
    (
        "whatsapp.txt",
        {},
        [
            "Messages and calls are end-to-end encrypted./Customer: Hello, my candles have not come they were due on "
            "Friday/Shop: Sorry, let me look/Customer: Thanks"
        ],
    ),
    ("one-col-comma.csv", {}, ["Hello, my parcel is late.", "The lamp came cracked."]),
    ("brackets2.csv", {}, ['["Express" my foot] it is late [sigh]']),
]


@pytest.mark.parametrize(("name", "columns", "expected"), DIALOGUES, ids=[each[0] for each in DIALOGUES])
def test_dialogues(name, columns, expected):
    assert dialogues(case(name, columns=columns)) == [dialogue.split("/") for dialogue in expected]


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("float-flags.jsonl", {"options": None, "columns": {"options": "cats"}}, [["broken", "refund"], ["late"]]),
        ("answer-2.csv", AS_IT_IS, [["Home", "Avoid waiting"]]),
        ("option-ids.jsonl", {"columns": {"answer": "accept"}}, [OPTIONS[1:], OPTIONS[:1]]),
        ("option-ids.jsonl", {"options": None, "columns": {"answer": "accept"}}, [OPTIONS[1:], OPTIONS[:1]]),
        ("checkbox-columns.csv", {"columns": {"answer": ["Q2_1", "Q2_2", "Q2_3"]}}, [OPTIONS[1:], OPTIONS[:1]]),
        ("one-hot-abc.csv", {"columns": {"answer": ["A", "B", "C"]}}, [OPTIONS[:1], OPTIONS[1:]]),
        ("labels-spaced.csv", {"options": ["Late", "Broken", "Billing"]}, [["Late", "Billing"], ["Broken"]]),
        ("lettered-review.csv", {"options": ["Late.", "Billing.", "Broken."]}, [["Broken."]]),
    ],
)
def test_gold(name, layout, expected):
    assert gold(case(name, **layout)) == expected


@pytest.mark.parametrize(
    ("name", "layout", "complaint"),
    [
        ("message-and-text.csv", {}, "context and message could both be the dialogue; pass --column"),
        ("two-sheets.xlsx", {}, "Tickets and Examples .* --sheet"),
        ("threads.json", {"columns": {"id": "thread_ts"}}, "--column speaker=NAME"),
        ("one-hot-abc.csv", AS_IT_IS, "A, B, C hold flags"),
        ("blank-option.csv", AS_IT_IS, r"options\.1: is blank"),
        ("na14.csv", {"options": [f"Tag {number}." for number in range(20)]}, "line 3: answer: 'N/A' names no option"),
        ("author-object.json", {}, r"--column speaker=author\.name"),
        ("speaker-lost.json", {"columns": {"speaker": "Who"}}, "no turn has Who"),
        ("subject-body.csv", {"columns": {"dialogue": "Subject", "speaker": "Who"}}, "there is no column Who"),
        ("lettered-review.csv", {}, "'B' names no option"),
        ("blank-body.csv", {}, "line 3: dialogue is missing"),
    ],
)
def test_a_file_with_two_readings_is_refused(name, layout, complaint):
    with pytest.raises(InputError, match=complaint):
        case(name, **layout)


def test_an_open_quote_never_merges_the_short_rows_of_a_tsv():
    with pytest.raises(InputError, match="line 2: a quote here may be text"):
        written("open.tsv", 'id\ttext\tnote\n1\t"Where is it\n2\tIt cracked.\tnew\n3\tIt is 27"\n')
    quoted = written("quoted.tsv", 'id\ttext\tnote\n1\t"A: Where?\nB: In\tthe van."\tnew\n2\tIt cracked.\n')
    assert [len(each.dialogue) for each in quoted] == [2, 1]


def test_turns_are_never_joined_across_a_column_that_could_name_their_dialogue():
    assert len(case("log-callid-turns.csv", rows="turns")) == 2
    log = (CASES / "log-callid-turns.csv").read_text().replace("call_id", "contact")
    with pytest.raises(InputError, match="--column id=contact"):
        written("log.csv", log, rows="turns")
    assert len(written("log.csv", log, columns={"id": "contact"})) == 2
    assert len(written("log.csv", log, rows="turns", columns={"id": ""})) == 1


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["10", "9", "11"], "bac"),
        (["01/02/2026 09:00", "31/01/2026 23:00", "01/02/2026 10:00"], "bac"),
        (["2/1/2026 1:00 PM", "1/31/2026 9:00 AM", "2/1/2026 9:00 AM"], "bca"),
        (["2026-03-02T09:30+01:00", "2026-03-02T09:00Z", "2026-03-02T08:00Z"], "cab"),
        (["09:02", "09:01", "09:01"], "cba"),
        (["09:01", "", "09:02"], "abc"),
        (["01/02/2026", "02/01/2026", "02/01/2026"], None),
        (["23:58", "23:59", "00:01"], None),
        (["2026-03-02 9:05 AM PST", "2026-03-02 9:00 AM PST", "2026-03-02 1:00 PM PST"], "bac"),
        (["2026-03-09 09:00 PDT", "2026-03-06 09:00 PST", "2026-03-09 10:00 PDT"], "bac"),
        (["2026-03-02 09:00 UTC", "2026-03-02 08:00 GMT", "2026-03-02T10:00Z"], "bac"),
        (["2026-03-02 11:00 EST", "2026-03-02 09:00 PST", "2026-03-02 12:30 EST"], None),
        (["2026-03-02 11:00 UTC", "2026-03-02 09:00 PST", "2026-03-02 18:00 UTC"], None),
        (["2026-11-01 1:50 AM PDT", "2026-11-01 1:05 AM PST", "2026-11-01 1:10 AM PST"], None),
    ],
)
def test_turns_are_put_in_order_of_time_unless_that_has_two_readings(times, order):
    log = [{"id": 1, "role": "A", "text": text, "when": when} for text, when in zip("abc", times, strict=True)]
    for rows in (log, [{"messages": log}]):
        assert dialogues(load_data(rows, columns={"time": ""}, **ASKED)) == [["A: a", "A: b", "A: c"]]
        if order:
            assert dialogues(load_data(rows, columns={"time": "when"}, **ASKED)) == [[f"A: {text}" for text in order]]
        else:
            with pytest.raises(InputError, match="when does not settle the order"):
                load_data(rows, columns={"time": "when"}, **ASKED)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.srt", "1\n00:00:01,000 --> 00:00:04,000\n{a}: <i>{x}</i>\n\n2\n00:00:05,000 --> 00:00:06,000\n{b}: {y}\n"),
        ("a.vtt", "WEBVTT\n\nNOTE a call\n\n00:01.000 --> 00:04.000\n<v {a}>{x}</v> <v.loud {b}>{y}</v>\n"),
        ("a.txt", "{a}: {x}\n\n{b}: {y}\n"),
        ("a.txt", "Transcript\n[00:01] {a}: {x}\n[00:05] {b}: {y}"),
        ("a.txt", "[3/2/26, 9:01:07\u202fAM] {a}: {x}\n[3/2/26, 9:02:00\u202fAM] {b}: {y}"),
        ("a.txt", "2/3/26,\xa09:01\xa0-\xa0{a}:\xa0{x}\n2/3/26,\xa09:02\xa0-\xa0{b}:\xa0{y}"),
        ("a.txt", "{a}  0:01\n{x}\n\n{b}  0:05\n{y}\n"),
        ("a.txt", "{a}:\n{x}\n\n{b}:\n{y}\n"),
        ("a.txt", "{a} (00:01):\n{x}\n{b} (00:05): {y}\n"),
    ],
)
def test_transcripts(name, text):
    (a, x), (b, y) = (turn.split(": ") for turn in CALLS)
    assert dialogues(written(name, text.format(a=a, x=x, b=b, y=y))) == [CALLS]


def test_lines_without_speakers_are_refused_until_a_flag_says_what_they_are():
    with pytest.raises(InputError, match="--rows questions or --rows turns"):
        written("a.txt", "Late.\nCracked.")
    assert dialogues(load_data("a.txt", rows="questions", **ASKED)) == [["Late."], ["Cracked."]]
    assert dialogues(load_data("a.txt", rows="turns", **ASKED)) == [["Late.", "Cracked."]]


def test_options_own_ids_name_the_gold_even_where_they_are_numbers():
    options = [{"id": number, "text": text} for number, text in zip((2, 1, 3), OPTIONS, strict=True)]
    assert gold(load_data([{"text": "Hi.", "options": options, "answer": [1]}], question="Why?")) == [OPTIONS[1:2]]
    with pytest.raises(InputError, match="'0' names no option"):
        load_data([{"text": "Hi.", "options": options, "answer": [0]}], question="Why?")


def test_a_letter_never_counts_in_other_options_than_its_rows():
    with pytest.raises(InputError, match="'B' names no option"):
        load_data([{"text": "Hi.", "options": "(A) Late., (B) Broken.", "answer": "B"}], **ASKED)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "text\nHello, chat\nThanks", [["Hello, chat"], ["Thanks"]]),
        ("a.csv", "Channel,Chat\nid,text,tier\n1,Hi,Gold", [["Hi"]]),
        ("a.csv", "id,Message Time,role,text\n1,10:00,A,Bye\n1,09:00,B,Hi", [["B: Hi", "A: Bye"]]),
        ("a.csv", "id,Posted (UTC),role,text\n1,10:00,A,Bye\n1,09:00,B,Hi", [["B: Hi", "A: Bye"]]),
        ("a.csv", "Exported by,Ann\n\nid,text\n1,Hi", [["Hi"]]),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n<v A>It\nbroke: twice", [["A: It broke: twice"]]),
    ],
)
def test_text_that_looks_like_layout(name, text, expected):
    assert dialogues(written(name, text)) == expected


@pytest.mark.parametrize("text", ["text,Tags,Tag 2\nHi,Late,Refund", "text,label\nHi,Late and Refund"])
def test_a_second_label_is_not_lost(text):
    assert gold(written("a.csv", text, options=["Late", "Broken", "Refund"])) == [["Late", "Refund"]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("text,A,B,C\nHi,yes,no,no", "hold flags"), ("id,user,text\n1,A,Hi\n1,B,Bye", "--column speaker=NAME")],
)
def test_flags_are_no_options_and_a_repeated_id_may_be_a_log(text, complaint):
    with pytest.raises(InputError, match=complaint):
        written("a.csv", text, options=None)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "id,body,channel\n1,Hi,\n2,Late,Chat\n3,Bye,Email", "pass --column dialogue=NAME"),
        ("a.csv", "text,channel\nHi,Email\nLate, sadly,Chat\nBye,Email", "line 3: has more cells than the header"),
        ("a.csv", "text,label,tags\nHi,Late,Broken", "label and tags could both be the answer"),
        ("a.csv", "Ticket No,Author,Message\n1,A,Hi\n1,B,Bye\n2,A,Late", "a dialogue or one turn"),
        ("a.csv", "id,speaker,text,label\n1,A,Hi,A\n,B,Bye,\n2,A,Late,B", "line 3: id is blank"),
        ("a.csv", "text,label\nHi,n / a", "'n / a' names no option; write none"),
        ("a.txt", "It is late\nOrder 55: it broke\nRefund me\nThanks", "a dialogue or a turn"),
    ],
)
def test_no_row_is_lost_split_or_relabelled_by_a_guess(name, text, complaint):
    with pytest.raises(InputError, match=complaint):
        written(name, text)


def test_a_note_beside_a_row_does_not_make_it_the_header():
    rows = [["text", "channel"], ["Hi", "Email"], ["Late", "Chat", "call back"], ["Bye", "Email"]]
    assert dialogues(load_data(workbook(rows=rows), **ASKED)) == [["Hi"], ["Late"], ["Bye"]]


def test_a_forms_word_for_ticked_is_yes():
    text = "text,Q1,Q2,Q3\nHi.,Checked,Unchecked,Selected\nBye.,0,A product is broken.,0"
    assert gold(written("a.csv", text, columns={"answer": ["Q1", "Q2", "Q3"]})) == [OPTIONS[::2], OPTIONS[1:2]]


@pytest.mark.parametrize("name", ["query-column.csv", "option-columns.csv"])
def test_an_ordinary_column_does_not_replace_a_programs_task(name):
    (question,) = load_data(CASES / name, task=Task(**ASKED))
    assert (question.question, question.options) == (ASKED["question"], OPTIONS)


@pytest.mark.parametrize(("part", "own"), [("question", "Is it in?"), ("options", "Red|XL")])
def test_a_column_with_a_parts_own_name_is_refused_beside_a_programs_task(part, own):
    rows, task = [{"text": "Hi.", part: own}], Task(**ASKED)
    with pytest.raises(InputError, match=f"the column {part} and the program each give"):
        load_data(rows, task=task)
    assert getattr(load_data(rows, task=task, columns={part: ""})[0], part) == ASKED[part]
    assert getattr(load_data(rows, task=task, columns={part: part})[0], part) in (own, own.split("|"))
    (whole,) = load_data([{"text": "Hi.", "question": "Which?", "options": "Red|XL"}], task=task)
    assert (whole.question, whole.options) == ("Which?", ["Red", "XL"])


def test_a_blank_row_keeps_its_place_with_its_error():
    reading = Reading(question="Why?", option=OPTIONS)
    first, blank, last = read(str(CASES / "blank-body.csv"), reading, labelled=False, keep_blank=True)
    assert dialogues([first.question, last.question]) == [["Late parcel"], ["Cracked"]]
    assert (blank.question, blank.extra) == (None, {"Ticket": "2"}) and "line 3: dialogue is missing" in blank.error


def test_row_numbers_do_not_make_two_files_overlap():
    train = read_beside(str(CASES / "ids-train.csv"), Reading(question="Why?", option=OPTIONS))
    assert len(from_other_dialogues(train, case("ids-test.csv"))) == 5


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.jsonl", json.dumps({"text": "Hi.", "options": list(map(str, range(100_000)))}), "at most 200"),
        ("a.csv", "text,options\nHi.," + "x|" * 100_000, "at most 200"),
        ("a.csv", "text" + "".join(f",option {number}" for number in range(100_000)), "over 2,000 columns"),
        ("a.txt", "A: Hi.\n" * 100_000, "over 10,000 turns"),
        ("a.jsonl", json.dumps({"text": "Hi.", "options": {f"t{n}": 0 for n in range(50_000)}}), "at most 200"),
        ("a.json", "[" * 100_000, "nested more than 20 deep"),
        ("a.csv", "text\n" + "a" * 3_000_000, "over 2,000,000 characters"),
    ],
    ids=range(7),
)
def test_counts_past_a_limit_are_refused_within_a_second(name, text, complaint):
    start = time.thread_time()
    with pytest.raises(InputError, match=complaint):
        written(name, text, options=None)
    assert time.thread_time() - start < 1


def test_check_shows_speakers_order_and_gold(cli):
    def facts(name, *flags):
        return json.loads(cli("check", CASES / name, "--question", "Why?", *flags, "--json").out)

    assert facts("speaker-lost.json", "--option", "Late")["turns_by_speaker"] == {"no speaker": 3}
    log = facts("time-order.csv", "--option", "Late")
    assert log["turns_by_speaker"] == {"customer": 3, "agent": 2} and "teapot" in log["its_dialogue"][0]
    assert facts("answer-2.csv")["questions_by_gold"] == {"Home": 1, "Avoid waiting": 1}


def newest_first(key, place):
    """Two chats of three turns, with a field left out of one turn, as JSON exports do where it is empty."""
    turns = [
        {"chat_id": f"c{n // 3}", "speaker": "AB"[n % 2], "text": f"Line {n}.", "time": f"2026-03-02 10:0{n}"}
        for n in reversed(range(6))
    ]
    del turns[place][key]
    return turns


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("key", ["time", "speaker", "text"])
def test_a_field_left_out_of_any_turn_is_blank(key, place):
    turns, expected = newest_first(key, place), ["B: Line 3.", "A: Line 4.", "B: Line 5."]
    expected[2 - place] = {"time": expected[2 - place], "speaker": f"Line {5 - place}.", "text": None}[key]
    assert written("a.json", json.dumps(turns))[0].dialogue == list(filter(None, expected))


@pytest.mark.parametrize("place", range(3))
def test_messages_are_ordered_whichever_of_them_lacks_its_time(place):
    (chat,) = written("a.json", json.dumps([{"messages": newest_first("time", place)[:3]}]))
    assert chat.dialogue == ["B: Line 3.", "A: Line 4.", "B: Line 5."]


@pytest.mark.parametrize("place", range(3))
def test_the_turn_that_lacks_its_dialogues_id_is_named(place):
    with pytest.raises(InputError, match=f"item {place + 1}: chat_id is blank"):
        written("a.json", json.dumps(newest_first("chat_id", place)))
