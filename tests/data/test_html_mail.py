import csv
from pathlib import Path

import pytest

import rexgot
from rexgot.html_mail import as_shown

MAIL = """<html><head><title>Mail</title><style>
p.Broken {word-wrap: break-word}
</style></head><body><p>Hello,</p><p>&nbsp;</p>
<div>Fish &amp; chips came <b>cold</b>.<br>Thanks</div><script>track()</script></body></html>"""
LINES = ["Hello,", "Fish & chips came cold.", "Thanks"]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (MAIL, "\n".join(LINES)),
        (f"Customer: {MAIL}", "Customer: " + "\n".join(LINES)),
        ("<p>It is late.</p>", "It is late."),
        ("Hello,<br><br>It is late.", "Hello,\nIt is late."),
    ],
)
def test_html_is_read_as_its_text(message, shown):
    assert as_shown(message) == shown == as_shown(shown)


@pytest.mark.parametrize(
    "message",
    [
        "How do I centre <div>this</div>?",
        "a < b and c > d",
        "<3 you",
        "Write to <me@example.org>",
        "<p> means paragraph",
    ],
)
def test_text_that_only_mentions_markup_is_kept(message):
    assert as_shown(message) == message


def test_a_cell_a_chat_message_and_a_direct_call_all_lose_their_markup(engine):
    with Path("mail.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["dialogue"], [MAIL]])
    asked = {"question": "Why?", "options": ["an apt thing a"]}
    assert rexgot.load_data("mail.csv", **asked)[0].dialogue == LINES
    (chat,) = rexgot.load_data([{"messages": [{"role": "user", "content": MAIL}]}], **asked)
    assert chat.dialogue == ["user: " + "\n".join(LINES)]
    rexgot.ReXGoT()(dialogue=[MAIL], **asked)
    assert " ".join(LINES) in engine.prompts[0] and "word-wrap" not in engine.prompts[0]
