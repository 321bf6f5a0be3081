"""The engine of decoder-only chat models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from dspy.lm15 import Request
from torch import Tensor

from rexgot.errors import QuestionError
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.local.causal_runner import CausalRunner
from rexgot.lm.local.chat_template import ChatTemplate
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.engine import LocalEngine
from rexgot.lm.local.jobs import GenerateJob, Job, ScoreJob, Tokens, WatchedScoreJob
from rexgot.lm.local.padded import end_tokens

# For the chat template and the reply.
_RESERVED_POSITIONS = 256
# A private-use character, which marks where the chat template is split.
_ENDING = "\ue000"
# Below this share of the probability, the labels' order says nothing of what the model would answer.
_LEAST_SHARE = 0.001
_TRIAL_QUESTION = "Is snow white? Reply Yes or No."
_TRIAL_TOKENS = 6


class CausalEngine(LocalEngine):
    """Puts each request into the model's own chat template."""

    family = "chat"
    takes_turns = True

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str) -> None:
        tokenizer = checkpoint.load_tokenizer()
        tokenizer.chat_template = tokenizer.chat_template or checkpoint.load_processor_template()
        self._template = ChatTemplate(spec.model, tokenizer)
        precision = hardware.choose_precision(spec.precision, device, packable=False)
        super().__init__(spec, checkpoint, device, precision, tokenizer)
        positions = getattr(checkpoint.config.get_text_config(), "max_position_embeddings", None)
        self.longest_input = positions and max(positions // 2, positions - _RESERVED_POSITIONS)

    def load_runner(self) -> CausalRunner:
        """The model writes a few tokens here, so that one which cannot run is refused before any question."""
        model = self.checkpoint.load_model(self.dtype, self.device)
        tokenizer = self.vocabulary.tokenizer
        # Some checkpoints name the end of a turn only in their tokenizer.
        model.generation_config.eos_token_id = [*end_tokens(model), tokenizer.eos_token_id]
        runner = CausalRunner(model)
        prompt = self._tokens(self._template.render([("user", _TRIAL_QUESTION)]))
        with torch.inference_mode():
            (reply,) = runner.generate([GenerateJob(prompt, _TRIAL_TOKENS, temperature=0, seed=0)])
        self._template.skip_thinking(tokenizer.decode(reply))
        return runner

    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job:
        """Endings of the prompt become the rows that follow it, each with the rest of the chat template."""
        vocabulary = self.vocabulary
        labels = asked["labels"]
        parts = asked["leads"]
        if "ends_prompt" in asked:
            start, _, end = self._chat(request, _ENDING).rpartition(_ENDING)
            job = vocabulary.score_job(self._tokens(start), [""], labels)
            rows = (self._tokens(f" {vocabulary.defuse(part)}{end}") + job.prefixes[0] for part in parts)
            job = replace(job, prefixes=tuple(rows))
        else:
            # A label in mid-sentence is another token than one that opens a reply.
            spelled = [f" {label}" for label in labels] if any(parts) else labels
            job = vocabulary.score_job(self.writing_prompt(request), parts, spelled)
        return WatchedScoreJob(job.prompt, job.prefixes, job.labels, self._openers(job, labels))

    def read(self, logprobs: Tensor, labels: list[str]) -> Tensor:
        share = float(logprobs[:, -1].min())
        if share < _LEAST_SHARE:
            raise QuestionError(
                f"{self.checkpoint.source} would not reply with {' or '.join(labels[:2])} "
                f"(the labels hold {share:.4%} of the probability), so it cannot be scored; "
                "use --reasoning written, or another model"
            )
        return logprobs[:, :-1]

    def writing_prompt(self, request: Request) -> Tokens:
        return self._tokens(self._chat(request))

    def _openers(self, job: ScoreJob, labels: Sequence[str]) -> Tokens:
        """The first tokens of the labels. A model that says "Yes" where "yes" is offered has answered too."""
        spellings = {spelling for label in labels for spelling in (label, label.lower(), label.capitalize())}
        encoded = [self.vocabulary.encode(space + spelling) for spelling in spellings for space in ("", " ")]
        return tuple(sorted({label[0] for label in (*job.labels, *encoded) if label}))

    def _chat(self, request: Request, ending: str = "") -> str:
        # Loading shows whether the model opens its thinking by itself.
        self.load()
        texts = [self.vocabulary.defuse(message.text) for message in request.messages]
        texts[-1] += ending
        # Some templates refuse a system turn.
        texts[0] = "\n\n".join(filter(None, [self.vocabulary.defuse(request.system or ""), texts[0]]))
        return self._template.render([(each.role, text) for each, text in zip(request.messages, texts, strict=True)])

    def _tokens(self, text: str) -> Tokens:
        return tuple(self.vocabulary.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
