"""The model card of a fine-tuned folder."""

import json

from rexgot.eval.tables import Table, to_markdown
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
    scores = [record.scores[name].text() if name in record.scores else "none" for name in ("f1", "em", "micro_f1")]
    caption = (
        f"{'Agreement with the teacher on' if 'teacher' in record.setup else 'On'} {record.held_out_questions} "
        f"held-out questions, with {'a' if record.count_prior else 'no'} learned answer count. They also chose the "
        "checkpoint and any learned rule, so the scores are optimistic."
    )
    return [
        Table("Checkpoints.", ["Update", "Training loss", "Held-out loss"], checks),
        Table(caption, ["F1", "EM", "F1 of yes", "Failed"], [[*scores, str(record.failed)]]),
    ]


def model_card(record: TrainingRecord) -> str:
    facts = record.setup | {
        "training questions": record.training_questions,
        "questions that gave no example": record.untaught,
        **({"questions that the teacher failed": record.teacher_failed} if "teacher" in record.setup else {}),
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
