"""What real servers do, each reproduced on loopback."""

import json
import socket
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import BudgetError, ModelError
from rexgot.lm.remote import engine as api
from rexgot.lm.usage import Meter
from tests.fakes import fake_lm, oracle, question, questions, write_questions

ASKED = question("+-+-").inputs()
THOUGHT = "Maybe the answer is B. " * 80


def run(program="prompt", reasoning=None, asked=None, **settings):
    with dspy.context(lm=rexgot.load_lm("api", **settings)):
        return rexgot.evaluate(rexgot.load_program(program, reasoning=reasoning), [asked or question()])


def answer(*arguments, **settings):
    record = run(*arguments, **settings).records[0]
    return record.error or record.answer


def edit(server, change):
    """Let `change(reply, body)` alter each of the server's replies."""
    plain = server.completion

    def completion(body):
        change(reply := plain(body), body)
        return reply

    server.completion = completion


def think(server, style):
    """The model thinks for 400 tokens first."""

    def change(reply, body):
        choice, cut = reply["choices"][0], body["max_tokens"] < 400
        text = "" if cut else choice["message"]["content"]
        choice["finish_reason"] = "length" if cut else "stop"
        choice["message"] |= {
            "apart": {"reasoning_content": THOUGHT, "content": text or None},
            "inline": {"content": f"<think>{THOUGHT}" + f"</think>{text}" * (not cut)},
            "closing tag": {"content": THOUGHT + f"</think>{text}" * (not cut)},
        }[style]

    edit(server, change)


@pytest.mark.parametrize("reasoning", ["written", "scored"])
@pytest.mark.parametrize("style", ["apart", "inline", "closing tag"])
def test_a_model_that_thinks_first_answers(server, style, reasoning):
    think(server, style)
    assert answer("team", reasoning) == [0, 2]


@pytest.mark.parametrize("style", ["apart", "inline"])
def test_a_limit_that_is_hit_while_thinking_is_named(server, style):
    think(server, style)
    assert "limit of 300 tokens; raise max_tokens" in answer(max_tokens=300)


@pytest.mark.parametrize("empty", [{"choices": []}, {"choices": [{"message": {"content": None}}]}])
def test_an_empty_reply_is_retried_and_never_cached(server, empty):
    edit(server, lambda reply, body: reply.update(empty if len(server.bodies) <= 3 else {}))
    assert "after 2 tries: the reply was empty" in answer()
    assert answer() == [0, 2]


def test_a_dead_server_stops_the_run_in_one_line(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        Path("rexgot.toml").write_text(
            f'[lm.api]\nmodel = "toy"\napi_base = "http://127.0.0.1:{closed.getsockname()[1]}"'
        )
        assert cli("eval", "sample", "--lm", "api").is_one_line_error("cannot reach", "start the server")


def test_progress_shows_failures(cli, server, monkeypatch):
    monkeypatch.setattr("rexgot.cli.terminal._LOG_SECONDS", 0)
    server.fault = lambda body: (500, "oops", {})
    for command in ("eval", "predict"):
        assert f"{command}, 2 failed: 2/2" in cli(command, "sample", "--limit", 2, "--lm", "api").err


def test_a_server_that_wants_max_completion_tokens_and_no_system_message(server):
    def fault(body):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", {}
        return (400, "System role not supported", {}) if body["messages"][0]["role"] == "system" else None

    server.fault = fault
    assert answer() == [0, 2] and server.bodies[-1]["max_completion_tokens"] == 2048
    assert "Decide which options" in server.bodies[-1]["messages"][0]["content"]


def test_a_reasoning_model_is_known_by_its_metadata(server):
    assert answer(model="deepseek-reasoner", provider="deepseek") == [0, 2]
    assert server.bodies[0]["max_tokens"] == 8192


def test_a_reasoning_model_at_no_effort_is_sent_temperature_and_logprobs(server):
    assert answer("team", "scored", model="gpt-5.4-mini", provider="openai", reasoning_effort="none") == [0, 2]
    sent = {"temperature": 0.0, "logprobs": True, "reasoning_effort": "none", "max_completion_tokens": 8}
    assert sent.items() <= server.bodies[0].items()


def test_the_configs_own_keys_are_sent_and_keep_cached_replies_apart(server):
    answer()
    answer(max_tokens=99, extra_body={"chat_template_kwargs": {"enable_thinking": False}})
    answer(max_tokens=99, extra_body={"chat_template_kwargs": {"enable_thinking": True}})
    assert [body.get("chat_template_kwargs") for body in server.bodies[1:]] == [
        {"enable_thinking": on} for on in (False, True)
    ]
    assert server.bodies[1]["max_tokens"] == 99


def alternatives(text, other=-2.1, mark=" "):
    return {mark + text: -0.1, mark + ("no" if text == "yes" else "yes"): other}


def test_logprobs_capped_at_5_are_read(server):
    server.logprobs = alternatives
    server.fault = lambda body: (400, "top_logprobs must be at most 5", {}) if body["top_logprobs"] > 5 else None
    result = run("team", "scored")
    assert result.records[0].graph.paths[0].steps[0].nodes[0].evidence == pytest.approx(2)
    assert result.summary.lm["logprobs"] and not result.records[0].warnings


@pytest.mark.parametrize("refused", [True, False])
def test_votes_in_place_of_logprobs_are_warned_of_and_in_the_summary(server, refused):
    server.fault = lambda body: (400, "logprobs are not supported", {}) if refused and "logprobs" in body else None
    for result in (run("team", "scored"), run("team", "scored")):
        assert result.summary.em == 100 and not result.summary.lm["logprobs"]
        assert any("counted as votes" in warning for warning in result.records[0].warnings)


@pytest.mark.parametrize(("other", "mark"), [(None, " "), (float("-inf"), " "), (-9999, " "), (-2.1, "Ġ")])
def test_odd_logprobs_give_the_right_answer(server, other, mark):
    server.logprobs = lambda text: alternatives(text, other, mark)
    result = run("team", "scored")
    evidence = result.records[0].graph.paths[0].steps[0].nodes[0].evidence
    assert result.summary.em == 100 and (evidence is None if other in (None, float("-inf")) else 1 < evidence < 31)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"finish_reason": "content_filter"}, "content filter"), ({"message": {"refusal": "I cannot."}}, "I cannot.")],
)
def test_a_filtered_or_refused_reply_fails_its_question(server, change, cause):
    edit(server, lambda reply, body: reply["choices"][0].update(change))
    assert cause in answer()


def test_a_moderation_403_fails_one_question_and_the_run_goes_on(server):
    server.fault = lambda body: (403, "Your input was flagged by moderation", {}) if "n1x" in json.dumps(body) else None
    with dspy.context(lm=rexgot.load_lm("api")):
        records = rexgot.evaluate(rexgot.load_program("prompt"), questions(3)).records
    assert [bool(record.error) for record in records] == [False, True, False] and "moderation" in records[1].error


@pytest.mark.parametrize(("asked", "waited"), [(60, 60), (3600, 120)])
def test_retry_after_is_waited_out_up_to_two_minutes(server, monkeypatch, asked, waited):
    waits = []
    monkeypatch.setattr(api.time, "sleep", waits.append)
    server.fault = lambda body: (429, "slow down", {"Retry-After": asked}) if len(server.bodies) == 1 else None
    assert answer() == [0, 2] and max(waits) == waited


@pytest.mark.parametrize(
    ("usage", "tokens", "dollars"),
    [({"total_tokens": 500}, 500, 100 + 400 * 4), ({"prompt_tokens_details": {"cached_tokens": 80}}, 110, 20 + 8 + 40)],
)
def test_hidden_and_cached_tokens_have_their_price(server, usage, tokens, dollars):
    edit(server, lambda reply, body: reply["usage"].update(usage))
    summary = run(output_price=4, cached_input_price=0.1).summary
    assert (summary.usage.tokens, summary.cost * 1e6) == (tokens, pytest.approx(dollars))


def test_a_cost_cap_that_cannot_be_kept_is_refused(server):
    edit(server, lambda reply, body: reply.pop("usage"))
    with Meter(max_cost=1).running(), pytest.raises(BudgetError, match="a server that counts tokens"):
        run("rexgot")


def test_a_prompt_that_the_server_truncated_gets_no_answer(server):
    edit(server, lambda reply, body: reply.update(usage={"prompt_tokens": 4096, "completion_tokens": 9}))
    turn = "A: This is one of very many turns."
    assert "read only 4,096 tokens" in answer(asked=question(dialogue=[turn] * 1000))
    for whole in ([turn] * 400, [turn + "-" * 60] * 400, ["A: " + "\u0436\u0434\u0443 " * 10] * 400):
        assert answer(asked=question(dialogue=whole)) == [0, 2]


def test_the_404_of_gpt_3_5_names_a_successor(server):
    server.fault = lambda body: (404, {"message": "No such model", "code": "model_not_found"}, {})
    with dspy.context(lm=rexgot.load_lm("gpt-3.5-turbo", api_base=server.url)), pytest.raises(ModelError) as caught:
        rexgot.ReXGoT()(**ASKED)
    assert "retire on 2026-10-23; use gpt-5.4-mini" in str(caught.value)


@pytest.mark.parametrize(
    ("optimizer", "fault", "cause"),
    [("bootstrap", (401, "no", {}), "refused authorisation"), ("mipro", None, "ignored the reply format")],
)
def test_a_failing_teacher_is_one_error(engine, server, optimizer, fault, cause):
    server.fault, server.write = lambda body: fault, lambda prompt: "Whatever."
    compiler = rexgot.Compiler(optimizer=optimizer, teacher=rexgot.load_lm("api"), trials=1, max_demos=bool(fault))
    with pytest.raises(ModelError, match=cause):
        compiler.compile(rexgot.load_program("prompt"), trainset=questions(8))


def test_a_model_folder_without_a_tokenizer_is_refused(tiny):
    folder = tiny()
    for path in Path(folder).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ModelError, match="has no tokenizer"):
        rexgot.load_lm(folder)


def anthropic(body):
    text = oracle("".join(part["text"] for part in body["messages"][-1]["content"]))
    usage = {"input_tokens": 100, "output_tokens": 10}
    content = [{"type": "text", "text": text}]
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "end_turn",
        "usage": usage,
    }


def gemini(body):
    content = {"role": "model", "parts": [{"text": oracle(body["contents"][-1]["parts"][0]["text"])}]}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


@pytest.mark.parametrize("named", ['provider = "{}"\nmodel = "toy"', 'model = "{}/toy"'])
@pytest.mark.parametrize(
    ("provider", "reply", "path", "header"),
    [
        ("anthropic", anthropic, "/v1/messages", "x-api-key"),
        ("gemini", gemini, "/v1/models/toy:generateContent", "x-goog-api-key"),
        ("azure", None, "/openai/v1/chat/completions", "api-key"),
    ],
)
def test_a_provider_answers_by_config_alone_and_no_key_reaches_a_file(
    cli, server, monkeypatch, named, provider, reply, path, header
):
    monkeypatch.setenv("TOY_KEY", "sk-secret")
    base = server.url.removesuffix("/v1") if provider == "azure" else server.url
    Path("rexgot.toml").write_text(f'[lm.api]\n{named.format(provider)}\napi_base = "{base}"\napi_key_env = "TOY_KEY"')
    server.completion = reply or server.completion
    server.fault = lambda body: None if server.requests[-1][0] == path else (404, "no such path", {})
    rows = write_questions(Path("rows.jsonl"), [question()])
    outcome = cli("eval", rows, "--lm", "api", "--program", "prompt", "--out", "run", "--json")
    assert json.loads(outcome.out)["em"] == 100, outcome.err
    assert {name.lower(): value for name, value in server.requests[-1][1].items()}[header] == "sk-secret"
    assert not any(b"sk-secret" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_gateway_is_still_sent_a_providers_name_whole(server):
    assert answer(model="anthropic/toy") == [0, 2] and server.bodies[0]["model"] == "anthropic/toy"


def test_a_providers_key_is_asked_for_by_its_usual_name(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        rexgot.load_lm("anthropic/toy")


@pytest.mark.real_model
def test_a_config_gives_a_step_its_own_model(server):
    lm = rexgot.load_lm("api", steps={"exclude": "flan-t5-small"})
    lm.steps["exclude"] = fake_lm()
    with dspy.context(lm=lm):
        summary = rexgot.evaluate(rexgot.ReXGoT(paths=1), [question()]).summary
    assert (summary.em, summary.models, list(summary.other_lms)) == (100, ["api", "fake"], ["exclude.predict"])
    assert len(server.bodies) == 5
    with (
        dspy.context(lm=rexgot.load_lm("api", steps={"analyze": "api"})),
        pytest.raises(rexgot.RexgotError, match="analyze"),
    ):
        rexgot.ReXGoT()(**ASKED)
