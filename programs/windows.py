"""Splitting a long dialogue into windows, so that every turn is read."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Window(NamedTuple):
    """`span` is the range of the dialogue's turns that `turns` come from; None if they are all of it."""

    turns: Sequence[str]
    span: tuple[int, int] | None = None


def split(dialogue: Sequence[str], room: int, count: Callable[[str], int]) -> list[Window]:
    """Windows of at most `room` tokens. A short last turn of one opens the next, so that a reply keeps its question."""
    pieces = [(place, *piece) for place, turn in enumerate(dialogue) for piece in _pieces(turn, room, count)]
    runs: list[list[tuple[int, str, int]]] = [[]]
    for piece in pieces:
        if sum(size for *_, size in runs[-1]) + piece[2] > room:
            runs.append([last for last in runs[-1][-1:] if last[2] <= min(room // 4, room - piece[2])])
        runs[-1].append(piece)
    return [Window([text for _, text, _ in run], (run[0][0], run[-1][0] + 1)) for run in runs if run]


def _pieces(turn: str, room: int, count: Callable[[str], int]) -> Iterator[tuple[str, int]]:
    """A turn with its tokens or, if it is too long, its parts."""
    if (size := count(turn)) <= room:
        yield turn, size
    else:
        width, one_word = max(1, len(turn) * room // (5 * size)), " " not in turn.strip()
        for part in textwrap.wrap(turn, width, break_long_words=one_word, break_on_hyphens=False):
            yield from _pieces(part, room, count)
