from pathlib import Path

import pytest

from rexgot import RexgotError, load_lm
from rexgot.lm.config import destinations, resolve
from rexgot.lm.remote.providers import prices


@pytest.mark.parametrize("name", ["flan-t5-base", "google/flan-t5-base", "someone/gpt-5", "openai/whisper-tiny"])
def test_a_local_name_never_resolves_to_an_api(name):
    assert not resolve(name)[1].is_api


@pytest.mark.parametrize("name", ["gpt-3.5-turbo", "gpt-5.4-mini"])
def test_openai_presets_are_priced_and_need_a_key(name):
    assert min(prices(resolve(name)[1])) > 0
    with pytest.raises(RexgotError, match="OPENAI_API_KEY"):
        load_lm(name)


def test_the_config_names_models_and_the_default():
    Path("rexgot.toml").write_text('default_lm = "mine"\n[lm.mine]\nmodel = "flan-t5-large"\nprecision = "float32"')
    name, spec = resolve(None)
    assert (name, spec.model, spec.precision) == ("mine", "google/flan-t5-large", "float32")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('precision = "float16"', "overflows"),
        ('api_key = "sk-secret"', "only read from the environment"),
        ('api_key_env = "sk-secret"', "not the key"),
        ('api_base = "http://me:sk-secret@localhost/v1"', "no credentials"),
        ('presicion = "int8"', "lm.mine.presicion: unknown key"),
        ("= 3", "not valid TOML"),
    ],
)
def test_a_bad_config_is_refused_without_quoting_a_secret(line, complaint):
    Path("rexgot.toml").write_text(f'[lm.mine]\nmodel = "a/b"\n{line}')
    with pytest.raises(RexgotError, match=complaint) as caught:
        resolve("mine")
    assert "sk-secret" not in str(caught.value)


SERVER = 'model = "toy"\napi_base = "https://llm.example/v1"'


@pytest.mark.parametrize("name", ["flan-t5-base", "multilingual", "google/flan-t5-small", "Google/Flan-T5-XL"])
@pytest.mark.parametrize(
    "table",
    [
        SERVER,
        'model = "toy"\nprovider = "openai"',
        'model = "anthropic/toy"',
        'model = "gpt-5.4-mini"',
        'model = "a/b"\nsteps = { combine = "gemini/toy" }',
        f'model = "a/b"\nsteps = {{ combine = "far" }}\n[lm.far]\n{SERVER}',
    ],
)
def test_a_local_presets_name_never_means_a_server(name, table):
    Path("rexgot.toml").write_text(f'default_lm = "{name}"\n[lm."{name}"]\n{table}')
    for asked in (name, None):
        with pytest.raises(RexgotError, match="rename that table"):
            resolve(asked)


def test_a_local_preset_can_still_be_given_settings():
    Path("rexgot.toml").write_text('[lm.flan-t5-base]\nmodel = "flan-t5-base"\nadapter = false')
    assert not resolve(None)[1].adapter


@pytest.mark.parametrize(
    ("name", "keys", "places"),
    [
        ("multilingual", {}, []),
        ("ollama/toy", {}, []),
        ("toy", {"api_base": "http://localhost:8000/v1"}, []),
        ("toy", {"api_base": "http://[::1]:8000/v1"}, []),
        ("ollama/toy", {"api_base": "http://localhost.example/v1"}, ["http://localhost.example/v1"]),
        ("gpt-5.4-mini", {"steps": {"exclude": "flan-t5-base", "analyse": "gpt-3.5-turbo"}}, ["OpenAI"]),
        ("flan-t5-base", {"steps": {"combine": "anthropic/toy"}}, ["anthropic"]),
    ],
)
def test_every_place_off_this_machine_is_named(name, keys, places):
    assert destinations(resolve(name, **keys)[1]) == places
