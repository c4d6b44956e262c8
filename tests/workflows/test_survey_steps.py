"""The survey's benchmark times steps by their names, which no type check follows."""

import tilestereo
from benchmarks import survey
from support.pairs import square_before_a_wall


def test_the_survey_and_the_vote_are_both_timed():
    with survey.timing_steps() as seconds:
        tilestereo.match(*square_before_a_wall(), preset="fast")
    assert len(seconds) == 2
