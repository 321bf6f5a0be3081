from pathlib import Path

import pytest

from rexgot import RexgotError
from rexgot.outputs import Partial, check_output, check_regenerable, regenerate, replacing, write_atomically


@pytest.fixture
def private():
    path = Path("mine.csv")
    path.write_text("mine")
    path.chmod(0o600)
    return path


def mode(path):
    return path.stat().st_mode & 0o777


def test_an_existing_file_needs_overwrite(private):
    with pytest.raises(RexgotError, match="--overwrite"):
        check_output(private)
    check_output(private, overwrite=True)
    check_output(Path("new/folder/out.csv"))
    assert list(Path().iterdir()) == [private]


@pytest.mark.parametrize("name", ["mine.csv", "folder/../mine.csv", "soft.csv", "hard.csv", "folder", "mine.csv/x.csv"])
def test_an_input_or_a_folder_is_refused_even_with_overwrite(private, name):
    Path("folder").mkdir()
    Path("soft.csv").symlink_to(private)
    Path("hard.csv").hardlink_to(private)
    with pytest.raises(RexgotError, match="choose another"):
        check_output(Path(name), overwrite=True, inputs=[None, "mine.csv"])


def test_a_replaced_file_keeps_its_mode_and_its_links(private):
    Path("link.csv").symlink_to(private)
    with replacing(Path("link.csv")) as draft:
        assert mode(draft) == 0o600
        draft.write_text("new")
    assert (private.read_text(), mode(private), Path("link.csv").is_symlink()) == ("new", 0o600, True)


def test_a_new_file_has_the_usual_mode():
    Path("usual").touch()
    write_atomically(Path("new"), "text")
    assert mode(Path("new")) == mode(Path("usual"))


def test_a_failed_write_leaves_the_old_file_and_no_draft(private):
    with pytest.raises(ZeroDivisionError), replacing(private) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert private.read_text() == "mine" and list(Path().iterdir()) == [private]


def test_a_partial_file_takes_a_free_name_and_spares_a_file_that_appears():
    Path("out.partial.csv").write_text("mine")
    partial = Partial(Path("out.csv"))
    Path("out.csv").write_text("saved meanwhile")
    with pytest.raises(RexgotError, match=r"out\.partial-2\.csv"):
        partial.finish(overwrite=False)
    assert [Path(name).read_text() for name in ("out.partial.csv", "out.csv")] == ["mine", "saved meanwhile"]


def test_only_an_unchanged_file_of_ours_is_regenerated(private):
    table = Path("results.md")
    regenerate(table, "Results: 1")
    check_regenerable(table, "Results")
    table.write_text("Results: 1, and my notes")
    for path in (table, private):
        with pytest.raises(RexgotError, match="--overwrite"):
            check_regenerable(path, "Results")
    Path(".rexgot-checksums").unlink()
    check_regenerable(table, "Results")
