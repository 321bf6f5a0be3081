from hypothesis import given
from hypothesis import strategies as st

from rexgot.programs.vote import selected, settled, vote

BALLOTS = st.lists(st.lists(st.sampled_from([0.0, 1.0]), min_size=4, max_size=4), min_size=1, max_size=7)


def test_the_two_votes_can_differ():
    ballots = [[1, 1, 0], [1, 0, 1], [0, 1, 1]]
    assert vote(ballots, "option").answer == [0, 1, 2]
    assert vote(ballots, "path").answer == [0, 1]


def test_a_tied_option_goes_the_way_of_the_first_path():
    outcome = vote([[1, 0], [0, 1]])
    assert (outcome.answer, outcome.tie, outcome.counts) == ([0], True, [1, 1])


def test_tied_paths_are_parted_by_their_agreement_with_the_rest():
    assert vote([[0, 0, 1], [1, 0, 0], [1, 1, 0]], "path").answer == [0]


def test_two_agreeing_paths_settle_a_written_vote_and_one_does_not():
    assert settled([[1, 0], [1, 0]], 0.5, 1.0)
    assert not settled([[1, 0]], 0.5, 1.0) and not settled([[1, 0], [1, 1]], 0.5, 1.0)


@given(BALLOTS)
def test_a_majority_always_wins_an_option(ballots):
    outcome = vote(ballots)
    for index, count in enumerate(outcome.counts):
        assert 2 * count == len(ballots) or (index in outcome.answer) == (2 * count > len(ballots))


@given(BALLOTS)
def test_the_path_vote_picks_a_most_common_answer(ballots):
    answers = [selected(ballot, 0.5) for ballot in ballots]
    assert answers.count(vote(ballots, "path").answer) == max(map(answers.count, answers))
