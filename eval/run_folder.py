"""A run on disk: an append-only log of records that survives a crash, and its summary."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ValidationError

from rexgot.errors import InputError
from rexgot.eval.summary import Setup, Summary
from rexgot.inference.records import Record
from rexgot.outputs import holding, unwritable, write_atomically
from rexgot.question import Question
from rexgot.storage import read_json, read_text, write_json

if TYPE_CHECKING:
    import pandas

SUMMARY = "summary.json"
SETUP = "run.json"
_QUESTIONS = "questions.jsonl"
_PREDICTIONS = "predictions.jsonl"


def locked(folder: Path) -> AbstractContextManager[None]:
    return holding(folder / ".lock", folder)


def _lines(documents: Sequence[BaseModel]) -> str:
    return "".join(document.model_dump_json() + "\n" for document in documents)


def read_records(path: Path) -> dict[int, Record]:
    """The latest record of each question. A torn line is skipped, so its question is asked again."""
    if not path.exists():
        return {}
    records = {}
    for line in path.read_bytes().splitlines():
        try:
            record = Record.model_validate_json(line)
        except ValidationError:
            continue
        records[record.index] = record
    return records


def append_record(path: Path, record: Record) -> None:
    try:
        with path.open("ab") as log:
            log.write(_lines([record]).encode())
    except OSError as error:
        raise unwritable(path, error) from None


def stored_setup(folder: Path) -> Setup | None:
    return read_json(folder / SETUP, Setup) if (folder / SETUP).exists() else None


class RunFolder:
    """Writes one run. Use it while the folder is `locked`."""

    def __init__(self, folder: Path, setup: Setup, questions: Sequence[Question]) -> None:
        self._folder = folder
        self._log = folder / _PREDICTIONS
        if stored := stored_setup(folder):
            _refuse_changes(folder, stored, setup)
            _refuse_changed_state(folder, stored, setup)
        elif taken := [name for name in (_PREDICTIONS, _QUESTIONS, SUMMARY) if (folder / name).exists()]:
            raise InputError(f"{folder}: holds a {taken[0]} that is not from a run; choose another --out")
        running = [name for name, value in (stored.own_state or {}).items() if value is None] if stored else []
        self._setup = _with_running_state(setup, running)
        write_json(folder / SETUP, self._setup)
        write_atomically(folder / _QUESTIONS, _lines(questions))
        self.records = {index: each for index, each in read_records(self._log).items() if 0 <= index < len(questions)}
        self._rewrite_log()

    def add(self, record: Record) -> None:
        append_record(self._log, record)
        self.records[record.index] = record

    def note_state(self, now: Mapping[str, str | None] | None) -> None:
        """What a user's program changed by itself during the run, such as a counter, is no setting of it."""
        before = self._setup.own_state or {}
        running = _differing(before, now or {})
        if running:
            self._setup = _with_running_state(self._setup, running)
            write_json(self._folder / SETUP, self._setup)

    def in_order(self) -> list[Record]:
        return [self.records[index] for index in sorted(self.records)]

    def earlier_summary(self) -> Summary | None:
        """That of the last time the run was finished, unless it is missing or damaged."""
        try:
            return read_json(self._folder / SUMMARY, Summary)
        except InputError:
            return None

    def finish(self, summary: Summary) -> None:
        self._rewrite_log()
        write_json(self._folder / SUMMARY, summary)

    def _rewrite_log(self) -> None:
        write_atomically(self._log, _lines(self.in_order()))


def _refuse_changes(folder: Path, stored: Setup, wanted: Setup) -> None:
    def flat(setup: Setup) -> dict[str, object]:
        # A model's name is only a label for what it resolves to.
        lm = {f"lm {key}": value for key, value in setup.lm.items() if key != "name"}
        rest = setup.model_dump(exclude={"format_version", "lm", "settings", "profile", "own_state"})
        return {"program": setup.program, "shots": setup.shots, "select": None, **lm, **setup.settings, **rest}

    before, now = flat(stored), flat(wanted)
    for key, value in before.items():
        if key in now and not _covers(now[key], value):
            what = {"data_hash": "other data", "program_hash": "other prompts"}.get(key)
            what = what or f"{key} {str(value)[:60]}, not {str(now[key])[:60]}"
            raise _other_run(folder, what)


def _refuse_changed_state(folder: Path, stored: Setup, wanted: Setup) -> None:
    if stored.own_state is None:
        return
    changed = _differing(stored.own_state, wanted.own_state or {})
    if changed:
        raise _other_run(folder, f"another {changed[0]} in your program")


def _other_run(folder: Path, what: str) -> InputError:
    return InputError(f"{folder}: holds a run with {what}; choose another --out, delete it, or pass --overwrite")


def _differing(before: Mapping[str, str | None], now: Mapping[str, str | None]) -> list[str]:
    """The names whose hashes differ. One that had None is known to change, and does not count."""
    names = sorted(before.keys() | now.keys())
    return [name for name in names if before.get(name, "") not in (None, now.get(name))]


def _with_running_state(setup: Setup, names: Sequence[str]) -> Setup:
    if not names:
        return setup
    return setup.model_copy(update={"own_state": (setup.own_state or {}) | dict.fromkeys(names)})


def _covers(now: object, stored: object) -> bool:
    """Whether a value is the stored one, but for empty keys that were added since."""
    if isinstance(now, dict) and isinstance(stored, dict) and stored:
        return all(_covers(now.get(key), value) for key, value in stored.items()) and all(
            isinstance(now[key], dict | None) and not now[key] for key in now.keys() - stored.keys()
        )
    return now == stored


@dataclass(frozen=True)
class Run:
    """A finished run."""

    summary: Summary
    questions: list[Question]
    records: list[Record]

    def __repr__(self) -> str:
        return f"Run({self.summary!r})"

    def _repr_html_(self) -> str:
        from rexgot.eval.report.notebook import run_html

        return run_html(self.summary)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each question, with its gold, its answer, its errors and each option's probability."""
        from rexgot.eval.frames import run_frame

        return run_frame(self.questions, self.records)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if (folder / SETUP).exists() and not (folder / SUMMARY).exists():
            raise InputError(f"{folder}: the run is not finished; run its command again")
        summary = read_json(folder / SUMMARY, Summary)
        records = read_records(folder / _PREDICTIONS)
        try:
            lines = read_text(folder / _QUESTIONS).split("\n")
            questions = [Question.model_validate_json(line) for line in lines if line]
            return cls(summary, questions, [records[index] for index in range(summary.questions)])
        except (ValidationError, KeyError):
            raise InputError(f"{folder}: the run is damaged; run its command again to mend it") from None
