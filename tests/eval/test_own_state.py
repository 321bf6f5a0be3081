"""A run's folder never gives the answers of a user's program as it was before a change."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rexgot
from rexgot.errors import InputError
from rexgot.eval.own_state import own_state
from tests.fakes import questions

ROWS = questions(3)
SOURCE = """
import dataclasses, functools, re, threading
import dspy, numpy

WORDS = {"apt", "fit", "meet", "due"}
asked = []

@functools.cache
def is_right(option):
    return any(word in WORDS for word in option.split())

@dataclasses.dataclass
class Limits:
    fewest: int = 0

class Inner(dspy.Module):
    def __init__(self):
        self.margin = 0.1

class Mine(dspy.Module):
    most = 9

    def __init__(self):
        self.predict = dspy.Predict("dialogue -> answer")
        self.skip = 0
        self.limits = Limits()
        self.inner = Inner()
        self.pattern = re.compile("thing")
        self.weights = numpy.array([1.0, 2.0])
        self.lock = threading.Lock()
        self.calls = 0

    def forward(self, options, **_):
        self.calls += 1
        asked.append(options)
        right = [index for index, option in enumerate(options) if is_right(option)]
        return dspy.Prediction(answer=right[self.skip : self.most])
"""


def load(source=SOURCE):
    Path("mine.py").write_text(source)
    return rexgot.load_program("mine.py:Mine")


def test_a_changed_attribute_is_refused_by_its_name_and_the_run_stays(engine):
    program = load()
    assert rexgot.evaluate(program, ROWS, "run").summary.em == 100
    program.skip = 1
    with pytest.raises(InputError, match=r"another self\.skip in your program.*--overwrite"):
        rexgot.evaluate(program, ROWS, "run")
    program.skip = 0
    assert rexgot.evaluate(program, ROWS, "run").summary.em == 100


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("most = 9", "most = 1", "Mine.most"),
        ('"apt", ', '"odd", ', "WORDS"),
        ("return any(", "return all(", "is_right"),
        ("fewest: int = 0", "fewest: int = 1", "Limits"),
        ("margin = 0.1", "margin = 0.2", "Inner.__init__"),
    ],
)
def test_so_is_a_change_to_anything_that_its_code_reads(engine, old, new, name):
    rexgot.evaluate(load(), ROWS, "run")
    with pytest.raises(InputError, match=f"another {name} in your program"):
        rexgot.evaluate(load(SOURCE.replace(old, new)), ROWS, "run")


def test_a_change_deep_inside_an_attribute_counts():
    program = load()
    before = own_state(program)
    program.inner.margin = 0.5
    program.limits.fewest = 2
    program.weights[1] = 3
    after = own_state(program)
    assert {name for name in before if before[name] != after[name]} == {
        "self.inner.margin",
        "self.limits",
        "self.weights",
    }


def test_what_the_program_itself_counts_does_not_stop_it_from_resuming(engine):
    program = load()
    rexgot.evaluate(program, ROWS, "run")
    calls = program.calls
    for again in (program, program, load()):
        assert rexgot.evaluate(again, ROWS, "run").summary.em == 100
    assert program.calls == calls > 0


def test_the_state_is_the_same_in_another_process():
    here = own_state(load())
    code = (
        "import rexgot; from rexgot.eval.own_state import own_state; "
        "print(sorted(own_state(rexgot.load_program('mine.py:Mine')).items()))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True)
    assert printed.stdout.strip() == str(sorted(here.items()))


def test_a_built_in_program_has_none():
    assert own_state(rexgot.ReXGoT()) is None
