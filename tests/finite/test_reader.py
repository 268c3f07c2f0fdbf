import gzip
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fsc_wrappers as fsc
from fsc_wrappers.games.dectiger import DecTiger
from fsc_wrappers.games.problems import ProblemError, parse_problem
from support.finite_games import assert_same_game, dense, dense_rewards, distributions, published
from support.problem_writer import Writer

DOORS = """\
agents: ann bob
discount: 0.9
values: reward
states: left right
start: uniform
actions:
wait push
wait push
observations:
quiet loud
2
T: * :
uniform
T: wait wait :
identity
O: * :
uniform
O: wait * : left :
0.5 0.25 0.25 0
R: * : * : * : * : -1
R: push push : left : * : * : +20
R: push wait : * : right : loud * : 7
"""
CORRIDOR = """\
discount: 0.95
states: 3
actions: L R
observations: wall open
start: 0.5 0.5 0
T: L identity
T: R
0 1 0
0 0 1
0 0 1
T: R : 2 reset
O: * uniform
O: * : 2 : wall 1
O: * : 2 : open 0
R: R : 1 : * : * 1e1
"""


def test_a_small_dpomdp_has_the_tables_that_it_spells_out():
    transitions = np.full((2, 2, 2, 2), 0.5)
    transitions[:, 0, 0] = np.eye(2)
    observations = np.full((2, 2, 2, 2, 2), 0.25)
    observations[0, :, 0] = [[0.5, 0.25], [0.25, 0]]
    rewards = np.full((2, 2, 2), -1.0)
    rewards[0, 1, 1] = 20
    rewards[:, 1, 0] = 0.25 * 7 - 0.75
    game = parse_problem(DOORS)
    assert_same_game(
        game, fsc.FiniteGame.from_arrays(transitions, observations, rewards, [0.5] * 2)
    )
    assert (game.discount, game.state_names) == (0.9, ["left", "right"])


def test_a_small_pomdp_has_the_tables_that_it_spells_out():
    transitions = np.stack([np.eye(3), [[0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]]], axis=1)
    observations = np.tile([[0.5, 0.5], [0.5, 0.5], [1, 0]], (2, 1, 1))
    rewards = [[0, 0], [0, 10], [0, 0]]
    expected = fsc.FiniteGame.from_arrays(transitions, observations, rewards, [0.5, 0.5, 0])
    assert_same_game(parse_problem(CORRIDOR), expected)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    sizes=st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2)), min_size=1, max_size=3),
    states=st.integers(1, 3),
    is_joint=st.booleans(),
)
def test_whatever_is_written_is_read_back(seed, sizes, states, is_joint):
    rng, (actions, counts) = np.random.default_rng(seed), zip(*sizes)
    joint_actions, joint_observations = math.prod(actions), math.prod(counts)
    transitions = distributions(rng, (joint_actions, states, states))
    observations = distributions(rng, (joint_actions, states, joint_observations))
    rewards = rng.integers(-2, 3, (joint_actions, states, states, joint_observations)) * 1.5
    start = distributions(rng, (states,))
    writer = Writer(rng, actions, counts, states, is_joint or len(sizes) > 1)
    expected = fsc.FiniteGame.from_arrays(
        transitions.swapaxes(0, 1).reshape(states, *actions, states),
        observations.reshape(*actions, states, *counts),
        np.einsum("ast,ato,asto->sa", transitions, observations, rewards).reshape(states, *actions),
        start,
    )
    game = parse_problem(writer.text(transitions, observations, rewards, start))
    assert_same_game(game, expected)
    can_come = dense(game.tables)[:-1] > 0
    by_outcome = rewards.swapaxes(0, 1)[np.einsum("ast,ato->sato", transitions, observations) > 0]
    np.testing.assert_array_equal(dense_rewards(game.tables)[:-1][can_come][:, 0], by_outcome)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "blank lines and indents": lambda text: text.replace("\n", "  \n\n  ").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "tight colons": lambda text: re.sub(" *: *", ":", text).encode(),
    "loose colons": lambda text: text.replace(":", " : ").encode(),
    "upper case": lambda text: re.sub(
        r"(?m)^\w+:|uniform|identity|reset|reward", lambda word: word[0].upper(), text
    ).encode(),
    "lower case": lambda text: re.sub(r"(?m)^\w:", lambda word: word[0].lower(), text).encode(),
    "utf-8 comments": lambda text: text.replace("\n", " # café: T: 1\n").encode(),
    "latin-1 comments": lambda text: text.replace("\n", " # café\n").encode("latin-1"),
    "accented names": lambda text: text.replace("wall", "mûr").replace("push", "tiré").encode(),
    "quotes": lambda text: re.sub(r"wait|wall|reward|\*", r'"\g<0>"', text).encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(("name", "text"), [("a.dpomdp", DOORS), ("a.POMDP.gz", CORRIDOR)])
def test_files_as_people_save_them_give_the_same_game(tmp_path, name, text, way):
    content = SAVED[way](text)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_same_game(fsc.read_problem(tmp_path / name), parse_problem(text))


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", [1 / 3] * 3),
        ("start: 2", [0, 0, 1]),
        ("start: UNIFORM", [1 / 3] * 3),
        ("start include: 0 2", [0.5, 0, 0.5]),
        ("start exclude: 0", [0, 0.5, 0.5]),
        ("start: 0.333333 0.333333 0.333333", [1 / 3] * 3),
    ],
)
def test_each_form_of_start(start, expected):
    game = parse_problem(CORRIDOR.replace("start: 0.5 0.5 0", start))
    np.testing.assert_allclose(dense(game.tables)[-1, :, 2], expected)  # observation 2 is the blank


@pytest.mark.parametrize(
    ("spaced", "written"),
    [
        ("R: L : 0 : * : * -1", "R: L : 0 : * : * - 1"),
        ("R: L : 0 : * : * -1", "R: L : 0 : * : * -\n1"),
        ("R: L : 0 : * : * -1", "R:L:0:*:*-1"),
        ("R: L : 0 : * : * 2.5", "R:L:0:*:*2.5"),
        ("R: L : 0 : * : 1 -3", "R:L:0:*:1-3"),
        ("R: L : 0 : * : wall 3", "R:L:0:*:wall+ 3"),
        ("R: L : 0 : * 0.1 -2", "R:L:0:*1e-1-2"),
        ("R: L : 0 : * 1 -2 R: R : 0 : * 3 4", "R: L : 0 : * 1 -2R: R : 0 : * 3 4"),
        ("T: R identity T: 0 uniform", "T:*identity T:0uniform"),
    ],
)
def test_spaces_matter_no_more_than_to_cassandras_scanner(spaced, written):
    first, second = (parse_problem(CORRIDOR + text).tables for text in (spaced, written))
    np.testing.assert_array_equal(dense(first), dense(second))
    np.testing.assert_array_equal(dense_rewards(first), dense_rewards(second))


def test_a_name_is_never_cut_into_a_name_and_a_number():
    text = (
        "states:1actions: 1R a+1 observations: o o-1 T:* identity O:* uniform R: 1R : * : * : o-1 4"
    )
    assert parse_problem(text + " T: a+1 identity").tables.rewards.ravel().tolist() == [2, 0]
    with pytest.raises(ProblemError, match=r"unknown state '0\.5'"):
        parse_problem(CORRIDOR + "T: L : 0 : 0.5")


@pytest.mark.parametrize(("old", "line"), [("O: * uniform", 12), ("T: L", 6), ("O: * : 2 : w", 13)])
def test_an_unknown_keyword_in_a_pomdp_is_blamed_at_its_own_line(old, line):
    with pytest.raises(ProblemError, match=f"^line {line}: unknown statement '{old[0] * 2}:"):
        parse_problem(CORRIDOR.replace(old, old[0] + old))


@pytest.mark.parametrize("tail", ["left : * : * : 20 -5", "left : 20 -5"])
def test_a_reward_for_each_agent(tail):
    rewards = parse_problem(DOORS.replace("left : * : * : +20", tail)).tables.rewards
    assert rewards[:, 3].tolist() == [[20, -5], [-1, -1]]
    overridden = DOORS.replace("* : * : * : * : -1", "* : * : * : * : -1 -2")
    assert parse_problem(overridden).tables.rewards[:, 3].tolist() == [[20, 20], [-1, -2]]


def test_the_short_reward_of_sdms():
    short = DOORS.replace("push push : left : * : * : +20", '"push" "push" : "left" : 20')
    assert_same_game(parse_problem(short), parse_problem(DOORS))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("T: wait wait", "T: wait jump", 14, "unknown action 'jump'.*of agent bob .*wait, push"),
        ("loud * : 7", "bang * : 7", 22, "unknown observation 'bang'.*of agent ann .*quiet, loud"),
        ("O: * :\nuniform\nO:", "OO: * :\nuniform\nOO:", 16, "unknown statement 'OO: "),
        ("R: push push", "R1: push push", 21, "unknown statement 'R1:.*a reward for each agent"),
        ("R: push push", "R: ann : push push", 21, "a reward for each agent"),
        ("* : * : +20", "* :\n1 2 3 4 5 6 7 8", 21, "a reward for each agent"),
        ("+20", "20\n5", 21, "a reward for each agent"),
        ("left : * : * : +20", "left :\n20 5", 21, "expected 8 numbers, got 2"),
        ("T: wait wait", "T: 9", 14, "one action for each of 2 agents or an index below 4"),
        ("0.25 0.25 0", "0.25 0.25 0.1", 18, "action 'wait wait' and next state 'left' sum to 1.1"),
        ("0.25 0.25 0", "0.25 0.25", 18, "expected 4 numbers, got 3"),
        ("0.5 0.25", "0,5 0,25", 19, "'0,5'; write decimals with a point"),
        ("0.5 0.25", "1.0 -0.25", 19, "between 0 and 1, got -0.25"),
        ("+20", "nan", 21, "expected a number, got 'nan'"),
        ("+20", "1e999", 21, "too large"),
        ("T: * :\nuniform\n", "\n\n", 22, "no transition given for action 'wait push'"),
        ("discount: 0.9", "discount: 1.5", 2, "between 0 and 1"),
        ("values: reward", "values: profit", 3, "'reward' or 'cost'"),
        ("values: reward", "horizon: 3", 3, "unknown statement 'horizon: 3'"),
        ("values: reward", "states: 2", 4, "already given on line 3"),
        ("states: left right", "", 22, "'states:' is missing"),
        ("states: left right", "states: left left", 4, "two states are named 'left'"),
        ("states: left right", "states: 0", 4, "whole number from 1"),
        ("states: left right", "states: 19000000", 4, "too large"),
        ("start: uniform", "start: 0.5 0.6", 5, "sum to 1.1"),
        ("start: uniform", "start exclude: left right", 5, "no state is left"),
        ("wait push\nwait push", "wait push\n", 6, "each of 2 agents, got 1"),
        ("agents:", "Doors\nagents:", 1, "expected a header"),
        ("R: push push", "Q: push push", 21, "unknown statement"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, line, cause):
    with pytest.raises(ProblemError, match=f"^line {line}: .*{cause}"):
        parse_problem(DOORS.replace(old, new))


def test_wildcards_that_would_fill_the_memory_are_refused():
    text = "states: 100000\nactions: 2\nobservations: 1\nO: * uniform\nT: * "
    with pytest.raises(ProblemError, match=r"line 5: .*20,000,000,000 entries"):
        parse_problem(text + "uniform")
    assert parse_problem(text + "identity").tables.states == 100_000


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pomdp.gz", gzip.compress(CORRIDOR.encode())[:-20], "not a sound gzip file"),
        ("a.pomdp.gz", CORRIDOR.encode(), "not a sound gzip file"),
        ("a.pomdp", CORRIDOR.encode("utf-16"), "a.pomdp, line 1: .*UTF-8"),
        ("a.dpomdp", DOORS.partition("\n")[2].encode(), "line 1: the header 'agents:' is missing"),
        ("a.pomdp", b"", "line 1: the header 'states:' is missing"),
    ],
)
def test_files_that_are_not_problems(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        fsc.read_problem(tmp_path / name)


WORDS = [":", "*", "\n", "T", "R:", "O:", "start", "uniform", "identity", "reset", "0", "1", "7"]
WORDS += ["-1", "0.5", "1e400", "9" * 30, '"', "#", "agents: 3", "²", "states:", ""]


@settings(max_examples=600, deadline=None, derandomize=True)
@given(
    text=st.sampled_from([DOORS, CORRIDOR]),
    edits=st.lists(
        st.tuples(st.integers(0, 300), st.sampled_from(WORDS) | st.text(max_size=3)), max_size=4
    ),
)
def test_a_damaged_file_is_a_valid_game_or_an_error_with_a_line(text, edits):
    pieces = re.split(r"([ \n])", text)
    for place, word in edits:
        pieces[place % len(pieces)] = word
    text = "".join(pieces)
    try:
        game = parse_problem(text)
    except ProblemError as error:
        assert 1 <= error.line <= len(re.split(r"\r\n?|\n", text))
    else:
        np.testing.assert_allclose(dense(game.tables).sum(axis=(1, 2)), 1)


@pytest.mark.parametrize(
    ("name", "states", "actions"),
    [
        ("4x3.95", 11, (4,)),
        ("cheese.95", 11, (4,)),
        ("hallway", 60, (5,)),
        ("paint.95", 4, (4,)),
        ("shuttle.95", 8, (3,)),
        ("tiger.95", 2, (3,)),
        ("Grid3x3corners", 81, (5, 5)),
        ("GridSmall", 16, (5, 5)),
        ("GridSmall.quoted", 16, (5, 5)),
        ("Mars", 256, (6, 6)),
        ("boxPushingUAI07", 100, (4, 4)),
        ("broadcastChannel", 4, (2, 2)),
        ("fireFighting_2_3_3", 432, (3, 3)),
        ("recycling", 4, (3, 3)),
    ],
)
def test_published_files_read(name, states, actions):
    tables = fsc.read_problem(published(name)).tables
    assert (tables.states, tables.action_counts) == (states, actions)


def test_the_bundled_dectiger_is_the_published_one():
    assert_same_game(fsc.read_problem(published("dectiger")), DecTiger())


def test_the_published_tour_of_the_syntax_is_refused():
    with pytest.raises(ProblemError, match="line 199: unknown action"):
        fsc.read_problem(published("example"))
