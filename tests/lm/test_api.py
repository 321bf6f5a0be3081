import time
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import ModelError, QuestionError
from rexgot.lm.remote import engine as api
from tests.fakes import Server, question, questions

ASKED = question("+-+-").inputs()


def ask(program="rexgot", lm=None, **settings):
    with dspy.context(lm=lm or rexgot.load_lm("api")):
        return rexgot.load_program(program, **settings)(**ASKED)


def test_five_paths_are_five_samples_and_a_rerun_is_served_from_the_cache(server):
    first = ask("prompt", paths=5)
    assert len({body["seed"] for body in server.bodies}) == first.graph.vote.voters == 5
    assert ask("prompt", paths=5).graph == first.graph
    assert len(server.bodies) == 5


@pytest.mark.parametrize("parameter", ["seed", "logprobs", "temperature"])
def test_a_server_that_refuses_a_parameter_still_gives_five_votes(server, parameter):
    server.fault = lambda body: (400, f"Unsupported parameter: {parameter}", {}) if parameter in body else None
    result = ask(paths=5, reasoning="scored")
    assert (result.answer, result.graph.vote.voters) == ([0, 2], 5)
    assert parameter not in server.bodies[-1] and any(parameter in warning for warning in result.warnings)


def test_logprobs_are_read_where_given_and_votes_where_not(server):
    assert ask("team", reasoning="scored").graph.paths[0].steps[0].nodes[0].evidence is None
    server.logprobs = lambda text: {text: -0.1, " No" if text == "yes" else " Yes": -2.1}
    nodes = ask("team", rexgot.load_lm("api", cache=False), reasoning="scored").graph.paths[0].steps[0].nodes
    assert [node.evidence for node in nodes] == pytest.approx([2, -2, 2, -2])


def test_two_servers_with_one_model_name_share_no_answer(server):
    other = Server()
    other.write = lambda prompt: "B"
    try:
        assert ask("prompt").answer == [0, 2]
        assert ask("prompt", rexgot.load_lm("api", api_base=other.url)).answer == [1]
    finally:
        other.close()


@pytest.mark.parametrize(
    "fault", [(429, "slow down", {"Retry-After": 3600}), (500, "oops", {}), "drop", "hang"], ids=str
)
def test_a_passing_fault_is_retried_and_a_lasting_one_fails_the_question(server, monkeypatch, fault):
    monkeypatch.setattr(api, "LONGEST_WAIT", 0.01)
    lm = rexgot.load_lm("api", timeout=0.5 if fault == "hang" else 30, retries=2, cache=False)
    server.fault = lambda body: fault if len(server.bodies) == 1 else None
    assert ask("prompt", lm).answer == [0, 2]
    server.fault = lambda body: fault
    with pytest.raises(QuestionError, match="failed after 3 tries"):
        ask("prompt", lm)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ((401, "Incorrect key sk-secret", {}), "check the key in TOY_KEY"),
        ((429, {"message": "No credit", "code": "insufficient_quota", "type": "insufficient_quota"}, {}), "no quota"),
        ((404, {"message": "No such model", "code": "model_not_found"}, {}), "does not know the model"),
    ],
)
def test_a_fatal_reply_stops_the_run_at_once(server, monkeypatch, fault, complaint):
    monkeypatch.setenv("TOY_KEY", "sk-secret")
    server.fault = lambda body: fault
    lm = rexgot.load_lm("api", api_key_env="TOY_KEY", concurrency=2)
    with dspy.context(lm=lm), pytest.raises(ModelError, match=complaint) as caught:
        rexgot.evaluate(rexgot.ReXGoT(), questions(20))
    assert len(server.bodies) <= 2
    assert "sk-secret" not in str(caught.value)


def test_a_key_that_the_server_echoes_reaches_no_file_or_output(server, cli, monkeypatch):
    monkeypatch.setenv("TOY_KEY", "sk-secret")
    with Path("rexgot.toml").open("a") as config:
        config.write('api_key_env = "TOY_KEY"')
    server.fault = lambda body: (500, "bad header sk-secret", {})
    outcome = cli("eval", "sample", "--limit", 1, "--lm", "api", "--out", "run")
    written = "".join(path.read_text() for path in Path("run").iterdir()) + outcome.out + outcome.err
    assert (outcome.code, server.keys[0]) == (1, "Bearer sk-secret")
    assert "bad header [key]" in written and "sk-secret" not in written


def test_the_openai_key_is_not_sent_to_another_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    ask("prompt")
    assert "sk-secret" not in server.keys[0]


def test_concurrency_is_bounded_and_cache_hits_cost_nothing(server):
    inside, peaks = [], []

    def slow(body):
        inside.append(1)
        peaks.append(len(inside))
        time.sleep(0.005)
        inside.pop()

    server.fault = slow
    with dspy.context(lm=rexgot.load_lm("api", concurrency=3)):
        first, second = (rexgot.evaluate(rexgot.ReXGoT(), questions(3)).summary for _ in range(2))
    assert max(peaks) <= 3
    assert first.cost == pytest.approx(len(server.bodies) * 110e-6)
    assert (second.cost, second.usage.calls) == (0, len(server.bodies))


def test_a_plain_dspy_lm_works_too(server):
    lm = dspy.LM("openai/toy", model_type="chat", engine="lm15", api_base=server.url, api_key="unused")
    assert ask(lm=lm).answer == [0, 2]
