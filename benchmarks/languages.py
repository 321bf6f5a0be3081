"""The share of each data set's dialogues that pass as English, which an English-only model then answers.

python benchmarks/languages.py banking/test.jsonl banking77.test.jsonl xsid.test.jsonl

It loads no model. Rows that have a `Language` are also counted by it.
"""

import argparse
from collections import defaultdict
from statistics import fmean

from rexgot.data.language import other_language
from rexgot.data.layout import Layout
from rexgot.data.loading import Data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for source in parser.parse_args().data:
        by_language = defaultdict(list)
        for item in Data(source, Layout(), with_answers=False):
            by_language[item.extra.get("Language")].append(other_language(item.question.dialogue) is None)
        passed = [each for rows in by_language.values() for each in rows]
        print(f"{source}: {sum(passed)} of {len(passed)} pass as English ({fmean(passed):.1%})")
        if languages := sorted(filter(None, by_language)):
            print("  " + ", ".join(f"{language} {fmean(by_language[language]):.0%}" for language in languages))


if __name__ == "__main__":
    main()
