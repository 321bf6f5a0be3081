"""DSPy's own optimizers on our programs."""

import re
from pathlib import Path

import pytest

import rexgot
from rexgot.errors import InputError
from tests.fakes import question, questions, write_questions

INSTRUCTION = "Prefer what is apt."


@pytest.mark.parametrize("optimizer", ["labeled", "bootstrap"])
def test_demonstrations_reach_every_step_and_survive_saving(engine, optimizer):
    program = rexgot.Compiler(optimizer=optimizer).compile(rexgot.ReXGoT(paths=1), trainset=questions(10))
    rexgot.save_program(program, "program.json")
    engine.requests.clear()
    assert rexgot.load_program("program.json")(**question(number=99).inputs()).answer == [0, 2]
    assert [step.name for step in program.steps if step.predict.demos][:2] == ["exclude", "analyse"]
    assert engine.prompts[0].count("\n\n") == 2


def test_another_optimizers_log_goes_to_a_private_file(cli, local):
    rows = write_questions(Path("rows.jsonl"), questions(10))
    outcome = cli("compile", rows, "--optimizer", "bootstrap", "--out", "p.json")
    assert (outcome.code, outcome.err) == (0, "") and "Bootstrapped" in Path("p.compile.log").read_text()
    assert Path("p.compile.log").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("optimizer", ["mipro", "gepa"])
def test_a_teachers_instruction_reaches_the_prompts(engine, server, optimizer):
    engine.lean = lambda prompt, kind, place: (1 if kind == "apt" else -1) * (4 if INSTRUCTION in prompt else -1)
    plain_completion = server.completion

    def teach(body):
        """Fills every field that DSPy's proposers ask for, in the format that they ask for."""
        system = body["messages"][0]["content"]
        fields = re.findall(r"\d+\. `(\w+)`", system.partition("Your output fields are:")[2])
        reply = plain_completion(body)
        if "JSON" in system:
            text = "{" + ", ".join(f'"{name}": "{INSTRUCTION}"' for name in fields) + "}"
        else:
            text = "".join(f"<{name}>{INSTRUCTION}</{name}>" for name in fields) or f"```{INSTRUCTION}```"
        reply["choices"][0]["message"]["content"] = text
        return reply

    server.write, server.completion = lambda prompt: "", teach
    compiler = rexgot.Compiler(optimizer=optimizer, teacher=rexgot.load_lm("api"), trials=4, max_demos=0)
    program = compiler.compile(rexgot.load_program("prompt"), trainset=questions(12))
    rexgot.save_program(program, "program.json")
    assert rexgot.load_program("program.json")(**question(number=99).inputs()).answer == [0, 2]


def test_an_instruction_writer_needs_a_teacher():
    with pytest.raises(InputError, match="--teacher"):
        rexgot.Compiler(optimizer="gepa")
