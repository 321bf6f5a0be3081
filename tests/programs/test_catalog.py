import json
from pathlib import Path

import pytest

import rexgot
from rexgot.errors import InputError
from tests.fakes import question, questions


@pytest.fixture
def program():
    tuned = rexgot.ReXGoT(paths=2, threshold=0.45, steps={"analyse": {"samples": 2, "templates": ["close-reading"]}})
    tuned.combine.predict.signature = tuned.combine.predict.signature.with_instructions("Be generous.")
    return rexgot.few_shot(tuned, questions(2, start=100), 1)


def behaviour(program, engine):
    engine.requests.clear()
    return program(**question().inputs()).graph, sorted(engine.prompts)


def test_our_file_and_dspys_own_both_keep_settings_and_prompts(program, engine):
    rexgot.save_program(program, "ours.json")
    program.save("theirs.json")
    theirs = rexgot.ReXGoT()
    theirs.load("theirs.json")
    expected = behaviour(program, engine)
    assert behaviour(rexgot.load_program("ours.json"), engine) == behaviour(theirs, engine) == expected
    assert {"Options:" in prompt for prompt in expected[1] if prompt.startswith("Be generous.")} == {True}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format_version": 99}, "format_version 99 is newer"),
        ({"format_version": None}, "no format_version"),
        ({"program": "team"}, "its steps are not those of team"),
        ({"settings": {"paths": -1}}, "settings.paths"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(program, change, complaint):
    path = Path("program.json")
    rexgot.save_program(program, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=complaint):
        rexgot.load_program(path)
