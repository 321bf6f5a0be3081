"""Random dialogues, speakers and gold, written in each format and layout, come back the same."""

import html
import json
import random
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from rexgot import Question, load_data
from tests.data.test_formats import as_csv, saved, workbook

TAGS = ["Late", "Late fee", "Heat, damp or mould", "double_charge"]
ASKED = {"question": "Why?", "options": TAGS}
WORDS = ["parcel", "chat", "text,", "no;", "a|b", '"Express"', '27"', "it's", "[sigh]", "{x}", "café", "😀", "&", "=1"]


def drawn(seed, count):
    rng = random.Random(seed)

    def turn():
        speaker = rng.choice(["agent", "Zoë K", "U01"])
        return f"{speaker}: {rng.randrange(1000)} {' '.join(rng.choices(WORDS, k=rng.randint(1, 6)))}"

    def question(number):
        answer = rng.sample(range(len(TAGS)), rng.randint(0, 3))
        return Question(id=f"c{number}", dialogue=[turn() for _ in range(rng.randint(2, 5))], answer=answer, **ASKED)

    return [question(number) for number in range(count)], rng


def names(question):
    return "; ".join(TAGS[index] for index in question.answer) or "none"


def turns(question):
    return [(number, *turn.split(": ", 1)) for number, turn in enumerate(question.dialogue)]


def lines_and_letters(questions, rng):
    def row(each):
        answer = ", ".join("ABCD"[index] for index in each.answer) or "none"
        return {"id": each.id, "dialogue": "\n".join(each.dialogue), "options": "|".join(TAGS), "answer": answer}

    return list(map(row, questions)), {"options": None}


def messages_and_ticks(questions, rng):
    def row(each):
        ticks = {tag: "x" if index in each.answer else "" for index, tag in enumerate(TAGS)}
        messages = [{"role": speaker, "content": text} for _, speaker, text in turns(each)]
        return {"id": each.id, "messages": messages, **ticks, "checked": "x"}

    return list(map(row, questions)), {}


def nested_and_names(questions, rng):
    def row(each):
        posts = [{"by": {"name": speaker}, "said": text, "at": number} for number, speaker, text in turns(each)]
        return {"id": each.id, "posts": rng.sample(posts, len(posts)), "label": names(each)}

    return list(map(row, questions)), {"columns": {"dialogue": "posts.said", "speaker": "by.name", "time": "at"}}


def shuffled_log(questions, rng):
    rows = [
        {"chat_id": each.id, "sent_at": f"2026-03-02 09:0{number}", "sender": who, "text": text, "label": names(each)}
        for each in questions
        for number, who, text in turns(each)
    ]
    return rng.sample(rows, len(rows)), {}


def table(rows):
    return [list(rows[0]), *([v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows)]


def as_parquet(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    return "rows.parquet"


FORMATS = {
    "jsonl": lambda rows: saved("rows.jsonl", "\n".join(map(json.dumps, rows))),
    "json": lambda rows: saved("rows.json", json.dumps(rows, indent=1, ensure_ascii=False)),
    "csv": lambda rows: saved("rows.csv", as_csv(table(rows))),
    "semicolons": lambda rows: saved("rows.csv", as_csv(table(rows), delimiter=";"), "utf-8-sig"),
    "tsv": lambda rows: saved("rows.tsv", as_csv(table(rows), delimiter="\t")),
    "txt": lambda rows: saved("rows.txt", as_csv(table(rows), delimiter="\t"), "utf-16"),
    "xlsx": lambda rows: workbook(rows=table(rows)),
    "parquet": as_parquet,
}
SEEDS = range(5)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("laid_out", [lines_and_letters, messages_and_ticks, nested_and_names, shuffled_log])
def test_tables(form, laid_out):
    for seed in SEEDS:
        questions, rng = drawn(seed, count=1 + 2 * seed)
        rows, layout = laid_out(questions, rng)
        assert sorted(load_data(FORMATS[form](rows), **ASKED | layout), key=lambda each: each.id) == questions, seed


@pytest.mark.parametrize(
    ("name", "start", "turn"),
    [
        ("a.vtt", "WEBVTT\n\n", "00:0{n}.000 --> 00:0{n}.900\n<v {who}>{escaped}\n\n"),
        ("a.srt", "", "1{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{who}: {text}\n\n"),
        ("a.txt", "", "{who}: {text}\n"),
        ("a.txt", "", "02/03/2026, 09:0{n} - {who}: {text}\n"),
    ],
)
def test_transcripts(name, start, turn):
    for seed in SEEDS:
        (question,), _ = drawn(seed, count=1)
        lines = [turn.format(n=n, who=who, text=text, escaped=html.escape(text)) for n, who, text in turns(question)]
        Path(name).write_text(start + "".join(lines), encoding="utf-8")
        assert [each.dialogue for each in load_data(name, **ASKED)] == [question.dialogue], seed
