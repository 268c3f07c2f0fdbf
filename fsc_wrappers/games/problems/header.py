"""The declarations of a problem file: its agents, states, actions, observations and start."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fsc_wrappers.games.problems.statements import ProblemError, Statement, number_words, quoted
from fsc_wrappers.games.tables import MAX_ENTRIES, is_off

MAX_AGENTS = 20

Choice = Sequence[int] | None  # None is the wildcard


class Names:
    """A declared set: a count, or a list of names. In a team, `agent` says whose it is."""

    def __init__(self, kind: str, text: str, statement: Statement, agent: str = "") -> None:
        words = text.replace(",", " ").split()
        if not words:
            raise statement.error(f"expected a number of {kind}s, or their names")
        self.kind = kind
        self._owner = f" of agent {agent}" if agent else ""
        self.names: list[str] | None = None
        self._positions: dict[str, int] = {}
        if len(words) == 1 and words[0][0] in "0123456789+-.":
            self.count = _whole(words[0]) or 0
            if not 1 <= self.count <= MAX_ENTRIES:
                raise statement.error(
                    f"the number of {kind}s must be a whole number from 1 to {MAX_ENTRIES:,}, "
                    f"got {quoted(words[0])}",
                    words[0],
                )
            return
        for position, word in enumerate(words):
            if word == "*" or _whole(word) not in (None, position):
                raise statement.error(f"{quoted(word)} cannot name the {kind} {position}", word)
            if self._positions.setdefault(word, position) != position:
                raise statement.error(f"two {kind}s are named {quoted(word)}", word)
        self.names, self.count = words, len(words)

    def find(self, word: str) -> int | None:
        """The position of a name or an index, if it is one."""
        position = self._positions.get(word, _whole(word))
        return position if position is not None and position < self.count else None

    def position(self, word: str, statement: Statement) -> int:
        """The position of a name or an index, or an error that says what is declared."""
        position = self.find(word)
        if position is None:
            known = f"0 to {self.count - 1}"
            if self.names:
                known += f" ({', '.join(self.names[:8])}{', ...' * (self.count > 8)})"
            cause = f"unknown {self.kind} {quoted(word)}; the {self.kind}s{self._owner} are {known}"
            raise statement.error(cause, word)
        return position

    def label(self, position: int) -> str:
        """How a message shows one member."""
        return self.names[position] if self.names else str(position)


class Axis:
    """One index of a table: the states, or the joint actions or observations."""

    def __init__(self, parts: list[Names]) -> None:
        self.parts = parts
        self.counts = tuple(part.count for part in parts)
        self.size = math.prod(self.counts)
        self._seen: dict[str, Choice] = {}

    def choose(self, field: str, statement: Statement) -> Choice:
        """The indices that a field names."""
        if field not in self._seen:
            self._seen[field] = self._choose(field.split(), statement)
        return self._seen[field]

    def _choose(self, words: list[str], statement: Statement) -> Choice:
        if len(words) in (1, len(self.parts)) and set(words) == {"*"}:
            return None
        if len(words) != len(self.parts):
            joint = _whole(words[0]) if len(words) == 1 else None
            if joint is not None and joint < self.size:
                return [joint]
            wanted = f"one {self.parts[0].kind}"
            if len(self.parts) > 1:
                wanted += f" for each of {len(self.parts)} agents or an index below {self.size}"
            raise statement.error(f"expected {wanted}, got {quoted(' '.join(words))}")
        chosen = [0]
        for word, part in zip(words, self.parts):
            own = range(part.count) if word == "*" else [part.position(word, statement)]
            chosen = [joint * part.count + index for joint in chosen for index in own]
        return chosen

    def label(self, index: int) -> str:
        """How a message shows one index."""
        positions = np.unravel_index(index, self.counts)
        return quoted(" ".join(part.label(int(k)) for part, k in zip(self.parts, positions)))


class Header:
    """What a file declares, from its header statements by keyword."""

    def __init__(self, statements: dict[str, Statement], end: int) -> None:
        for keyword in ("states", "actions", "observations"):
            if keyword not in statements:
                raise ProblemError(end, f"the header '{keyword}:' is missing")
        self.is_joint = "agents" in statements
        self.agents, self._agent_names = 1, None
        if self.is_joint:
            agents = Names("agent", statements["agents"].body, statements["agents"])
            self.agents, self._agent_names = agents.count, agents.names
            if self.agents > MAX_AGENTS:
                cause = f"at most {MAX_AGENTS} agents fit in a file, got {self.agents:,}"
                raise statements["agents"].error(cause)
        self.states = Axis([Names("state", statements["states"].body, statements["states"])])
        self.actions = self._each_agent("action", statements["actions"])
        self.observations = self._each_agent("observation", statements["observations"])
        self._check_size(statements["states"])
        self.discount = _discount(statements.get("discount"))
        self.sign = _sign(statements.get("values"))
        self.start = self._start(statements.get("start"))

    def _each_agent(self, kind: str, statement: Statement) -> Axis:
        lines = [line for line in statement.body.split("\n") if line.strip()]
        if self.agents == 1:
            return Axis([Names(kind, statement.body, statement)])
        if len(lines) != self.agents:
            cause = f"expected one line of {kind}s for each of {self.agents} agents"
            raise statement.error(f"{cause}, got {len(lines)}")
        agents = self._agent_names or map(str, range(self.agents))
        return Axis([Names(kind, line, statement, agent) for line, agent in zip(lines, agents)])

    def _check_size(self, statement: Statement) -> None:
        rows, observations = self.states.size * self.actions.size, self.observations.size
        if max(rows, observations) > MAX_ENTRIES or rows * self.states.size * observations >= 2**62:
            raise statement.error(
                f"the game is too large: {self.states.size:,} states, {self.actions.size:,} joint "
                f"actions and {observations:,} joint observations. Up to {MAX_ENTRIES:,} pairs "
                "of a state and a joint action fit, and as many joint observations"
            )

    def _start(self, statement: Statement | None) -> np.ndarray:
        (names,) = self.states.parts
        words = statement.body.split() if statement else []
        start = np.zeros(names.count)
        if statement is None:
            start += 1
        elif statement.keyword != "start":
            words = statement.body.replace(",", " ").split()
            start[[names.position(word, statement) for word in words]] = 1
            start = 1 - start if statement.keyword == "start exclude" else start
            if not start.any():
                raise statement.error("no state is left to start in")
        elif len(words) == 1 and (state := names.find(words[0])) is not None:
            start[state] = 1
        elif len(words) == 1 and words[0].lower() == "uniform":
            start += 1
        elif len(words) == 1 and names.count > 1 and "," not in words[0]:
            start[names.position(words[0], statement)] = 1
        else:
            numbers = number_words(statement.body)
            start += statement.numbers(numbers, names.count, are_probabilities=True)
            if is_off(start.sum()):
                raise statement.error(f"the start probabilities sum to {start.sum():.7g}, not 1")
        return np.asarray(start / start.sum())


def _discount(statement: Statement | None) -> float:
    if statement is None:
        return 1.0
    (discount,) = statement.numbers(number_words(statement.body), 1, are_probabilities=False)
    if not 0 <= discount <= 1:
        raise statement.error(f"the discount must lie between 0 and 1, got {discount:g}")
    return discount


def _sign(statement: Statement | None) -> int:
    if statement is None:
        return 1
    word = statement.body.strip()
    if word.lower() not in ("reward", "rewards", "cost", "costs"):
        raise statement.error(f"values must be 'reward' or 'cost', got {quoted(word)}")
    return -1 if word.lower().startswith("cost") else 1


def _whole(word: str) -> int | None:
    return int(word) if word.isascii() and word.isdigit() and len(word) < 100 else None
