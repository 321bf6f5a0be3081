"""Training questions: the written rows, and rows of open sets that scripts reword and combine."""

import json
import random
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from rexgot import Option, Question
from rexgot.programs.decision.catch_alls import CatchAlls

WRITTEN_FOLDER = Path(__file__).with_name("written")
# How often each source is drawn, relative to the others. Noisy sets and long rows are drawn less.
WRITTEN = {"inferences": 34, "tags": 42}
SETS = {
    "clinc150": 7,
    "hwu64": 2,
    "multidogo": 2.5,
    "star": 2.5,
    "sgd-acts": 0.5,
    "casino": 0.5,
    "persuasion": 0.5,
    "goemotions": 2.5,
    "brighter-en": 2.5,
}
DERIVED = {"joined": 2, "topical": 3.5, "felt": 4}
# The kinds of written row that the model learns most slowly.
DRAWN_TWICE = ("menu", "footer", "retraction", "typos")
MOST_OPTIONS = 7
# One written dialogue or tag set in this many is kept from training, for calibrating.
TEST_ONE_IN = 10

CUSTOMERS = ["User", "Customer", "Caller", "Guest", "Client", "A", "", ""]
NAMES = re.findall(r"\w+", "Anna Ben Carla Dev Emma Farid Grace Hugo Ines Jon Kim Leo A B M W")
TAG_QUESTIONS = [
    *("What does the {who} want?", "Why did the {who} write?", "Which tags apply?", "What is this about?"),
    *("What is the {who} asking for?", "Why is the {who} contacting us?", "Which of these apply to the conversation?"),
    *("What does the {who} need?", "Which categories fit the message?", "What is the reason for the contact?"),
]
TOPIC_QUESTIONS = ["Which topics come up?", "What is the message about?", "What does the {who} talk about?", "Topics?"]
TOPIC_FRAMES = [
    *("{}", "{}", "It is about {}.", "The {who} mentions {}.", "The {who} asks about {}.", "Something to do with {}."),
    *("The message concerns {}.", "A question on {}."),
]
FEELING_QUESTIONS = ["How does {who} feel?", "Which emotions does {who} express?", "What is the mood of {who}?"]
FEELINGS = {
    **{"anger": "angry", "fear": "scared", "joy": "happy", "sadness": "sad", "surprise": "surprised"},
    **{"disgust": "disgusted", "gratitude": "grateful", "confusion": "confused", "annoyance": "annoyed"},
    **{"disappointment": "disappointed", "excitement": "excited", "curiosity": "curious", "nervousness": "nervous"},
}
# Words of the tags' names that are topics by themselves.
TOPICS = re.findall(
    r"\w+",
    """account alarm balance bill calendar calories car card cleaning coffee cooking credit currency deposit directions
    email events fees flight food fraud game gas holiday hotel income ingredients insurance interest joke language list
    luggage maintenance maths meal meeting movies music news nutrition oil payment pets phone pin playlist podcasts
    radio recipe reminder rental reservation restaurant reviews rewards shopping song spelling spending stock takeaway
    taxes taxi ticket timer tire traffic transactions transfer transport travel vaccines visa volume weather""",
)
# Words that make no two requests alike.
COMMON_WORDS = "what your are you who where when how can have the make from does query set get for"


@dataclass(frozen=True)
class Row:
    """`tags` has each option's short name, if the set gives any."""

    dialogue: list[str]
    target: str
    question: str
    options: list[str]
    right: list[bool]
    tags: list[str]

    @property
    def text(self) -> str:
        return " ".join(turn.partition(": ")[2] for turn in self.dialogue)

    @property
    def right_tags(self) -> set[str]:
        return {tag for tag, right in zip(self.tags, self.right, strict=True) if right}


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def as_row(stored: dict) -> Row:
    # Some sets repeat the whole dialogue as the target, or say that there is none.
    target = stored["Target"] if any(stored["Target"] in turn for turn in stored["Dialogue"]) else ""
    right = [index in stored["Correct Answers"] for index in range(len(stored["Choices"]))]
    return Row(stored["Dialogue"], target, stored["Question"], stored["Choices"], right, stored.get("Tags", []))


def stored_rows(kind: str, split: str) -> list[dict]:
    """Written rows that share an id, and so a dialogue or a tag set, are in the same split."""
    stored = [row for path in sorted((WRITTEN_FOLDER / kind).glob("*.jsonl")) for row in read_rows(path)]
    return [row for row in stored if (zlib.crc32(row["ID"].encode()) % TEST_ONE_IN == 0) == (split == "test")]


def written_rows(kind: str, split: str) -> list[Row]:
    rows = stored_rows(kind, split)
    if split == "train":
        rows += [row for row in rows if row.get("Kind") in DRAWN_TWICE]
    return list(map(as_row, rows))


class Reason(NamedTuple):
    """A question with one option, and why that is right or wrong."""

    question: Question
    text: str


def written_reasons() -> list[Reason]:
    """Those of the training split, in a fixed random order."""
    reasons = []
    for stored in (stored for kind in WRITTEN for stored in stored_rows(kind, "train")):
        row = as_row(stored)
        asked = {"dialogue": row.dialogue, "target": row.target, "question": row.question}
        for option, right, text in zip(row.options, row.right, stored.get("Reasons", ()), strict=False):
            if text:
                reasons.append(Reason(Question(**asked, options=[option], answer=[0] if right else []), text))
    return random.Random(0).sample(reasons, len(reasons))


def said(speaker: str, text: str) -> str:
    return f"{speaker}: {text}" if speaker else text


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")


def words_of(text: str) -> set[str]:
    """Stems of the longer words."""
    return {word[:5].removesuffix("s") for word in re.findall(r"[a-z]{3,}", text.lower())}


class Mix:
    """Draws questions from one split of the sets. No row of a set comes twice before all have come once."""

    def __init__(self, folder: Path, split: str, seed: int = 0) -> None:
        self.rng = random.Random(seed)
        self.sets = {name: list(map(as_row, read_rows(folder / f"{name}.{split}.jsonl"))) for name in SETS}
        self.sets |= {kind: written_rows(kind, split) for kind in WRITTEN}
        self._decks: dict[str, list[Row]] = {name: [] for name in self.sets}
        self.sentences = {
            name: {tag: option for row in rows for tag, option in zip(row.tags, row.options, strict=False)}
            for name, rows in self.sets.items()
        }

    def questions(self) -> Iterator[Question]:
        """An endless stream."""
        shares = WRITTEN | SETS | DERIVED
        while True:
            (source,) = self.rng.choices(list(shares), list(shares.values()))
            derive: Callable[[], Row] | None = getattr(self, source) if source in DERIVED else None
            question = self.as_question(derive() if derive else self.plain(source))
            if CatchAlls.of(question.options).are_absent:
                yield question

    def as_question(self, row: Row) -> Question:
        """A few questions keep only their right options, or only their wrong ones."""
        rng = self.rng
        right = [index for index, each in enumerate(row.right) if each]
        wrong = [index for index, each in enumerate(row.right) if not each]
        chance = rng.random()
        if chance < 0.02 and right:
            wrong = []
        elif chance < 0.04 and wrong:
            right = []
        kept = right + wrong[: max(2, MOST_OPTIONS - len(right))]
        rng.shuffle(kept)
        return Question(
            dialogue=row.dialogue,
            target=row.target,
            question=row.question,
            options=[row.options[at] for at in kept],
            answer=[place for place, at in enumerate(kept) if row.right[at]],
        )

    def draw(self, name: str, labelled: bool = False) -> Row:
        if not self._decks[name]:
            self._decks[name] = self.rng.sample(self.sets[name], len(self.sets[name]))
        row = self._decks[name].pop()
        order = self.rng.sample(range(len(row.options)), len(row.options))
        options, right, tags = ([each[at] for at in order if each] for each in (row.options, row.right, row.tags))
        row = replace(row, options=options, right=right, tags=tags)
        return self.draw(name, labelled) if labelled and not any(row.right) else row

    def plain(self, name: str) -> Row:
        row = self.draw(name)
        if name in ("clinc150", "hwu64") and any(row.right):
            return self.request(name, [row.text], row.right_tags)
        if name in ("goemotions", "brighter-en"):
            return replace(row, options=self.feelings(row.tags, "The speaker"))
        if name in ("clinc150", "hwu64", "multidogo", "star") and self.rng.random() < 0.5:
            who = "customer" if name == "multidogo" else "user"
            row = replace(row, question=self.rng.choice(TAG_QUESTIONS).format(who=who))
        if name == "star" and self.rng.random() < 0.3:
            return replace(row, options=self.framed(row.tags, "user"))
        return replace(row, options=self.shortened(row.options)) if row.tags and self.rng.random() < 0.3 else row

    def request(self, name: str, turns: Sequence[str], right: set[str]) -> Row:
        """A customer's turns, with the tags that are `right`, some that resemble them, and some others."""
        rng = self.rng
        sentences = self.sentences[name]
        speaker = rng.choice(CUSTOMERS)
        who = speaker.lower() if len(speaker) > 1 else "customer"
        seen = words_of(" ".join([*turns, *right]).replace("_", " ")) - words_of(COMMON_WORDS)
        alike = [tag for tag in sentences if words_of(tag.replace("_", " ")) & seen]
        drawn = [*sorted(right), *rng.sample(alike, min(2, len(alike))), *rng.sample(list(sentences), 6)]
        tags = list(dict.fromkeys(drawn))
        options = [sentences[tag].replace("The user", f"The {who}") for tag in tags]
        style = rng.random()
        if style < 0.2:
            options = [Option(tag) if style < 0.15 else tag for tag in tags]
        elif style < 0.3:
            options = self.framed([tag.replace("_", " ") for tag in tags], who)
        elif style < 0.5:
            options = self.shortened(options)
        question = rng.choice(TAG_QUESTIONS).format(who=who)
        return Row([said(speaker, turn) for turn in turns], "", question, options, [tag in right for tag in tags], tags)

    def shortened(self, options: Sequence[str]) -> list[str]:
        """Phrases in place of sentences."""
        opening = self.rng.choice([r"^The \w+ ", r"^The \w+ (wants (to know |help with |to )?)?"])
        return [re.sub(opening, "", option).rstrip(".") for option in options]

    def framed(self, topics: Sequence[str], who: str) -> list[str]:
        frame = self.rng.choice(TOPIC_FRAMES)
        return [frame.format(topic, who=who) for topic in topics]

    def feelings(self, tags: Sequence[str], who: str) -> list[str]:
        noun, adjective = self.rng.choice(
            [("{who} feels {}.", "{who} is {}."), ("{who} shows {}.", "{who} feels {}."), ("{}", "{}")]
        )
        by_adjective = self.rng.random() < 0.6
        return [
            adjective.format(FEELINGS[tag], who=who) if by_adjective and tag in FEELINGS else noun.format(tag, who=who)
            for tag in tags
        ]

    def joined(self) -> Row:
        """Several requests in one message, or in several."""
        name = self.rng.choice(["clinc150", "hwu64"])
        rows = [self.draw(name, labelled=True) for _ in range(self.rng.randint(2, 3))]
        texts, link = [row.text for row in rows], self.rng.choice([" and ", ". ", ", and also ", " and then ", None])
        return self.request(name, [link.join(texts)] if link else texts, set().union(*(row.right_tags for row in rows)))

    def topics_of(self, row: Row) -> list[str]:
        """The words of its tag's name that the message or the tag's sentence bears out, and any that it says."""
        options = [option for option, right in zip(row.options, row.right, strict=True) if right]
        borne_out = words_of(" ".join([row.text, *options]))
        named = {word for tag in row.right_tags for word in tag.split("_")}
        found = [topic for topic in TOPICS if topic in named and words_of(topic) <= borne_out]
        return found and found + [topic for topic in TOPICS if re.search(rf"\b{topic}s?\b", row.text)]

    def topics_row(self, name: str) -> tuple[Row, list[str]]:
        row = self.draw(name, labelled=True)
        return (row, topics) if (topics := self.topics_of(row)) else self.topics_row(name)

    def topical(self) -> Row:
        """Broad topics in place of requests."""
        rng, name = self.rng, self.rng.choice(["clinc150", "clinc150", "hwu64"])
        drawn = [self.topics_row(name) for _ in range(rng.choice([1, 1, 2]))]
        right = sorted({topic for _, topics in drawn for topic in topics})
        near = words_of(
            " ".join(f"{row.text} {tag} {self.sentences[name][tag]}" for row, _ in drawn for tag in row.right_tags)
        )
        tags = right + [topic for topic in rng.sample(TOPICS, 8) if not words_of(topic) & near]
        text, speaker = " ".join(sentence(row.text) for row, _ in drawn), rng.choice(CUSTOMERS)
        who = speaker.lower() if len(speaker) > 1 else "customer"
        question = rng.choice(TOPIC_QUESTIONS + TAG_QUESTIONS[:4]).format(who=who)
        return Row([said(speaker, text)], "", question, self.framed(tags, who), [tag in right for tag in tags], tags)

    def felt(self) -> Row:
        """The feelings of one turn, or of one speaker, among those of others."""
        rng, names = self.rng, self.rng.sample(NAMES, 2)
        name = rng.choice(["goemotions", "goemotions", "brighter-en"])
        rows = [self.draw(name) for _ in range(rng.randint(2, 4))]
        turns = [said(names[place % 2], row.text) for place, row in enumerate(rows)]
        place, by_speaker = rng.randrange(len(rows)), rng.random() < 0.35
        asked = rows[place % 2 :: 2] if by_speaker else [rows[place]]
        right = set().union(*(row.right_tags for row in asked))
        others = set().union(*(row.right_tags for row in rows))
        # Rows list only some of the feelings, and any that they leave out is absent.
        tags = list(dict.fromkeys([*sorted(right), *sorted(others), *rows[place].tags]))
        who = names[place % 2] if by_speaker else "the speaker of the target"
        options = self.feelings(tags, who if by_speaker else "The speaker")
        question = rng.choice(FEELING_QUESTIONS).format(who=who)
        return Row(
            turns, "" if by_speaker else rows[place].text, question, options, [tag in right for tag in tags], tags
        )
