"""Check the accelerator path on T5s with random weights. It downloads nothing, and needs no data.

python benchmarks/gpu.py --device cuda --shape base --shape 3b --shape 11b
"""

import argparse
import gc
import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import peft
import torch
import transformers

from rexgot.lm.local import hardware
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.jobs import OptionsJob, ScoreJob, Tokens, run_jobs
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.lm.local.t5 import MASKED
from rexgot.optimize.finetuning.examples import TrainingExample
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.trainable import lora_config
from rexgot.threads import stream

# Width, feed-forward width, heads, layers and vocabulary.
SHAPES = {
    "tiny": (64, 64, 1, 2, 128),
    "base": (768, 2048, 12, 12, 32128),
    "3b": (2048, 5120, 32, 24, 32128),
    "11b": (4096, 10240, 64, 24, 32128),
}
# bfloat16 has three digits, and padding changes the order of sums.
_TOLERANCE = 0.05
# transformers is given the fastest of these.
_STOCK_BATCHES = (32, 128)
_REPEATS = 3
_LABELS_BELOW = 6


def build(shape: str, device: str) -> Any:
    width, feed_forward, heads, layers, words = SHAPES[shape]
    config = transformers.T5Config(
        vocab_size=words,
        d_model=width,
        d_ff=feed_forward,
        num_heads=heads,
        num_layers=layers,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    torch.manual_seed(0)
    with torch.device(device):
        dtype = getattr(torch, hardware.float_precision(device))
        return transformers.AutoModelForSeq2SeqLM.from_config(config, dtype=dtype).eval()


Job = OptionsJob | ScoreJob


class Row(NamedTuple):
    """One sequence for transformers. Its first `sealed` tokens attend only to each other."""

    tokens: Tokens
    sealed: int


def requests(questions: int, words: int, seed: int = 0) -> list[Job]:
    """Shaped as the default program's: one pass over all the options, a second look at one, and a list."""
    rng = random.Random(seed)

    def text(length: int) -> Tokens:
        return tuple(rng.choices(range(3, words), k=rng.randint(length * 2 // 3, length * 4 // 3)))

    def question() -> list[Job]:
        alone, listed = ScoreJob(text(110), ((),), ((3,), (4,))), ScoreJob(text(240), ((),), ((3,), (4,), (5,)))
        return [OptionsJob(text(190), tuple(text(18) for _ in range(5)), (3, 4)), alone, listed]

    return [job for _ in range(questions) for job in question()]


def rows_of(job: Job) -> list[Row]:
    if isinstance(job, OptionsJob):
        return [Row(job.prompt + option, len(job.prompt)) for option in job.options]
    return [Row(job.prompt, 0)]


@torch.inference_mode()
def stock_scores(model: Any, jobs: Sequence[Job], batch_rows: int = _STOCK_BATCHES[0]) -> list[torch.Tensor]:
    """transformers as it comes: one row per option, in padded batches of similar length."""
    rows, parts = sorted({row for job in jobs for row in rows_of(job)}, key=lambda row: len(row.tokens)), []
    for start in range(0, len(rows), batch_rows):
        batch = rows[start : start + batch_rows]
        tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(row.tokens) for row in batch], True).to(model.device)
        sealed = (torch.arange(tokens.shape[1]) < torch.tensor([[row.sealed] for row in batch])).to(model.device)
        hidden = (tokens == 0)[:, None] | (sealed[:, :, None] & ~sealed[:, None])
        states = model.encoder(tokens, attention_mask=hidden[:, None].to(model.dtype) * MASKED)
        first = torch.zeros_like(tokens[:, :1])
        logits = model(encoder_outputs=states, attention_mask=tokens > 0, decoder_input_ids=first, use_cache=False)
        parts.append(logits.logits[:, 0, :_LABELS_BELOW])
    found = dict(zip(rows, torch.cat(parts).float().cpu(), strict=True))
    last = [torch.stack([found[row] for row in rows_of(job)]) for job in jobs]
    return [own[:, torch.tensor(job.labels).flatten()].log_softmax(dim=-1) for job, own in zip(jobs, last, strict=True)]


def our_scores(runner: Any, jobs: Sequence[Job], batch_tokens: int) -> list[torch.Tensor]:
    return list(stream(Batcher(runner, batch_tokens).run, jobs, workers=256))


def seconds(work: Callable[[], Any]) -> float:
    """`work` must wait for the device."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def token_rate(score: Callable[[Sequence[Job]], Any], draws: Sequence[Sequence[Job]]) -> float:
    """The median over the draws, but for the first, which warms the device up."""
    return median([sum(job.size for job in jobs) / seconds(partial(score, jobs)) for jobs in draws][1:])


def matmul_rate(model: Any) -> float:
    """Multiply-adds a second, on products of the model's own width."""
    width, repeats = model.config.d_model, 20
    left, right = (torch.randn(rows, width, device=model.device, dtype=model.dtype) for rows in (8 * width, 4 * width))
    times = [seconds(lambda: [left @ right.T for _ in range(repeats)][-1].sum().item()) for _ in range(_REPEATS)]
    return repeats * len(left) * right.numel() / median(times)


def multiply_adds(config: Any, jobs: Sequence[Job]) -> float:
    """Per token, those of the linear layers that no runner can avoid. Cross-attention's keys and values can be."""
    attention, feed_forward = 4 * config.d_model * config.num_heads * config.d_kv, 3 * config.d_model * config.d_ff
    decoded = sum(len(rows_of(job)) for job in jobs) / sum(job.size for job in jobs)
    return config.num_layers * (attention + feed_forward) * (1 + decoded)


class ShortOfMemory:
    """Runs out of memory on any batch of over `room` jobs: really on CUDA, and with MPS's message elsewhere."""

    def __init__(self, runner: Any, device: str, room: int) -> None:
        self._runner, self._device, self._room, self.failures = runner, device, room, 0

    def score(self, jobs: Sequence[Job]) -> Any:
        if len(jobs) <= self._room:
            return run_jobs(self._runner, jobs)
        self.failures += 1
        if self._device.startswith("cuda"):
            torch.empty(4 * hardware.free_bytes(self._device), dtype=torch.uint8, device=self._device)
        raise RuntimeError("MPS backend out of memory")

    read_once = score


def training_losses(model: Any, jobs: Sequence[OptionsJob]) -> list[float]:
    """The loss before each of a few LoRA updates on one batch."""
    tuned = peft.get_peft_model(model, lora_config(model.config))
    optimizer = torch.optim.AdamW([weight for weight in tuned.parameters() if weight.requires_grad], 1e-5)
    examples = [EncodedExample(TrainingExample("", right=[1.0] * len(job.options), yes_no=True), job) for job in jobs]
    losses = []
    for _ in range(5):
        scores = PaddedSeq2Seq(model).read_once(jobs)
        loss = torch.stack([each.loss(score) for each, score in zip(examples, scores, strict=True)]).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def check(shape: str, device: str, questions: int) -> dict[str, bool]:
    model = build(shape, device)
    draws = [requests(questions, model.config.vocab_size, seed) for seed in range(1 + _REPEATS)]
    jobs, runner, batch_tokens = draws[0], PaddedSeq2Seq(model), hardware.batch_tokens(device, model.config)
    stock = max(token_rate(partial(stock_scores, model, batch_rows=rows), draws) for rows in _STOCK_BATCHES)
    ours = token_rate(partial(our_scores, runner, batch_tokens=batch_tokens), draws)
    share = ours * multiply_adds(model.config, jobs) / matmul_rate(model)
    print(f"{shape}, {model.dtype}: {ours:,.0f} tokens/s, against {stock:,.0f} for transformers")
    print(f"  {ours / stock:.1f} times as fast, at {share:.0%} of the device's matmul rate")
    expected, scores = stock_scores(model, jobs), our_scores(runner, jobs, batch_tokens)

    def close(found: Sequence[torch.Tensor]) -> bool:
        return all(
            (one.exp() - other.exp()).abs().max() < _TOLERANCE for one, other in zip(found, expected, strict=False)
        )

    short = ShortOfMemory(runner, device, room=2)
    recovered = our_scores(short, jobs[:24], batch_tokens)
    losses = training_losses(model, [job for job in jobs if isinstance(job, OptionsJob)][:4])
    return {
        "scores are those of transformers": close(scores),
        "recovers from running out of memory": short.failures > 0 and close(recovered),
        "training lowers the loss": losses[-1] < losses[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeatable; default: base, 3b and 11b")
    parser.add_argument("--questions", type=int, default=128)
    arguments = parser.parse_args()
    device, failed = hardware.choose_device(arguments.device), False
    for shape in arguments.shape or ["base", "3b", "11b"]:
        for name, passed in check(shape, device, arguments.questions).items():
            print(f"  {'ok' if passed else 'FAILED'}: {name}", flush=True)
            failed |= not passed
        # Batches are sized from the free memory, which the last model must not hold.
        gc.collect()
        torch.cuda.empty_cache()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
