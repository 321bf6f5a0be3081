"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DATA_HELP = "A JSON Lines file, -, sample, cicero:SPLIT, cicero-v2:SPLIT, cicero-multi:SPLIT or hf:OWNER/NAME:SPLIT."

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP, show_default=False)]
Lm = Annotated[
    str | None, Option("--lm", help="A preset, a name in rexgot.toml, a hub id or a folder. Default: flan-t5-base.")
]
Program = Annotated[str, Option("--program", help="A program's name, or a compiled file.")]
Reasoning = Annotated[
    Literal["written", "scored"] | None,
    Option("--reasoning", help="Default: scored on a local model, written on an API."),
]
Paths = Annotated[int | None, Option("--paths", min=1, max=64, help="Draw exactly this many paths.")]
Vote = Annotated[Literal["option", "path"] | None, Option("--vote", help="Vote per option (default) or by whole path.")]
Shots = Annotated[int, Option("--shots", min=0, help="Demonstrations per step, taken from --train.")]
Train = Annotated[str | None, Option("--train", metavar="DATA", help="Labelled questions for --shots.")]
Seed = Annotated[int | None, Option("--seed", min=0, help="Seeds paths, --sample and --shots. Default: 0.")]
Limit = Annotated[int | None, Option("--limit", min=1, help="Only the first N questions.")]
Sample = Annotated[int | None, Option("--sample", min=1, help="Only N questions, drawn with --seed.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither reuse nor store the model's replies.")]
Config = Annotated[Path | None, Option("--config", help="The file that names models. Default: ./rexgot.toml.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Explain = Annotated[bool, Option("--explain", help="Add reasons.")]
