"""`load_lm`, the one place where a model gets its engine and its back end."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy

from rexgot.lm.adapter import DefaultAdapter
from rexgot.lm.backends import ApiBackend, LocalBackend, TextBackend
from rexgot.lm.config import ModelSpec, resolve
from rexgot.lm.model import NamedLM
from rexgot.lm.remote.engine import ApiEngine


def load_lm(
    name: str | None = None,
    *,
    config: str | Path | None = None,
    cache: bool = True,
    model: str | None = None,
    max_input_tokens: int | None = None,
    max_tokens: int | None = None,
    steps: dict[str, str] | None = None,
    revision: str | None = None,
    adapter: bool | None = None,
    device: str | None = None,
    precision: str | None = None,
    provider: str | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    logprobs: bool | None = None,
    reasoning_effort: str | None = None,
    extra_body: dict[str, Any] | None = None,
    input_price: float | None = None,
    output_price: float | None = None,
    cached_input_price: float | None = None,
) -> NamedLM:
    """Load a model for `dspy.context(lm=...)` or `set_lm`.

    Args:
        name: A preset, a name in `rexgot.toml`, a hub id or a folder. Default: flan-t5-base.
        config: The configuration file, if not `./rexgot.toml`.
        cache: Whether to reuse and store the model's replies.

    The other arguments replace the keys of the model's `[lm.NAME]` table.
    """
    keys = {key: value for key, value in locals().items() if key in ModelSpec.model_fields and value is not None}
    lm = build_lm(*resolve(name, config, **keys), cache)
    if not lm.backend.follows_formats:
        _set_default_adapter()
    return lm


def _set_default_adapter() -> None:
    """DSPy has no adapter per model, so a bare `dspy.Predict` reaches a local one only through the global setting."""
    # DSPy lets only the first thread that configures it do so again.
    if dspy.settings.adapter is None and threading.current_thread() is threading.main_thread():
        with suppress(RuntimeError):
            dspy.configure(adapter=DefaultAdapter())


def build_lm(name: str, spec: ModelSpec, cache: bool) -> NamedLM:
    if cache:
        _keep_cache_private()
    if spec.is_api:
        lm = NamedLM(name, spec, ApiEngine(spec), ApiBackend, cache)
    else:
        from rexgot.lm.local.families import open_engine

        engine = open_engine(spec)
        lm = NamedLM(name, spec, engine, LocalBackend if engine.takes_turns else TextBackend, cache)
    lm.steps = {step: build_lm(*other, cache) for step, other in spec.steps.items() if isinstance(other, tuple)}
    return lm


def _keep_cache_private() -> None:
    """Replies tell what users' dialogues say. A folder that is someone else's keeps its mode."""
    if folder := getattr(dspy.cache.disk_cache, "directory", None):
        with suppress(OSError):
            Path(folder).chmod(0o700)
