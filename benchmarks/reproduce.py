"""Rerun a table of docs/results.md, after building the data that it needs.

python benchmarks/reproduce.py zero-shot [--limit 20] [--kind banking] [--mirror URL]
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

from build_data import GITHUB, built

KINDS = {
    "v2": "test-a",
    "varied": "test-a-varied",
    "few": "test-a-few",
    "banking": "banking/test",
    "services": "services/test",
}
DESIGN = (
    "v2={val}:130:sample v2={val}:90:long varied={val}:130:varied few={val-few}:130 banking={banking/dev}:200 "
    "banking={banking/dev}:70:varied services={services/dev}:70 --weight v2=2 --weight banking=2"
)
RULE_ONLY = "--trials 1 --max-demos 0"
STUDENT = "--teacher flan-t5-base --lm flan-t5-small --program prompt --epochs 3 --metric f1"
ONE_READING = "--program prompt --depth 1 --epochs 2"
FINETUNE = f"rexgot finetune {{val}} {ONE_READING} --out runs/tuned"
WRITTEN = "five_kinds.py v2={test-a} --limit 40 --reasoning written --program rexgot --program cot --program prompt"
# {NAME} is a data file, KINDS are the reporting files, and `rexgot` is the command line.
TABLES = {
    "zero-shot": ["five_kinds.py KINDS"],
    "select": ["five_kinds.py v2={test-a} --select 2+", "five_kinds.py few={test-a-few} --select 1"],
    "left-out": [
        f"fit_rule.py {DESIGN} --program rexgot --left-out runs/left-out --keep-shipped",
        "five_kinds.py KINDS --left-out runs/left-out",
    ],
    "large": ["five_kinds.py KINDS --limit 100 --lm flan-t5-large"],
    "programs": ["five_kinds.py KINDS --limit 100 --program rexgot --program team --program rexgot-no-rex"],
    "ablations": ["five_kinds.py KINDS --program rexgot --program rexgot-no-got --program rexgot-no-ci"],
    "pipelines": [
        "pipelines.py {banking/test}",
        "pipelines.py {services/test} --limit 50",
        "five_kinds.py services={services/test} --limit 50",
    ],
    "written": [WRITTEN, f"{WRITTEN} --lm flan-t5-large"],
    "labels": [
        "label_curve.py {banking/dev} {banking/test} --figure runs/labels.svg",
        "label_curve.py {banking/dev} {banking/test} --limit 1032",
        f"rexgot compile {{banking/dev}} {RULE_ONLY} --metric f1 --out runs/banking.json",
        "five_kinds.py banking={banking/test} --program runs/banking.json",
        "five_kinds.py banking={banking/test} --program runs/banking.json --limit 1032",
    ],
    "tuned-tags": [
        f"rexgot finetune {{banking/dev}} {ONE_READING} --metric f1 --out runs/tuned-tags",
        "five_kinds.py banking={banking/test} --program runs/tuned-tags",
        "five_kinds.py banking={banking/test} --program runs/tuned-tags --limit 1032",
    ],
    "compiled": [
        "rexgot compile {val} --sample 50 --out runs/v2-50.json",
        f"rexgot compile {{val}} --sample 300 {RULE_ONLY} --out runs/v2-300.json",
        f"rexgot compile {{val}} --sample 300 {RULE_ONLY} --program rexgot-no-rex --paths 1 --out runs/no-rex.json",
        "rexgot compile {val-varied} --sample 50 --out runs/varied-50.json",
        "rexgot compile {val-few} --sample 50 --out runs/few-50.json",
        f"rexgot compile {{services/dev}} --sample 50 {RULE_ONLY} --out runs/services-50.json",
        "five_kinds.py v2={test-a} --program runs/v2-50.json --program runs/v2-300.json --program runs/no-rex.json",
        "five_kinds.py v2={test-a} --limit 807 --program runs/v2-300.json --program runs/no-rex.json",
        "five_kinds.py varied={test-a-varied} --program runs/varied-50.json",
        "five_kinds.py few={test-a-few} --program runs/few-50.json",
        "five_kinds.py services={services/test} --program runs/services-50.json",
    ],
    "student": [
        f"rexgot finetune {{banking/dev}} {STUDENT} --out runs/student",
        "rexgot eval {banking/test} --limit 200 --no-cache",
        "rexgot eval {banking/test} --limit 200 --no-cache --program runs/student --lm flan-t5-small",
    ],
    "fine-tuned": [FINETUNE, "five_kinds.py v2={test-a} varied={test-a-varied} --limit 400 --program runs/tuned"],
    "review": ["rexgot eval {banking/test}", "rexgot eval {banking/test} --program runs/tuned-tags"],
    "support": ["support.py {services/test}"],
    "speed": [FINETUNE, "speed.py {test-a} --saved runs/tuned --tags {banking/test}"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--limit", type=int, help="score only this many questions of each file")
    parser.add_argument("--kind", action="append", choices=KINDS, help="repeatable; default: all five")
    parser.add_argument("--data", type=Path, default=Path("runs/data"), help="where the data is, or is to be built")
    parser.add_argument("--mirror", default=GITHUB)
    arguments = parser.parse_args()
    kinds = " ".join(f"{kind}={{{KINDS[kind]}}}" for kind in arguments.kind or KINDS)
    for command in TABLES[arguments.table]:
        script, *words = (
            re.sub(r"\{(.+?)\}", lambda match: str(built(match[1], arguments.data, arguments.mirror)), word)
            for word in command.replace("KINDS", kinds).split()
        )
        if arguments.limit and script != "fit_rule.py" and words[0] not in ("compile", "finetune"):
            words += ["--sample" if script == "speed.py" else "--limit", str(arguments.limit)]
        print("$", script, shlex.join(words), flush=True)
        program = ["-m", "rexgot"] if script == "rexgot" else [str(Path(__file__).with_name(script))]
        if code := subprocess.run([sys.executable, *program, *words]).returncode:
            raise SystemExit(code)


if __name__ == "__main__":
    main()
