"""Turns a .dpomdp or .pomdp file into a finite game."""

from __future__ import annotations

import gzip
import math
import os
import re
import zlib
from pathlib import Path

import numpy as np

from fsc_wrappers.games.finite import FiniteGame
from fsc_wrappers.games.problems.entries import Entries
from fsc_wrappers.games.problems.header import Choice, Header
from fsc_wrappers.games.problems.statements import (
    PER_AGENT_REWARDS,
    ProblemError,
    Statement,
    clean,
    number_words,
    split,
)
from fsc_wrappers.games.tables import Outcomes, Tables, entries_of, is_off

MAX_CHARACTERS = 200_000_000

_AGENTS = re.compile(r"^[^\S\n]*agents\s*:", re.I | re.M)
# In a .pomdp, a last field that no space parts from what follows: "*-1", "0uniform", "wall+1".
_LAST_FIELD = re.compile(r"\*|\d+(?=[-+a-df-z])|[^+]+(?=\+)", re.I)


def read_problem(path: str | os.PathLike[str], *, horizon: int | None = None) -> FiniteGame:
    """Read a .dpomdp or .pomdp file.

    Args:
        path: The file. It is read as gzip if its name ends in .gz.
        horizon: The steps in an episode, or None for no end.

    Returns:
        The game, with the file's discount and names. Its agents are "0", "1" and so on.

    Raises:
        ValueError: The file is not a valid problem. The message gives the line and the cause.

    Example:
        >>> import tempfile
        >>> text = "states: 1 actions: wait work observations: 1 T: * identity O: * uniform"
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "job.pomdp")
        ...     _ = path.write_text(text + " R: work : * : * : * 5")
        ...     game = read_problem(path, horizon=4)
        >>> game.action_names, game.tables.rewards.ravel().tolist()
        ([['wait', 'work']], [0.0, 5.0])
    """
    path = Path(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a sound gzip file: {error}") from None
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{path} is too large: up to {MAX_CHARACTERS:,} characters fit")
    name = re.sub(r"(\.d?pomdp)?(\.gz)?$", "", path.name, flags=re.I)
    try:
        is_joint = ".dpomdp" in path.name.lower()[len(name) :]
        return parse_problem(text, horizon=horizon, name=name, needs_agents=is_joint)
    except ProblemError as error:
        raise ProblemError(error.line, error.cause, str(path)) from None


def parse_problem(
    text: str, *, horizon: int | None = None, name: str = "problem", needs_agents: bool = False
) -> FiniteGame:
    """Read the text of a problem: a .dpomdp if it declares agents, or else a .pomdp.

    Args:
        text: The contents of the file.
        horizon: The steps in an episode, or None for no end.
        name: The game's name in reports.
        needs_agents: Refuse a text that declares no agents.

    Returns:
        The game. A fault in the text raises `ProblemError`.

    >>> header = "discount: 0.9 values: reward states: 2 actions: 1 observations: 1"
    >>> parse_problem(f"{header} T: * identity O: * uniform R: * : 1 : * : * 5").tables.states
    2
    """
    text = clean(text)
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise ProblemError(line, "this is not plain text; save the file as UTF-8")
    end = 1 + text.rstrip().count("\n")
    has_agents = bool(_AGENTS.search(text))
    if needs_agents and not has_agents:
        raise ProblemError(1, "the header 'agents:' is missing")
    headers: dict[str, Statement] = {}
    rules = []
    for statement in split(text, by_lines=has_agents):
        keyword = statement.keyword.split()[0]
        if len(keyword) == 1:
            rules.append(statement)
        elif headers.setdefault(keyword, statement) is not statement:
            raise statement.error(f"'{keyword}:' was already given on line {headers[keyword].line}")
    header = Header(headers, end)
    dynamics = _Dynamics(header, end)
    for statement in rules:
        dynamics.apply(statement)
    actions, observations = (
        [part.names or [*map(str, range(part.count))] for part in axis.parts]
        for axis in (header.actions, header.observations)
    )
    return FiniteGame(
        dynamics.tables(),
        horizon=horizon,
        discount=header.discount,
        name=name,
        state_names=header.states.parts[0].names,
        action_names=actions,
        observation_names=[[*names, "(start)"] for names in observations],
    )


class _Dynamics:
    """The T, O and R statements of a file."""

    def __init__(self, header: Header, end: int) -> None:
        self._header = header
        self._end = end
        actions, states, observations = header.actions, header.states, header.observations
        self._axes = {
            "t": [actions, states, states],
            "o": [actions, states, observations],
            "r": [actions, states, states, observations],
        }
        self._entries = {
            keyword: Entries([axis.size for axis in axes]) for keyword, axes in self._axes.items()
        }
        self._agent_rewards: dict[int, list[float]] = {}  # by line, where it has one for each agent

    def apply(self, statement: Statement) -> None:
        """Write one statement's value, row or matrix."""
        keyword, line = statement.keyword, statement.line
        axes, entries = self._axes[keyword], self._entries[keyword]
        fields, words = self._fields(statement)
        agents = self._header.agents
        is_team_reward = keyword == "r" and agents > 1
        if not len(axes) - 2 <= len(fields) <= len(axes):
            raise statement.error(
                f"'{keyword.upper()}:' takes {len(axes) - 2} to {len(axes)} fields between "
                f"colons and then its numbers, got {len(fields)} fields"
                + f"; {PER_AGENT_REWARDS}"
                * (is_team_reward and len(fields) == len(axes) + 1)
            )
        chosen = [axis.choose(field, statement) for axis, field in zip(axes, fields)]
        free = entries.shape[len(chosen) :]
        anywhere: list[Choice] = [None] * len(free)
        word = words[0].lower() if free and len(words) == 1 else None
        if word == "uniform" and keyword != "r":
            entries.write(chosen + anywhere, [1 / free[-1]], line)
        elif word == "identity" and keyword != "r" and free == (free[-1], free[-1]):
            entries.write_identity(chosen[0], line)
        elif word == "reset" and keyword == "t":
            start = self._header.start
            entries.write(chosen + anywhere, [0.0], line)
            firsts = np.flatnonzero(start).tolist()
            entries.write([*chosen, *anywhere[1:], firsts], start[firsts].tolist(), line)
        elif word and keyword == "r" and len(free) == 2:  # the SDMS dialect's short reward
            value = statement.numbers(words, 1, are_probabilities=False)
            entries.write(chosen + anywhere, value, line)
        elif is_team_reward and len(free) != 1 and self._is_per_agent(statement, words, free):
            self._agent_rewards[line] = statement.numbers(words, agents, are_probabilities=False)
            entries.write(chosen + anywhere, [0.0], line)
        elif is_team_reward and len(words) == agents * math.prod(free):
            cause = f"got {len(words):,} numbers, not {math.prod(free):,}"
            raise statement.error(f"{cause}; {PER_AGENT_REWARDS}")
        else:
            values = statement.numbers(words, math.prod(free), are_probabilities=keyword != "r")
            entries.write([*chosen, *map(range, free)], values, line)

    def _is_per_agent(self, statement: Statement, words: list[str], free: tuple[int, ...]) -> bool:
        """Whether the first line ends in one number for each agent, and they are no matrix."""
        on_first_line = statement.body.partition("\n")[0].rpartition(":")[2].split()
        return len(words) == self._header.agents != math.prod(free) and words == on_first_line

    def _fields(self, statement: Statement) -> tuple[list[str], list[str]]:
        """The fields that choose cells, and the words of what is written there."""
        *fields, tail = statement.body.split(":")
        if not self._header.is_joint:
            field, rest = [*tail.split(maxsplit=1), "", ""][:2]
            axis = self._axes[statement.keyword][len(fields) :][:1]
            if (cut := _LAST_FIELD.match(field)) and axis and axis[0].parts[0].find(field) is None:
                field, rest = cut[0], f"{field[cut.end() :]} {rest}"
            return [*fields, field] if field else fields, number_words(rest)
        if not fields:  # "T: ja" and then its matrix, without the closing colon
            field, _, tail = tail.partition("\n")
            fields = [field]
        return fields, number_words(tail)

    def _distributions(self, keyword: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row (action, state), column and probability of each entry that is not 0."""
        entries = self._entries[keyword]
        actions, states, width = entries.shape
        cells = entries.support()
        values, lines = entries.read(cells)
        rows, columns = np.divmod(cells, width)
        totals = np.bincount(rows, values, actions * states)
        for row in np.flatnonzero(is_off(totals))[:1].tolist():
            line = lines[rows == row].max(initial=entries.read(np.array([row * width]))[1][0])
            what = "transition" if keyword == "t" else "observation"
            where = (
                f"action {self._header.actions.label(row // states)} and "
                f"{'state' if keyword == 't' else 'next state'} "
                f"{self._header.states.label(row % states)}"
            )
            if not line:
                raise ProblemError(self._end, f"the file ends with no {what} given for {where}")
            cause = f"the {what} probabilities for {where} sum to {totals[row]:.7g}, not 1"
            raise ProblemError(int(line), cause)
        kept = values > 0
        return rows[kept], columns[kept], (values / totals[rows])[kept]

    def tables(self) -> Tables:
        """The game, once every statement has been applied."""
        header = self._header
        actions, states, _, observations = self._entries["r"].shape
        row, next_state, transition = self._distributions("t")
        emission_row, observation, emission = self._distributions("o")
        offsets = emission_row.searchsorted(np.arange(actions * states + 1))
        try:
            triple, entry = entries_of(row // states * states + next_state, offsets)
        except ValueError as error:
            raise ProblemError(self._end, str(error)) from None
        row, next_state, observation = row[triple], next_state[triple], observation[entry]
        probability = transition[triple] * emission[entry]
        rewards = self._rewards((row * states + next_state) * observations + observation)
        return Tables.from_outcomes(
            Outcomes(row % states, row // states, next_state, observation, probability),
            header.actions.counts,
            header.observations.counts,
            header.sign * rewards,
            header.start,
            per_outcome=True,
        )

    def _rewards(self, cells: np.ndarray) -> np.ndarray:
        """The reward in each cell; of shape (cells, agents) if any line has one for each agent."""
        rewards, lines = self._entries["r"].read(cells)
        if not self._agent_rewards:
            return rewards
        own_lines, own_rewards = map(np.array, zip(*self._agent_rewards.items()))
        rewards = rewards[:, None].repeat(self._header.agents, axis=1)
        is_own = np.isin(lines, own_lines)
        rewards[is_own] = own_rewards[own_lines.searchsorted(lines[is_own])]
        return rewards
