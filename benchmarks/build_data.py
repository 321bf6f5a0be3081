"""Build the files that docs/results.md names, from their public originals.

python benchmarks/build_data.py --out runs/data [--mirror URL] [NAME ...]

A mirror serves OWNER/NAME/COMMIT/PATH, as raw.githubusercontent.com does.
"""

import argparse
import hashlib
import json
import random
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rexgot.data import cicero
from rexgot.outputs import write_atomically

GITHUB = "https://raw.githubusercontent.com"
NLU = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b"
SGD = "google-research-datasets/dstc8-schema-guided-dialogue/e852981ae34990f4358979625854259302feaa78"
INTENTS = {
    "card": "a card",
    "transfer_payment_deposit": "a transfer, payment or deposit",
    "loan": "a loan",
    "mortgage": "a mortgage",
    "overdraft": "an overdraft",
    "withdrawal": "a withdrawal",
    "fees_interests": "fees or interest",
    "refund": "a refund",
    "pin": "a PIN",
    "lost_stolen": "something lost or stolen",
}
SERVICES = {
    "Hotels": "a hotel or a place to stay",
    "Flights": "a flight",
    "Events": "a concert, game or other event",
    "Weather": "the weather forecast",
    "RentalCars": "a rental car",
    "Buses": "a bus trip",
    "Restaurants": "a restaurant",
    "RideSharing": "a taxi or cab",
}
SGD_FILES = {"dev": [*range(1, 15)], "test": [*range(1, 12), 13, 14, 15, 17, 18, 20, 21]}
SPEAKERS = {"USER": "User", "SYSTEM": "Assistant"}

Row = dict[str, Any]


def download(mirror: str, path: str) -> bytes:
    url = f"{mirror.rstrip('/')}/{path}"
    try:
        with urllib.request.urlopen(url, timeout=120) as response:
            return response.read()
    except OSError as error:
        raise SystemExit(f"cannot download {url} ({error}); retry, or pass --mirror") from None


def tagged(name: str, dialogue: list[str], question: str, options: list[str], right: list[bool]) -> Row:
    answer = [index for index, each in enumerate(right) if each]
    fields = ("ID", "Dialogue", "Target", "Question", "Choices", "Correct Answers")
    return dict(zip(fields, (name, dialogue, "", question, options, answer), strict=True))


def shuffled(rows: list[Row]) -> list[Row]:
    return random.Random(1).sample(rows, len(rows))


def banking(folds: range, mirror: str) -> list[Row]:
    options = [f"The customer is asking about {topic}." for topic in INTENTS.values()]
    rows = []
    for fold in folds:
        for index, message in enumerate(json.loads(download(mirror, f"{NLU}/nlupp/data/banking/fold{fold}.json"))):
            right, turns = (
                [intent in message.get("intents", ()) for intent in INTENTS],
                [f"Customer: {message['text']}"],
            )
            rows.append(tagged(f"banking-{fold}-{index}", turns, "What is the customer asking about?", options, right))
    return shuffled(rows)


def service_row(split: str, dialogue: Row) -> Row:
    """`Support` lists, for each right tag, the turns that the data set assigns to it."""
    turns = [f"{SPEAKERS[turn['speaker']]}: {turn['utterance']}" for turn in dialogue["turns"]]
    wanted = {service.partition("_")[0] for service in dialogue["services"]}
    about = [{frame["service"].partition("_")[0] for frame in turn["frames"]} for turn in dialogue["turns"]]
    options = [f"The user wants help with {topic}." for topic in SERVICES.values()]
    name, right = f"sgd-{split}-{dialogue['dialogue_id']}", [service in wanted for service in SERVICES]
    support = [[index for index, own in enumerate(about) if service in own] for service in SERVICES]
    return tagged(name, turns, "What does the user want help with?", options, right) | {"Support": support}


def services(split: str, mirror: str) -> list[Row]:
    files = (json.loads(download(mirror, f"{SGD}/{split}/dialogues_{number:03}.json")) for number in SGD_FILES[split])
    return shuffled([service_row(split, dialogue) for file in files for dialogue in file])[:400]


def cicero_v2(split: str, mirror: str) -> list[Row]:
    path = f"v2/data/{split}.json"
    content = download(mirror, f"{cicero.REPOSITORY}/{path}")
    if cicero.git_blob_hash(content) != cicero.GIT_BLOB_HASHES[path]:
        raise SystemExit(f"{path} has the wrong checksum; retry, or use another mirror")
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def half(parity: int, mirror: str) -> list[Row]:
    return [row for row in cicero_v2("test", mirror) if hashlib.sha256(row["ID"].encode()).digest()[0] % 2 == parity]


def sides(row: Row) -> tuple[list[str], list[str]]:
    """The distinct right options, and the wrong ones."""
    right = list(dict.fromkeys(row["Choices"][index] for index in row["Correct Answers"]))
    return right, [option for option in dict.fromkeys(row["Choices"]) if option not in right]


def offering(row: Row, right: list[str], wrong: list[str], rng: random.Random) -> Row:
    options = rng.sample(right + wrong, len(right + wrong))
    return row | {"Choices": options, "Correct Answers": sorted(map(options.index, right))}


def varied(rows: list[Row]) -> list[Row]:
    """One to three right options and one or two wrong ones, three or more in all."""
    rng, kept = random.Random(1), []
    for row in rows:
        right, wrong = sides(row)
        shapes = [(r, w) for r in (1, 2, 3) for w in (1, 2) if r <= len(right) and w <= len(wrong) and r + w > 2]
        if shapes:
            counts = rng.choice(shapes)
            kept.append(offering(row, rng.sample(right, counts[0]), rng.sample(wrong, counts[1]), rng))
    return kept


def few(rows: list[Row]) -> list[Row]:
    """Five options, of which one is right, or two in 15%. Wrong ones come from the dialogue's other questions."""
    rng, kept, pools = random.Random(1), [], defaultdict(list)
    for row in rows:
        pools[row["ID"]] += sides(row)[1]
    for row in rows:
        right, wrong = sides(row)
        others = [option for option in dict.fromkeys(pools[row["ID"]]) if option not in row["Choices"]]
        right = rng.sample(right, min(len(right), 1 + (rng.random() < 0.15)))
        wrong = (wrong + rng.sample(others, len(others)))[: 5 - len(right)]
        if len(right + wrong) == 5:
            kept.append(offering(row, right, wrong, rng))
    return shuffled(kept)


BUILDERS: dict[str, Callable[[str], list[Row]]] = {
    "val": partial(cicero_v2, "val"),
    "val-few": lambda mirror: few(cicero_v2("val", mirror)),
    "val-varied": lambda mirror: varied(cicero_v2("val", mirror)),
    "test-a": partial(half, 0),
    "test-b": partial(half, 1),
    "test-a-varied": lambda mirror: varied(half(0, mirror)),
    "test-a-few": lambda mirror: few(half(0, mirror)),
    "banking/dev": partial(banking, range(10)),
    "banking/test": partial(banking, range(10, 20)),
    "services/dev": partial(services, "dev"),
    "services/test": partial(services, "test"),
}


def built(name: str, folder: Path, mirror: str = GITHUB) -> Path:
    """The file, which is built unless it is there."""
    path = folder / f"{name}.jsonl"
    if not path.exists():
        write_atomically(path, "".join(json.dumps(row) + "\n" for row in BUILDERS[name](mirror)))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(BUILDERS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/data"))
    parser.add_argument("--mirror", default=GITHUB)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BUILDERS):
        parser.error(f"no file is named {min(unknown)}")
    for name in arguments.names or BUILDERS:
        print(built(name, arguments.out, arguments.mirror), flush=True)


if __name__ == "__main__":
    main()
