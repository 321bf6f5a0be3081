"""Rerun a table of docs/results.md.

python benchmarks/reproduce.py zero-shot [--sample 20] [--mirror URL]

The data is in runs/data. A file that `build_data.py` knows is built if it is missing.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

from build_data import BUILDERS, GITHUB, built

DATA = Path("runs/data")
TAGS = "banking77={unseen/banking77.test} banking={banking/test}"
OTHERS = "meld={unseen/meld.test} dream={unseen/dream.test}"
CICERO = "v2={test-a} varied={test-a-varied} few={test-a-few}"
UNSEEN = f"{TAGS} services={{services/test}} {OTHERS}"
WITH_LABELS = "v2={test-a},{val} banking={banking/test},{banking/dev} meld={unseen/meld.test},{unseen/meld.dev}"
ABLATIONS = ["rexgot", "rexgot-no-rex", "rexgot-no-got", "rexgot-no-ci", "team"]
TUNINGS = {
    each: f"rexgot finetune {{val}} --program {each} --out runs/paper/tuned-{each}" for each in ("rexgot", "team")
}
CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CHAT = f"--lm {CHAT_MODEL} --sample 100"
# {NAME} is a data file, and `rexgot` is the command line.
TABLES = {
    "zero-shot": [
        f"kinds.py {UNSEEN} {CICERO} meetings={{unseen/meetings.test}}",
        "kinds.py v2={test-a} --select 2+",
        "kinds.py few={test-a-few} --select 1",
        "kinds.py v2={test-a} --no-adapter",
        "position.py {test-a} {banking/test}",
    ],
    "peer": [f"kinds.py {UNSEEN} --peer base --lm none", f"kinds.py {UNSEEN} --peer large --lm none"],
    "reasons": ["reasons.py supporting {services/test}", "reasons.py removal {test-a}", "reasons.py written {test-a}"],
    "programs": [f"kinds.py v2={{test-a}} {' '.join(f'--program {each}' for each in [*ABLATIONS, 'prompt'])}"],
    "models": [
        f"kinds.py {UNSEEN} v2={{test-a}} --lm flan-t5-small",
        f"kinds.py {UNSEEN} v2={{test-a}} --lm flan-t5-large",
        "kinds.py banking={banking/test} --lm MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
        "kinds.py xsid={unseen/xsid.test} brighter={unseen/brighter-multi.test} --lm multilingual",
    ],
    "few-shot": [
        f"kinds.py {WITH_LABELS} --shots 0 4 16 --draws 3",
        f"kinds.py {WITH_LABELS} --shots 64 --draws 1",
        "kinds.py varied={test-a-varied},{val} --shots 0 16 --draws 3 --learn weights",
        "kinds.py few={test-a-few},{val-few} --shots 0 4 16 --draws 3 --sample 100",
        "kinds.py few={test-a-few},{val-few} --shots 64 --draws 1 --sample 100",
    ],
    "chat": [
        f"kinds.py v2={{test-a}} banking={{banking/test}} {CHAT}",
        f"kinds.py banking={{banking/test}},{{banking/dev}} {CHAT} --shots 4 --draws 1 --learn prompt",
        f"rexgot compile {{banking/dev}} --sample 20 --learn prompt --lm {CHAT_MODEL} --out runs/chat.json",
    ],
    "compiled": [
        "label_curve.py {banking/dev} {banking/test} --sizes 20:3 50:3 200:1",
        "label_curve.py {services/dev} {services/test} --sizes 50:1",
        "label_curve.py {val} {test-a} --sizes 50:3 300:3",
    ],
    "rule": [f"rule_parts.py {{{each}}}" for each in ("val", "banking/dev", "unseen/meld.dev")],
    "fine-tuned": [
        TUNINGS["rexgot"],
        "kinds.py v2={test-a} --sample 807 --program runs/paper/tuned-rexgot",
        "kinds.py varied={test-a-varied} --program runs/paper/tuned-rexgot",
        "rexgot finetune {banking/dev} --out runs/tuned-tags",
        "kinds.py banking={banking/test} --program runs/tuned-tags",
    ],
    "student": [
        "rexgot finetune {banking/dev} --teacher flan-t5-base --lm flan-t5-small --out runs/student",
        "kinds.py banking={banking/test} --program runs/student --lm flan-t5-small",
    ],
    "paper": [
        *(
            f"rexgot compile {{val}} --sample 50 --program {each} --out runs/paper/compiled-{each}.json"
            for each in ABLATIONS
        ),
        TUNINGS["rexgot"],
        TUNINGS["team"],
        "rexgot compare configs/paper.toml --data {test-a} --out runs/paper/grid",
    ],
    "speed": [
        "speed.py {test-a} --tags {banking/test} --tags {services/test} --int8-peer",
        "length.py {unseen/meetings.test}",
        "serve.py {banking/dev}",
    ],
    "runtimes": ["runtimes.py {test-a} --sample 14"],
}


def data_file(name: str, mirror: str) -> str:
    if name in BUILDERS:
        return str(built(name, DATA, mirror))
    if not (path := DATA / f"{name}.jsonl").exists():
        raise SystemExit(f"{path} is missing; benchmarks/README.md says how it is made")
    return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--sample", type=int, help="score only this many questions of each file")
    parser.add_argument("--mirror", default=GITHUB)
    arguments = parser.parse_args()
    for command in TABLES[arguments.table]:
        script, *words = (
            re.sub(r"\{(.+?)\}", lambda match: data_file(match[1], arguments.mirror), word) for word in command.split()
        )
        if arguments.sample and (script in ("kinds.py", "label_curve.py", "reasons.py") or words[0] == "compare"):
            words += ["--sample", str(arguments.sample)]
        print("$", script, shlex.join(words), flush=True)
        program = ["-m", "rexgot"] if script == "rexgot" else [str(Path(__file__).with_name(script))]
        if code := subprocess.run([sys.executable, *program, *words]).returncode:
            raise SystemExit(code)


if __name__ == "__main__":
    main()
