"""`rexgot.predict`"""

from itertools import count, islice
from pathlib import Path

import datasets
import dspy
import pandas as pd
import pytest

import rexgot
from tests.fakes import fake_lm, questions, write_questions

ASK = {"question": "Why?", "tags": {"late": "an apt thing a", "broken": "an odd thing b"}}


def test_a_frame_keeps_its_index_its_columns_and_their_types(engine):
    frame = pd.DataFrame(
        {"Body": ["Late", None, "Lost"], "tags": pd.Categorical(["x", "y", "x"]), 7: [1, 2, 3]},
        index=pd.Index(["b", "a", "a"], name="ticket"),
    )
    before = frame.copy()
    tagged = rexgot.predict("prompt", frame, columns={"dialogue": "Body"}, **ASK).to_pandas()
    pd.testing.assert_frame_equal(tagged[["Body", "input_tags", 7]].rename(columns={"input_tags": "tags"}), before)
    pd.testing.assert_frame_equal(frame, before)
    assert tagged["tags"].tolist() == [["late"], None, ["late"]]
    assert tagged["error"].notna().tolist() == [False, True, False] and tagged["probability_late"].iloc[0] > 0.5


def test_an_endless_iterator_streams(engine):
    numbers = count()
    found = list(islice(rexgot.predict("prompt", ({"text": f"Hi {n}", "n": n} for n in numbers), **ASK), 40))
    assert [(each.index, each.row["n"], each.tags) for each in found] == [(n, n, ["late"]) for n in range(40)]
    assert next(numbers) < 150


def test_an_iterator_is_not_read_twice(engine):
    predictions = rexgot.predict("prompt", iter(["Late"]), **ASK)
    assert predictions.to_pandas()["dialogue"].tolist() == ["Late"]
    with pytest.raises(rexgot.RexgotError, match="read already"):
        predictions.to_pandas()


@pytest.mark.parametrize("kind", [list, iter, pd.DataFrame])
def test_a_log_of_turns_gives_a_row_per_dialogue(engine, kind):
    turns = [{"conversation_id": n % 20, "speaker": "AB"[n // 20], "text": f"Turn {n}"} for n in range(40)]
    tagged = rexgot.predict("prompt", kind(turns), **ASK).to_pandas()
    assert tagged["conversation_id"].tolist() == list(range(20))


@pytest.mark.parametrize("kind", [list, pd.Series])
def test_texts_are_dialogues_and_the_model_is_that_of_the_call(kind):
    with dspy.context(lm=fake_lm()):
        predictions = rexgot.predict(rexgot.load_program("prompt"), kind(["Late", "Lost"]), **ASK)
    assert predictions.to_pandas()["tags"].tolist() == [["late"]] * 2


def test_a_path_and_questions_give_the_same_answers(engine):
    rows = questions(3)
    for data in (rows, write_questions(Path("rows.jsonl"), rows)):
        assert [each.answer for each in rexgot.predict("prompt", data)] == [row.answer for row in rows]


def test_a_hugging_face_data_set_keeps_its_columns(engine):
    rows = datasets.Dataset.from_dict({"text": ["Late", "Lost"], "team": [4, 5]})
    for data in (rows, rows.to_iterable_dataset()):
        tagged = rexgot.predict("prompt", data, **ASK).to_pandas()
        assert tagged[["team", "tags"]].values.tolist() == [[4, ["late"]], [5, ["late"]]]


def test_a_wholly_blank_row_of_a_frame_keeps_its_index(engine):
    frame = pd.DataFrame({"text": [None, "Late", None]}, index=[7, 8, 9])
    assert rexgot.predict("prompt", frame, **ASK).to_pandas()["tags"].to_dict() == {7: None, 8: ["late"], 9: None}


def numbered(targets):
    return [{"dialogue": ["A: One", "B: Two", "A: Three"], "target": target} for target in targets]


def asked(data, **layout):
    return [each.question for each in rexgot.predict("prompt", data, **ASK, **layout)]


@pytest.mark.parametrize(("telling", "texts"), [(0, ["One", "Two"]), (3, ["Three", "One"])])
def test_a_list_and_an_iterator_count_numbered_targets_alike(engine, telling, texts):
    rows = numbered([1] * 40 + [telling] + [1] * 60)
    found = asked(iter(rows))
    assert [question.target for question in found] == [texts[1]] * 40 + [texts[0]] + [texts[1]] * 60
    assert found == asked(rows)


@pytest.mark.parametrize("kind", [list, iter])
def test_targets_that_count_both_ways_are_refused(engine, kind):
    with pytest.raises(rexgot.RexgotError, match="row 65: target counts from 1, but from 0 at the data, row 1;"):
        asked(kind(numbered([0] + [1] * 63 + [3, 1])))


def test_an_iterator_whose_first_targets_settle_nothing_needs_a_turn_base(engine):
    rows = numbered([1] * 60 + [3])
    with pytest.raises(rexgot.RexgotError, match="row 1: target: cannot tell whether numbers count from 0 or 1"):
        asked(iter(rows))
    assert [question.target for question in asked(iter(rows), turn_base=1)] == ["One"] * 60 + ["Three"]


def interleaved(conversations):
    return [
        {"conversation_id": number, "speaker": speaker, "text": f"Hi {number}{speaker}"}
        for speaker in "AB"
        for number in range(conversations)
    ]


@pytest.mark.parametrize(("conversations", "layout"), [(40, {}), (60, {}), (60, {"rows": "turns"})])
def test_an_iterator_of_interleaved_turns_gives_whole_dialogues(engine, conversations, layout):
    found = asked(iter(interleaved(conversations)), **layout)
    assert [each.dialogue for each in found] == [[f"A: Hi {n}A", f"B: Hi {n}B"] for n in range(conversations)]


def test_a_long_iterator_that_may_be_a_log_is_refused_before_any_answer(engine, monkeypatch):
    monkeypatch.setattr("rexgot.data.streaming._ROWS_HELD_IN_DOUBT", 100)
    predictions = rexgot.predict("prompt", iter(interleaved(60)), **ASK)
    with pytest.raises(rexgot.RexgotError, match="with conversation_id and speaker may be dialogues or turns"):
        next(iter(predictions))
    assert len(asked(iter(interleaved(60)), rows="questions")) == 120


def test_an_iterator_of_tickets_is_refused_at_an_id_that_repeats(engine):
    rows = [{"ticket_id": number % 70, "text": f"Hi {number}"} for number in range(71)]
    assert asked(iter(rows[:70])) == asked(rows[:70])
    with pytest.raises(rexgot.RexgotError, match="row 71: ticket_id repeats"):
        asked(iter(rows))


def test_an_iterator_keeps_and_numbers_its_blank_rows_as_a_list_does(engine):
    texts = [None] * 60 + ["Late", ""]
    errors = [each.error for each in rexgot.predict("prompt", iter(texts), **ASK)]
    assert errors[-2:] == [None, "the data, row 62: dialogue is missing; fill it in"]
    assert errors == [each.error for each in rexgot.predict("prompt", texts, **ASK)]
