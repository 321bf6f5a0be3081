"""Scoring and writing with a decoder-only model of transformers."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rexgot.lm.local import hardware
from rexgot.lm.local.jobs import GenerateJob, Sampler, ScoreJob, Tokens
from rexgot.lm.local.padded import end_tokens, on_host

# Each row holds a copy of the prompt's keys and values.
_ROWS_AT_ONCE = 16
_TRIAL_PROMPT = tuple(range(10, 22))
_TRIAL_ROWS = [(30, 31, 32), (40,)]
# How far rounding may move the logits, as a share of their spread.
_FLOAT32_TOLERANCE = 0.001
_BFLOAT16_TOLERANCE = 0.1
_SPOILED_STATE = 1000.0


class CausalRunner:
    """Reads a job's prompt once, however many rows follow it.

    Some architectures lose their state when a cache is copied or goes on with several tokens, or are moved by
    padding. A trial finds those, and they read each row whole, or write one reply at a time.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        with torch.inference_mode():
            expected = torch.cat(self._read_whole(_TRIAL_PROMPT, _TRIAL_ROWS, 1))
            self._shares_prompts = self._gives(expected, self._trial_of_sharing) and self._reads_its_state(expected)
            self._writes_in_batches = self._gives(expected, self._trial_of_batching)

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        return on_host([job.read(self._logits(job)) for job in jobs])

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        if self._writes_in_batches:
            return self._write_together(jobs)
        return [self._write_alone(job) for job in jobs]

    def _logits(self, job: ScoreJob) -> list[Tensor]:
        """For each row, the logits at which its labels are read."""
        read = self._read_after_prompt if self._shares_prompts and len(job.prompt) > 1 else self._read_whole
        return read(job.prompt, job.rows, max(map(len, job.labels)))

    def _read_after_prompt(self, prompt: Tokens, rows: Sequence[Tokens], last: int) -> list[Tensor]:
        """Each row's `last` logits. The rows go on from the prompt's cache."""
        known = prompt[:-1]
        past = self._forward(self._pad([known]), use_cache=True, logits_to_keep=1).cache
        found = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = [prompt[-1:] + row for row in rows[start : start + _ROWS_AT_ONCE]]
            cache = copy.deepcopy(past)
            # Beam search needs this method, so every kind of cache has it.
            cache.reorder_cache(torch.zeros(len(batch), dtype=torch.long))
            found += self._last_logits(batch, last, len(known), cache)
        return found

    def _read_whole(self, prompt: Tokens, rows: Sequence[Tokens], last: int) -> list[Tensor]:
        """Each row's `last` logits, from one plain forward pass over the prompt and the row."""
        return [self._last_logits([prompt + row], last)[0] for row in rows]

    def _last_logits(self, texts: Sequence[Tokens], last: int, position: int = 0, cache: Any = None) -> list[Tensor]:
        """The texts begin at `position`, where the cache ends."""
        tokens = self._pad(texts)
        longest = tokens.shape[1]
        # No row reads a label this early, so these positions need no logits.
        skipped = max(0, min(map(len, texts)) - last)
        inputs: dict[str, Any] = {"use_cache": False}
        if cache is not None:
            positions = torch.arange(position, position + longest, device=tokens.device).expand(len(texts), -1)
            inputs = {"use_cache": True, "cache": cache, "position_ids": positions}
        logits = self._forward(tokens, logits_to_keep=longest - skipped, **inputs).logits[:, skipped - longest :]
        return [row[: len(text) - skipped][-last:].clone() for text, row in zip(texts, logits, strict=True)]

    def _write_together(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        samplers = [Sampler(job, end_tokens(self._model)) for job in jobs]
        tokens = self._pad([job.prompt for job in jobs], "left")
        mask = self._pad([(1,) * job.size for job in jobs], "left")
        live = samplers
        cache = None
        while True:
            logits, cache = self._step(tokens, mask, cache)
            picked = [sampler.pick(row) for sampler, row in zip(live, logits.cpu(), strict=True)]
            kept = [place for place, sampler in enumerate(live) if not sampler.done]
            if not kept:
                return [sampler.tokens for sampler in samplers]
            if len(kept) < len(live):
                cache.reorder_cache(torch.tensor(kept))
            live = [live[place] for place in kept]
            tokens = self._pad([(picked[place],) for place in kept])
            mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)

    def _step(self, tokens: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
        """The logits of each text's next token, and the cache. `mask` covers the cached tokens too."""
        positions = (mask.cumsum(dim=1) - 1).clamp_min(0)[:, -tokens.shape[1] :]
        output = self._forward(
            tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
        )
        return output.logits[:, -1], output.cache

    def _write_alone(self, job: GenerateJob) -> list[int]:
        sampler = Sampler(job, end_tokens(self._model))
        while not sampler.done:
            (logits,) = self._read_whole(job.prompt, [tuple(sampler.tokens)], 1)
            sampler.pick(logits[-1].cpu())
        return sampler.tokens

    def _trial_of_sharing(self) -> Tensor:
        return torch.cat(self._read_after_prompt(_TRIAL_PROMPT, _TRIAL_ROWS, 1))

    def _trial_of_batching(self) -> Tensor:
        texts = [_TRIAL_PROMPT + row for row in _TRIAL_ROWS]
        tokens = self._pad(texts, "left")
        mask = self._pad([(1,) * len(text) for text in texts], "left")
        _, cache = self._step(tokens[:, :-1], mask[:, :-1], None)
        cache.reorder_cache(torch.arange(len(texts)).flip(0))
        logits, _ = self._step(tokens[:, -1:].flip(0), mask.flip(0), cache)
        return logits.flip(0)

    def _reads_its_state(self, expected: Tensor) -> bool:
        """Whether a recurrent state counts when several tokens follow. Ignoring it can look like rounding."""
        cache = self._forward(self._pad([_TRIAL_PROMPT]), use_cache=True, logits_to_keep=1).cache
        by_layer = [getattr(layer, "recurrent_states", {}) for layer in cache.layers]
        states = [state for each in by_layer for state in each.values() if state is not None]
        if not states:
            return True
        for state in states:
            state.fill_(_SPOILED_STATE)
        (spoiled,) = self._last_logits(_TRIAL_ROWS[:1], 1, len(_TRIAL_PROMPT), cache)
        return not self._is_close(spoiled, expected[:1])

    def _gives(self, expected: Tensor, trial: Callable[[], Tensor]) -> bool:
        try:
            found = trial()
        except Exception as error:
            if hardware.is_out_of_memory(error):
                raise
            return False
        return self._is_close(found, expected)

    def _is_close(self, found: Tensor, expected: Tensor) -> bool:
        tolerance = _FLOAT32_TOLERANCE if self._model.dtype == torch.float32 else _BFLOAT16_TOLERANCE
        differences = (found.float() - expected.float()).std(dim=-1)
        return bool((differences <= tolerance * expected.float().std(dim=-1)).all())

    def _forward(self, tokens: Tensor, **inputs: Any) -> Any:
        with hardware.attention_kernels(self._model.device):
            return self._model(input_ids=tokens, **inputs)

    def _pad(self, texts: Sequence[Tokens], side: str = "right") -> Tensor:
        rows = [torch.tensor(text) for text in texts]
        return pad_sequence(rows, batch_first=True, padding_side=side).to(self._model.device)
