"""Finding the target in a dialogue, and the turns around it."""

from collections.abc import Sequence


def one_line(text: str) -> str:
    return " ".join(text.split())


def target_turn(dialogue: Sequence[str], target: str) -> int | None:
    """The shortest turn that holds the target, so that `Yes.` is not found inside a longer turn."""
    wanted = one_line(target).lower()
    holding = [index for index, turn in enumerate(dialogue) if wanted and wanted in one_line(turn).lower()]
    return min(holding, key=lambda index: len(dialogue[index]), default=None)


def turns_near(dialogue: Sequence[str], target: str, radius: int | None) -> list[str]:
    """The turns within `radius` of the target, or of the last turn. A radius below zero leaves none."""
    if radius is None:
        return list(dialogue)
    centre = target_turn(dialogue, target)
    centre = len(dialogue) - 1 if centre is None else centre
    return list(dialogue[max(0, centre - radius) : max(0, centre + radius + 1)])
