"""How a signature's output states verdicts: as a yes or no, or by naming options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_origin

import dspy

from rexgot.programs.asking import replies
from rexgot.question import LETTERS
from rexgot.signatures import Verdict

Kind = Literal["yes/no", "letters", "numbers", "texts"]


@dataclass(frozen=True)
class Form:
    """`field` is the output that holds the verdicts. `naming_wrong` says that it lists the wrong options.

    `options_by_name` says that the `options` input is a dict, and not a list. `letters` are those of the options that
    are shown, in order.
    """

    field: str
    kind: Kind
    naming_wrong: bool = False
    options_by_name: bool = True
    letters: Sequence[str] = LETTERS

    @property
    def per_option(self) -> bool:
        return self.kind == "yes/no"

    def lettered_as(self, fields: Mapping[str, Any]) -> Self:
        """The form of a demonstration or a request, whose `options` may have any letters."""
        options = fields.get("options")
        return replace(self, letters=list(options)) if isinstance(options, Mapping) and self.kind != "numbers" else self

    def names(self, options: Sequence[str]) -> list[Any]:
        """What the output calls each option."""
        if self.kind == "texts":
            return list(options)
        return list(range(len(options)) if self.kind == "numbers" else self.letters[: len(options)])

    def as_input(self, options: Sequence[str]) -> Any:
        return dict(zip(self.names(options), options, strict=True)) if self.options_by_name else list(options)

    def as_output(self, options: Sequence[str], right: Sequence[bool]) -> Any:
        """The value that states these verdicts. A yes or no states one."""
        if self.per_option:
            return right[0]
        return [name for name, each in zip(self.names(options), right, strict=True) if each != self.naming_wrong]

    def verdicts(self, output: Any, options: Sequence[str]) -> list[bool] | None:
        """The verdicts that a typed output states, or None if it names something that is no option."""
        if self.per_option:
            return [output] if isinstance(output, bool) else None
        if not isinstance(output, list):
            return None
        names = self.names(options)
        if all(each in names for each in output):
            return [(name in output) != self.naming_wrong for name in names]
        # A model may write a name in its own way, such as "(A)".
        return self.read("\n".join(map(str, output)), options)

    def read(self, reply: str, options: Sequence[str]) -> list[bool] | None:
        """The verdicts that a written reply states, or None if it is not in the agreed form."""
        if self.per_option:
            right = replies.read_yes_no(reply)
            return None if right is None else [right]
        names = self.letters[: len(options)]
        if self.kind == "numbers":
            names = [str(number) for number in self.names(options)]
            # MCCI's checkpoint parts its answers with a backslash and n, of which its tokenizer keeps the n.
            reply = re.sub(r" \\?n ", "\n", reply)
        named = replies.read_selection(reply, options, names, self.naming_wrong)
        if named is None and self.kind == "texts":
            named = replies.match_texts(reply, options)
        return None if named is None else [(index in named) != self.naming_wrong for index in range(len(options))]


def form_of(signature: type[dspy.Signature]) -> Form | None:
    """The verdict is the first output whose type can state one. None if there is no such output."""
    options = signature.input_fields.get("options")
    by_name = options is None or get_origin(options.annotation) is dict
    kinds: dict[Any, Kind] = {}
    if "option" in signature.input_fields:
        kinds = {bool: "yes/no"}
    elif options:
        kinds = {list[int]: "numbers", list[str]: "letters" if by_name else "texts"}
    for name, output in signature.output_fields.items():
        if output.annotation in kinds:
            return Form(name, kinds[output.annotation], naming_wrong=name == "excluded", options_by_name=by_name)
    return None


def verdict_inputs(signature: type[dspy.Signature]) -> list[str]:
    """The names of the inputs that take an earlier step's verdicts."""
    return [name for name, field in signature.input_fields.items() if field.annotation == list[Verdict]]


def options_in(fields: Mapping[str, Any]) -> list[str]:
    """The texts of the options among a predictor's inputs."""
    options = fields.get("options") or [fields["option"]]
    return list(options.values() if isinstance(options, Mapping) else options)


def option_to_show(right: Sequence[bool], place: int) -> int:
    """For a demonstration that shows one option. They alternate by `place`, so that they do not all say yes."""
    wanted = place % 2 == 0
    return right.index(wanted) if wanted in right else 0
