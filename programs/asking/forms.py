"""How a signature's output states verdicts: as a yes or no, or by naming options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import dspy

from rexgot.programs.asking import replies
from rexgot.question import LETTERS


@dataclass(frozen=True)
class Form:
    """`field` is the output that holds the verdicts. `naming_wrong` says that it lists the wrong options."""

    field: str
    kind: Literal["yes/no", "letters", "numbers", "texts"]
    naming_wrong: bool = False

    def names(self, options: Sequence[str]) -> list[Any]:
        """What the output calls each option."""
        names: dict[str, Sequence[Any]] = {"numbers": range(len(options)), "texts": options}
        return list(names.get(self.kind, LETTERS[: len(options)]))

    def as_input(self, options: Sequence[str]) -> Any:
        return list(options) if self.kind == "texts" else dict(zip(self.names(options), options, strict=True))

    def as_output(self, options: Sequence[str], right: Sequence[bool]) -> Any:
        """The value that states these verdicts. A yes or no states one."""
        if self.kind == "yes/no":
            return right[0]
        return [name for name, each in zip(self.names(options), right, strict=True) if each != self.naming_wrong]

    def verdicts(self, output: Any, options: Sequence[str]) -> list[bool] | None:
        """The verdicts that a typed output states, or None if it names something that is no option."""
        if self.kind == "yes/no":
            return [output] if isinstance(output, bool) else None
        if not isinstance(output, list):
            return None
        return self.read("\n".join(map(str, output)), options) if output else [self.naming_wrong] * len(options)

    def read(self, reply: str, options: Sequence[str]) -> list[bool] | None:
        """The verdicts that a written reply states, or None if it is not in the agreed form."""
        if self.kind == "yes/no":
            right = replies.read_yes_no(reply)
            return None if right is None else [right]
        if self.kind == "numbers":
            # MCCI's checkpoint parts its answers with a backslash and n, of which its tokenizer keeps the n.
            reply = re.sub(r" \\?n ", "\n", reply)
        names = list(map(str, self.names(options) if self.kind == "numbers" else LETTERS[: len(options)]))
        named = replies.read_selection(reply, options, names, self.naming_wrong)
        if named is None and self.kind == "texts":
            named = replies.match_texts(reply, options)
        return None if named is None else [(index in named) != self.naming_wrong for index in range(len(options))]


_FORMS = (
    Form("right", "yes/no"),
    Form("excluded", "letters", naming_wrong=True),
    Form("answer", "letters"),
    Form("numbers", "numbers"),
    Form("texts", "texts"),
)


def form_of(signature: type[dspy.Signature]) -> Form | None:
    """None for a signature that asks for no verdict."""
    return next((form for form in _FORMS if form.field in signature.output_fields), None)


def options_in(fields: Mapping[str, Any]) -> list[str]:
    """The texts of the options among a predictor's inputs."""
    options = fields.get("options") or [fields["option"]]
    return list(options.values() if isinstance(options, Mapping) else options)
