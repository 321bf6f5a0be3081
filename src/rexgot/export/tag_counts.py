"""How many rows have each tag, for the terminal, a workbook's summary and the page about a tagged table."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rexgot.export.columns import Prediction


class TagCounts:
    """Counts rows as they come.

    Attributes:
        tags: The rows that have each tag, with zero for one that was offered and never given.
        tags_to_review: Those of them that are marked for review.
    """

    def __init__(self, offered: Iterable[str] = ()) -> None:
        self.tags = Counter(dict.fromkeys(offered, 0))
        self.tags_to_review = Counter[str]()
        self.parents = Counter[str]()
        self.rows = 0
        self.untagged = 0
        self.to_review = 0
        self.failed = 0
        self._options_vary = False

    def count(self, tags: Sequence[str] | None, parents: Sequence[str], review: bool) -> None:
        """`tags` is None for a row that failed."""
        self.rows += 1
        self.to_review += review
        if tags is None:
            self.failed += 1
        elif not tags:
            self.untagged += 1
        elif not self._options_vary:
            self.tags.update(tags)
            self.tags_to_review.update(tags if review else ())
            self.parents.update(parents)

    def add(self, prediction: Prediction) -> None:
        if prediction.question and not self._options_vary:
            self._see_options(prediction.question.names)
        self.count(prediction.tags, prediction.parents or (), prediction.review)

    def _see_options(self, offered: Sequence[str]) -> None:
        if not self.tags:
            self.tags.update(dict.fromkeys(offered, 0))
        elif self.tags.keys() != set(offered):
            # Options that vary by row are no tags.
            self._options_vary = True
            self.tags.clear()
            self.parents.clear()

    def totals(self) -> list[tuple[str, int]]:
        return [("No tag", self.untagged), ("To review", self.to_review), ("Failed", self.failed), ("All", self.rows)]

    def never_given(self) -> str | None:
        """A sentence that names the tags that no answered row has."""
        names = [repr(name) for name, rows in self.tags.items() if not rows]
        if not names or self.rows - self.failed < 2:
            return None
        named = f"the tag {names[0]}" if len(names) == 1 else f"the tags {', '.join(names)}"
        return f"no row was given {named}; if some should be, reword the description, or compile on rows that have it"
