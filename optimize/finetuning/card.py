"""The model card of a fine-tuned folder."""

import json

from rexgot.eval.compare.tables import Table, to_markdown
from rexgot.eval.statistics import HEADLINE
from rexgot.optimize.finetuning.record import TrainingRecord


def tables(record: TrainingRecord) -> list[Table]:
    checks = [
        [
            f"{check.update}{' (kept)' * (check == record.history.best)}",
            f"{check.training_loss:.3f}",
            f"{check.held_out_loss:.3f}",
        ]
        for check in record.history.checks
    ]
    scores = [record.scores[name].text() if record.scores else "none" for name in HEADLINE]
    caption = (
        f"On {record.held_out_questions} held-out questions, {'with a' if record.count_prior else 'with no'} learned "
        "answer count. They also chose the checkpoint and fitted the rule, so the scores are optimistic."
    )
    return [
        Table("Checkpoints.", ["Update", "Training loss", "Held-out loss"], checks),
        Table(caption, ["F1", "EM", "Failed"], [[*scores, str(record.failed)]]),
    ]


def model_card(record: TrainingRecord) -> str:
    facts = record.setup | {
        "training questions": record.training_questions,
        "questions that gave no example": record.untaught,
        "training seconds": round(record.history.seconds),
    }
    setup = Table("Training.", ["Setting", "Value"], [[name, str(value)] for name, value in facts.items()])
    parts = [
        f"---\nbase_model: {json.dumps(record.setup['base model'])}\ntags: [rexgot]\n---\n",
        "# A fine-tuned rexgot program\n",
        "It answers select-all-that-apply questions about a dialogue. From this folder: `rexgot ask --program .`\n",
        *map(to_markdown, [setup, *tables(record)]),
    ]
    return "\n".join(parts)
