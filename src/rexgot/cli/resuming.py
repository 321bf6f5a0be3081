"""Whether the running command, if it stopped now, would go on where it was when run again."""

from dataclasses import dataclass, field

_SAVE_THEIR_OWN_PROGRESS = ("compare", "finetune")
_GO_ON_FROM_THE_CACHE = ("predict", "eval", "compile")


@dataclass
class Resuming:
    """`replies_kept` says, for each model that the command has loaded, whether a later run finds its replies."""

    command: str | None = None
    saves_progress: bool = False
    replies_kept: list[bool] = field(default_factory=list)

    def start(self, command: str | None) -> None:
        self.command = command
        self.saves_progress = command in _SAVE_THEIR_OWN_PROGRESS
        self.replies_kept = []

    def advice(self) -> str:
        """The end of a message that says why the command stopped."""
        if self.saves_progress:
            return "; what was saved is kept, and the same command resumes"
        if self.command not in _GO_ON_FROM_THE_CACHE or not self.replies_kept:
            return ""
        if all(self.replies_kept):
            return "; the replies so far are cached, and the same command resumes"
        return "; the replies so far are not cached, so another run asks for them again"


current = Resuming()
