"""Error bodies in the shapes that providers send, and what a server says that it serves."""

import json
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dspy
import pytest

import rexgot
from rexgot.errors import BudgetError, InputError, ModelError, QuestionError
from rexgot.lm.remote import engine as api
from rexgot.lm.remote.cache import forgetting_replies_on
from rexgot.lm.usage import Meter

REPLIES = {
    "completions": lambda text: {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1},
    },
    "messages": lambda text: {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"},
    "toy:generateContent": lambda text: {"candidates": [{"content": {"parts": [{"text": text}]}}]},
}


class Provider(BaseHTTPRequestHandler):
    """Speaks three protocols. `fault(body)` may give a status and a body, or an event to wait for."""

    def do_GET(self):
        self.send(*self.server.listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        fault = self.server.fault(body)
        if isinstance(fault, threading.Event):
            fault.wait()
        else:
            self.send(*fault or (200, REPLIES[self.path.rpartition("/")[2]](self.server.text)))

    def send(self, status, content, headers=()):
        payload = json.dumps(content).encode()
        self.send_response(status)
        for name, value in [("Content-Length", str(len(payload))), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as http:
        http.bodies, http.text, http.fault, http.listing = [], "yes", lambda body: None, (404, {})
        http.lm = lambda **keys: rexgot.load_lm("toy", api_base=f"http://127.0.0.1:{http.server_port}/v1", **keys)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(api, "FIRST_WAIT", 1.0)
    monkeypatch.setattr(api.time, "sleep", waited.append)
    return waited


def say(lm, text="Hello", **config):
    messages = (dspy.lm15.Message.user(text),)
    config = dspy.lm15.Config(**{"max_tokens": 100} | config)
    return lm(dspy.lm15.Request(lm.model, messages, system="Be brief.", config=config)).text


def anthropic(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def google(quota):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "45s"},
    ]
    message = "You exceeded your current quota. Quota exceeded for metric: input_token_count, limit: 250000"
    return {"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}


TOKEN_RATE = anthropic("rate_limit_error", "This request would exceed the rate limit of 30,000 input tokens per minute")
BY_THE_MINUTE = google("GenerateContentInputTokensPerModelPerMinute")


@pytest.mark.parametrize("headers", [[], [("Retry-After", "1")]])
def test_a_rate_limit_on_tokens_is_waited_out_for_over_a_minute(provider, waits, headers):
    provider.fault = lambda body: (429, TOKEN_RATE, headers) if sum(waits) < 65 else None
    assert say(provider.lm(provider="anthropic")) == "yes"


@pytest.mark.parametrize(("protocol", "body"), [("gemini", BY_THE_MINUTE), (None, [BY_THE_MINUTE])])
def test_a_wait_in_the_body_is_kept(provider, waits, protocol, body):
    provider.fault = lambda _: None if waits else (429, body)
    assert say(provider.lm(provider=protocol)) == "yes" and waits == [45]


@pytest.mark.parametrize(
    ("protocol", "error"),
    [
        (None, {"error": {"message": "Reduce the length of the messages.", "code": "context_length_exceeded"}}),
        (None, {"message": "'max_tokens' or 'max_completion_tokens' is too large: the context length is 4096"}),
        (None, {"error": {"message": "Invalid text in a system message: 'what temperature suits this seed?'"}}),
        (None, {"error": {"message": "Invalid text in a message: 'My shop says: invalid API key'"}}),
        ("anthropic", anthropic("invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum")),
    ],
)
def test_an_error_about_one_prompt_changes_no_other_request(provider, protocol, error):
    lm = provider.lm(provider=protocol, cache=False)
    provider.fault = lambda body: (400, error) if "Odd" in json.dumps(body) else None
    say(lm, temperature=0.5)
    with pytest.raises(QuestionError):
        say(lm, "Odd", temperature=0.5)
    assert say(lm, temperature=0.5) == "yes" and provider.bodies[-1] == provider.bodies[0]


NOT_PERMITTED = {"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "Not permitted", "input": "temperature"}


@pytest.mark.parametrize(
    "fault",
    [
        (400, [{"error": {"code": 400, "message": 'Unknown name "seed"', "status": "INVALID_ARGUMENT"}}]),
        (400, {"object": "error", "message": "seed is not supported"}),
        (400, {"error": "Bad Request", "message": "seed is not supported"}),
        (422, {"object": "error", "message": {"detail": [NOT_PERMITTED]}}),
        (422, {"detail": [NOT_PERMITTED]}),
        (422, [NOT_PERMITTED]),
    ],
)
def test_a_refused_seed_is_left_out_whatever_the_shape_of_the_error(provider, fault):
    provider.fault = lambda body: fault if "seed" in body else None
    lm = provider.lm()
    assert [say(lm, seed=seed, temperature=0.5) for seed in (1, 2)] == ["yes", "yes"]
    assert len(provider.bodies) == 3 and provider.bodies[-1]["temperature"] == 0.5


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [
        ("anthropic", (400, anthropic("invalid_request_error", "Your credit balance is too low to access the API."))),
        ("anthropic", (400, anthropic("invalid_request_error", "You have reached your specified API usage limits."))),
        ("gemini", (429, google("GenerateRequestsPerDayPerProjectPerModel-FreeTier"))),
    ],
)
def test_spent_credit_stops_the_run(provider, protocol, fault):
    provider.fault, lm = lambda body: fault, provider.lm(provider=protocol)
    for text in ("One", "Two"):
        with pytest.raises(ModelError, match="no quota left"):
            say(lm, text)
    assert len(provider.bodies) == 1


def openai(message, code="rate_limit_exceeded"):
    return {"error": {"message": message, "type": "tokens", "param": None, "code": code}}


def google_400(status, message):
    return 400, {"error": {"code": 400, "message": message, "status": status}}


OPENAI_BY_THE_DAY = "Rate limit reached for toy in organization org-1 on requests per day (RPD): Limit 200, Used 200"
GROQ_BY_THE_DAY = (
    "Rate limit reached for model `toy` in organization `org_1` service tier `on_demand` on tokens per day (TPD): "
    "Limit 100000, Used 97050, Requested 3619. Please try again in 9m38.016s."
)
OPENAI_REGION = openai("Country, region, or territory not supported", "unsupported_country_region_territory")
MOVED = [("Location", "/v2/chat/completions?key=hidden")]


@pytest.mark.parametrize(
    ("protocol", "fault", "cause"),
    [
        (None, (429, openai(OPENAI_BY_THE_DAY)), "no quota left for today"),
        ("groq", (429, openai(GROQ_BY_THE_DAY)), "no quota left for today"),
        (None, (429, openai("Rate limit exceeded: free-models-per-day", 429)), "no quota left for today"),
        ("gemini", google_400("FAILED_PRECONDITION", "User location is not supported for the API use."), "your region"),
        (None, (403, OPENAI_REGION), "your region"),
        ("gemini", google_400("INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."), "authorisation"),
        (None, (400, openai("The model `toy` has been decommissioned", "model_decommissioned")), "not know the model"),
        (None, (308, {}, MOVED), r"redirects to http://127.0.0.1:\d+/v2/chat/completions; correct"),
        ("anthropic", (301, {}, MOVED), "redirects to"),
    ],
)
def test_a_fault_that_no_request_could_escape_stops_the_run_with_its_cause(provider, protocol, fault, cause):
    provider.fault, lm = lambda body: fault, provider.lm(provider=protocol)
    for text in ("One", "Two"):
        with pytest.raises(ModelError, match=cause):
            say(lm, text)
    assert len(provider.bodies) == 1


@pytest.mark.parametrize("status", [429, 413])
def test_a_request_above_a_minutes_allowance_fails_alone_and_at_once(provider, status):
    error = openai("Request too large for toy on tokens per min (TPM): Limit 30000, Requested 342389.")
    provider.fault, lm = lambda body: (status, error) if "Long" in json.dumps(body) else None, provider.lm()
    with pytest.raises(QuestionError, match="Limit 30000"):
        say(lm, "Long")
    assert say(lm) == "yes" and len(provider.bodies) == 2


def test_a_bad_certificate_stops_the_run_with_no_retry(waits):
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=toy -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", "req", *options.split()], check=True, capture_output=True)
    waits.clear()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as http:
        http.socket = tls.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(ModelError, match=r"certificate verify failed.*SSL_CERT_FILE"):
            say(rexgot.load_lm("toy", api_base=f"https://127.0.0.1:{http.server_port}/v1"))
        http.shutdown()
    assert not waits


@pytest.mark.parametrize("words", ["Name or service not known", "No address associated with hostname"])
def test_an_unknown_host_stops_the_run_with_no_retry(provider, waits, monkeypatch, words):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, words)

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(ModelError, match="host name is unknown"):
        say(provider.lm())
    assert not waits


def small_context(provider, thinking):
    """The server has 4,096 tokens, of which a prompt takes 100. A prompt with `Hard` takes `thinking` tokens."""

    def fault(body):
        if body["max_tokens"] > 3996:
            return 400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}
        if "Hard" in json.dumps(body) and body["max_tokens"] < thinking:
            return 200, {"choices": [{"message": {"content": "<think>Well"}, "finish_reason": "length"}]}
        return None

    provider.fault = fault
    return provider.lm()


def test_a_small_server_is_asked_for_as_much_room_to_think_as_it_has(provider):
    lm = small_context(provider, thinking=3000)
    assert say(lm, "Hard") == "yes"
    provider.bodies.clear()
    assert say(lm, "Hard again") == say(lm) == "yes" and len(provider.bodies) == 2


def test_a_reply_that_never_ends_its_thinking_changes_no_other_request(provider):
    lm = small_context(provider, thinking=5000)
    with pytest.raises(QuestionError, match=r"still thinking.*raise its context"):
        say(lm, "Hard")
    assert say(lm) == "yes" and provider.bodies[-1]["max_tokens"] == 100


def test_a_cost_cap_without_a_price_is_refused_before_any_request(provider):
    with Meter(max_cost=1).running(), pytest.raises(InputError, match="needs the price of toy"):
        say(provider.lm())
    assert not provider.bodies


@pytest.mark.parametrize(("name", "owner"), [("toy", "library"), ("ada/toy", "ada"), ("hf.co/ada/toy", "ada")])
def test_a_model_that_ollama_pulled_again_gives_its_own_answers(provider, monkeypatch, name, owner):
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda _, **named: connect(provider.server_address, **named))
    answers = []
    for pulled, provider.text in [(1, "yes"), (2, "no"), (2, "unasked")]:
        models = [{"id": "other:latest"}, {"id": f"{name}:latest", "owned_by": owner, "created": pulled}]
        provider.listing = 200, {"data": models}
        answers.append(say(rexgot.load_lm(f"ollama/{name}")))
    assert answers == ["yes", "no", "no"]


def test_an_error_at_the_output_limit_is_a_cut_reply(provider):
    error = {"error": {"message": "Could not finish the message because max_tokens or model output limit was reached."}}
    provider.fault = lambda body: (400, error) if body["max_tokens"] < 400 else None
    assert say(provider.lm()) == "yes"
    with pytest.raises(QuestionError, match="limit of 100 tokens; raise max_tokens"):
        say(provider.lm(max_tokens=100))


def test_a_try_that_timed_out_counts_towards_the_cost_cap(provider):
    over = threading.Event()
    provider.fault, lm = lambda body: over, provider.lm(timeout=0.05, input_price=0, output_price=1000)
    with Meter(max_cost=0.15).running() as meter, pytest.raises(BudgetError):
        say(lm)
    over.set()
    assert (meter.usage.fresh_calls, meter.usage.cost) == (2, pytest.approx(0.2))


@pytest.mark.parametrize("rollout", [None, 3])
def test_a_reply_that_held_no_answer_is_not_kept(provider, tmp_path, rollout):
    def read():
        with forgetting_replies_on(ValueError):
            return ["no", "yes"].index(say(provider.lm().copy(rollout_id=rollout)))

    dspy.configure_cache(disk_cache_dir=tmp_path / "replies")
    provider.text = "Service is warming up"
    with pytest.raises(ValueError):
        read()
    provider.text = "yes"
    assert read() == read() == 1 and len(provider.bodies) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([{"id": "small.gguf"}], [{"id": "large.gguf"}]),
        ([{"id": "alias", "meta": {"size": 1}}], [{"id": "alias", "meta": {"size": 2}}]),
        ([{"id": "other"}, {"id": "toy", "root": "a/b"}], [{"id": "other"}, {"id": "toy", "root": "a/c"}]),
    ],
)
def test_another_model_behind_the_same_name_gives_its_own_answers(provider, first, second):
    answers, described = [], []
    for created, (models, provider.text) in enumerate([(first, "yes"), (second, "no"), (first, "unasked")]):
        provider.listing = 200, {"data": [model | {"created": created} for model in models]}
        answers.append(say(lm := provider.lm()))
        described.append(lm.engine.describe())
    assert answers == ["yes", "no", "yes"] and described[0] == described[2] != described[1]


def test_a_server_that_is_still_loading_shares_no_replies(provider):
    provider.listing = 503, {"error": {"message": "Loading model"}}
    assert [say(provider.lm()) for provider.text in ("yes", "no")] == ["yes", "no"]
    assert not provider.lm().keeps_replies
    provider.listing = 404, {}
    assert provider.lm().keeps_replies and not provider.lm(cache=False).keeps_replies


def test_a_nested_extra_body_is_merged(provider):
    thinking = {"thinkingConfig": {"thinkingBudget": 0}}
    say(provider.lm(provider="gemini", extra_body={"generationConfig": thinking}), temperature=0.5)
    assert provider.bodies[0]["generationConfig"] == {"temperature": 0.5, "maxOutputTokens": 100, **thinking}


@pytest.mark.parametrize(
    ("protocol", "names"),
    [(None, ("top_p", "stop")), ("anthropic", ("top_p", "stop_sequences")), ("gemini", ("topP", "stopSequences"))],
)
def test_top_p_and_stop_are_sent(provider, protocol, names):
    say(provider.lm(provider=protocol), top_p=0.5, stop=("END",))
    sent = provider.bodies[0].get("generationConfig", provider.bodies[0])
    assert [sent[name] for name in names] == [0.5, ["END"]]
