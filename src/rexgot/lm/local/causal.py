"""The engine of decoder-only chat models."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from dspy.lm15 import Request
from jinja2 import TemplateError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rexgot.errors import ModelError
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.engine import LocalEngine
from rexgot.lm.local.jobs import GenerateJob, Job, Sampler, ScoreJob, Tokens
from rexgot.lm.local.padded import end_tokens, on_host

# Each row holds a copy of the prompt's keys and values.
_ROWS_AT_ONCE = 16
# For the chat template and the reply.
_RESERVED_POSITIONS = 256
# A private-use character, which marks where the chat template is split.
_ENDING = "\ue000"


class CausalEngine(LocalEngine):
    """Puts each request into the model's own chat template."""

    family = "chat"
    takes_turns = True

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str) -> None:
        tokenizer = checkpoint.load_tokenizer()
        if not tokenizer.chat_template:
            raise ModelError(
                f"{spec.model} has no chat template, so it cannot be asked questions; "
                "use an instruct model, such as HuggingFaceTB/SmolLM2-135M-Instruct"
            )
        precision = hardware.choose_precision(spec.precision, device, packable=False)
        super().__init__(spec, replace(checkpoint, auto_class="AutoModelForCausalLM"), device, precision, tokenizer)
        positions = getattr(checkpoint.config.get_text_config(), "max_position_embeddings", None)
        self.longest_input = positions and max(positions // 2, positions - _RESERVED_POSITIONS)

    def load_runner(self) -> "CausalRunner":
        return CausalRunner(self.checkpoint.load_model(self.dtype, self.device))

    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job:
        """Endings of the prompt become the rows that follow it, each with the rest of the chat template."""
        vocabulary = self.vocabulary
        labels = asked["labels"]
        parts = asked["leads"]
        if "ends_prompt" not in asked:
            # A label in mid-sentence is another token than one that opens a reply.
            if any(parts):
                labels = [f" {label}" for label in labels]
            return vocabulary.score_job(self.writing_prompt(request), parts, labels)
        start, _, end = self._chat(request, _ENDING).rpartition(_ENDING)
        job = vocabulary.score_job(self._tokens(start), [""], labels)
        rows = (self._tokens(f" {vocabulary.defuse(part)}{end}") + job.prefixes[0] for part in parts)
        return replace(job, prefixes=tuple(rows))

    def writing_prompt(self, request: Request) -> Tokens:
        return self._tokens(self._chat(request))

    def _chat(self, request: Request, ending: str = "") -> str:
        turns = [{"role": each.role, "content": self.vocabulary.defuse(each.text)} for each in request.messages]
        turns[-1]["content"] += ending
        # Some templates refuse a system turn.
        opening = [self.vocabulary.defuse(request.system or ""), turns[0]["content"]]
        turns[0]["content"] = "\n\n".join(text for text in opening if text)
        try:
            return str(
                self.vocabulary.tokenizer.apply_chat_template(
                    turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
                )
            )
        except TemplateError as error:
            raise ModelError(
                f"{self.checkpoint.source}: its chat template fails ({error}); use another model"
            ) from None

    def _tokens(self, text: str) -> Tokens:
        return tuple(self.vocabulary.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)


class CausalRunner:
    """Reads a job's prompt once, however many rows follow it."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        return on_host([job.read(self._logits(job)) for job in jobs])

    def _logits(self, job: ScoreJob) -> list[Tensor]:
        """For each row, the logits at which its labels are read."""
        past = self._model(input_ids=self._pad([job.prompt[:-1]]), use_cache=True, logits_to_keep=1).cache
        rows = [job.prompt[-1:] + row for row in job.rows]
        longest_label = max(map(len, job.labels))
        found = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = rows[start : start + _ROWS_AT_ONCE]
            cache = copy.deepcopy(past)
            cache.batch_repeat_interleave(len(batch))
            longest = max(map(len, batch))
            # No row reads a label this early, so these positions need no logits.
            skipped = max(0, min(map(len, batch)) - longest_label)
            logits = self._model(input_ids=self._pad(batch), cache=cache, logits_to_keep=longest - skipped).logits
            for row, row_logits in zip(batch, logits, strict=True):
                unpadded = row_logits[: len(row) - skipped]
                found.append(unpadded[-longest_label:].clone())
        return found

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        samplers = [Sampler(job, end_tokens(self._model)) for job in jobs]
        tokens = self._pad([job.prompt for job in jobs], "left")
        mask = self._pad([(1,) * job.size for job in jobs], "left")
        live = samplers
        past = None
        while live:
            output = self._model(
                input_ids=tokens,
                attention_mask=mask,
                position_ids=(mask.cumsum(dim=1) - 1).clamp_min(0)[:, -tokens.shape[1] :],
                cache=past,
                use_cache=True,
                logits_to_keep=1,
            )
            picked = [sampler.pick(row) for sampler, row in zip(live, output.logits[:, -1].cpu(), strict=True)]
            kept = [place for place, sampler in enumerate(live) if not sampler.done]
            live = [live[place] for place in kept]
            past = output.cache
            if 0 < len(kept) < len(picked):
                past.batch_select_indices(torch.tensor(kept))
            tokens = torch.tensor(picked, device=mask.device)[kept, None]
            mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
        return [sampler.tokens for sampler in samplers]

    def _pad(self, texts: Sequence[Tokens], side: str = "right") -> Tensor:
        rows = [torch.tensor(text) for text in texts]
        return pad_sequence(rows, batch_first=True, padding_side=side).to(self._model.device)
