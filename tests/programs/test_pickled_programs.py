"""Whatever has been done to a program, `pickle` takes it."""

import pickle

import pytest

import rexgot
from rexgot.programs.asking.profile import FOLDER, shipped
from tests.fakes import question, questions


def reworded(program):
    program.analyse.signature = program.analyse.signature.with_instructions("Be strict.")
    return program


def saved_and_loaded(program):
    rexgot.save_program(reworded(program), "program.json")
    return rexgot.load_program("program.json")


def with_shots(program):
    return rexgot.few_shot(program, questions(8, start=1), 4)


@pytest.mark.parametrize("change", [reworded, saved_and_loaded, with_shots])
def test_a_changed_program_is_pickled(engine, change):
    program = change(rexgot.ReXGoT())
    first = program(**question().inputs())
    other = pickle.loads(pickle.dumps(program))
    assert other(**question().inputs()).graph == first.graph
    assert other.analyse.signature.instructions == program.analyse.signature.instructions


def test_a_pickle_holds_no_path_of_this_installation():
    assert shipped().of(["google/flan-t5-small+adapter"]).adapter_weights
    assert str(FOLDER).encode() not in pickle.dumps(rexgot.ReXGoT())
