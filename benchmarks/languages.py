"""How many of each data set's dialogues an English-only model answers, marks for review and refuses.

python benchmarks/languages.py banking/test.jsonl banking77.test.jsonl xsid.test.jsonl

It loads no model. Rows that have a `Language` are also counted by it.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence

from rexgot.data.language import find_language
from rexgot.data.layout import Layout
from rexgot.data.loading import Data

OUTCOMES = ("answered", "marked", "refused")


def outcome_of(dialogue: Sequence[str]) -> str:
    found = find_language(dialogue)
    if found.language:
        return "refused"
    return "marked" if found.may_be_foreign else "answered"


def counted(outcomes: Counter[str]) -> str:
    return ", ".join(f"{outcomes[name]} {name}" for name in OUTCOMES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for source in parser.parse_args().data:
        by_language = defaultdict(Counter)
        for item in Data(source, Layout(), with_answers=False):
            by_language[item.extra.get("Language")][outcome_of(item.question.dialogue)] += 1
        print(f"{source}: {counted(sum(by_language.values(), Counter()))}")
        for language in sorted(filter(None, by_language)):
            print(f"  {language}: {counted(by_language[language])}")


if __name__ == "__main__":
    main()
