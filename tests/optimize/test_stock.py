"""DSPy's own optimizers on our programs."""

import re

import pytest

import rexgot
from rexgot.errors import InputError
from tests.fakes import question, questions

INSTRUCTION = "Prefer what is apt."


@pytest.mark.parametrize("optimizer", ["labeled", "bootstrap"])
def test_demonstrations_reach_every_step_and_survive_saving(engine, optimizer):
    program = rexgot.Compiler(optimizer=optimizer).compile(rexgot.ReXGoT(paths=1), trainset=questions(10))
    rexgot.save_program(program, "program.json")
    engine.requests.clear()
    assert rexgot.load_program("program.json")(**question(number=99).inputs()).answer == [0, 2]
    assert [prompt.count("\n\n") for prompt in engine.prompts] == [2] * 7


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
