"""Cuts the text of a problem file into statements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_KEYWORD = (
    r"([tor]|agents|discount|values|states|actions|observations|start(?:\s+(?:in|ex)clude)?)\s*:"
)
_AT_LINE_START = re.compile(r"^[^\S\n]*" + _KEYWORD, re.I | re.M)
_FIELDS = re.compile(r"\s*[^\s:]*(?:\s*:\s*[^\s:]*)*")
# A word after a colon is a value, even if it is spelled like a keyword, as an action "R" is.
_ANYWHERE = re.compile(r"(?<!\S)" + _KEYWORD + f"(?=({_FIELDS.pattern}))", re.I)
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.A)
# Cassandra's scanner needs no space where a number ends, and allows one after a sign.
_NUMBER_THEN_KEYWORD = re.compile(
    rf"(?:(?:discount|states|actions|observations|start)\s*:\s*|[^\s:]\s+|\*){_NUMBER.pattern}"
    r"(?=(?:[TOR]|discount|values|states|actions|observations|start(?:\s+\w+)?)\s*:)"
)
_NUMBER_THEN_SIGN = re.compile(r"(?<=[\d.])(?=[+-])")
_SIGN_THEN_SPACE = re.compile(r"(?<!\S)([+-])\s+(?=[\d.])")

PER_AGENT_REWARDS = "a reward for each agent is written on one line, 'R: a : s : s' : o : r1 r2'"


class ProblemError(ValueError):
    """A fault in a problem file.

    Args:
        line: Where it is, counted from 1.
        cause: What is wrong.
        source: The file's name, if there is one.

    >>> print(ProblemError(3, "unknown state 'up'", "maze.pomdp"))
    maze.pomdp, line 3: unknown state 'up'
    """

    def __init__(self, line: int, cause: str, source: str = "") -> None:
        super().__init__(line, cause, source)
        self.line = line
        self.cause = cause
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}{', ' if self.source else ''}line {self.line}: {self.cause}"


class Statement(NamedTuple):
    """A keyword in lower case, all the text up to the next one, and the line it starts on."""

    keyword: str
    body: str
    line: int

    def error(self, cause: str, word: str | None = None) -> ProblemError:
        """An error at the line of `word`, or else at the statement's first line."""
        found = word and re.search(rf"(?<![^\s:]){re.escape(word)}(?![^\s:])", self.body)
        below = self.body.count("\n", 0, found.start()) if found else 0
        return ProblemError(self.line + below, cause)

    def numbers(self, words: list[str], count: int, *, are_probabilities: bool) -> list[float]:
        """Read exactly `count` numbers."""
        values = []
        for word in words:
            if not _NUMBER.fullmatch(word):
                hint = ""
                if "," in word:
                    hint = "; write decimals with a point, and put spaces between numbers"
                raise self.error(f"expected a number, got {quoted(word)}{hint}", word)
            value = float(word)
            if are_probabilities and not 0 <= value <= 1.00001:
                raise self.error(f"a probability must lie between 0 and 1, got {word}", word)
            if not abs(value) < 1e100:
                raise self.error(f"the number {quoted(word)} is too large", word)
            values.append(value)
        if len(values) != count:
            wanted = "1 number" if count == 1 else f"{count:,} numbers"
            raise self.error(f"expected {wanted}, got {len(values):,}")
        return values


def clean(text: str) -> str:
    """Drop comments and quotes, and leave every line where it was."""
    text = re.sub(r"#[^\n]*", "", re.sub(r"\r\n?", "\n", text))
    return re.sub(r'"([^"\n]*)"', lambda name: re.sub(r"[\s:,]", "_", name[1]), text)


def split(text: str, *, by_lines: bool) -> Iterator[Statement]:
    """The statements of a clean text, which start lines or, without `by_lines`, any word."""
    pattern = _AT_LINE_START if by_lines else _ANYWHERE
    if not by_lines:
        text = _NUMBER_THEN_KEYWORD.sub(r"\g<0> ", text)
    found = pattern.search(text)
    stray = Statement("", text[: found.start() if found else None], 1)
    for word in stray.body.split()[:1]:
        line = 1 + stray.body.count("\n", 0, stray.body.index(word))
        raise ProblemError(line, f"expected a header such as 'states:', got {quoted(word)}")
    line = 1 + stray.body.count("\n")
    while found:
        following = pattern.search(text, found.end() if by_lines else found.end(2))
        end = following.start() if following else len(text)
        statement = Statement(" ".join(found[1].lower().split()), text[found.end() : end], line)
        # A colon after the statement's own fields belongs to a keyword that is not known.
        fields_end = found.end()
        if len(statement.keyword) == 1:
            first_line = statement.body.partition("\n")[0]
            fields_end = found.end() + len(first_line) if by_lines else found.end(2)
        if (colon := text.find(":", fields_end, end)) >= 0:
            start = max(text.rfind("\n", fields_end, colon) + 1, fields_end)
            below = text.count("\n", found.start(), colon)
            raise _unknown_statement(text[start:end].partition("\n")[0], line + below)
        yield statement
        line += text.count("\n", found.start(), end)
        found = following


def _unknown_statement(text: str, line: int) -> ProblemError:
    before, colon, after = text.partition(":")
    keyword = " ".join(word for word in before.split()[-2:] if not _NUMBER.fullmatch(word))
    hint = "a colon must follow T, O, R, a header's name or a field"
    if re.match(r"\s*r[\s_\[(]*\d", before, re.I):
        keyword, hint = before.strip(), PER_AGENT_REWARDS
    shown = quoted((keyword + colon + after).strip())
    return ProblemError(line, f"unknown statement {shown}; {hint}")


def number_words(text: str) -> list[str]:
    """Split a text into words, so that "- 1" is one number and "1-2" is two."""
    if "-" in text or "+" in text:
        text = _SIGN_THEN_SPACE.sub(r"\1", _NUMBER_THEN_SIGN.sub(" ", text))
    return text.split()


def quoted(word: str) -> str:
    """A word of the file, fit for a message."""
    return repr(word if len(word) <= 40 else word[:37] + "...")
