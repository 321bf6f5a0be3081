"""Written reasoning on Flan-T5: the verdicts are scored, and each then gets a reason."""

import re

import rexgot
from tests.fakes import OPTION, question


def why(prompt):
    _, name = OPTION.findall(prompt)[-1]
    return f"So {name} is {re.search(r'The hypothesis is (right|wrong)', prompt)[1]}."


def steps_of(engine, write=why):
    engine.write = write
    return rexgot.ReXGoT(reasoning="written")(**question().inputs()).graph.paths[0].steps


def reasons(step):
    return [node and node.reason for node in step.nodes]


def test_step_one_says_why_it_excludes_and_step_two_gives_every_option_a_reason(engine):
    exclusion, analysis, _ = steps_of(engine)
    assert reasons(exclusion) == ["", "So n0x1 is wrong.", "", "So n0x3 is wrong."]
    assert reasons(analysis) == ["So n0x0 is right.", "So n0x1 is wrong.", "So n0x2 is right.", "So n0x3 is wrong."]
    assert sum("Why?" in prompt for prompt in engine.prompts) == 4


def test_step_three_is_shown_the_exclusions_and_the_analysis(engine):
    *_, combination = steps_of(engine)
    (prompt,) = [prompt for prompt, _ in combination.calls if "Analysis:" in prompt]
    excluded = prompt.partition("Excluded so far:")[2].partition("Analysis:")[0]
    assert sorted(name for _, name in OPTION.findall(excluded)) == ["n0x1", "n0x3"]
    assert "is reasonable. So n0x0 is right." in prompt and "is unreasonable. So n0x3 is wrong." in prompt


def test_a_reason_that_argues_against_its_verdict_is_drawn_again_and_at_last_dropped(engine):
    lean = engine.lean
    engine.lean = lambda prompt, kind, place: (-1 if "Premise: Quite" in prompt else 1) * lean(prompt, kind, place)

    def write(prompt):
        tries = engine.prompts.count(prompt)
        return "Quite the opposite." if "n0x0" in prompt or ("n0x1" in prompt and tries == 1) else why(prompt)

    _, analysis, _ = steps_of(engine, write)
    assert reasons(analysis) == ["", "So n0x1 is wrong.", "So n0x2 is right.", "So n0x3 is wrong."]


def test_reasons_do_not_change_the_scores_of_the_first_two_steps(engine):
    engine.noise = 2.0
    scored = rexgot.ReXGoT(paths=1)(**question().inputs()).graph.paths[0].steps[0]
    assert [node.probability for node in steps_of(engine)[0].nodes] == [node.probability for node in scored.nodes]
