import copy
import pickle

import pytest

import rexgot
from rexgot import Option, Question
from rexgot.errors import InputError
from rexgot.option import find, with_parents

LATE = Option("late", "A delivery is late.", parent="delivery")


def asked(*options):
    return Question.checked("row", dialogue=["Hi."], question="Why?", options=list(options))


def test_a_model_reads_the_description_or_else_the_words_of_the_name():
    assert [LATE, Option("late_delivery"), Option("BookRestaurant")] == [
        "A delivery is late.",
        "late delivery",
        "Book Restaurant",
    ]


@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda question: pickle.loads(pickle.dumps(question)),
        lambda question: Question.model_validate_json(question.model_dump_json()),
        lambda question: Question(**question.inputs()),
    ],
)
def test_names_survive_copying_and_storing(copied):
    question = copied(asked(LATE, "It is_broken."))
    assert (question.names, question.options) == (["late", "It is_broken."], ["A delivery is late.", "It is_broken."])
    assert question.options[0].parent == "delivery"


def test_a_child_implies_its_ancestors_that_are_offered():
    options = [LATE, "other", Option("delivery", parent="orders"), Option("orders", parent="not offered")]
    assert [with_parents(options, answer) for answer in ([0], [1, 3], [])] == [[0, 2, 3], [1, 3], []]


def test_a_blank_name_is_refused():
    with pytest.raises(InputError, match=r"options\.0\.name: is blank"):
        asked({"name": " ", "description": "Late."})


def test_a_name_is_found_despite_case_and_full_stops_unless_two_are_alike():
    assert find("Late delivery.", ["broken", "late_delivery"]) == "late_delivery"
    assert find("us", ["US", "us"]) == "us"
    assert find("Us", ["US", "us"]) is None
    assert find("C", ["C++", "C#"]) is None


@pytest.mark.parametrize(
    "spellings",
    [
        ["noisy neighbour", "NOISY NEIGHBOUR", "Noisy Neighbour", "Noisy neighbour", "NOISY_NEIGHBOUR"],
        ["A delivery is late.", "A DELIVERY IS LATE.", "A Delivery Is Late.", "a delivery is late."],
        ["B wants tea"],
        ["Anna lost her PIN in Paris."],
    ],
)
def test_a_tags_letter_case_does_not_reach_a_local_model(engine, spellings):
    engine.read = lambda prompt, asked: [[0.0] * len(asked["labels"])] * len(asked["leads"])
    sent = []
    for spelling in spellings:
        engine.requests.clear()
        rexgot.ReXGoT(paths=1)(dialogue=["Hello."], question="Why?", options=[spelling, "parking", "pets"])
        sent.append({repr(request) for request in engine.requests})
    assert all(each == sent[0] for each in sent) and any(spellings[0] in request for request in sent[0])
