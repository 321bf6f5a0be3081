"""Reading a message that is HTML as the text that a mail program would show."""

import re

# A message that only mentions a tag, as in "how do I centre a <div>?", is no HTML.
_OPENS_WITH_MARKUP = re.compile(
    r"\s*<(?:!doctype|!--|\?xml|(?:html|head|meta|style|body|div|p|table|span|font|b|h\d)\b)", re.I
)
_CLOSING_TAG = re.compile(
    r"</(?:html|body|div|p|table|span|font|b|h\d)>\s*$|</(?:html|body|div|p|table)>|<br\b[^<>]*>", re.I
)
_LINE_BREAK = re.compile(r"<br ?/?>", re.I)
_SPEAKER = re.compile(r"[^:<>\n]{1,30}:\s+(?=<)")


def as_shown(message: str) -> str:
    """The message's text if it is HTML, and else the message. A speaker's name before it is kept."""
    if "<" not in message:
        return message
    named = _SPEAKER.match(message)
    speaker = named[0] if named else ""
    body = message.removeprefix(speaker)
    if not _is_html(body):
        return message
    from inscriptis import get_text

    lines = (" ".join(line.split()) for line in get_text(body).splitlines())
    return speaker + "\n".join(filter(None, lines))


def _is_html(text: str) -> bool:
    if _OPENS_WITH_MARKUP.match(text):
        return bool(_CLOSING_TAG.search(text))
    # Some mail programs leave the first line bare.
    return len(_LINE_BREAK.findall(text)) > 1
