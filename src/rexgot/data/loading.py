"""Turning whatever names the data into questions."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from rexgot.data import cicero
from rexgot.data.rows import Row, json_lines, to_question
from rexgot.errors import InputError, first_line
from rexgot.question import Question

_BUNDLED = {"sample": "sample.jsonl", "sample:train": "sample-train.jsonl"}
_HUB_PREFIX = "hf:"
# owner/name:split, which no usual file path looks like.
_HUB_ID = re.compile(r"[\w-][\w.-]*/[\w.-]+:\w+")


def is_name(source: str) -> bool:
    """Whether `source` names a data set, rather than a file."""
    named = source in _BUNDLED or source.partition(":")[0] in cicero.VERSIONS
    return (named or source.startswith(_HUB_PREFIX) or bool(_HUB_ID.fullmatch(source))) and not Path(source).is_file()


def load_data(
    source: str | Path | Iterable[Any],
    *,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    labelled: bool = False,
) -> list[Question]:
    """Read and check questions.

    Args:
        source: A JSON Lines file, `-`, `sample`, `cicero:SPLIT`, `cicero-v2:SPLIT`, `cicero-multi:SPLIT`,
            `hf:OWNER/NAME:SPLIT`, or a `datasets.Dataset` or other iterable of rows.
        limit: Keep the first so many.
        sample: Then keep so many at random, in their order. A larger sample includes a smaller one.
        seed: Seeds the sample.
        labelled: Refuse a question that has no gold answer.
    """
    questions = list(islice(_questions(source, labelled), limit))
    if not questions:
        raise InputError(f"{source if isinstance(source, str | Path) else 'the data'}: has no questions; add some")
    if sample is None:
        return questions
    order = list(range(len(questions)))
    random.Random(seed).shuffle(order)
    return [questions[index] for index in sorted(order[:sample])]


def _questions(source: str | Path | Iterable[Any], labelled: bool) -> Iterator[Question]:
    multi_only = isinstance(source, str) and is_name(source) and source.startswith("cicero-multi")
    for place, row in _rows(source):
        question = row if isinstance(row, Question) else to_question(place, row)
        if labelled and question.answer is None:
            raise InputError(f"{place}: answer is missing; add the right options' indexes, or use `rexgot predict`")
        if not multi_only or len(question.gold) > 1:
            yield question


def _rows(source: str | Path | Iterable[Any]) -> Iterator[Row]:
    if isinstance(source, Mapping):
        raise InputError(f"the data has the splits {', '.join(map(str, source))}; pass one of them")
    if not isinstance(source, str | Path):
        return _numbered("the data", source)
    if isinstance(source, Path) or not is_name(source):
        return json_lines(Path(source))
    if source in _BUNDLED:
        return json_lines(Path(__file__).with_name(_BUNDLED[source]))
    name, _, split = source.removeprefix(_HUB_PREFIX).partition(":")
    if name in cicero.VERSIONS and not source.startswith(_HUB_PREFIX):
        return json_lines(cicero.fetch(name, split or "test"))
    return _numbered(source, _from_hub(name, split or "test"))


def _numbered(name: str, rows: Iterable[Any]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        yield f"{name}, row {number}", row.toDict() if hasattr(row, "toDict") else row


def _from_hub(name: str, split: str) -> Iterable[Any]:
    import datasets

    try:
        return datasets.load_dataset(name, split=split)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(
            f"cannot load the data set {name}:{split} ({first_line(error)}); check its id and split"
        ) from None
