"""`rexgot score`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rexgot.cli import options as flags
from rexgot.cli.evaluate import By


def score(
    data: flags.Data,
    predictions: Annotated[Path, Argument(help="A run folder, or JSON Lines with an `answer` for each question.")],
    against: Annotated[Path | None, Option(help="Other predictions, for a paired difference.")] = None,
    by: By = None,
    json: flags.Json = False,
    *,
    reading: flags.Reading,
) -> None:
    """Score saved predictions, ours or anyone's. Loads no model."""
    from rexgot.cli import summary_view
    from rexgot.cli.reading import read
    from rexgot.eval.diagnostics import by_value
    from rexgot.eval.headline import Difference
    from rexgot.eval.saved_predictions import read_predictions, refuse_same
    from rexgot.eval.summary import scorecard
    from rexgot.export.own_columns import column_values

    if against:
        refuse_same(predictions, against)
    rows = read(data, reading, labelled=True)
    questions = rows.questions()
    columns = column_values(rows, by or ())
    records = read_predictions(predictions, questions)
    card = scorecard(questions, records)
    card.diagnostics.by_column = {name: by_value(values, questions, records) for name, values in columns.items()}
    if against:
        difference = Difference.of(questions, records, read_predictions(against, questions))
        finding = difference.sentence(str(predictions), str(against), card.diagnostics.on_tags)
        summary_view.show(card, str(predictions), json, difference.estimates, finding)
    else:
        summary_view.show(card, str(predictions), json)
    if card.failed:
        raise Exit(1)
