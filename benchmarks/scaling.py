"""Time and peak memory of `rexgot predict` on some questions, and on ten times as many.

python benchmarks/scaling.py DATA --questions 100 -- --lm flan-t5-small
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import typer

import rexgot


def main(data: str, flags: Annotated[list[str] | None, typer.Argument()] = None, questions: int = 100) -> None:
    sample = rexgot.load_data(data, sample=questions)
    print("| Questions | Seconds in all | Seconds, first answer to last | Peak GB |\n|---|---|---|---|")
    for count in (questions, 10 * questions):
        with tempfile.TemporaryDirectory() as folder:
            rows = Path(folder, "rows.jsonl")
            # A numbered first turn keeps the engine from merging the repeats.
            repeats = (
                each.model_copy(update={"dialogue": [f"A: Call {number}.", *each.dialogue]})
                for number, each in enumerate(islice(cycle(sample), count))
            )
            rows.write_text("".join(each.model_dump_json() + "\n" for each in repeats))
            command = [sys.executable, "-m", "rexgot", "predict", str(rows), "--no-cache", *(flags or ())]
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
            times = [time.perf_counter() for _ in process.stdout or ()]
            usage = os.wait4(process.pid, 0)[2]
        seconds = f"{times[-1] - started:.1f} | {times[-1] - times[0]:.1f}"
        print(f"| {len(times)} | {seconds} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
