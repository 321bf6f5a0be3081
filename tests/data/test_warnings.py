"""Rows are read in the server's threads, where neither a warning nor a change of the warning filters is safe."""

import warnings
from unittest.mock import patch

import pytest

from rexgot.data.cells import unpacked
from rexgot.data.messages import read_messages


def without_warnings(read, value):
    forbidden = patch("warnings.catch_warnings", side_effect=AssertionError("is not thread-safe"))
    with warnings.catch_warnings(record=True, action="always") as caught, forbidden:
        result = read(value)
    assert [str(each.message) for each in caught] == []
    return result


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (r"['A: Open C:\data', 'B: It\'s\tgone']", ["A: Open C:\\data", "B: It's\tgone"]),
        (r"[{'text': 'Room 1or 2\?', 'seen': None}]", [{"text": "Room 1or 2\\?", "seen": None}]),
        (r"[u'\u00e9', r'\d', b'\u', '''it's \d''', -1.5e3]", ["é", "\\d", b"\\u", "it's \\d", -1500.0]),
        (r"['share\2024\501']", ["share\x824\\501"]),
        (r"[ur'\d', 3]", r"[ur'\d', 3]"),
        ("[waited 1or 2 days]", "[waited 1or 2 days]"),
        ("[f'{1or 2}', 3]", "[f'{1or 2}', 3]"),
    ],
)
def test_a_bracketed_cell_is_read_without_warnings(cell, value):
    assert without_warnings(unpacked, cell) == value


def test_times_in_an_unknown_zone_are_read_without_warnings():
    messages = [{"text": "Later", "time": "2026-03-31 10:00 AEST"}, {"text": "First", "time": "2026-03-31 09:00 AEST"}]
    assert without_warnings(read_messages, messages) == ["First", "Later"]
