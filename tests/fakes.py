"""Stand-ins for the model. Everything between them and the test is the real code."""

import json
import random
import re
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from dspy.lm15 import Message, Response, Usage

from rexgot.lm import usage
from rexgot.lm.backends import TextBackend
from rexgot.lm.config import ModelSpec
from rexgot.lm.model import NamedLM
from rexgot.question import Question

OPTION = re.compile(r"\b(apt|odd) thing (\w+)")
LISTED = re.compile(r"(?:\(|^)([A-Z]|\d+)[).] (?:an )?(apt|odd) thing", re.MULTILINE)


def question(pattern="+-+-", number=0, **changes):
    """A question whose right options say `apt` and whose wrong ones say `odd`."""
    fields = {
        "id": f"dialogue-{number}",
        "dialogue": [f"A: Hello number {number}.", "B: Good morning."],
        "target": "Good morning.",
        "question": "What is or could be the cause of target?",
        "options": [
            f"an {'apt' if sign == '+' else 'odd'} thing n{number}x{place}" for place, sign in enumerate(pattern)
        ],
        "answer": [place for place, sign in enumerate(pattern) if sign == "+"],
    }
    return Question(**fields | changes)


def questions(count, patterns=("+-+-", "-++-", "++-+-", "--+"), start=0):
    return [question(patterns[number % len(patterns)], number) for number in range(start, start + count)]


def write_questions(path, rows):
    path.write_text("".join(row.model_dump_json() + "\n" for row in rows), encoding="utf-8")
    return path


def last_request(prompt):
    """The prompt without its demonstrations."""
    return prompt.split("\n\n")[-1]


def field(prompt, name):
    """An input's value in a prompt of DSPy's default adapter."""
    return re.search(rf"<{name}>\n(.*?)\n</{name}>", prompt, re.DOTALL)[1]


def typed_oracle(prompt):
    """A right reply to a prompt of DSPy's default adapter, with the outputs that it asks for."""
    wanted = re.findall(r"^<(\w+)>$", prompt.rpartition("Output format")[2], re.MULTILINE)

    def items(kind, texts=False):
        options = json.loads(field(prompt, "options"))
        pairs = zip(options, options, strict=True) if texts else options.items()
        return "".join(f"<item>{name}</item>" for name, text in pairs if f"{kind} thing" in text)

    def value(name):
        if name in ("answer", "numbers", "texts", "excluded"):
            return items("odd" if name == "excluded" else "apt", texts=name == "texts")
        if name in ("reason", "plan", "reasoning"):
            return "That follows from the greeting."
        return "apt thing" in field(prompt, "option")

    return "\n".join(f"<{name}>\n{value(name)}\n</{name}>" for name in wanted if name != "item")


def oracle(prompt):
    """The written reply of a model that is always right."""
    if "Output format" in prompt:
        return typed_oracle(prompt)
    prompt = last_request(prompt)
    listed = LISTED.findall(prompt)
    apt, odd = ([name for name, kind in listed if kind == wanted] for wanted in ("apt", "odd"))
    if "yes or no only" in prompt:
        return "yes" if OPTION.findall(prompt)[-1][0] == "apt" else "no"
    if "yes or no?" in prompt:
        return "Considered alone. Answer: " + ("yes" if OPTION.findall(prompt)[-1][0] == "apt" else "no")
    if "best option only" in prompt:
        return (apt or odd)[0]
    if "Write out" in prompt:
        return " | ".join(f"an apt thing {name}" for kind, name in OPTION.findall(prompt) if kind == "apt") or "none"
    if "<utt>" in prompt:
        return ", ".join(f"({name})" for name in apt) or "none"
    if "most wrong" in prompt or "are unreasonable" in prompt:
        return "These ignore the greeting. Answer: " + (", ".join(odd) or "none")
    return "These follow the greeting. Answer: " + (", ".join(apt) or "none")


class FakeEngine:
    """A local model that leans towards `apt` options by `skill` log-odds, plus noise fixed by the prompt."""

    def __init__(self, skill=4.0, noise=0.0, write=oracle, name="fake"):
        self.skill, self.noise, self.write = skill, noise, write
        self.identity = f"local/{name}"
        self.name = self.origin = name
        self.family = "seq2seq"
        self.requests = []

    def __deepcopy__(self, memo):
        return self

    @property
    def prompts(self):
        return [request.messages[-1].text for request in self.requests]

    def load(self):
        pass

    def describe(self):
        return {"model": self.name}

    def input_budget(self, chosen):
        return chosen or 2048

    def with_weights(self, weights):
        return self

    def questions_at_once(self):
        return 4

    def count_tokens(self, text):
        return len(text.split())

    def lean(self, prompt, kind, place):
        return self.skill * (1 if kind == "apt" else -1) + random.Random(f"{prompt}{place}").gauss(0, self.noise)

    def read(self, prompt, asked):
        if asked["labels"][0] == "yes":
            kinds = [(OPTION.findall(prefix) or OPTION.findall(prompt))[-1][0] for prefix in asked["leads"]]
            return [
                [self.lean(prompt, kind, place), *[0.0] * (len(asked["labels"]) - 1)]
                for place, kind in enumerate(kinds)
            ]
        listed = dict(LISTED.findall(last_request(prompt).partition("Excluded so far")[0]))
        names = [label.strip("()") for label in asked["labels"]]
        # Any other label is an anchor, or "none".
        return [[self.lean(prompt, listed[name], name) if name in listed else -9.0 for name in names]]

    def complete(self, request):
        usage.admit_call()
        self.requests.append(request)
        prompt, asked = request.messages[-1].text, request.config.extensions or {}
        data, reply = {"warnings": []}, ""
        if asked:
            data["logprobs"] = self.read(prompt, asked)
        else:
            reply = self.write(prompt)
        reply, finish = reply if isinstance(reply, tuple) else (reply, "stop")
        tokens = self.count_tokens(prompt)
        usage.record(usage.Usage(fresh_calls=1, fresh_tokens=tokens))
        return Response(None, request.model, Message.assistant(reply), finish, Usage(tokens, 0), provider_data=data)


def fake_encoder(texts):
    """Counts words in a few buckets. It is blind to `apt` and `odd`, which would give the labels away."""
    words = [[word for word in re.findall(r"[a-z]+", text.lower()) if word not in ("apt", "odd")] for text in texts]
    counts = np.array(
        [np.bincount([0, *(zlib.crc32(word.encode()) % 32 for word in own)], minlength=32) for own in words]
    )
    return counts / np.linalg.norm(counts, axis=1, keepdims=True)


def fake_lm(engine=None, cache=False, **spec):
    engine = engine or FakeEngine()
    return NamedLM(engine.name, ModelSpec(model=engine.name, **spec), engine, TextBackend, cache)


class Server:
    """An OpenAI-compatible server on loopback.

    `write(prompt)` gives the reply, or the reply and its finish reason. `fault(body)` may return (status, message,
    headers), "drop", "hang" or "garble"; `logprobs(text)` gives the alternatives to the reply's first token.
    """

    def __init__(self):
        self.bodies, self.keys, self.requests = [], [], []
        self.write, self.fault, self.logprobs = oracle, lambda body: None, None
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.request_queue_size = 128
        self._http.server_bind()
        self._http.server_activate()
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def completion(self, body):
        text = self.write(body["messages"][-1]["content"])
        text, finish = text if isinstance(text, tuple) else (text, "stop")
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
        if self.logprobs and body.get("logprobs"):
            top = [{"token": token, "logprob": value} for token, value in self.logprobs(text).items()]
            choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        spent = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return {"id": "1", "object": "chat.completion", "model": body["model"], "choices": [choice], "usage": spent}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.bodies.append(body)
        server.keys.append(self.headers.get("Authorization"))
        server.requests.append((self.path, dict(self.headers.items())))
        fault = server.fault(body)
        if fault in ("drop", "hang"):
            time.sleep(1 if fault == "hang" else 0)
            return
        status, content, headers = fault if isinstance(fault, tuple) else (200, server.completion(body), {})
        if status != 200:
            content = {"error": content if isinstance(content, dict) else {"message": content}}
        payload = json.dumps(content).encode()[: 30 if fault == "garble" else None]
        try:
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(payload), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)
        except ConnectionError:
            pass

    def log_message(self, *arguments):
        pass
