"""From a model's config to DSPy's client for its provider, its key and its prices."""

import os
from typing import Any, NamedTuple

import dspy
from dspy.clients.engines import LiteLLMEngine, LM15Engine
from dspy.lm15 import LM15Error, RouterConfig, Timeouts

from rexgot.errors import ModelError, first_line
from rexgot.lm.config import ModelSpec

# Otherwise DSPy fetches its price list from GitHub on the first call.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

# DSPy's name for any server that speaks OpenAI's chat protocol.
COMPATIBLE = "hosted_vllm"


class Prices(NamedTuple):
    """US dollars per token."""

    input: float
    output: float
    cached_input: float


class Client(NamedTuple):
    """`lm` neither caches nor retries. `key` is kept only to be taken out of messages."""

    lm: dspy.LM
    key: str
    key_variable: str | None


def metadata(spec: ModelSpec) -> dict[str, Any]:
    """What DSPy's bundled list says of the model. A server of the user's own is in no list."""
    from dspy.clients.model_metadata import model_info

    provider, name = spec.route
    return {} if provider == COMPATIBLE else model_info(provider, name) or {}


def prices(spec: ModelSpec) -> Prices | None:
    """None if they are unknown. A local model is free."""
    if not spec.is_api:
        return Prices(0.0, 0.0, 0.0)
    if (given := spec.input_price) is not None:
        each = (given, spec.output_price, spec.cached_input_price)
        return Prices(*((given if price is None else price) / 1e6 for price in each))
    listed = metadata(spec)
    if (sent := listed.get("input_cost_per_token")) is None:
        return None
    return Prices(sent, listed.get("output_cost_per_token", sent), listed.get("cache_read_input_token_cost", sent))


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
    return Client(dspy.BaseLM(model, engine=engine, cache=False, num_retries=0), key, variable)


def _native(spec: ModelSpec, provider: str, key: str) -> LM15Engine:
    timeouts = Timeouts(read=spec.timeout, write=spec.timeout, pool=spec.timeout)
    addresses = {provider: spec.api_base} if spec.api_base else None
    return LM15Engine(RouterConfig(api_keys={provider: key or "unused"}, base_urls=addresses, timeouts=timeouts))


def _litellm(spec: ModelSpec, provider: str, key: str) -> LiteLLMEngine:
    from importlib.util import find_spec

    if not find_spec("litellm"):
        raise ModelError(f"the provider {provider!r} needs the litellm extra; run pip install '.[litellm]'")
    settings = {"api_key": key or ("unused" if spec.api_base else None), "api_base": spec.api_base}
    return LiteLLMEngine(model_type="chat", timeout=spec.timeout, **{k: v for k, v in settings.items() if v})
