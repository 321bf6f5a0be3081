"""How long the report of a large run takes to open. The run is a finished one, repeated.

python benchmarks/report.py RUN --questions 11000
"""

import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import typer
from playwright.sync_api import sync_playwright

from rexgot.eval.report.run_page import run_page
from rexgot.eval.run_folder import Run


def main(run: Path, questions: int = 11_000) -> None:
    small = Run.read(run)
    pairs = list(islice(cycle(zip(small.questions, small.records, strict=True)), questions))
    # The page stores a repeated dialogue once, so each round's are made distinct.
    distinct = [
        question.model_copy(update={"dialogue": [*question.dialogue, f"Round {index // len(small.questions)}"]})
        for index, (question, _) in enumerate(pairs)
    ]
    large = Run(small.summary, distinct, [record for _, record in pairs])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        file.write_text(run_page(large, None).render(), encoding="utf-8")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector(".item")
        print(
            f"{questions} questions, {file.stat().st_size / 1e6:.0f} MB: open in {time.perf_counter() - started:.1f} s"
        )


if __name__ == "__main__":
    typer.run(main)
