"""Which model a name stands for: a preset, an entry of `rexgot.toml`, a hub id or a folder."""

import difflib
import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from rexgot.errors import InputError, ModelError
from rexgot.storage import read_toml, validated

DEFAULT_LM = "flan-t5-base"
DEFAULT_INPUT_TOKENS = 2048
CONFIG_FILE = Path("rexgot.toml")
_OPENAI_PREFIX = "openai/"
# The hub's `openai` account also has open weights; only these names mean the hosted API.
_OPENAI_MODEL = re.compile(r"openai/(gpt-(?!oss)|chatgpt-|o\d|ft:)")
# DSPy's prefixes for providers. Any other first part of a name is an account on the hub.
_PROVIDERS = frozenset(
    [
        "anthropic",
        "azure",
        "bedrock",
        "deepinfra",
        "deepseek",
        "fireworks_ai",
        "gemini",
        "groq",
        "mistral",
        "moonshot",
        "ollama",
        "ollama_chat",
        "openrouter",
        "parasail",
        "together_ai",
        "vertex_ai",
        "xai",
    ]
)

# Without an `api_base`, DSPy looks for these servers on this machine.
_LOCAL_PROVIDERS = ("ollama", "ollama_chat", "hosted_vllm")
_API_ONLY_SETTINGS = ("reasoning_effort", "extra_body")


class ModelSpec(BaseModel):
    """One `[lm.NAME]` table. A model is served by an API if it has an `api_base`, a `provider` or a provider's prefix.

    `steps` names another model for some steps. `resolve` adds to each name what it stands for.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(min_length=1)
    max_input_tokens: int | None = Field(None, ge=64)

    max_tokens: int | None = Field(None, ge=1)
    steps: dict[str, "str | tuple[str, ModelSpec]"] = {}
    language: Literal["check", "any"] = Field("check", description="any lets an English-only model read every language")

    revision: str | None = None
    device: str = "auto"
    precision: Literal["auto", "int8", "bfloat16", "float32"] = "auto"
    adapter: bool = Field(True, description="False runs the stock model, without the adapter that rexgot ships for it")

    provider: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(8, ge=1, le=100)
    timeout: float = Field(600, gt=0)
    retries: int = Field(4, ge=0)
    logprobs: bool = True
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    extra_body: dict[str, JsonValue] = {}
    input_price: float | None = Field(None, ge=0, description="US dollars per million tokens")
    output_price: float | None = Field(None, ge=0, description="US dollars per million tokens")
    cached_input_price: float | None = Field(None, ge=0, description="US dollars per million tokens")

    @model_validator(mode="before")
    @classmethod
    def _no_key(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "api_key" in fields:
            raise ValueError("a key is only read from the environment; name its variable with api_key_env")
        return fields

    @field_validator("precision", mode="before")
    @classmethod
    def _known_precision(cls, precision: Any) -> Any:
        if precision in ("float16", "fp16", "half"):
            raise ValueError("float16 overflows in T5; use bfloat16 or float32")
        if precision == "bf16":
            return "bfloat16"
        if precision == "fp32":
            return "float32"
        return precision

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("give the name of an environment variable, not the key")
        return name

    @model_validator(mode="after")
    def _plain_address(self) -> Self:
        if self.api_base is not None:
            address = urlsplit(self.api_base)
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError("api_base must look like http://localhost:8000/v1")
            if address.username or address.password or address.query:
                raise ValueError("api_base must hold no credentials or query; name the key with api_key_env")
        return self

    @property
    def is_api(self) -> bool:
        return bool(self.api_base or self.provider or self.native_route or _OPENAI_MODEL.match(self.model))

    @property
    def is_own_server(self) -> bool:
        """Whether the weights behind the model's name may change, as they do not at a hosted provider."""
        return bool(self.api_base) or self.route[0] in _LOCAL_PROVIDERS

    @property
    def usual_family(self) -> str:
        """The family that can be assumed without reading the model's files."""
        return "api" if self.is_api else "seq2seq"

    @property
    def native_route(self) -> tuple[str, str] | None:
        """The provider that the model's name begins with, and the rest of the name."""
        prefix, _, name = self.model.partition("/")
        return (prefix, name) if name and prefix in _PROVIDERS and not self.provider else None

    @property
    def route(self) -> tuple[str, str]:
        """DSPy's prefix for the protocol to speak, and the name to send. An `api_base` alone means OpenAI's."""
        if self.provider:
            return self.provider, self.model.removeprefix(f"{self.provider}/")
        if self.api_base:
            return "hosted_vllm", self.served_name
        return self.native_route or ("openai", self.served_name)

    @property
    def source(self) -> str:
        """The hub id, or the folder as an absolute path."""
        folder = Path(self.model).expanduser()
        return str(folder.resolve()) if folder.is_dir() else self.model

    @property
    def served_name(self) -> str:
        """The name that the server is sent."""
        return self.model.removeprefix(_OPENAI_PREFIX) if _OPENAI_MODEL.match(self.model) else self.model


class _ConfigFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    default_lm: str = Field(DEFAULT_LM, min_length=1)
    lm: dict[str, ModelSpec] = {}


PRESETS = {
    **{
        f"flan-t5-{size}": ModelSpec(model=f"google/flan-t5-{size}") for size in ("small", "base", "large", "xl", "xxl")
    },
    "multilingual": ModelSpec(model="MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"),
    **{name: ModelSpec(model=_OPENAI_PREFIX + name) for name in ("gpt-3.5-turbo", "gpt-5.4-mini")},
}


_LOCAL_NAMES = {each.lower() for name, spec in PRESETS.items() if not spec.is_api for each in (name, spec.model)}


def destinations(spec: ModelSpec) -> list[str]:
    """Each address or provider off this machine to which the model, or one of its steps, sends text."""
    steps = [other[1] for other in spec.steps.values() if isinstance(other, tuple)]
    apis = [each for each in (spec, *steps) if each.is_api and not _on_this_machine(each)]
    return list(dict.fromkeys(each.api_base or each.route[0].replace("openai", "OpenAI") for each in apis))


def _on_this_machine(spec: ModelSpec) -> bool:
    if spec.api_base is None:
        return spec.route[0] in _LOCAL_PROVIDERS
    return is_loopback(urlsplit(spec.api_base).hostname or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def name_for_base(base: str, names: Iterable[str], config: str | Path | None = None) -> str:
    """The first of `names` that stands for the local model `base`, so that its settings apply; or else `base`."""
    for name in (*names, *PRESETS):
        with suppress(ModelError):
            spec = resolve(name, config)[1]
            if not spec.is_api and spec.source == base:
                return name
    return base


def _calls_an_api(table: ModelSpec, known: dict[str, ModelSpec]) -> bool:
    steps = [known.get(name) or ModelSpec(model=name) for name in map(str, table.steps.values()) if name]
    return any(each.is_api or PRESETS.get(each.model, each).is_api for each in (table, *steps))


def resolve(name: str | None, config: str | Path | None = None, **overrides: Any) -> tuple[str, ModelSpec]:
    """The name, with the default filled in, and what it stands for. Loads nothing."""
    path = CONFIG_FILE if config is None else Path(config)
    # Only the default file may be missing.
    file = read_toml(path, _ConfigFile) if config is not None or path.exists() else _ConfigFile()
    name = name or file.default_lm
    known = PRESETS | file.lm
    has_local_name = name.lower() in _LOCAL_NAMES
    if has_local_name and name in file.lm and _calls_an_api(file.lm[name], known):
        raise ModelError(f"{path}: [lm.{name}] sends text to a server under a local model's name; rename that table")

    spec = _spec_for(name, known, overrides)
    _check_settings_apply(name, spec)
    _check_steps_are_not_nested(name, spec, known)
    steps = {step: resolve(str(step_model), config) for step, step_model in spec.steps.items()}
    return name, spec.model_copy(update={"steps": steps})


def _spec_for(name: str, known: dict[str, ModelSpec], overrides: dict[str, Any]) -> ModelSpec:
    """The settings of a known name, a hub id or a folder, with `overrides` applied."""
    if name in known:
        fields = known[name].model_dump()
    elif name.endswith(".json"):
        raise ModelError(f"{name} is no model; to run a saved program, give it as --program")
    elif "/" in name or Path(name).is_dir() or overrides.get("api_base"):
        fields = {"model": name}
    else:
        raise _unknown_model(name, known)
    spec = validated(f"model {name}", ModelSpec, fields | overrides)
    # A table may give a preset's short name as its `model`.
    if spec.model in PRESETS and not spec.is_api:
        return spec.model_copy(update={"model": PRESETS[spec.model].model})
    return spec


def _unknown_model(name: str, known: dict[str, ModelSpec]) -> ModelError:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]}? Otherwise use" if close else "use"
    return ModelError(f"unknown model {name!r}; {hint} one of {', '.join(known)}, a hub id (owner/name) or a folder")


def _check_settings_apply(name: str, spec: ModelSpec) -> None:
    """Refuse an API's settings on a local model, and a local model's on an API."""
    if spec.is_api:
        if not spec.adapter:
            raise InputError(f"model {name}: adapter applies only to a local model; remove it")
        return
    if spec.api_key_env:
        raise InputError(f"model {name}: has api_key_env but no api_base; add the server's address")
    for setting in _API_ONLY_SETTINGS:
        if getattr(spec, setting):
            raise InputError(f"model {name}: {setting} applies only to an API model; remove it")


def _check_steps_are_not_nested(name: str, spec: ModelSpec, known: dict[str, ModelSpec]) -> None:
    for other in map(str, spec.steps.values()):
        if other in known and known[other].steps:
            raise InputError(f"model {name}: its step's model {other} has steps of its own; name one that has none")
