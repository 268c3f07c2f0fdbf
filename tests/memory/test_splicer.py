"""The traced, quicker way to run one copy beside the team that it was traced from."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import assume, given
from hypothesis import strategies as st

from fsc_wrappers import Options
from fsc_wrappers.memory.episode import Episode
from fsc_wrappers.memory.splicer import Splicer, episode_for
from fsc_wrappers.memory.team import Team
from support.drivers import ENCODINGS
from support.strategies import DISCRETES, SIMPLE, options_for, scripts, seeded


def assert_identical(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        for key in ours:
            assert_identical(ours[key], theirs[key])
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("encoding", ENCODINGS)
@seeded(120)
@given(data=st.data())
def test_splicer_gives_what_the_team_gives(encoding, data):
    finite = DISCRETES | st.lists(DISCRETES, min_size=1, max_size=2).map(spaces.Tuple)
    script = data.draw(scripts(finite if encoding == "index" else SIMPLE))
    options = Options(encoding=encoding, **data.draw(options_for(script, rewards=False)))
    try:
        team = Team(script.observation_spaces, script.action_spaces, options)
    except ValueError as error:
        assume("past the int64 limit" not in str(error))
        raise
    plays = []
    for episode in (Splicer(team), Episode(team)):
        plays.append([episode.begin(script.observations[0])])
        for actions, observations in zip(script.actions, script.observations[1:]):
            acted = np.array([agent in actions for agent in script.agents])
            plays[-1].append(episode.advance(episode.read(actions), observations, None, acted))
    for seen, ours, theirs in zip(script.observations, *plays):
        for agent in seen:
            assert_identical(ours[agent], theirs[agent])


@pytest.mark.parametrize(("agents", "kind"), [(2, Splicer), (200, Episode)])
def test_arrays_take_over_where_there_are_many_small_pieces(agents, kind):
    each = dict.fromkeys(range(agents), spaces.Discrete(3))
    assert type(episode_for(Team(each, each, Options()))) is kind
