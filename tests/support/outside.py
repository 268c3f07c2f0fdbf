"""Checks a wrapper round an environment that we did not write, against a bare twin of it."""

import copy

from support import naive
from support.scripted import Script


def seeded_spaces(env):
    actions = {agent: copy.deepcopy(env.action_space(agent)) for agent in env.possible_agents}
    for number, space in enumerate(actions.values()):
        space.seed(number)
    return {agent: env.observation_space(agent) for agent in actions}, actions


def check_parallel(bare, env, steps=12, **options):
    """Play both with one seed. Every wrapped observation must hold the twin's naive history."""
    script = Script(*seeded_spaces(bare), [copy.deepcopy(bare.reset(seed=1)[0])])
    seen = [env.reset(seed=1)[0]]
    while bare.agents and len(script.actions) < steps:
        assert env.agents == bare.agents
        script.actions.append({a: script.action_spaces[a].sample() for a in bare.agents})
        observations, *outcome, _ = bare.step(dict(script.actions[-1]))
        script.observations.append(copy.deepcopy(observations))
        wrapped, *same, _ = env.step(dict(script.actions[-1]))
        assert same == outcome
        seen.append(wrapped)
    for t, observations in enumerate(seen):
        assert observations.keys() == script.observations[t].keys()
        for agent, observation in observations.items():
            assert env.observation_space(agent).contains(observation)
            expected = naive.information(script, agent, t, **options)
            assert naive.plain(env.describe(agent, observation)) == naive.plain(expected)
