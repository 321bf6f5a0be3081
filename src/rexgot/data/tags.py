"""A tag sheet: names, descriptions and parents, as options."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path
from typing import Any

from rexgot.data.cells import plain_name
from rexgot.data.columns import resembling
from rexgot.data.frames import as_tags
from rexgot.data.layout import Layout
from rexgot.data.sources import open_source
from rexgot.data.tag_entries import NAMES, entries, tags_in
from rexgot.errors import InputError
from rexgot.option import Option, find, key_of, parent_of
from rexgot.question import MAX_OPTIONS

Tags = str | Path | Sequence[Any] | Mapping[str, str | None]


class _TagSheet(Layout):
    def is_header(self, cells: Sequence[Any]) -> bool:
        return any(plain_name(str(cell)[:100]) in NAMES for cell in cells)

    def no_header(self, file: str) -> InputError:
        return InputError(f"{file}: no header row has a column 'name' or 'tag'; add one")


def read_tags(tags: Tags) -> list[str]:
    """The options in a file, a data frame, a list of names or a dict of name to description, in their order.

    Where no parent has a row of its own, parents are headings: they group the tags, and are not offered.
    """
    rows: Iterable[tuple[str, Any]]
    if isinstance(tags, str | Path):
        source = str(tags)
        rows = open_source(Path(source), _TagSheet(rows="questions"))()
    else:
        source = "tags"
        rows = entries(source, as_tags(tags))
    options = list(islice(tags_in(rows), MAX_OPTIONS + 1))
    if not 0 < len(options) <= MAX_OPTIONS:
        raise InputError(f"{source}: has {'too many' if options else 'no'} tags; give from 1 to {MAX_OPTIONS}")
    _refuse_repeats(source, options)
    options = _with_known_parents(source, options)
    _refuse_circles(source, options)
    return list(options)


def with_tags(layout: Layout) -> Layout:
    """The layout, with its tags read into its options."""
    if layout.tags is None:
        return layout
    if layout.options:
        raise InputError("both tags and options are given; leave out --tags or --option")
    return layout.model_copy(update={"options": read_tags(layout.tags)})


def _refuse_repeats(source: str, options: Sequence[Option]) -> None:
    seen: dict[str, Option] = {}
    for option in options:
        first = seen.setdefault(key_of(option), option)
        if first is not option:
            raise InputError(f"{source}: {first.name!r} and {option.name!r} are the same name; remove or rename one")


def _with_known_parents(source: str, options: Sequence[Option]) -> list[Option]:
    """Spells each parent as its own row does, and each heading as it was first spelt."""
    names = [option.name for option in options]
    spellings = {parent: find(parent, names) for parent in filter(None, map(parent_of, options))}
    _refuse_unknown_parents(source, options, spellings)
    for option in options:
        if option.fallback and spellings.get(option.parent or ""):
            raise InputError(
                f"{source}: {option.name!r} is chosen when no other tag is, so it cannot have a parent; remove one"
            )
    headings = {key_of(parent): parent for parent in reversed(spellings)}
    spelt = {parent: known or headings[key_of(parent)] for parent, known in spellings.items()}
    return [Option(each.name, each.description, spelt.get(each.parent or ""), each.fallback) for each in options]


def _refuse_unknown_parents(source: str, options: Sequence[Option], spellings: Mapping[str, str | None]) -> None:
    """A parent without a row is a heading, unless another parent has one, or it looks like a mistyped tag."""
    roots = [plain_name(option.name) for option in options if not option.parent]
    parents_have_rows = any(spellings.values())
    for parent, known in spellings.items():
        if not known and (parents_have_rows or resembling(roots, [parent])):
            raise InputError(f"{source}: the parent {parent!r} is no tag; correct it, or give it a row")


def _refuse_circles(source: str, options: Sequence[Option]) -> None:
    try:
        TopologicalSorter({option.name: [option.parent] for option in options}).prepare()
    except CycleError as error:
        raise InputError(f"{source}: parents run in a circle, {' > '.join(error.args[1])}; remove one") from None
