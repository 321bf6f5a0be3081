"""Any transformers seq2seq model, on any device, in padded batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from rexgot.lm.local.jobs import GenerateJob, Sampler, ScoreJob, Tokens, distinct_prompts


class PaddedSeq2Seq:
    """Encodes each distinct prompt once, however many decoder rows read it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        generation = model.generation_config
        forced = generation.forced_bos_token_id
        self._start: Tokens = (generation.decoder_start_token_id, *([] if forced is None else [forced]))
        self._end = model.config.eos_token_id

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        states, mask = self._encode(jobs)
        rows = [self._start + row for job in jobs for row in job.rows]
        owners = [index for index, job in enumerate(jobs) for _ in job.rows]
        logits = self._model(
            encoder_outputs=BaseModelOutput(last_hidden_state=states[owners]),
            attention_mask=mask[owners],
            decoder_input_ids=self._pad(rows),
            use_cache=False,
        ).logits
        unpadded = (row_logits[: len(row)] for row_logits, row in zip(logits, rows, strict=True))
        return [job.read([next(unpadded) for _ in job.rows]).cpu() for job in jobs]

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        states, mask = self._encode(jobs)
        samplers = [Sampler(job, self._end) for job in jobs]
        live, past = samplers, None
        tokens = [self._start] * len(jobs)
        while live:
            output = self._model(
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
                past.batch_select_indices(torch.tensor(kept))
                states, mask = states[kept], mask[kept]
            live, tokens = [live[place] for place in kept], [tokens[place] for place in kept]
        return [sampler.tokens for sampler in samplers]

    def _encode(self, jobs: Sequence[ScoreJob] | Sequence[GenerateJob]) -> tuple[Any, Tensor]:
        prompts, sources = distinct_prompts(jobs)
        mask = self._pad([(1,) * len(prompt) for prompt in prompts])
        states = self._model.get_encoder()(input_ids=self._pad(prompts), attention_mask=mask).last_hidden_state
        return states[sources], mask[sources]

    def _pad(self, texts: Sequence[Tokens]) -> Tensor:
        return pad_sequence([torch.tensor(text) for text in texts], batch_first=True).to(self._model.device)
