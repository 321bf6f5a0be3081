"""Training questions from the sets of `mix/`: balanced by kind, reworded, and combined into kinds that no set has."""

import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rexgot import Option, Question

# How often each set, and each kind of derived row, is drawn. Noisy sets and long rows are drawn less.
SETS = {
    **{"clinc150": 7, "hwu64": 4, "multidogo": 5, "star": 2.5, "sgd-acts": 2, "casino": 1.5, "persuasion": 1.5},
    **{"goemotions": 3, "brighter-en": 3, "socialiqa": 10, "atomic": 5, "copa": 3, "ecare": 3, "comve": 4},
    **{"defeasible": 3, "snli-cf": 9, "negnli": 2, "condaqa": 2},
}
DERIVED = {"joined": 5, "topical": 6, "denied": 5, "quoted": 2.5, "buried": 1.5, "felt": 6, "retold": 6}
MOST_OPTIONS = 7

CUSTOMERS = ["User", "Customer", "Caller", "Guest", "Client", "A", "", ""]
NAMES = [
    "Anna",
    "Ben",
    "Carla",
    "Dev",
    "Emma",
    "Farid",
    "Grace",
    "Hugo",
    "Ines",
    "Jon",
    "Kim",
    "Leo",
    "A",
    "B",
    "M",
    "W",
]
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
WISHES = ["I want {}.", "I would like {}.", "I need {}.", "I still want {}.", "Also, I'd like {}.", "I do want {}."]
DENIALS = [
    *("I do not want {}.", "I don't need {}.", "I never asked {to}.", "I am not asking {to}.", "No need {to}."),
    *("I no longer want {}.", "It's not that I want {}.", "I didn't say I wanted {}.", "I'd rather not {bare}."),
    *("Please do not {bare}.", "Don't {bare}."),
]
REPLY_HEADERS = ["On Tue, 4 Feb at 10:12, {name} wrote:", "On 12 May, {name} wrote:", "-----Original Message-----", ""]
OFFERS = ["Want {}?", "Do you need {}?", "Would you like {}?", "Reply if you want {}."]
FILLERS = ["Thanks, that is all.", "Hello again.", "Thank you for the quick reply.", "That worked, cheers."]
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


def read_set(path: Path) -> list[Row]:
    rows = []
    for line in path.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        # Some sets repeat the whole dialogue as the target, or say that there is none.
        target = row["Target"] if any(row["Target"] in turn for turn in row["Dialogue"]) else ""
        right = [index in row["Correct Answers"] for index in range(len(row["Choices"]))]
        rows.append(Row(row["Dialogue"], target, row["Question"], row["Choices"], right, row.get("Tags", [])))
    return rows


def said(speaker: str, text: str) -> str:
    return f"{speaker}: {text}" if speaker else text


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + "." * (text[-1] not in ".?!")


def words_of(text: str) -> set[str]:
    """Stems of the longer words."""
    return {word[:5].removesuffix("s") for word in re.findall(r"[a-z]{3,}", text.lower())}


class Mix:
    """Draws questions from one split of the sets. No row of a set comes twice before all have come once."""

    def __init__(self, folder: Path, split: str, seed: int = 0) -> None:
        self.rng = random.Random(seed)
        self.sets = {name: read_set(folder / f"{name}.{split}.jsonl") for name in SETS}
        self._decks: dict[str, list[Row]] = {name: [] for name in SETS}
        self.sentences = {
            name: {tag: option for row in rows for tag, option in zip(row.tags, row.options, strict=False)}
            for name, rows in self.sets.items()
        }

    def questions(self) -> Iterator[tuple[str, Question]]:
        """An endless stream of kinds and questions."""
        shares = SETS | DERIVED
        while True:
            (kind,) = self.rng.choices(list(shares), list(shares.values()))
            make: Callable[[], Row] = getattr(self, kind) if kind in DERIVED else lambda kind=kind: self.plain(kind)
            yield kind, self.as_question(make())

    def as_question(self, row: Row) -> Question:
        """Some questions keep only their right options, or only their wrong ones."""
        rng = self.rng
        right, wrong = ([at for at, each in enumerate(row.right) if each == side] for side in (True, False))
        chance = rng.random()
        right, wrong = (
            (right, []) if chance < 0.03 and right else ([], wrong) if chance < 0.08 and wrong else (right, wrong)
        )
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

    def request(self, name: str, turns: Sequence[str], right: set[str], wrong: Sequence[str] = ()) -> Row:
        """A customer's turns, with the tags that are `right` and `wrong`, some that resemble them, and some others."""
        rng, sentences = self.rng, self.sentences[name]
        speaker = rng.choice(CUSTOMERS)
        who = speaker.lower() if len(speaker) > 1 else "customer"
        seen = words_of(" ".join([*turns, *right]).replace("_", " ")) - words_of(COMMON_WORDS)
        alike = [tag for tag in sentences if words_of(tag.replace("_", " ")) & seen]
        drawn = [*sorted(right), *wrong, *rng.sample(alike, min(2, len(alike))), *rng.sample(list(sentences), 6)]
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

    def wish(self, tag: str, frames: Sequence[str]) -> str:
        """A sentence that asks for, or turns down, what a tag's own sentence says is wanted."""
        wanted = self.sentences["clinc150"][tag].removeprefix("The user wants ").rstrip(".")
        wanted = re.sub(r"\bthey\b", "I", re.sub(r"\btheir\b", "my", wanted)).replace("I are", "I am")
        verb = wanted.startswith("to ")
        bare = wanted.removeprefix("to ") if verb else self.rng.choice(["get ", "give me ", "send "]) + wanted
        return self.rng.choice(frames).format(wanted, to=wanted if verb else f"for {wanted}", bare=bare)

    def wishable(self, count: int, besides: set[str]) -> list[str]:
        sentences = self.sentences["clinc150"]
        tags = [tag for tag, each in sentences.items() if each.startswith("The user wants ") and tag not in besides]
        # Most of the set's wishes are to know something, which people seldom turn down.
        return list(
            dict.fromkeys(self.rng.choices(tags, [1 if " to know" in sentences[tag] else 5 for tag in tags], k=count))
        )

    def denied(self) -> Row:
        """What is turned down is no tag. The same words without the denial are."""
        row = self.draw("clinc150", labelled=True)
        parts, right = ([sentence(row.text)], row.right_tags) if self.rng.random() < 0.7 else ([], set())
        named = self.wishable(self.rng.randint(1, 2), right)
        for tag in named:
            wanted = self.rng.random() < 0.3
            parts.append(self.wish(tag, WISHES if wanted else DENIALS))
            right = right | {tag} if wanted else right
        return self.request("clinc150", [" ".join(self.rng.sample(parts, len(parts)))], right, named)

    def quoted(self) -> Row:
        """What only an earlier mail or its footer says is no tag of the reply."""
        rng, row, earlier = self.rng, self.draw("clinc150", labelled=True), self.draw("clinc150", labelled=True)
        reply, right = (sentence(row.text), row.right_tags) if rng.random() < 0.8 else (rng.choice(FILLERS), set())
        offered = self.wishable(rng.randint(1, 3), right)
        lines = [" ".join(self.wish(tag, OFFERS) for tag in offered), sentence(earlier.text)]
        lines = [f"{'>' * rng.randint(1, 2)} {line}" for line in rng.sample(lines, rng.randint(1, 2))]
        header = rng.choice(REPLY_HEADERS).format(name=rng.choice(["Support", "Customer", *NAMES[:4]]))
        mail = "\n".join(filter(None, [reply, header, *lines]))
        return self.request("clinc150", [mail], right, [*offered, *sorted(earlier.right_tags)])

    def buried(self) -> Row:
        """One request somewhere in a talk about something else."""
        row, talk = self.draw("clinc150", labelled=True), self.draw(self.rng.choice(["casino", "persuasion"])).dialogue
        request, place = self.request("clinc150", [row.text], row.right_tags), self.rng.randint(0, len(talk))
        return replace(request, dialogue=[*talk[:place], *request.dialogue, *talk[place:]])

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

    def retold(self) -> Row:
        """A situation as one turn among others, which the question points at."""
        rng, names = self.rng, self.rng.sample(NAMES, 2)
        name = rng.choice(["socialiqa", "socialiqa", "atomic", "snli-cf"])
        row = next(row for row in iter(lambda: self.draw(name), None) if len(row.dialogue) == 1)
        texts = [self.draw(rng.choice(["goemotions", "brighter-en", "comve"])).text for _ in range(rng.randint(1, 4))]
        texts.insert(rng.randint(0, len(texts)), row.text)
        turns = [said(names[place % 2], text) for place, text in enumerate(texts)]
        question = re.sub(r"\b(before|after|from|of) (this|what is said)\?$", r"\1 the target?", row.question)
        return replace(
            row,
            dialogue=turns,
            target=row.text if rng.random() < 0.7 or "target" in question else "",
            question=question,
        )
