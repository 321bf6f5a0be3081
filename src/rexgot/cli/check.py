"""`rexgot check`"""

from json import dumps

from typer import Exit

from rexgot.cli import options as flags


def check(data: flags.Data, *, json: flags.Json = False, reading: flags.Reading) -> None:
    """Validate and describe data. Loads no model."""
    from rexgot.cli import terminal
    from rexgot.cli.reading import open_data
    from rexgot.data.profile import profile

    rows = open_data(data, reading, skip_invalid=True)
    facts = profile(rows)
    if json:
        print(dumps(facts, indent=2))
    else:
        terminal.show(terminal.table(["", data], [row for name, fact in facts.items() for row in _rows(name, fact)]))
    for problem in rows.problems:
        terminal.say(f"error: {problem}")
    if rows.skipped > len(rows.problems):
        terminal.say(f"and {rows.skipped - len(rows.problems)} more invalid rows")
    if rows.skipped and not reading.skip_invalid:
        raise Exit(2)


def _rows(name: str, fact: object) -> list[tuple[str, str]]:
    """The first question's turns and options get a line each."""
    title = "unused columns" if name == "other_columns" else name.replace("_", " ")
    lines = fact if name.startswith("its_") and isinstance(fact, list) and fact else [fact]
    return [(title * (place == 0), _text(line)) for place, line in enumerate(lines)]


def _text(fact: object) -> str:
    if isinstance(fact, dict):
        return "; ".join(f"{name}: {_text(value)}" for name, value in fact.items()) or "none"
    return ", ".join(map(str, fact)) or "none" if isinstance(fact, list) else str(fact)
