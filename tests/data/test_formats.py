"""The same questions, saved in many ways."""

import csv
import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import datasets
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot import Question, load_data
from rexgot.data import limits
from rexgot.errors import InputError, RexgotWarning

CLEAN = [
    Question(
        id="7",
        dialogue=["A: Café; or tea, then?", 'B: "Tea", please.'],
        target='"Tea", please.',
        question="Why?",
        options=["Thirst, mostly.", "It’s free.", "42"],
        answer=[0, 2],
    ),
    Question(id="8", dialogue=["A: Bye."], question="What next?", options=["A leaves.", "A stays."], answer=[]),
]
ROWS = [question.model_dump() for question in CLEAN]
SHEET = [
    ["ID", "Dialogue", " Target ", "QUESTION", "Option A", "option_b", "Option C", "Correct answers"],
    [7, "\n".join(CLEAN[0].dialogue), CLEAN[0].target, "Why?", "Thirst, mostly.", "It’s free.", 42, "A, C"],
    [8, "A: Bye.", None, "What next?", "A leaves.", "A stays.", None, "none"],
]
TITLED = [["Dialogue"], ["Exported on Monday; do not edit, please"], [], SHEET[0], SHEET[1], [None] * 8, *SHEET[::2]]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("rows.xlsx")
    return "rows.xlsx"


LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
TEXTS = {
    "lines.jsonl": LINES,
    "lines.json": "\n" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS, ensure_ascii=False),
    "indented.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=2),
    "objects.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "plain.csv": as_csv(SHEET),
    "semicolons.csv": "sep=;\n" + as_csv(TITLED, delimiter=";"),
    "quoted.csv": as_csv(TITLED, quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "offset.csv": as_csv([[None, *row, None] for row in SHEET]),
    "tabs.tsv": as_csv(SHEET, delimiter="\t"),
    "tabs.txt": as_csv(TITLED, delimiter="\t"),
    "pandas.csv": pandas.DataFrame(ROWS).to_csv(),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", TEXTS)
def test_every_text_format_and_encoding_gives_the_clean_questions(name, encoding):
    assert load_data(saved(name, TEXTS[name], encoding)) == CLEAN


@pytest.mark.parametrize(
    ("turn", "encoding"), [("Привет", "cp1251"), ("荷物が届きません", "cp932"), ("Przesyłka się spóźnia", "cp1250")]
)
def test_another_code_page_is_not_taken_for_windows_1252(turn, encoding):
    with pytest.raises(InputError, match=r"is not UTF-8, .* --encoding"):
        load_data(saved("rows.csv", f"id,text\n1,{turn}", encoding))


def test_a_flag_gives_the_format_and_the_delimiter():
    with pytest.raises(InputError, match="pass --format"):
        load_data(saved("rows", as_csv(SHEET, delimiter="^")))
    with pytest.raises(InputError, match="--delimiter"):
        load_data("rows", format="csv")
    assert load_data("rows", format="csv", delimiter="^") == CLEAN


def test_another_encoding_is_named_and_messy_utf8_is_not_taken_for_it():
    row = json.dumps(ROWS[1] | {"dialogue": ["Привет"]}, ensure_ascii=False)
    assert load_data(saved("rows.jsonl", row, "cp1251"), encoding="cp1251")[0].dialogue == ["Привет"]
    with pytest.raises(InputError, match="pass --encoding"):
        load_data("rows.jsonl", encoding="utf-8")
    with pytest.raises(InputError, match="'klingon' is unknown"):
        load_data("rows.jsonl", encoding="klingon")
    assert load_data(saved("rows.jsonl", row.replace("Привет", "§¶±©" * 50)))[0].dialogue == ["§¶±©" * 50]


def test_a_folder_whose_path_has_a_colon_keeps_it():
    datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)).save_to_disk("C:data")
    assert load_data("C:data:train") == CLEAN


@pytest.mark.parametrize("item", ["1,", "'a',", "'a' ", "[],"])
def test_a_cell_with_a_huge_list_is_refused_without_parsing_it(item):
    name = saved("big.csv", as_csv([SHEET[0], [1, f"[{item * (1_900_000 // len(item))}]", *SHEET[2][2:]]]))
    with pytest.raises(InputError, match="line 2: dialogue: is a list of over 10,000 items"):
        load_data(name)


def test_a_workbook_is_read_from_the_sheet_that_has_the_questions():
    assert load_data(workbook(notes=[["Read me"]], data=TITLED)) == CLEAN
    with pytest.raises(InputError, match="--sheet"):
        load_data(workbook(first=SHEET[:2], second=SHEET))
    assert load_data("rows.xlsx", sheet="second") == CLEAN


def test_parquet_data_frames_and_datasets_folders():
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_parquet("rows.parquet")
    dataset.to_csv("numpy-lists.csv")
    dataset.save_to_disk("one")
    datasets.DatasetDict(train=dataset.select([0]), test=dataset).save_to_disk("two")
    for source in ("rows.parquet", "numpy-lists.csv", "one", "two:test", pandas.read_parquet("rows.parquet")):
        assert load_data(source) == CLEAN
    with pytest.raises(InputError, match="has the splits train, test"):
        load_data("two")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", as_csv([*SHEET, [9, "A: Hi", "", "", "x", "y", "", "A"]]), "a.csv, line 5: question is missing"),
        ("a.csv", as_csv([*SHEET, [9, "A: Hi", "", "Q", "x", "", "z", "A"]]), "line 5: options: option_b is blank"),
        ("a.csv", as_csv([*SHEET, [9, "A: Hi", "there", "", "Q", "x", "y", "", "A"]]), "line 5: has more cells"),
        ("a.csv", as_csv(SHEET) + '9,"A: Hi,,Q,x,y,,A\n', "line 5: broken quotes"),
        ("a.csv", "body,question\nHi,Why?", "--column dialogue=NAME"),
        ("a.json", json.dumps([ROWS[1], {"dialogue": ["Hi"]}], indent=0), "item 2: question is missing"),
        ("a.json", json.dumps(ROWS)[:-1], "line 1: not valid JSON"),
        ("a.xlsx", "PK\x03\x04torn", "not a readable workbook"),
        ("a.parquet", "PAR1torn", "not a readable Parquet file"),
        ("a.jsonl", "", "has no questions"),
        ("a.jsonl", LINES[:-2].split("\n")[0][:-1] + ',"x":' + "[" * 30 + "]" * 30 + "}", "nested more than 20"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_file_is_named_with_the_place_and_the_fix(name, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load_data(saved(name, text))


def test_invalid_rows_can_be_skipped_and_are_counted():
    name = saved("rows.jsonl", "{broken\n" + LINES + '{"dialogue": []}\n')
    with pytest.warns(RexgotWarning, match="skipped 2 invalid rows; the first: rows.jsonl, line 1"):
        assert load_data(name, skip_invalid=True) == CLEAN


@pytest.mark.parametrize(("name", "start"), [("big.jsonl", LINES + '{"dialogue": "'), ("big.csv", as_csv(SHEET) + '"')])
def test_a_huge_row_is_refused_in_bounded_memory(monkeypatch, name, start):
    monkeypatch.setattr(limits, "ROW_CHARACTERS", 10_000)
    saved(name, start + "long " * 2_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="the row is over 10,000 characters"):
        load_data(name, encoding="utf-8")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_a_workbook_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 1 << 20)
    with zipfile.ZipFile(workbook(data=SHEET), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/extra.xml", " " * (2 << 20))
    with pytest.raises(InputError, match="over 1 MB"):
        load_data("rows.xlsx")


WORDS = st.text("abc ,;|\t\"'=é[]{}", min_size=1, max_size=12).map(lambda text: f"so {text}!")


@st.composite
def any_question(draw):
    options = draw(st.lists(WORDS, min_size=2, max_size=26))
    answer = sorted(draw(st.sets(st.integers(0, len(options) - 1))))
    turns = draw(st.lists(WORDS, min_size=1, max_size=4))
    return Question(dialogue=turns, target=turns[0], question=draw(WORDS), options=options, answer=answer)


@given(st.lists(any_question(), min_size=1, max_size=3), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_any_questions_survive_a_sheet(questions, delimiter, base):
    rows = [["dialogue", "target", "question", "answer", *(f"choice {number}" for number in range(1, 27))]]
    for each in questions:
        answer = " ".join(str(index + base) for index in each.answer) or "none"
        rows.append(["\n".join(each.dialogue), each.target, each.question, answer, *each.options])
    name = saved("any.csv", as_csv(rows, delimiter=delimiter))
    assert load_data(name, answer_base=base, answers_as="numbers") == questions
