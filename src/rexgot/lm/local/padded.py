"""Any transformers seq2seq model, on any device, in padded batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from rexgot.lm.local import hardware
from rexgot.lm.local.buckets import BucketedAttention
from rexgot.lm.local.jobs import GenerateJob, OptionsJob, Sampler, ScoreJob, Tokens, distinct_prompts
from rexgot.lm.local.kernels import Linear
from rexgot.lm.local.read_once import read_once
from rexgot.lm.local.t5 import T5Layers, supports
from rexgot.lm.local.tiles import TiledAttention


def end_tokens(model: Any) -> list[int]:
    ends = model.generation_config.eos_token_id
    return [end for end in (ends if isinstance(ends, list) else [ends]) if end is not None]


def on_host(scores: Sequence[Tensor]) -> list[Tensor]:
    """One copy for a whole batch."""
    parts = torch.cat([each.flatten() for each in scores]).cpu().split([each.numel() for each in scores])
    return [part.view_as(each) for part, each in zip(parts, scores, strict=True)]


class PaddedSeq2Seq:
    """Encodes each distinct prompt once, however many decoder rows read it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        generation = model.generation_config
        self._start: Tokens = (generation.decoder_start_token_id,)
        if generation.forced_bos_token_id is not None:
            self._start += (generation.forced_bos_token_id,)
        self._end = end_tokens(model)

    def read_once(self, jobs: Sequence[OptionsJob]) -> list[Tensor]:
        """On Flan-T5's own layers, so that no weight is copied. Any other model reads the prompt with each option."""
        if not supports(self._model.config):
            return [self._score_each_option(job) for job in jobs]
        layer = self._model.get_submodule
        dtype = self._model.dtype

        def linear(names: Sequence[str]) -> Linear:
            return lambda x: torch.cat([layer(name)(x) for name in names], dim=-1).to(dtype)

        layers = T5Layers(self._model.config, lambda name: layer(name).weight, linear, dtype)
        # Padding is what costs on a CPU, and the number of calls on a GPU.
        attention = TiledAttention if layers.embedding.is_cpu else BucketedAttention
        with hardware.attention_kernels(self._model.device):
            return on_host(read_once(layers, attention(layers, jobs), jobs))

    def _score_each_option(self, job: OptionsJob) -> Tensor:
        labels = tuple((label,) for label in job.labels)
        no_prefix = ((),)
        return torch.cat(self.score([ScoreJob(job.prompt + option, no_prefix, labels) for option in job.options]))

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        states, mask = self._encode(jobs)
        rows = [self._start + row for job in jobs for row in job.rows]
        owners = [index for index, job in enumerate(jobs) for _ in job.rows]
        logits = self._forward(
            encoder_outputs=BaseModelOutput(last_hidden_state=states[owners]),
            attention_mask=mask[owners],
            decoder_input_ids=self._pad(rows),
            use_cache=False,
        ).logits
        unpadded = (row_logits[: len(row)] for row_logits, row in zip(logits, rows, strict=True))
        return on_host([job.read([next(unpadded) for _ in job.rows]) for job in jobs])

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        states, mask = self._encode(jobs)
        samplers = [Sampler(job, self._end) for job in jobs]
        live = samplers
        past = None
        tokens = [self._start] * len(jobs)
        while live:
            output = self._forward(
                encoder_outputs=BaseModelOutput(last_hidden_state=states),
                attention_mask=mask,
                decoder_input_ids=self._pad(tokens),
                cache=past,
                use_cache=True,
            )
            past = output.cache
            tokens = [(sampler.pick(row),) for sampler, row in zip(live, output.logits[:, -1].cpu(), strict=True)]
            kept = [place for place, sampler in enumerate(live) if not sampler.done]
            if 0 < len(kept) < len(live):
                past.reorder_cache(torch.tensor(kept))
                states = states[kept]
                mask = mask[kept]
            live = [live[place] for place in kept]
            tokens = [tokens[place] for place in kept]
        return [sampler.tokens for sampler in samplers]

    def _encode(self, jobs: Sequence[ScoreJob] | Sequence[GenerateJob]) -> tuple[Any, Tensor]:
        prompts, sources = distinct_prompts(jobs)
        mask = self._pad([(1,) * len(prompt) for prompt in prompts])
        with hardware.attention_kernels(self._model.device):
            states = self._model.get_encoder()(input_ids=self._pad(prompts), attention_mask=mask).last_hidden_state
        return states[sources], mask[sources]

    def _forward(self, **inputs: Any) -> Any:
        with hardware.attention_kernels(self._model.device):
            return self._model(**inputs)

    def _pad(self, texts: Sequence[Tokens]) -> Tensor:
        return pad_sequence([torch.tensor(text) for text in texts], batch_first=True).to(self._model.device)
