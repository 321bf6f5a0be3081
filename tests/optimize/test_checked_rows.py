"""A row that a person has just checked is not sent back to them."""

import rexgot
from tests.fakes import questions


def test_a_label_is_not_marked_for_review_unless_its_options_have_changed(engine):
    labels = questions(8)
    program = rexgot.Compiler(trials=1).compile(rexgot.load_program("prompt"), trainset=labels)
    first = labels[0]
    reordered = first.model_copy(update={"options": first.options[::-1]})
    with_a_new_tag = first.model_copy(update={"options": [*first.options, "an odd thing new"]})
    rows = [first, reordered, with_a_new_tag, *questions(1, start=8)]
    found = rexgot.predict(program, rows, review_below=1.1)
    assert [each.review for each in found] == [False, False, True, True]
