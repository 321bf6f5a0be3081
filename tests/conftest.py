import gc
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import dspy
import pytest
from hypothesis import settings

import rexgot
from rexgot.cli import startup
from rexgot.cli.app import main
from rexgot.lm import embedding
from rexgot.lm.remote import engine as api
from tests.fakes import FakeEngine, Server, fake_encoder, fake_lm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "flan" in item.fixturenames:
            item.add_marker(pytest.mark.real_model)


def pytest_collection_finish():
    """The libraries' millions of objects stay to the end, so the garbage collector need not walk them."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and an empty cache, and no key that could reach a hosted API."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path / "dspy-cache"))
    monkeypatch.setenv("REXGOT_CACHE", str(tmp_path / "rexgot-cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(api, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(embedding, "load_encoder", lambda name: fake_encoder)
    monkeypatch.setattr(embedding, "_vectors", {})
    dspy.configure_cache(enable_disk_cache=False)


@pytest.fixture
def engine():
    """A fake local model, set as the current one."""
    fake = FakeEngine()
    with dspy.context(lm=fake_lm(fake)):
        yield fake


@pytest.fixture
def local(monkeypatch):
    """A fake local model, which every command loads."""
    fake = FakeEngine()
    monkeypatch.setattr(startup, "load_lm", lambda name, **_: fake_lm(fake))
    return fake


@pytest.fixture
def tiny(flan, tmp_path):
    """Saves a random model, by default a T5, to a folder."""

    def save(config=None, spoil=False):
        import transformers

        sizes = {"d_model": 32, "d_ff": 32, "d_kv": 32, "num_heads": 2, "num_layers": 1}
        config = config or transformers.T5Config(**sizes, feed_forward_proj="gated-gelu", decoder_start_token_id=0)
        transformers.set_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if spoil:
            model.decoder.final_layer_norm.weight.data.fill_(float("nan"))
        model.save_pretrained(tmp_path / "tiny")
        flan.engine.checkpoint.load_tokenizer().save_pretrained(tmp_path / "tiny")
        return str(tmp_path / "tiny")

    return save


@pytest.fixture
def server():
    """A fake API, which rexgot.toml names `api`."""
    running = Server()
    Path("rexgot.toml").write_text(
        f'[lm.api]\nmodel = "toy"\napi_base = "{running.url}"\nretries = 1\ninput_price = 1\n'
    )
    yield running
    running.close()


@pytest.fixture(scope="session")
def flan(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REXGOT_CACHE", str(tmp_path_factory.mktemp("flan")))
        return rexgot.load_lm("flan-t5-small", cache=False)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def is_one_line_error(self, *words):
        return self.code == 2 and not self.out and self.err.count("\n") == 1 and all(word in self.err for word in words)


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["rexgot", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
