"""The flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DATA_HELP = "A file, a datasets folder, -, sample, cicero:SPLIT, cicero-v2:SPLIT, cicero-multi:SPLIT or hf:ID:SPLIT."

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP, show_default=False)]
TrainData = Annotated[str, Argument(metavar="TRAIN", help=DATA_HELP, show_default=False)]
Program = Annotated[
    str, Option("--program", help="A name, a compiled file, a fine-tuned folder, or your own FILE.py:Class.")
]
State = Annotated[Path | None, Option("--state", help="The compiled file or fine-tuned folder of your own class.")]
Select = Annotated[
    str | None, Option("--select", metavar="1|0-2|2+|any", help="How many options may be right. Default: any.")
]
Reasoning = Annotated[
    Literal["written", "scored"] | None,
    Option("--reasoning", help="Default: scored on a local model, written on an API."),
]
Paths = Annotated[int | None, Option("--paths", min=1, max=64, help="Draw exactly this many paths.")]
Train = Annotated[str | None, Option("--train", metavar="DATA", help="Labelled questions for --shots.")]
Learn = Annotated[
    list[str] | None,
    Option("--learn", metavar="prompt|rule|weights", help="What labels may change; repeatable. Default: the best."),
]
Seed = Annotated[int | None, Option("--seed", min=0, help="Seeds paths, --sample and --shots. Default: 0.")]
Limit = Annotated[int | None, Option("--limit", min=1, help="Only the first N questions.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither reuse nor store the model's replies.")]
Config = Annotated[Path | None, Option("--config", help="The file that names models. Default: ./rexgot.toml.")]
Language = Annotated[
    Literal["check", "any"] | None,
    Option("--language", help="With any, an English-only model refuses and marks no row for its language."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Explain = Annotated[bool, Option("--explain", help="Add a reason for every option, selected or not.")]
Metric = Annotated[
    Literal["em", "f1"] | None, Option("--metric", help="The score to raise. Default: f1 on tags, and else em.")
]
MaxCalls = Annotated[int | None, Option("--max-calls", min=0, help="Stop after this many calls that are not cached.")]
MaxCost = Annotated[float | None, Option("--max-cost", min=0, help="Stop after this many US dollars.")]
NoCountPrior = Annotated[bool, Option("--no-count-prior", help="Do not learn how many answers to give.")]


@dataclass(frozen=True)
class Reading:
    limit: Limit = None
    sample: Annotated[int | None, Option(min=1, help="Only N questions, drawn with --seed.")] = None
    seed: Seed = None
    column: Annotated[list[str] | None, Option(metavar="PART=NAME", help="Such as dialogue=Body; repeatable.")] = None
    question: Annotated[str | None, Option(help="Ask this of every row.")] = None
    option: Annotated[list[str] | None, Option(help="Offer this for every row; repeat for each.")] = None
    tags: Annotated[Path | None, Option(metavar="FILE", help="A sheet of tags, in place of --option.")] = None
    answers_as: Annotated[
        Literal["numbers", "letters", "texts", "mask"] | None, Option(help="How gold answers are written.")
    ] = None
    answer_base: Annotated[int | None, Option(min=0, max=1, help="The number of the first option.")] = None
    turn_base: Annotated[int | None, Option(min=0, max=1, help="The number of the first turn.")] = None
    format: Annotated[
        Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "vtt", "srt", "txt"] | None,
        Option(help="Default: by the file's suffix, or jsonl."),
    ] = None
    delimiter: Annotated[str | None, Option(help="The character between a CSV file's cells.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Option(help="That of a text file, such as cp1251.")] = None
    rows: Annotated[Literal["questions", "turns"] | None, Option(help="What each row of the file is.")] = None
    blank_as_none: Annotated[bool, Option("--blank-as-none", help="A blank answer means that no option is right.")] = (
        False
    )
    skip_invalid: Annotated[bool, Option("--skip-invalid", help="Leave bad rows out, and count them.")] = False


@dataclass(frozen=True)
class Model:
    lm: Annotated[
        str | None, Option("--lm", help="A preset, a name in rexgot.toml, a hub id or a folder. Default: flan-t5-base.")
    ] = None
    no_cache: NoCache = False
    config: Config = None
    language: Language = None


@dataclass(frozen=True)
class Method:
    program: Program = "rexgot"
    reasoning: Reasoning = None
    effort: Annotated[
        Literal["low", "default", "high"] | None, Option(help="How many paths a contested question gets.")
    ] = None
    paths: Paths = None
    vote: Annotated[Literal["option", "path"] | None, Option(help="Vote per option (default) or by whole path.")] = None
    shots: Annotated[int, Option(min=0, help="Learn from this many labelled questions of --train.")] = 0
    train: Train = None
    seed: Seed = None
    select: Select = None
    state: State = None
    learn: Learn = None


@dataclass(frozen=True)
class Running:
    max_calls: MaxCalls = None
    max_cost: MaxCost = None
    ray: Annotated[str | None, Option(metavar="[ADDRESS]", help="Run on Ray; without an address, a local one.")] = None
    ray_workers: Annotated[int | None, Option(min=1, help="Default: one per GPU, or per four cores.")] = None
