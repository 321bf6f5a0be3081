"""A table of text, and escaping for CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self
from urllib.parse import urlencode

from rexgot.data.writing import inert

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Link(str):
    """A cell that a page shows as a link to a place in itself, and that is plain text anywhere else."""

    href: str

    def __new__(cls, text: object, **place: str) -> Self:
        link = super().__new__(cls, text)
        link.href = "#" + urlencode(place)
        return link


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    sheet = io.StringIO()
    csv.writer(sheet).writerows(map(inert, row) for row in rows)
    return sheet.getvalue()


def to_markdown(table: Table) -> str:
    rule = ["---"] * len(table.header)
    lines = [[markdown_text(cell) for cell in row] for row in (table.header, rule, *table.rows)]
    return f"{markdown_text(table.caption)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown_text(text: str) -> str:
    # A bracket matters only as part of a link.
    return re.sub(r"[\\`*_<>|&~$#]|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split())).replace("--", "-{}-")
