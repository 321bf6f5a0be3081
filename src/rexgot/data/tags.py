"""A tag sheet: names, descriptions and parents, as options."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path
from typing import Any

from rexgot.data.cells import as_text, fields_of, first_of, plain_name
from rexgot.data.columns import resembling
from rexgot.data.layout import Layout
from rexgot.data.sources import open_source
from rexgot.errors import InputError
from rexgot.option import Option, find, key_of, parent_of
from rexgot.question import MAX_OPTIONS

Tags = str | Path | Sequence[Any] | Mapping[str, str | None]

_NAMES = ("name", "tag", "tagname")


class _TagSheet(Layout):
    def is_header(self, cells: Sequence[Any]) -> bool:
        return any(plain_name(str(cell)[:100]) in _NAMES for cell in cells)

    def no_header(self, file: str) -> InputError:
        return InputError(f"{file}: no header row has a column 'name' or 'tag'; add one")


def read_tags(tags: Tags) -> list[str]:
    """The options in a file, a list of names or a dict of name to description, in their order.

    Where no parent has a row of its own, parents are headings: they group the tags, and are not offered.
    """
    source = str(tags) if isinstance(tags, str | Path) else "tags"
    is_file = isinstance(tags, str | Path)
    rows = open_source(Path(source), _TagSheet(rows="questions"))() if is_file else _entries(source, tags)
    options = [_option(place, row) for place, row in islice(_expanded(rows), MAX_OPTIONS + 1)]
    if not 0 < len(options) <= MAX_OPTIONS:
        raise InputError(f"{source}: has {'too many' if options else 'no'} tags; give from 1 to {MAX_OPTIONS}")
    seen: dict[str, Option] = {}
    for option in options:
        if (first := seen.setdefault(key_of(option), option)) is not option:
            raise InputError(f"{source}: {first.name!r} and {option.name!r} are the same name; remove or rename one")
    return list(_with_known_parents(source, options))


def with_tags(layout: Layout) -> Layout:
    """The layout, with its tags read into its options."""
    if layout.tags is not None and layout.options:
        raise InputError("both tags and options are given; leave out --tags or --option")
    return layout if layout.tags is None else layout.model_copy(update={"options": read_tags(layout.tags)})


def _entries(place: str, tags: Any) -> Iterable[tuple[str, Any]]:
    rows = ({"name": name, "description": tags[name]} for name in tags) if isinstance(tags, Mapping) else tags
    return ((f"{place}, entry {number}", row) for number, row in enumerate(rows, start=1))


def _expanded(rows: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A line of a text file is a name. A JSON object may list the tags under `tags`, or describe each by name."""
    for place, row in rows:
        if isinstance(row, Mapping) and list(row) == ["text"]:
            yield place, row["text"]
        elif isinstance(row, Mapping) and not {*_NAMES, "description"} & fields_of(row).keys():
            listed = fields_of(row).get("tags")
            yield from _entries(place, listed if isinstance(listed, list) else row)
        else:
            yield place, row


def _option(place: str, row: Any) -> Option:
    if isinstance(row, InputError):
        raise row
    if isinstance(row, Option):
        return row
    fields = fields_of(row) if isinstance(row, Mapping) else {"name": row}
    for wanted in ("description", "parent"):
        if wanted not in fields and (name := resembling([wanted, f"{wanted}tag", f"tag{wanted}"], fields)):
            raise InputError(f"{place}: the column {name!r} looks like {wanted}; rename it")
    try:
        name, description, parent = (
            as_text(first_of(fields, keys)).strip() for keys in (_NAMES, ["description"], ["parent"])
        )
    except ValueError as error:
        raise InputError(f"{place}: a tag's name, description or parent {error}") from None
    if not name:
        raise InputError(f"{place}: the tag has no name; fill it in")
    return Option(name, description, parent or None)


def _with_known_parents(source: str, options: Sequence[Option]) -> list[Option]:
    """Spells each parent as its own row does."""
    names = [option.name for option in options]
    parents = {parent: find(parent, names) for parent in filter(None, map(parent_of, options))}
    roots = [plain_name(option.name) for option in options if not option.parent]
    for parent, known in parents.items():
        if not known and (any(parents.values()) or resembling(roots, [parent])):
            raise InputError(f"{source}: the parent {parent!r} is no tag; correct it, or give it a row")
    spelt = [Option(each.name, each.description, parents.get(each.parent or "") or each.parent) for each in options]
    try:
        TopologicalSorter({option.name: [option.parent] for option in spelt}).prepare()
    except CycleError as error:
        raise InputError(f"{source}: parents run in a circle, {' > '.join(error.args[1])}; remove one") from None
    return spelt
