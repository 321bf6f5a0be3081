"""What the rule reads from the texts themselves."""

import numpy as np
import pytest

from rexgot.errors import ModelError
from rexgot.programs.decision.similar import SimilarExamples, packed
from rexgot.programs.decision.wording import LETTER_BUCKETS, letter_vectors, traits
from tests.fakes import question

OPTIONS = ["She missed the train.", "She missed the bus.", "It is hot."]
MEANINGS = np.array([[1.0, 0.0], [0.8, 0.6], [0.0, 1.0]])


def direction(*meaning):
    return packed(np.concatenate([meaning, np.zeros(LETTER_BUCKETS)]))


def test_letters_fall_in_the_buckets_that_stored_programs_expect():
    assert letter_vectors(["Refund"]).nonzero()[1].tolist() == [45, 379, 682, 781, 1819]


def test_traits_say_how_an_option_stands_among_the_others():
    found = traits(OPTIONS, MEANINGS, [3.0, 0.0, -3.0])
    assert found["typical meaning"] == pytest.approx(np.array([0.4, 0.7, 0.3]) - 1.4 / 3)
    assert found["nearest meaning"] == pytest.approx(np.array([0.8, 0.8, 0.6]) - 2.2 / 3)
    assert found["votes by meaning"] == pytest.approx([-0.1, 0.2, -0.1])
    assert (
        found["votes by letters"].argmax() == 1 and found["nearest letters"].argmin() == found["length"].argmin() == 2
    )


def test_traits_follow_their_option_and_a_lone_option_has_none():
    forwards, backwards = (traits(OPTIONS[::way], MEANINGS[::way], [3.0, None, -3.0][::way]) for way in (1, -1))
    assert all(forwards[name] == pytest.approx(backwards[name][::-1]) for name in forwards)
    assert all(values.tolist() == [0] for values in traits(["?"], MEANINGS[:1], [1.0]).values())


@pytest.mark.parametrize(
    ("directions", "expected"),
    [({"any_option": direction(1, 0)}, [2.6, 2.8]), ({"by_option": {"b": direction(1, 1)}}, [0, 3.4])],
)
def test_a_direction_reads_each_option_or_on_tags_the_dialogue(directions, expected):
    similar = SimilarExamples(encoder="any", closeness=2.0, **directions)
    read = similar.read(question("+-", options=["a", "b"]), MEANINGS[[1, 0, 1]], [0.0, 0.0], [None, "b"])
    assert read == pytest.approx(expected)


def test_an_encoder_of_another_width_is_named():
    similar = SimilarExamples(encoder="mine", closeness=0.0, any_option=packed(np.ones(5)))
    with pytest.raises(ModelError, match="encoder mine is not the one"):
        similar.read(question("+-"), MEANINGS, [0.0, 0.0], [None, None])
