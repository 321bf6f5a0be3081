"""The tags in a tag sheet's rows, in whichever shape they are written. What would go unused is refused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rexgot.data.cells import as_text, fields_of, is_blank, is_mark, mark, plain_name, unpacked
from rexgot.data.columns import resembling
from rexgot.data.limits import Row, check_row
from rexgot.errors import InputError
from rexgot.option import Option

NAMES = ("name", "tag", "tagname")
DESCRIPTIONS = ("description", "definition", "meaning", "explanation", "desc", "tagdescription")
CHILDREN = ("children", "subtags", "subcategories")
_PARENTS = ("parent", "parenttag", "parentname", "group", "category")
_PARTS = {"name": NAMES, "description": DESCRIPTIONS, "parent": _PARENTS, "fallback": ("fallback",)}
# What tools keep about a tag, and says nothing of its meaning.
_BOOKKEEPING = re.compile(
    r"(?:tag)?(?:id|uuid|no|number|index|order|position|count|colou?r|icon|url|owner|version|schema)"
    r"|(?:created|updated|modified)(?:at|on|by)?"
)
_UNNAMED = re.compile(r"(?:column|unnamed)\d+")
_NOTES = re.compile(r"(?:note|comment|remark)s?\w*")


def entries(place: str, tags: Any) -> Iterator[Row]:
    """The entries of a list, or a row for each name of a dict, whose value describes it or lists the tags under it."""
    rows = map(_described, tags, tags.values()) if isinstance(tags, Mapping) else tags
    return ((f"{place}, entry {number}", row) for number, row in enumerate(rows, start=1))


def _described(name: Any, value: Any) -> Mapping[str, Any]:
    if isinstance(value, list | tuple):
        return {"name": name, "tags": value}
    return {"name": name, **value} if isinstance(value, Mapping) else {"name": name, "description": value}


def tags_in(rows: Iterable[Row], parent: str | None = None) -> Iterator[Option]:
    """The tags of each row, each before those that are nested in it."""
    for place, row in rows:
        if isinstance(row, InputError):
            raise row
        if isinstance(row, Option):
            yield Option(row.name, row.description, row.parent or parent, row.fallback)
        elif isinstance(row, Mapping):
            check_row(place, row)
            yield from _tags_in_object(place, row, parent)
        else:
            yield _tag(place, {"name": row}, parent)


def _tags_in_object(place: str, row: Mapping[Any, Any], parent: str | None) -> Iterator[Option]:
    """An object is a line of a text file, a list under `tags`, one tag, or a description for each name."""
    fields = fields_of(row)
    if list(row) == ["text"]:
        yield _tag(place, {"name": row["text"]}, parent)
    elif isinstance(fields.get("tags"), list | tuple | Mapping):
        _refuse_unused(place, row, used=(*NAMES, *DESCRIPTIONS, "title", "tags"))
        heading = _part(place, row, "name")
        yield from tags_in(entries(place, fields["tags"]), heading or parent)
    elif fields.keys().isdisjoint((*NAMES, *DESCRIPTIONS)) and not isinstance(fields.get("children"), list):
        yield from tags_in(entries(place, row), parent)
    else:
        tag = _tag(place, row, parent)
        yield tag
        for key in CHILDREN:
            yield from tags_in(entries(place, _children(place, fields.get(key))), tag.name)


def _children(place: str, cell: Any) -> Any:
    children = [] if is_blank(cell) else unpacked(cell)
    if not isinstance(children, list | Mapping):
        raise InputError(f"{place}: the tag's children are no list; give each a row that names its parent")
    return children


def _tag(place: str, row: Mapping[Any, Any], parent: str | None) -> Option:
    name, description, own_parent, fallback = (_part(place, row, part) for part in _PARTS)
    if not name:
        raise InputError(f"{place}: the tag has no name; fill it in")
    if not is_mark(fallback):
        raise InputError(f"{place}: fallback is {fallback[:30]!r}; write yes or no, or leave it blank")
    _refuse_unused(place, row, used=(*NAMES, *DESCRIPTIONS, *_PARENTS, "fallback", *CHILDREN))
    # A blank fallback leaves it to the tag's name.
    return Option(name, description, own_parent or parent, mark(fallback) if fallback else None)


def _part(place: str, row: Mapping[Any, Any], part: str) -> str:
    """The text of a tag's name, description, parent or fallback."""
    try:
        texts = {str(key): as_text(cell).strip() for key, cell in row.items() if plain_name(str(key)) in _PARTS[part]}
    except ValueError as error:
        raise InputError(f"{place}: a tag's {part} {error}") from None
    filled = {key: text for key, text in texts.items() if text}
    if len(set(filled.values())) > 1:
        raise InputError(f"{place}: {' and '.join(filled)} both give the tag's {part}; keep one")
    return next(iter(filled.values()), "")


def _refuse_unused(place: str, row: Mapping[Any, Any], used: Iterable[str]) -> None:
    is_described = not fields_of(row).keys().isdisjoint(DESCRIPTIONS)
    for key, cell in row.items():
        name = plain_name(str(key))
        if name in used or is_blank(cell) or _BOOKKEEPING.fullmatch(name):
            continue
        if _UNNAMED.fullmatch(name) and str(cell).strip().isdigit():
            continue
        # Without a column for descriptions, a note of several words may be meant as one.
        if _NOTES.fullmatch(name) and (is_described or len(str(cell).split()) == 1):
            continue
        for part in ("description", "parent", "fallback"):
            if resembling([part, f"{part}tag", f"tag{part}"], [name]):
                raise InputError(f"{place}: the column {key!r} looks like {part}; rename it")
        problem = f"{str(key)[:60]!r} would go unused, since a tag has a name, description, parent and fallback"
        fix = 'rename or delete it or, if it is a tag itself, list each tag as {"name": ..., "description": ...}'
        raise InputError(f"{place}: {problem}; {fix}")
