"""Denials, quoted mail and long dialogues, on the default model with its shipped adapter."""

import dspy
import pytest

import rexgot
from tests.conftest import ROOT

pytestmark = pytest.mark.real_model
CASES = ROOT / "tests/data/cases"
ASKED = {
    "question": "Why did the customer write?",
    "tags": {"late": "A delivery is late.", "broken": "A product is broken.", "refund": "The customer wants a refund."},
}


@pytest.fixture(scope="module")
def tags_of(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REXGOT_CACHE", str(tmp_path_factory.mktemp("base")))
        # int8 results differ between processors.
        lm = rexgot.load_lm("flan-t5-base", precision="float32", cache=False)

        def tags_of(data):
            with dspy.context(lm=lm):
                return list(rexgot.predict("rexgot", data, **ASKED).to_pandas()["tags"])

        yield tags_of


def test_what_is_denied_is_no_tag(tags_of):
    assert ["refund" in tags for tags in tags_of(CASES / "negation.csv")] == [row == 4 for row in range(1, 8)]


def test_a_quoted_footer_and_an_unrelated_request_get_no_tag(tags_of):
    assert tags_of(CASES / "quoted-reply.csv")[1:] == [["broken"], [], []]


def test_the_opening_turn_of_a_long_dialogue_counts(tags_of):
    assert tags_of(CASES / "long.jsonl") == [["broken", "refund"]]
