"""Choosing the rows of a review sheet, in one pass over the predictions."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rexgot.export.columns import Prediction
from rexgot.inference.pairing import question_key
from rexgot.question import Question


class Candidate(NamedTuple):
    """A row that may be reviewed. The higher its `urgency`, the earlier it comes; no two rows have the same."""

    urgency: tuple[bool, float, int]
    prediction: Prediction
    question: Question
    cells: Mapping[str, Any]


class _Best:
    """The `size` candidates that rank highest."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._heap: list[tuple[tuple[float, ...], Candidate]] = []

    def add(self, rank: tuple[float, ...], candidate: Candidate) -> None:
        push = heapq.heappush if len(self._heap) < self._size else heapq.heappushpop
        push(self._heap, (rank, candidate))

    def __iter__(self) -> Iterator[Candidate]:
        return (candidate for _, candidate in sorted(self._heap, reverse=True))


class Shortlist:
    """Half of the rows are the least certain of all. The others are spread over the tags.

    A tag's rows are the least certain of those that got it, and then those in which it came nearest. So a tag that
    never fires has rows that could teach it.

    Args:
        labelled: The keys of dialogues that the program was trained on. They come after all the others.
    """

    def __init__(self, size: int, tags: Sequence[str], labelled: Collection[str]) -> None:
        self._size = size
        self._labelled = set(labelled)
        self._seen: set[str] = set()
        self._least_certain = _Best(size)
        self._by_tag = {tag: _Best(size) for tag in tags}
        self._times_given = Counter[str]()

    def add(self, prediction: Prediction, question: Question, cells: Mapping[str, Any]) -> None:
        # A person would judge a repeated row twice, and could contradict themselves.
        key = question_key(question, any_order=True)
        if key in self._seen:
            return
        self._seen.add(key)
        is_new = question.dialogue_key not in self._labelled
        candidate = Candidate((is_new, -prediction.certainty, -prediction.index), prediction, question, cells)
        self._least_certain.add(candidate.urgency, candidate)
        if is_new and self._by_tag:
            self._add_to_tags(candidate)

    def _add_to_tags(self, candidate: Candidate) -> None:
        prediction = candidate.prediction
        given = prediction.tags or []
        self._times_given.update(given)
        for tag, probability in zip(candidate.question.names, prediction.probabilities or (), strict=False):
            rank = (True, -prediction.certainty) if tag in given else (False, probability)
            self._by_tag[tag].add(rank, candidate)

    def chosen(self) -> list[Candidate]:
        """The rows, least certain first."""
        least_certain = list(self._least_certain)
        chosen = {each.urgency: each for each in least_certain[: self._size // 2]}
        self._add_for_tags(chosen)
        for candidate in least_certain:
            if len(chosen) < self._size:
                chosen[candidate.urgency] = candidate
        return sorted(chosen.values(), reverse=True)

    def _add_for_tags(self, chosen: dict[tuple[bool, float, int], Candidate]) -> None:
        """Each next row is for the tag that has the fewest so far. Of several such, the rarest goes first."""
        waiting = {tag: iter(best) for tag, best in self._by_tag.items()}
        rows_of = Counter(tag for each in chosen.values() for tag in each.prediction.tags or ())
        while waiting and len(chosen) < self._size:
            tag = min(waiting, key=lambda tag: (rows_of[tag], self._times_given[tag]))
            candidate = next((each for each in waiting[tag] if each.urgency not in chosen), None)
            if candidate is None:
                del waiting[tag]
            else:
                chosen[candidate.urgency] = candidate
                rows_of.update({tag, *(candidate.prediction.tags or ())})
