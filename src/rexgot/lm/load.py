"""`load_lm`, the one place where a model gets its engine and its back end."""

import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import dspy

from rexgot.errors import InputError
from rexgot.lm.adapter import DefaultAdapter
from rexgot.lm.backends import ApiBackend, LocalBackend, TextBackend
from rexgot.lm.config import ModelSpec, resolve
from rexgot.lm.keys import secret_in
from rexgot.lm.model import NamedLM, with_weights
from rexgot.lm.remote.engine import ApiEngine
from rexgot.lm.weights import Weights

# An unpickled local model shares its weights with one that is in memory, by their settings and identity.
_in_memory: WeakSet[NamedLM] = WeakSet()
# A pool's worker unpickles its program for each task, and holds nothing between them.
_last_unpickled: deque[NamedLM] = deque(maxlen=2)


class LoadedLM(NamedLM):
    """A model that is pickled as its name and settings: without its weights, its key or its history."""

    def __reduce__(self) -> tuple[Any, ...]:
        if secret := secret_in(self.spec.extra_body):
            raise InputError(
                f"model {self.name}: extra_body has a key in {secret}, so it is not saved; use api_key_env"
            )
        state = {"cache": self.cache, "kwargs": self.kwargs, "steps": self.steps}
        if self.base and self.weights:
            return _unpickled_with_weights, (self.base, self.weights), state
        settings = self.spec.model_dump(exclude_defaults=True, exclude={"steps"})
        return _unpickled, (self.name, settings, self.spec.source, self.model), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)


def load_lm(
    name: str | None = None,
    *,
    config: str | Path | None = None,
    cache: bool = True,
    model: str | None = None,
    max_input_tokens: int | None = None,
    max_tokens: int | None = None,
    steps: dict[str, str] | None = None,
    language: str | None = None,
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
        lm = LoadedLM(name, spec, ApiEngine(spec), ApiBackend, cache)
    else:
        from rexgot.lm.local.families import open_engine

        engine = open_engine(spec)
        lm = LoadedLM(name, spec, engine, LocalBackend if engine.takes_turns else TextBackend, cache)
        _in_memory.add(lm)
    lm.steps = {step: build_lm(*other, cache) for step, other in spec.steps.items() if isinstance(other, tuple)}
    return lm


def _settings_key(spec: ModelSpec) -> str:
    return spec.model_dump_json(exclude={"steps"})


def _unpickled(name: str, settings: dict[str, Any], source: str, identity: str) -> NamedLM:
    """Users' pickles name this function. `source` is where the model was when it was saved."""
    spec = ModelSpec(**settings)
    if spec.is_api:
        return build_lm(name, spec, cache=True)
    if spec.source != source and Path(source).is_dir():
        # A relative path, saved in another working folder.
        spec = spec.model_copy(update={"model": source})
    same = [lm for lm in list(_in_memory) if (_settings_key(lm.spec), lm.model) == (_settings_key(spec), identity)]
    first = same[0] if same else build_lm(name, spec, cache=True)
    if first not in _last_unpickled:
        _last_unpickled.append(first)
    _set_default_adapter()
    return first.copy(name=name)


def _unpickled_with_weights(base: NamedLM, weights: Weights) -> NamedLM:
    """Users' pickles name this function."""
    weights.verify()
    return with_weights(base, weights).copy()


def _keep_cache_private() -> None:
    """Replies tell what users' dialogues say. A folder that is someone else's keeps its mode."""
    if folder := getattr(dspy.cache.disk_cache, "directory", None):
        with suppress(OSError):
            Path(folder).chmod(0o700)
