"""Load, score, write, fine-tune and merge on a GPU, with T5s of random weights. It downloads nothing.

python benchmarks/gpu.py --device cuda --shape base --shape 3b --shape 11b

Each model is saved to a temporary folder, which takes 23 GB for 11b, and is then used as any `--lm FOLDER` is.
transformers runs on a second copy, so 11b needs a GPU of 80 GB.
"""

import argparse
import gc
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import dspy
import peft
import tokenizers
import torch
import transformers

import rexgot
from rexgot.lm.local import hardware
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.checkpoint import quietly
from rexgot.lm.local.jobs import GenerateJob, OptionsJob, ScoreJob, Tokens, run_jobs
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.lm.local.t5 import MASKED
from rexgot.lm.model import with_weights
from rexgot.threads import stream

# Width, feed-forward width, heads, layers and vocabulary.
SHAPES = {
    "tiny": (64, 64, 1, 2, 2048),
    "base": (768, 2048, 12, 12, 32128),
    "3b": (2048, 5120, 32, 24, 32128),
    "11b": (4096, 10240, 64, 24, 32128),
}
# bfloat16 has three digits, and padding changes the order of sums.
_TOLERANCE = 0.05
_LOGIT_TOLERANCE = 0.25
# transformers is given the fastest of these.
_STOCK_BATCHES = (32, 128)
_LABELS_BELOW = 6
_TOKENIZER_WORDS = 2048
_TRAINING_QUESTIONS = 8
_WRITTEN_TOKENS = 4


def save_random_model(shape: str, device: str, folder: Path, dtype: torch.dtype) -> str:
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
    with torch.device(device), quietly():
        model = transformers.AutoModelForSeq2SeqLM.from_config(config, dtype=dtype)
    with quietly():
        model.save_pretrained(folder)
    sample_tokenizer().save_pretrained(folder)
    return str(folder)


def sample_tokenizer() -> Any:
    """A tokenizer of the bundled sample's words."""
    texts = [text for row in rexgot.load_data("sample") for text in (*row.dialogue, *row.options, "yes no")]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=_TOKENIZER_WORDS,
        special_tokens=["<pad>", "</s>", "<unk>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )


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


@torch.inference_mode()
def is_greedy(model: Any, job: GenerateJob, reply: list[int]) -> bool:
    """Whether transformers finds each token of the reply the likeliest, but for rounding."""
    prompt, written = (torch.tensor([each]).to(model.device) for each in (job.prompt, [0, *reply[:-1]]))
    logits = model(prompt, decoder_input_ids=written).logits[0].float().cpu()
    return bool((logits.amax(dim=-1) - logits[range(len(reply)), reply]).max() < _LOGIT_TOLERANCE)


def our_scores(batcher: Batcher, jobs: Sequence[Any]) -> list[Any]:
    return list(stream(batcher.run, jobs, workers=256))


def close(found: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> bool:
    pairs = zip(found, expected, strict=True)
    return all((one.exp() - other.exp()).abs().max() < _TOLERANCE for one, other in pairs)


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
    times = [seconds(lambda: [left @ right.T for _ in range(repeats)][-1].sum().item()) for _ in range(3)]
    return repeats * len(left) * right.numel() / median(times)


def multiply_adds(config: Any, jobs: Sequence[Job]) -> float:
    """Per token, those of the linear layers that no runner can avoid. Cross-attention's keys and values can be."""
    attention, feed_forward = 4 * config.d_model * config.num_heads * config.d_kv, 3 * config.d_model * config.d_ff
    decoded = sum(len(rows_of(job)) for job in jobs) / sum(job.size for job in jobs)
    return config.num_layers * (attention + feed_forward) * (1 + decoded)


class ShortOfMemory:
    """Runs out of memory on any batch of several jobs: really on CUDA, and with MPS's message elsewhere."""

    def __init__(self, runner: Any, device: str) -> None:
        self._runner = runner
        self._device = device
        self.failures = 0

    def score(self, jobs: Sequence[Job]) -> Any:
        if len(jobs) == 1:
            return run_jobs(self._runner, jobs)
        self.failures += 1
        if self._device.startswith("cuda"):
            torch.empty(hardware.free_bytes(self._device) + 2**30, dtype=torch.uint8, device=self._device)
        raise RuntimeError("MPS backend out of memory")

    read_once = score


def check_stock_model(folder: str, device: str, draws: Sequence[Sequence[Job]]) -> dict[str, bool]:
    """Score and write, beside transformers on the same weights."""
    jobs = draws[0]
    writing = [GenerateJob(job.prompt, _WRITTEN_TOKENS, 0, 0) for job in jobs[:6]]
    lm = rexgot.load_lm(folder, device=device, cache=False)
    batcher = lm.engine.load()
    ours = token_rate(partial(our_scores, batcher), draws)
    scores, replies = our_scores(batcher, jobs), our_scores(batcher, writing)
    with dspy.context(lm=lm):
        run = rexgot.evaluate(rexgot.ReXGoT(), rexgot.load_data("sample", limit=len(jobs) // 3))
    # An idle worker would hold the model for some seconds.
    batcher.dismiss()
    model = lm.engine.checkpoint.load_model(lm.engine.dtype, device)
    stock = max(token_rate(partial(stock_scores, model, batch_rows=rows), draws) for rows in _STOCK_BATCHES)
    share = ours * multiply_adds(model.config, jobs) / matmul_rate(model)
    print(f"  {model.dtype}: {ours:,.0f} tokens/s, against {stock:,.0f} for transformers")
    print(f"  {ours / stock:.1f} times as fast, at {share:.0%} of the device's matmul rate")
    expected = stock_scores(model, jobs)
    short = ShortOfMemory(PaddedSeq2Seq(model), device)
    halving = Batcher(short, hardware.batch_tokens(device, model.config))
    recovered = our_scores(halving, jobs[:24])
    halving.dismiss()
    return {
        "answers the sample": run.summary.failed == 0,
        "scores are those of transformers": close(scores, expected),
        "replies are those of transformers": all(map(partial(is_greedy, model), writing, replies)),
        "recovers from running out of memory": short.failures > 0 and close(recovered, expected[:24]),
    }


def check_tuned_model(folder: str, device: str, out: Path, jobs: Sequence[Job]) -> dict[str, bool]:
    """Fine-tune, and score with the merged adapter, beside PEFT with the adapter unmerged."""
    lm = rexgot.load_lm(folder, device=device, cache=False)
    with dspy.context(lm=lm):
        tuned = rexgot.finetune(rexgot.ReXGoT(), rexgot.load_data("sample", limit=_TRAINING_QUESTIONS), out, epochs=1)
    batcher = with_weights(lm, tuned.settings.weights).engine.load()
    scores = our_scores(batcher, jobs)
    batcher.dismiss()
    model = lm.engine.checkpoint.load_model(lm.engine.dtype, device)
    untrained = stock_scores(model, jobs)
    expected = stock_scores(peft.PeftModel.from_pretrained(model, out, torch_device="cpu").get_base_model(), jobs)
    return {
        "fine-tuning changes the scores": not all(map(torch.equal, expected, untrained)),
        "merged scores are those of PEFT": close(scores, expected),
    }


def check(shape: str, device: str, work: Path, questions: int, repeats: int = 3) -> dict[str, bool]:
    dtype = getattr(torch, hardware.float_precision(device))
    folder = save_random_model(shape, device, work / "model", dtype)
    draws = [requests(questions, SHAPES[shape][-1], seed) for seed in range(1 + repeats)]
    checks = check_stock_model(folder, device, draws)
    return checks | check_tuned_model(folder, device, work / "tuned", draws[0][:24])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeatable; default: base, 3b and 11b")
    parser.add_argument("--questions", type=int, default=128)
    arguments = parser.parse_args()
    device, failed = hardware.choose_device(arguments.device), False
    for shape in arguments.shape or ["base", "3b", "11b"]:
        print(shape, flush=True)
        with tempfile.TemporaryDirectory() as work:
            checks = check(shape, device, Path(work), arguments.questions)
        for name, passed in checks.items():
            print(f"  {'ok' if passed else 'FAILED'}: {name}", flush=True)
            failed |= not passed
        gc.collect()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
