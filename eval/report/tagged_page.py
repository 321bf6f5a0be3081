"""The page about an output of `predict`. It has no gold answers, so it counts and shows, and scores nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from rexgot.errors import InputError
from rexgot.eval.report import charts
from rexgot.eval.report.page import Page, Section
from rexgot.eval.report.periods import TwoReadingsError, periods_of
from rexgot.eval.report.tagged_table import ChosenColumns, TaggedRow, TaggedTable, read_tagged
from rexgot.eval.tables import Link, Table
from rexgot.export.tag_counts import TagCounts

_MOST_BARS = 20
_MOST_VALUES = 8
_MOST_LINES = 6
_MOST_PAIRS = 10
_MOST_ERRORS = 5
_EXAMPLES = 3


def tagged_page(source: Path, chosen: ChosenColumns) -> Page:
    table = read_tagged(source, chosen)
    counts = _counted(table.rows, table.offered)
    sections = [
        _overview(table, counts),
        _by_tag(counts),
        *(_by_column(table, place, counts) for place in range(len(table.by))),
        _over_time(table, counts, is_chosen="time" in chosen.parts),
        _together(table.rows, counts),
        _examples(table, counts),
    ]
    return Page(f"Tags in {source.name}", list(filter(None, sections)))


def _counted(rows: Iterable[TaggedRow], offered: Iterable[str] = ()) -> TagCounts:
    counts = TagCounts(offered)
    for row in rows:
        counts.count(row.tags, row.parents, row.review)
    return counts


def _given(counts: TagCounts) -> list[str]:
    """The tags that some row has, commonest first."""
    return [tag for tag, rows in counts.tags.most_common() if rows]


def _share(part: int, whole: int) -> str:
    if not whole:
        return ""
    share = f"{part / whole:.0%}"
    return "<1%" if part and share == "0%" else share


def _count_and_share(part: int, whole: int) -> str:
    return f"{part:,} ({_share(part, whole)})" if part else "0"


def _overview(table: TaggedTable, counts: TagCounts) -> Section:
    tagged = counts.rows - counts.untagged - counts.failed
    notes = [
        f"Of {counts.rows:,} rows, {_count_and_share(tagged, counts.rows)} have a tag, "
        f"and {_count_and_share(counts.to_review, counts.rows)} are marked for review.",
        "The tags are a model's answers. To learn how often they are right, score a checked sample with rexgot eval.",
    ]
    if table.by_letter:
        notes.append("The options differ from row to row, so they are counted by their letters.")
    totals = [[name, f"{rows:,}", _share(rows, counts.rows)] for name, rows in counts.totals()]
    tables = [Table("", ["", "Rows", "Share"], totals)]
    errors = Counter(row.error for row in table.rows if row.error).most_common(_MOST_ERRORS)
    if errors:
        tables.append(Table("", ["Commonest errors", "Rows"], [[error, f"{rows:,}"] for error, rows in errors]))
    return Section("In all", notes, tables, warnings=list(filter(None, [counts.never_given()])))


def _by_tag(counts: TagCounts) -> Section | None:
    if not counts.tags:
        return None
    rows = []
    for tag, count in counts.tags.most_common():
        name = Link(tag, examples=tag) if count else tag
        to_review = _count_and_share(counts.tags_to_review[tag], count)
        rows.append([name, f"{count:,}", _share(count, counts.rows), to_review])
    tables = [Table("", ["Tag", "Rows", "Share", "To review"], rows)]
    if counts.parents:
        parents = [[name, f"{count:,}", _share(count, counts.rows)] for name, count in counts.parents.most_common()]
        tables.append(Table("", ["Parent", "Rows", "Share"], parents))
    title = "Rows by tag" if len(counts.tags) <= _MOST_BARS else f"Rows by tag, for the {_MOST_BARS} commonest"
    chart = charts.bars(title, "Rows", {"rows": dict(counts.tags.most_common(_MOST_BARS))})
    note = "A row can have several tags, and counts once for each. A tag's name leads to its examples."
    return Section("By tag", [note], tables, [chart])


def _by_column(table: TaggedTable, place: int, counts: TagCounts) -> Section:
    """A row for each value, as there may be many, and the commonest tags as columns; or else the other way round."""
    name = table.by[place]
    groups = _grouped(table.rows, [row.values[place] for row in table.rows])
    groups = dict(sorted(groups.items(), key=lambda group: -group[1].rows))
    note = f"A share is of the rows that have that {name}."
    if len(groups) > _MOST_VALUES:
        return Section(f"By {name}", [note], _tables_by_group(name, groups, _given(counts)))
    rows = [["All rows", *(f"{group.rows:,}" for group in groups.values())]]
    for tag in _given(counts):
        rows.append([tag, *(_count_and_share(group.tags[tag], group.rows) for group in groups.values())])
    rows.append(["No tag", *(_count_and_share(group.untagged, group.rows) for group in groups.values())])
    rows.append(["To review", *(_count_and_share(group.to_review, group.rows) for group in groups.values())])
    return Section(f"By {name}", [note], [Table("", ["Tag", *groups], rows)])


def _grouped(rows: Sequence[TaggedRow], keys: Sequence[str | None]) -> dict[str, TagCounts]:
    groups = defaultdict[str, TagCounts](TagCounts)
    for row, key in zip(rows, keys, strict=True):
        if key is not None:
            groups[key].count(row.tags, row.parents, row.review)
    return groups


def _tables_by_group(heading: str, groups: dict[str, TagCounts], tags: Sequence[str]) -> list[Table]:
    """A row for each group and a column for each tag, in as many tables as it takes for them to fit."""
    tables = []
    for start in range(0, max(len(tags), 1), _MOST_LINES):
        shown = tags[start : start + _MOST_LINES]
        rows = [
            [name, f"{group.rows:,}", *(_count_and_share(group.tags[tag], group.rows) for tag in shown)]
            for name, group in groups.items()
        ]
        tables.append(Table("", [heading, "Rows", *shown], rows))
    return tables


def _over_time(table: TaggedTable, counts: TagCounts, is_chosen: bool) -> Section | None:
    if table.time is None:
        return None
    try:
        periods = periods_of([row.time for row in table.rows])
    except TwoReadingsError:
        problem = f"{table.time} does not show whether the day or the month comes first; write each date as 2026-03-31"
        if is_chosen:
            raise InputError(problem) from None
        return Section("Over time", warnings=[problem])
    if periods is None:
        raise InputError(f"--column time={table.time}: it holds no date; name a column with ones such as 2026-03-31")
    dated = _grouped(table.rows, periods.of_rows)
    groups = {name: dated.get(name, TagCounts()) for name in periods.names}
    notes = [f"By the {periods.unit} of {table.time}. A share is of that {periods.unit}'s rows."]
    if undated := periods.of_rows.count(None):
        notes.append(f"Rows that have no date are left out: {undated:,}.")
    heading = "Week from" if periods.unit == "week" else periods.unit.capitalize()
    tags = _given(counts)
    series = {tag: [group.tags[tag] for group in groups.values()] for tag in tags[:_MOST_LINES]}
    title = f"Rows a {periods.unit}" + (f", for the {_MOST_LINES} commonest tags" if len(tags) > _MOST_LINES else "")
    drawn = [charts.lines(title, "Rows", periods.names, series)] if series and len(groups) > 1 else []
    return Section("Over time", notes, _tables_by_group(heading, groups, tags), drawn)


def _together(rows: Sequence[TaggedRow], counts: TagCounts) -> Section | None:
    pairs = Counter[tuple[str, str]]()
    for row in rows:
        # A parent comes with its child by rule, which tells nothing.
        pairs.update(combinations(sorted(set(row.tags or ()) - set(row.parents)), 2))
    if not pairs:
        return None
    listed = []
    for pair, both in pairs.most_common(_MOST_PAIRS):
        rarer, commoner = sorted(pair, key=counts.tags.__getitem__)
        listed.append([rarer, commoner, f"{both:,}", _share(both, counts.tags[rarer])])
    note = "A share is of the rows that have the first tag, which is the rarer of the two."
    return Section("Tags that come together", [note], [Table("", ["Tag", "Comes with", "Rows", "Share"], listed)])


def _examples(table: TaggedTable, counts: TagCounts) -> Section | None:
    answered = [row for row in table.rows if row.tags is not None]
    surest_first = sorted(answered, key=lambda row: -(row.confidence or 0))
    by_tag = defaultdict[str, list[TaggedRow]](list)
    for row in surest_first:
        for tag in row.tags or ():
            by_tag[tag].append(row)
    tables = [_example_table(Link(tag, examples=tag), by_tag[tag]) for tag in _given(counts)]
    if untagged := [row for row in surest_first if not row.tags]:
        tables.append(_example_table(Link("No tag", untagged="examples"), untagged))
    notes = ["For each tag, the rows that the model is surest of, and last the one that it is least sure of."]
    if not table.has_dialogue:
        notes.append("JSON Lines hold no dialogue. To see it here, have predict write .xlsx or .csv.")
    return Section("Examples", notes, tables) if tables else None


def _example_table(caption: str, surest_first: Sequence[TaggedRow]) -> Table:
    different: dict[str | int, TaggedRow] = {}
    for row in surest_first:
        different.setdefault(row.text or row.number, row)
    rows = list(different.values())
    shown = rows[:_EXAMPLES] + rows[_EXAMPLES:][-1:]
    cells = [[f"{row.number:,}", row.text, "" if row.confidence is None else f"{row.confidence:.2f}"] for row in shown]
    return Table(caption, ["Row", "Text", "Confidence"], cells)
