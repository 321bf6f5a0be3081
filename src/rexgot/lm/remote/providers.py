"""From a model's config to DSPy's client for its provider, its key and its prices."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import dspy
from dspy.clients.engines import LiteLLMEngine, LM15Engine
from dspy.lm15 import LM15Error, RouterConfig, TransportError

from rexgot.errors import ModelError, first_line
from rexgot.lm.config import ModelSpec
from rexgot.lm.remote.transport import Transport

# Otherwise DSPy fetches its price list from GitHub on the first call.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

# DSPy's name for any server that speaks OpenAI's chat protocol.
COMPATIBLE = "hosted_vllm"
# What a list of models says of the weights. Its other fields, such as `created`, may change with every request.
_WEIGHT_FIELDS = ("id", "root", "parent", "meta", "digest", "quantization")


class Prices(NamedTuple):
    """US dollars per token."""

    input: float
    output: float
    cached_input: float


class Client(NamedTuple):
    """`lm` neither caches nor retries. `key` is kept only to be taken out of messages.

    `extensions` go with each request: the `extra_body` of a client whose transport does not merge it.
    """

    lm: dspy.LM
    key: str
    key_variable: str | None
    extensions: dict[str, Any]


def metadata(spec: ModelSpec) -> dict[str, Any]:
    """What DSPy's bundled list says of the model. A server of the user's own is in no list."""
    from dspy.clients.model_metadata import model_info

    provider, name = spec.route
    return {} if provider == COMPATIBLE else model_info(provider, name) or {}


def prices(spec: ModelSpec) -> Prices | None:
    """None if they are unknown. A local model is free."""
    if not spec.is_api:
        return Prices(0.0, 0.0, 0.0)
    if spec.input_price is not None:
        per_million = (spec.input_price, spec.output_price, spec.cached_input_price)
        filled = [spec.input_price if price is None else price for price in per_million]
        return Prices(*(price / 1e6 for price in filled))
    listed = metadata(spec)
    input_price = listed.get("input_cost_per_token")
    if input_price is None:
        return None
    return Prices(
        input=input_price,
        output=listed.get("output_cost_per_token", input_price),
        cached_input=listed.get("cache_read_input_token_cost", input_price),
    )


def connect(spec: ModelSpec, provider: str, name: str) -> Client:
    """A provider's usual key variable is read only for its own servers, never for an `api_base`."""
    model = f"{provider}/{name}"
    try:
        route = LM15Engine(RouterConfig(env={})).resolve(model)
    except LM15Error:
        route = None
    variable = spec.api_key_env or (route.env_key if route and not spec.api_base else None)
    key = os.environ.get(variable or "", "").strip()
    if variable and not key:
        raise ModelError(f"{name} needs an API key; set the environment variable {variable}")
    try:
        engine = _native(spec, route.provider, key) if route else _litellm(spec, provider, key)
    except (LM15Error, ValueError) as error:
        raise ModelError(f"{model}: {first_line(error)}; correct its table in rexgot.toml") from None
    lm = dspy.BaseLM(model, engine=engine, cache=False, num_retries=0)
    return Client(lm, key, variable, {} if route else spec.extra_body)


def served_model(spec: ModelSpec, client: Client) -> dict[str, Any] | None:
    """What the user's own server lists for the model. Empty if it lists nothing; None if it is down or busy."""
    if not spec.is_own_server:
        return {}
    try:
        listed = _listed_models(client)
    except LM15Error as error:
        down_or_busy = isinstance(error, TransportError) or error.status in (408, 429, 500, 502, 503, 504)
        return None if down_or_busy else {}
    name = client.lm.model.partition("/")[2].lower()
    # llama.cpp has one model, and answers to any name. Ollama adds a tag to the name.
    named = [each for each in listed if len(listed) == 1 or each.id.lower() in (name, f"{name}:latest")]
    entry = named[0].origin.provider_data if named else {}
    # Ollama alone gives the time at which the weights last changed.
    fields = (*_WEIGHT_FIELDS, "created") if _is_from_ollama(entry) else _WEIGHT_FIELDS
    return {field: entry[field] for field in fields if field in entry}


def is_down(client: Client) -> bool:
    """Whether no connection can be made to the server. Asking costs nothing."""
    try:
        _listed_models(client)
    except LM15Error as error:
        return isinstance(error, TransportError)
    return False


def _listed_models(client: Client) -> Sequence[Any]:
    engine = client.lm.engine
    if not isinstance(engine, LM15Engine):
        return ()
    route = engine.resolve(client.lm.model)
    return engine.router.lm(f"{route.provider}:{route.model}").list_models()


def _is_from_ollama(entry: dict[str, Any]) -> bool:
    """It lists `OWNER/NAME:TAG` as owned by OWNER, and `NAME:TAG` as owned by `library`."""
    path, _, tag = str(entry.get("id")).partition(":")
    *owners, _ = path.split("/")
    return entry.get("owned_by") == "library" or (bool(tag) and entry.get("owned_by") in owners)


def _native(spec: ModelSpec, provider: str, key: str) -> LM15Engine:
    transport = Transport(spec.timeout, spec.extra_body)
    addresses = {provider: spec.api_base} if spec.api_base else None
    return LM15Engine(RouterConfig(api_keys={provider: key or "unused"}, base_urls=addresses, transport=transport))


def _litellm(spec: ModelSpec, provider: str, key: str) -> LiteLLMEngine:
    from importlib.util import find_spec

    if not find_spec("litellm"):
        raise ModelError(f"the provider {provider!r} needs the litellm extra; run pip install '.[litellm]'")
    settings = {"api_key": key or ("unused" if spec.api_base else None), "api_base": spec.api_base}
    given = {name: value for name, value in settings.items() if value}
    return LiteLLMEngine(model_type="chat", timeout=spec.timeout, **given)
