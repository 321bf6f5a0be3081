"""A program with its model is an ordinary object: it is copied, pickled, saved whole, and forked."""

import copy
import gc
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import InputError, ModelError, QuestionError
from rexgot.lm import load
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.jobs import ScoreJob
from tests.fakes import _Handler, question

ASKED = question("+-+-").inputs()
PARCEL = {
    "dialogue": ["My parcel is a week late."],
    "question": "Why did the customer write?",
    "options": ["A delivery is late.", "A product is broken."],
}


def on(lm, name="rexgot"):
    program = rexgot.load_program(name)
    program.set_lm(lm)
    return program


def saved_whole(program):
    program.save("whole", save_program=True)
    return dspy.load("whole", allow_pickle=True)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def ask(program, asked):
    return program(**asked)


def in_a_forked_pool(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=60)


@pytest.mark.parametrize("again", [copy.deepcopy, pickled, saved_whole])
def test_a_program_on_a_local_model_answers_the_same_again_on_the_same_weights(flan, again, monkeypatch):
    program = on(flan)
    first = program(**PARCEL)
    # A twin that has come and gone must not hide the model that is still there.
    rexgot.load_lm("flan-t5-small")
    gc.collect()
    monkeypatch.setattr(load, "build_lm", lambda *_, **__: pytest.fail("the weights were loaded again"))
    other = again(program)
    assert other(**PARCEL).graph == first.graph
    assert (other.get_lm().model, other.get_lm().cache) == (flan.model, False)
    stored = pickle.dumps(program)
    assert len(stored) < 200_000 and b"week late" not in stored


def test_a_folder_is_loaded_by_its_name_and_settings_from_anywhere(tiny, tmp_path, monkeypatch):
    lm = rexgot.load_lm(Path(tiny()).name, precision="float32", max_input_tokens=300).copy(temperature=0.5)
    stored = pickle.dumps(lm)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setattr(load, "_in_memory", set())
    other = pickle.loads(stored)
    assert other.engine is not lm.engine and other.engine.checkpoint == lm.engine.checkpoint
    assert (other.engine.precision, other.spec.max_input_tokens, other.kwargs) == ("float32", 300, lm.kwargs)


def test_dspys_settings_are_saved_with_a_local_model(flan):
    with dspy.context(lm=flan):
        first = rexgot.ReXGoT()(**PARCEL)
        dspy.settings.save("settings.pkl")
    with dspy.context(**dspy.settings.load("settings.pkl", allow_pickle=True)):
        assert rexgot.ReXGoT()(**PARCEL).graph == first.graph


def test_an_api_model_is_stored_without_its_key_and_reads_it_again(server, monkeypatch):
    monkeypatch.setenv("TOY_KEY", "first-secret")
    program = on(rexgot.load_lm("api", api_key_env="TOY_KEY", cache=False, steps={"exclude": "api"}))
    program(**ASKED)
    monkeypatch.setenv("TOY_KEY", "second-secret")
    Path("rexgot.toml").unlink()
    other = saved_whole(program)
    assert other(**ASKED).answer == [0, 2] and server.keys[-1] == "Bearer second-secret"
    assert list(other.get_lm().steps) == ["exclude"] and b"-secret" not in Path("whole/program.pkl").read_bytes()


def test_a_key_in_the_extra_body_is_not_stored(server):
    assert pickled(rexgot.load_lm("api", extra_body={"top_k": 3, "stop_token_ids": [1]})).spec.extra_body["top_k"] == 3
    with pytest.raises(InputError, match="extra_body has a key in api_key"):
        pickle.dumps(rexgot.load_lm("api", extra_body={"upstream": {"api_key": "swordfish"}}))


def test_a_forked_pool_answers_after_its_parent_has(flan):
    program = on(flan)
    first = program(**PARCEL)
    assert in_a_forked_pool(ask, program, PARCEL).graph == first.graph


def test_a_forked_worker_hands_back_a_questions_error(server):
    server.write = lambda prompt: "Whatever."
    with pytest.raises(QuestionError, match="paths gave a vote"):
        in_a_forked_pool(ask, on(rexgot.load_lm("api"), "prompt"), ASKED)


def in_a_forked_child(function):
    """What `function` returns or raises there. Unlike a pool's task, it is not pickled."""
    context = multiprocessing.get_context("fork")
    outcomes = context.Queue()

    def work():
        try:
            outcomes.put(function())
        except Exception as error:
            outcomes.put(error)

    child = context.Process(target=work, daemon=True)
    child.start()
    return outcomes.get(timeout=60)


def test_a_forked_child_shares_no_connection_with_its_parent(server, monkeypatch):
    ports, answer = [], _Handler.do_POST
    monkeypatch.setattr(_Handler, "protocol_version", "HTTP/1.1")
    monkeypatch.setattr(_Handler, "do_POST", lambda self: (ports.append(self.client_address[1]), answer(self)))
    lm = rexgot.load_lm("api", cache=False)
    lm("One")
    in_a_forked_child(lambda: lm("Two"))
    lm("Three")
    assert ports[0] == ports[2] != ports[1]


def test_a_child_that_was_forked_in_the_middle_of_a_batch_names_spawn():
    entered, release = threading.Event(), threading.Event()

    class Runner:
        def score(self, jobs):
            entered.set()
            release.wait(60)
            return jobs

    batcher, job = Batcher(Runner(), 100), ScoreJob((5,), ((),), ((1,),))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(batcher.run, job)
        entered.wait(60)
        outcome = in_a_forked_child(lambda: batcher.run(job))
        release.set()
    assert isinstance(outcome, ModelError) and "spawn" in str(outcome)
