"""`rexgot serve` on loopback, run in a thread of this process."""

import http.client
import json
import queue
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import dspy
import pytest
import typer
import uvicorn

from rexgot.cli.flag_groups import with_flag_groups
from rexgot.cli.serve import serve
from rexgot.errors import InputError
from rexgot.lm.callers import current_caller
from rexgot.server import connections, listening
from rexgot.server.app import BODY_BYTES
from tests.fakes import question, questions

TASK = ["--question", "Why?", "--option", "an odd thing one", "--option", "an apt thing two"]
HELLO = {"dialogue": "Hello, my secret is swordfish."}
HALF_SENT = [
    b"",
    b"POST /predict HTTP/1.1\r\nHost: loc",
    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{",
]
OWN_PROGRAM = """
import dspy

class Held(dspy.Module):
    def forward(self, dialogue, target, question, options):
        dspy.cache.hook(dialogue[0])
        return dspy.Prediction(answer=[0])
"""


def run(*flags):
    app = typer.Typer()
    app.command()(with_flag_groups(serve))
    app([str(flag) for flag in flags], standalone_mode=False)


class Client:
    def __init__(self, port, server=None):
        self.port = port
        self.server = server

    def connect(self, sent=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(sent)
        return connection

    def open(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        body = json.dumps(body) if isinstance(body, dict | list) else body
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def __call__(self, body=None, path="/predict", **headers):
        with closing(self.open(path, body, **headers)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.getheader("Content-Type", "") else text


@pytest.fixture
def start(monkeypatch):
    started, running, plain_run = queue.Queue(), [], uvicorn.Server.run

    def noted_run(self, sockets):
        started.put((self, sockets[0].getsockname()[1]))
        plain_run(self, sockets)

    def start(*flags):
        thread = threading.Thread(target=run, args=("--port", 0, *flags), daemon=True)
        thread.start()
        server, port = started.get(timeout=60)
        running.append((server, thread))
        return Client(port, server)

    monkeypatch.delenv("REXGOT_TOKEN", raising=False)
    monkeypatch.setattr(uvicorn.Server, "run", noted_run)
    yield start
    for server, thread in running:
        server.should_exit = True
        thread.join()


@pytest.fixture
def start_own(start, local):
    """Serves a program that calls `hook` with each dialogue."""

    def start_own(hook, *flags):
        Path("held.py").write_text(OWN_PROGRAM)
        post = start("--program", "held.py:Held", *TASK, *flags)
        dspy.cache.hook = hook
        return post

    return start_own


def test_the_answers_are_those_of_predict(cli, local, start):
    rows = [each.model_dump(exclude={"answer"}) | {"ticket": 7} for each in questions(3)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    predicted = [json.loads(line) for line in cli("predict", "rows.jsonl").out.splitlines()]
    for row, line in zip(rows, predicted, strict=True):
        line["probabilities_by_name"] = dict(zip(row["options"], line["probabilities"], strict=True))
    post = start()
    assert post(rows) == (200, predicted) and predicted[0]["answer"] == question().answer
    assert post(rows[0]) == (200, predicted[0]) and post([]) == (200, [])


def test_the_servers_question_is_asked_of_a_dialogue_in_any_form(local, start):
    forms = ["A: Hi.\nB: Hello.", ["A: Hi.", "B: Hello."]]
    forms.append([{"role": "A", "content": "Hi."}, {"role": "B", "content": "Hello."}])
    status, answers = start(*TASK)([{"dialogue": form} for form in forms])
    assert status == 200 and [each["answer"] for each in answers] == [[1]] * 3


def test_a_tag_sheet_gives_the_options(local, start):
    Path("tags.csv").write_text("name,description\nlate,an odd thing one\nbroken,an apt thing two\n")
    assert start("--question", "Why?", "--tags", "tags.csv")(HELLO)[1]["tags"] == ["broken"]


def test_a_bad_request_gets_one_line_and_nothing_is_logged(local, start, capfd):
    post = start("--question", "Why?")
    for body, words in [
        ('{"dialogue": "swordfish', "Invalid JSON"),
        ("[" * 100_000, "Invalid JSON"),
        (["swordfish"], "item 0: must be an object"),
        ({"note": "swordfish"}, "dialogue: Field required"),
        ('{"dialogue": "swordfish", "dialogue": "cod"}', "two values for 'dialogue'"),
        (HELLO, "options is missing; send it, or start the server with --tags"),
        ([HELLO | {"options": ["a"]}, {"dialogue": " "}], "item 1: dialogue is blank"),
        (HELLO | {"options": ["a"] * 1000}, "options"),
    ]:
        status, answer = post(body)
        assert status == 422 and words in answer["detail"] and "\n" not in answer["detail"]
    assert post(HELLO, Content_Type="text/plain")[0] == 415
    assert "swordfish" not in "".join(capfd.readouterr())


def test_what_is_too_large_is_refused_unread(local, start):
    post = start(*TASK, "--queue", 2)
    assert post("", Content_Length=str(BODY_BYTES + 1))[0] == 413
    assert post([HELLO] * 3)[0] == 413 and post([HELLO] * 2)[0] == 200


def test_requests_are_answered_together_and_a_full_queue_refuses_more(start_own):
    inside, release = threading.Barrier(3, timeout=60), threading.Event()
    post = start_own(lambda _: release.is_set() or (inside.wait(), release.wait(60)), "--queue", 2)
    with ThreadPoolExecutor(2) as pool:
        first = [pool.submit(post, HELLO) for _ in range(2)]
        inside.wait()
        refused, health = post(HELLO), post(path="/health")
        release.set()
    assert (refused[0], health[0], [each.result()[0] for each in first]) == (503, 200, [200, 200])
    assert post(HELLO)[0] == 200


def test_a_client_that_leaves_frees_its_place_in_the_queue(start_own):
    entered, release, asked = threading.Event(), threading.Event(), []
    post = start_own(lambda text: (asked.append(text), entered.set(), release.wait(60)), "--queue", 200)
    with closing(post.open("/predict", [HELLO] * 200)):
        entered.wait(60)
    # Two round trips give the server's loop its turn to see the closed connection.
    assert post(path="/health")[0] == post(path="/health")[0] == 200
    release.set()
    assert post(HELLO)[0] == 200 and len(asked) < 200


def test_a_short_request_is_answered_while_a_list_fills_the_queue_and_every_place(start_own):
    entered, release = threading.Event(), threading.Event()
    post = start_own(lambda text: text == "Short." or (entered.set(), release.wait(60)))
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(post, [HELLO] * 512)
        entered.wait(60)
        short, another_list, finished = post({"dialogue": "Short."}), post([HELLO] * 100), long.done()
        release.set()
    assert (short[0], another_list[0], finished) == (200, 503, False)
    assert [each["index"] for each in long.result()[1]] == list(range(512))


def test_a_question_makes_no_further_call_once_its_client_has_left(local, start):
    post = start(*TASK, "--program", "rexgot", "--reasoning", "written", "--paths", 1)
    entered, release, callers = threading.Event(), threading.Event(), []
    write = local.write

    def held(prompt):
        callers.append(current_caller())
        entered.set()
        release.wait(60)
        return write(prompt)

    local.write = held
    with closing(post.open("/predict", HELLO)):
        entered.wait(60)
    while not callers[0].has_left:
        assert post(path="/health")[0] == 200
    calls = len(local.requests)
    release.set()
    assert post.server._workers.wait_until_idle(60) and len(local.requests) == calls
    assert post(HELLO)[0] == 200 and len(local.requests) > calls + 1


def is_dropped(connection):
    with closing(connection), suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def test_a_stalled_connection_is_dropped_but_not_one_that_waits_for_its_answer(start_own, monkeypatch, capfd):
    entered, release = threading.Event(), threading.Event()
    post = start_own(lambda _: (entered.set(), release.wait(60)))
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(post, HELLO)
        entered.wait(60)
        assert all(map(is_dropped, [post.connect(sent) for sent in HALF_SENT]))
        release.set()
    assert patient.result()[0] == 200 and "Traceback" not in capfd.readouterr().err


def test_a_request_that_outlasts_a_shutdown_gets_a_503(start_own, monkeypatch, capfd):
    entered, release = threading.Event(), threading.Event()
    post = start_own(lambda _: (entered.set(), release.wait(60)))
    monkeypatch.setattr(listening, "SHUTDOWN_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(post, HELLO)
        entered.wait(60)
        post.server.should_exit = True
        outcome = long.result()
        release.set()
    assert outcome == (503, {"detail": "the server is stopping; send the request again"})
    assert "Traceback" not in capfd.readouterr().err


FEW_FILES = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
from rexgot.cli.app import main
from rexgot.server import connections, listening
connections.STALL_SECONDS = 600
listening.SHUTDOWN_SECONDS = 0.01
main()
"""


def test_with_256_files_it_outlasts_280_idle_connections_and_ends_cleanly_on_sigterm(server):
    entered, release = threading.Event(), threading.Event()
    server.write = lambda prompt: str((entered.set(), release.wait(120)))
    flags = ["serve", "--port", "0", "--lm", "api", "--program", "prompt", *TASK]
    with ExitStack() as stack:
        stack.callback(release.set)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        command = [sys.executable, "-c", FEW_FILES, *flags]
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        post = Client(int(re.search(r":(\d+);", process.stderr.readline())[1]))
        long = pool.submit(post, HELLO)
        entered.wait(60)
        for number in range(280):
            stack.enter_context(post.connect(HALF_SENT[number % 3]))
        assert post(path="/health")[0] == 200
        process.terminate()
        assert long.result()[0] == 503 and "stopping" in long.result()[1]["detail"]
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_health_fails_once_the_budget_is_spent_and_warming_up_spends_none(local, start):
    post = start(*TASK, "--program", "prompt", "--max-calls", 1)
    assert local.requests and post(path="/health")[0] == post(HELLO)[0] == 200
    assert post(path="/health") == (503, {"detail": "the budget is spent"})
    assert post(HELLO) == (503, {"detail": "stopped at --max-calls 1; start the server again"})


def test_health_follows_an_api_that_goes_down_and_comes_back(server, start, monkeypatch):
    post = start(*TASK, "--lm", "api")
    assert post(path="/health")[0] == 200 and not server.bodies
    connect = socket.create_connection

    def refuse_the_api(address, *arguments, **named):
        if address[1] != post.port:
            raise ConnectionRefusedError
        return connect(address, *arguments, **named)

    monkeypatch.setattr(socket, "create_connection", refuse_the_api)
    assert post(HELLO)[0] == post(path="/health")[0] == 503
    monkeypatch.setattr(socket, "create_connection", connect)
    assert post(path="/health")[0] == post(HELLO)[0] == 200


def test_a_cost_cap_without_a_price_is_refused_at_the_start(server):
    Path("rexgot.toml").write_text(f'[lm.api]\nmodel = "toy"\napi_base = "{server.url}"')
    with pytest.raises(InputError, match="--max-cost needs the price"):
        run("--port", 0, "--lm", "api", "--max-cost", 1)


def test_fields_are_read_as_in_a_file_or_refused(local, start):
    post = start(*TASK)
    own = ["an apt thing three", "an odd thing four"]
    for body in (HELLO | {"choices": own}, HELLO | {"Options": own}, {"Text": "Hello.", "options": own}):
        assert post(body)[1]["tags"] == own[:1]
    for fields, words in [
        ({"explain": True}, "start the server with --explain"),
        ({"Review_Below": 0.5}, "--review-below"),
        ({"options": own, "choices": own}, "'options' and 'choices' each give the options"),
        ({"option_a": own[0], "option_b": own[1]}, "send that as `options`"),
        ({"optoins": own}, "send that as `options`"),
        ({"query": "How?"}, "send that as `question`"),
    ]:
        status, refusal = post(HELLO | fields)
        assert status == 422 and words in refusal["detail"]
    assert post(HELLO, "/predict?explain=true")[0] == 422
    others = {"question_id": 4, "conversation_id": "c", "model": "X200", "probabilities_by_name": "theirs"}
    answer = post(HELLO | others)[1]
    assert [answer[name] for name in [*list(others)[:3], "input_probabilities_by_name"]] == list(others.values())


def test_half_an_emoji_costs_no_answer(local, start):
    texts = ["My parcel is a week late.", "The lamp came cracked \ud83d", "I want my money back \U0001f621"]
    status, answers = start(*TASK)([{"id": text, "text": text, "note": text} for text in texts])
    assert status == 200 and [each["answer"] for each in answers] == [[1]] * 3
    assert [each["note"][-1] for each in answers] == [".", "\N{REPLACEMENT CHARACTER}", "\U0001f621"]


def test_the_page_is_reached_from_the_root_and_describes_the_reply_and_the_tags(local, start):
    Path("tags.csv").write_text("name,description\n<b>late,an odd thing one\nbroken,an apt thing two\n")
    post = start("--question", "Why?", "--tags", "tags.csv", "--graph")
    with closing(post.open("/")) as connection:
        assert connection.getresponse().getheader("Location") == "docs"
    described, answer = post(path="/openapi.json")[1], post(HELLO)[1]
    assert "/Answer" in json.dumps(described["paths"]["/predict"]["post"]["responses"]["200"])
    assert described["components"]["schemas"]["Answer"]["properties"].keys() == {*answer, "parents"}
    assert "\n\n    <b>late: an odd thing one\n    broken: an apt thing two" in described["info"]["description"]
    assert [tag["name"] for tag in post(path="/tags")[1]] == list(answer["probabilities_by_name"])
    assert answer["probabilities_by_name"]["broken"] > 0.5 > answer["probabilities_by_name"]["<b>late"]


def test_a_programs_own_error_is_logged_without_its_message(start_own, caplog):
    status, answer = start_own(int)(HELLO)
    assert status == 500 and "ValueError" in caplog.text and "swordfish" not in caplog.text + answer["detail"]


def test_no_reply_is_cached_and_a_dead_model_fails_the_health_check(server, start, tmp_path):
    dspy.configure_cache(disk_cache_dir=tmp_path / "replies")
    post = start(*TASK, "--lm", "api", "--program", "prompt")
    assert [post(HELLO)[1]["answer"] for _ in range(2)] == [[1], [1]] and len(server.bodies) == 2
    server.fault = lambda body: (401, "no", {})
    assert post(HELLO)[0] == post(path="/health")[0] == 503


def test_only_this_machines_names_are_answered(local, start):
    post = start(*TASK)
    hosts = ["localhost:8000", "[::1]:8000", "rebound.example", "localhost.example"]
    assert [post(HELLO, Host=host)[0] for host in hosts] == [200, 200, 400, 400]


def test_a_token_is_asked_for_and_the_open_pages_show_nothing(local, start, monkeypatch):
    monkeypatch.setenv("REXGOT_TOKEN", "sesame")
    post = start(*TASK)
    assert [post(HELLO, Authorization=f"Bearer {token}")[0] for token in ("sesame", "sésame", "")] == [200, 401, 401]
    status, page = post(path="/docs")
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert status == 200 and len(links) > 1 and all(post(path=link, Range="bytes=0-0")[0] == 206 for link in links[::2])
    assert all(re.match(r"/\w", link) for link in links)
    assert post(path="/tags")[0] == 401 and len(post(path="/tags", Authorization="Bearer sesame")[1]) == 2
    described = json.dumps(post(path="/openapi.json")[1])
    assert "dialogue" in described and not re.search("sesame|apt thing|Why[?]", described)


def test_an_open_address_needs_a_token_and_a_taken_port_is_named(monkeypatch):
    monkeypatch.delenv("REXGOT_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match="change --host or --port"):
            run("--port", port)
        with pytest.raises(InputError, match="set REXGOT_TOKEN"):
            run("--port", port, "--host", "0.0.0.0")
