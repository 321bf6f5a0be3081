"""The sheet of a workbook that sums its predictions up."""

from collections.abc import Iterable

from rexgot.export.tag_counts import TagCounts
from rexgot.export.workbook import Column, SideSheet

_NAME = Column("name", width=40, wrap=True)
_ROWS = Column("rows", width=12, number_format="#,##0")
_SHARE = Column("share", width=16, number_format="0%", bar=True)
_TO_REVIEW = Column("to review", width=12, number_format="#,##0")


def summary_sheet(counts: TagCounts) -> SideSheet:
    """The rows by tag, by parent and in all, as tables under each other."""

    def shares(counted: Iterable[tuple[str, int]]) -> list[list[object]]:
        return [[name, rows, rows / max(counts.rows, 1)] for name, rows in counted]

    tags = [[*row, counts.tags_to_review[str(row[0])]] for row in shares(counts.tags.most_common())]
    tables = [
        (["Tag", "Rows", "Share", "To review"], tags),
        (["Parent", "Rows", "Share"], shares(counts.parents.most_common())),
        (["In all", "Rows", "Share"], shares(counts.totals())),
    ]
    return SideSheet("summary", [_NAME, _ROWS, _SHARE, _TO_REVIEW], [table for table in tables if table[1]])
