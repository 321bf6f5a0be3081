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
