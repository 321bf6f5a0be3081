"""Score transformers' zero-shot classification pipeline on labelled questions, as a peer for tagging.

python benchmarks/pipelines.py DATA [DATA ...] --limit 200 --model MoritzLaurer/deberta-v3-base-zeroshot-v2.0

The dialogue is the premise and each option a hypothesis. An option is selected above one half.
"""

import argparse
import time

import torch
import transformers

import rexgot
from rexgot.eval.metrics import Outcome, score

MODELS = ["MoritzLaurer/deberta-v3-base-zeroshot-v2.0", "facebook/bart-large-mnli"]


def answer(pipeline: transformers.Pipeline, question: rexgot.Question) -> list[int]:
    result = pipeline(
        "\n".join(question.dialogue), question.options, hypothesis_template="{}", multi_label=True, batch_size=10
    )
    probabilities = dict(zip(result["labels"], result["scores"], strict=True))
    return [index for index, option in enumerate(question.options) if probabilities[option] > 0.5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--model", action="append", help=f"repeatable; default: {' and '.join(MODELS)}")
    arguments = parser.parse_args()
    for model in arguments.model or MODELS:
        pipeline = transformers.pipeline("zero-shot-classification", model=model, dtype=torch.float32)
        for source in arguments.data:
            questions, started = rexgot.load_data(source, limit=arguments.limit, labelled=True), time.perf_counter()
            scores = score([Outcome(each.gold, answer(pipeline, each), len(each.options)) for each in questions])
            seconds = (time.perf_counter() - started) / len(questions)
            print(
                f"{model} on {source}: yes-F1 {scores.micro_f1:.1f}, EM {scores.em:.1f}, {seconds:.2f} s a question",
                flush=True,
            )


if __name__ == "__main__":
    main()
