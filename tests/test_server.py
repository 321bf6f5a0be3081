"""`rexgot serve` on loopback, run in a thread of this process."""

import http.client
import json
import queue
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import dspy
import pytest
import typer
import uvicorn

from rexgot.cli.flag_groups import with_flag_groups
from rexgot.cli.serve import serve
from rexgot.errors import InputError
from rexgot.server.app import BODY_BYTES
from tests.fakes import question, questions

TASK = ["--question", "Why?", "--option", "an odd thing one", "--option", "an apt thing two"]
HELLO = {"dialogue": "Hello, my secret is swordfish."}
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
    def __init__(self, port):
        self.port = port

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
        return response.status, json.loads(text) if "json" in response.getheader("Content-Type") else text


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
        return Client(port)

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
        ({"text": "swordfish"}, "dialogue: Field required"),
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
    described = json.dumps(post(path="/openapi.json")[1])
    assert "dialogue" in described and not re.search("sesame|apt thing|Why", described)


def test_an_open_address_needs_a_token_and_a_taken_port_is_named(monkeypatch):
    monkeypatch.delenv("REXGOT_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match="change --host or --port"):
            run("--port", port)
        with pytest.raises(InputError, match="set REXGOT_TOKEN"):
            run("--port", port, "--host", "0.0.0.0")
