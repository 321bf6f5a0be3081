"""`rexgot score`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rexgot.cli import options as flags


def score(
    data: flags.Data,
    predictions: Annotated[Path, Argument(help="A run folder, or JSON Lines with an `answer` for each question.")],
    against: Annotated[Path | None, Option(help="Other predictions, for a paired difference.")] = None,
    json: flags.Json = False,
    *,
    reading: flags.Reading,
) -> None:
    """Score saved predictions, ours or anyone's. Loads no model."""
    from rexgot.cli import summary_view
    from rexgot.cli.reading import read
    from rexgot.eval.saved_predictions import read_predictions
    from rexgot.eval.statistics import paired_difference
    from rexgot.eval.summary import scorecard

    questions = read(data, reading, labelled=True).questions()
    records = read_predictions(predictions, questions)
    card = scorecard(questions, records)
    difference = paired_difference(questions, records, read_predictions(against, questions)) if against else None
    summary_view.show(card, json, difference)
    if card.failed:
        raise Exit(1)
