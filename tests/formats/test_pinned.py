"""The prompts and probabilities of programs that format version 1 stored, as that release gave them."""

import json
import random
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.question import digest
from tests.fakes import FakeEngine, fake_lm, question
from tests.formats.test_stored import write_adapter

V1 = Path(__file__).with_name("v1")
CASES = {case["case"]: case for case in map(json.loads, (V1 / "pinned-programs.jsonl").read_text().splitlines())}
ANSWERS = json.loads((V1 / "pinned-answers.json").read_text())
TURNS = [f"{'AB'[number % 2]}: This is turn {number}." for number in range(7)]
QUESTIONS = [
    question("+-+-"),
    question("-+-++", dialogue=TURNS, target="This is turn 3."),
    question("+--", dialogue=TURNS, target="", question="What do they want?"),
]


def noise(prompt, asked):
    """Any change to a prompt, a prefix or a label changes these."""
    return [
        [random.Random(f"{prompt}|{prefix}|{label}").gauss(0, 2) for label in asked["labels"]]
        for prefix in asked["leads"]
    ]


def behaviour(program, asked):
    engine = FakeEngine()
    engine.read = noise
    with dspy.context(lm=fake_lm(engine)):
        result = program(**asked.inputs())
    requests = {
        json.dumps([prompt, config.extensions, config.temperature, config.seed, config.max_tokens], sort_keys=True)
        for prompt, config in zip(engine.prompts, (request.config for request in engine.requests), strict=True)
    }
    return {
        "answer": result.answer,
        "probabilities": pytest.approx(result.probabilities, abs=1e-6),
        "requests": digest(sorted(requests)),
    }


def stored_program(case):
    Path("program.json").write_text(json.dumps(CASES[case]["file"]))
    return rexgot.load_program("program.json")


@pytest.fixture(scope="module")
def exact():
    """int8 results differ between processors."""
    return rexgot.load_lm("flan-t5-small", precision="float32", cache=False)


def assert_pinned(program, lm, name):
    with dspy.context(lm=lm):
        result = program(**rexgot.load_data("sample")[0].inputs())
    assert result.answer == ANSWERS[name]["answer"]
    assert result.probabilities == pytest.approx(ANSWERS[name]["probabilities"], abs=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_a_stored_program_sends_its_prompts_and_gives_its_probabilities(case):
    assert [behaviour(stored_program(case), asked) for asked in QUESTIONS] == CASES[case]["results"]


@pytest.mark.parametrize("case", ["rexgot scored 2-shot", "focus", "instructions", "bootstrapped written"])
def test_saving_it_again_changes_nothing(case):
    rexgot.save_program(stored_program(case), "again.json")
    assert [behaviour(rexgot.load_program("again.json"), asked) for asked in QUESTIONS] == CASES[case]["results"]


def test_a_file_of_dspys_own_save_gives_its_probabilities():
    program = rexgot.ReXGoT()
    program.load(V1 / "dspy-state.json")
    assert behaviour(program, QUESTIONS[1]) == ANSWERS["dspy-state.json"]


@pytest.mark.parametrize("case", [name for name in ANSWERS if name in CASES])
def test_each_program_on_flan_t5(exact, case):
    assert_pinned(stored_program(case), exact, case)


@pytest.mark.filterwarnings("ignore:this program was tuned for")
def test_a_compiled_file_and_a_fine_tuned_folder_on_flan_t5(exact, tmp_path):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    write_adapter(Path("tuned"))
    assert_pinned(rexgot.load_program("compiled.json"), exact, "compiled.json")
    assert_pinned(rexgot.load_program("tuned"), exact, "tuned")
    assert_pinned(rexgot.load_program("tuned", rule=None), exact, "tuned, no rule")
