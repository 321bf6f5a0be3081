"""The read-once encoder in 8 bits: ours beside other libraries', on one thread and the same prompts.

pip install '.[benchmarks]'
OMP_NUM_THREADS=1 python benchmarks/runtimes.py DATA

Every encoder's states go through one float32 decoder, and are compared with those of the float32 encoder.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import typer
from contenders import Task, default
from libraries import LIBRARIES, Forward
from torch import Tensor, nn
from torch.nn import functional

from rexgot.lm.backends import backend_of
from rexgot.lm.local import kernels, read_once
from rexgot.lm.local.fused import FusedAttention, FusedT5
from rexgot.lm.local.jobs import OptionsJob
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.t5 import MASKED
from rexgot.lm.local.tiles import TiledAttention
from rexgot.programs.asking.profile import shipped

Encode = Callable[[OptionsJob], Tensor]

AXES = {"tokens": {1: "length"}, "bias": {2: "length", 3: "length"}}


class PlainEncoder(nn.Module):
    """transformers' T5 encoder, with attention in the one call that the libraries know how to fuse."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.get_encoder()

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        hidden = self.encoder.embed_tokens(tokens)
        for block in self.encoder.block:
            attending, feed_forward = block.layer
            own, normed = attending.SelfAttention, attending.layer_norm(hidden)
            heads = (part(normed).view(1, -1, own.n_heads, own.key_value_proj_dim) for part in (own.q, own.k, own.v))
            mixed = functional.scaled_dot_product_attention(*(each.transpose(1, 2) for each in heads), bias, scale=1.0)
            hidden = feed_forward(hidden + own.o(mixed.transpose(1, 2).flatten(2)))
        return self.encoder.final_layer_norm(hidden)


def plain_inputs(t5: PackedT5, job: OptionsJob) -> tuple[Tensor, Tensor]:
    """The prompt and its options end to end, and the bias that hides each option from the others."""
    start = len(job.prompt)
    positions = torch.tensor([*range(start), *(start + at for each in job.options for at in range(len(each)))])
    owners = torch.tensor([-1] * start + [index for index, each in enumerate(job.options) for _ in each])
    hidden = (owners != owners[:, None]) & (owners >= 0)
    bias = t5.encoder.bias_at(positions - positions[:, None], torch.float32).masked_fill(hidden, MASKED)
    return torch.tensor([sum(job.options, job.prompt)]), bias[None]


def own_states(t5: PackedT5, job: OptionsJob) -> Tensor:
    attention = FusedAttention if isinstance(t5, FusedT5) else TiledAttention
    return read_once.encode(t5, attention(t5, [job]))[: job.size]


def library_states(forward: Forward, inputs: dict[OptionsJob, tuple[Tensor, Tensor]], job: OptionsJob) -> Tensor:
    return forward(*inputs[job])[0]


def log_odds(exact: PackedT5, job: OptionsJob, states: Tensor) -> Tensor:
    attention = TiledAttention(exact, [job])
    attention.remember(functional.pad(states.float(), (0, 0, 0, len(attention.tokens) - len(states))))
    logits = read_once.decode(exact, attention, len(job.options)) @ exact.head[list(job.labels)].T
    return logits[:, 0] - logits[:, -1]


def measured(encode: Encode, exact: PackedT5, jobs: Sequence[OptionsJob]) -> tuple[float, Tensor]:
    """Tokens a second in a second pass, when every shape is known, and each option's log-odds."""
    scores = torch.cat([log_odds(exact, job, encode(job)) for job in jobs])
    started = time.perf_counter()
    for job in jobs:
        encode(job)
    return sum(job.size for job in jobs) / (time.perf_counter() - started), scores


@torch.no_grad()
def main(data: str, sample: int = 20, lm: str = "flan-t5-base") -> None:
    task = Task(data, sample, lm)
    jobs = [job for job in default(task).jobs if isinstance(job, OptionsJob)]
    loaded = task.load()
    weights = shipped().of(backend_of(loaded).profile_keys).adapter_weights
    model = loaded.engine.checkpoint.load_tuned(weights.folder, torch.float32, "cpu").requires_grad_(False)
    exact = PackedT5.of(model, kernels.frozen("float32", torch.float32), torch.float32)
    inputs = {job: plain_inputs(exact, job) for job in jobs}
    exact_speed, reference = measured(partial(own_states, exact), exact, jobs)

    def row(name: str, encode: Encode) -> None:
        speed, scores = measured(encode, exact, jobs)
        changed = ((scores > 0) != (reference > 0)).float().mean()
        print(f"| {name} | {speed:.0f} | {(scores - reference).abs().mean():.3f} | {changed:.1%} |", flush=True)

    print("| Encoder | Tokens a second | Mean error in log-odds | Verdicts changed |\n|---|---|---|---|")
    print(f"| Ours in float32 | {exact_speed:.0f} | | |")
    row("Ours in int8", partial(own_states, loaded.engine.with_weights(weights).load_runner()))
    for name, library in LIBRARIES.items():
        row(name, partial(library_states, library(PlainEncoder(model).eval(), inputs[jobs[0]], AXES), inputs))


if __name__ == "__main__":
    typer.run(main)
