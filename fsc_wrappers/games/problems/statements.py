"""Cuts the text of a problem file into statements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_KEYWORD = (
    r"([tor]|agents|discount|values|states|actions|observations|start(?:\s+(?:in|ex)clude)?)\s*:"
)
_AT_LINE_START = re.compile(r"^[^\S\n]*" + _KEYWORD, re.I | re.M)
# A word after a colon is a value, even if it is spelled like a keyword, as an action "R" is.
_ANYWHERE = re.compile(r"(?<!\S)" + _KEYWORD + r"(?=(\s*[^\s:]*(?:\s*:\s*[^\s:]*)*))", re.I)
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.A)


class ProblemError(ValueError):
    """A fault in a problem file, at `line`."""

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
    found = pattern.search(text)
    stray = Statement("", text[: found.start() if found else None], 1)
    for word in stray.body.split()[:1]:
        line = 1 + stray.body.count("\n", 0, stray.body.index(word))
        raise ProblemError(line, f"expected a header such as 'states:', got {quoted(word)}")
    line = 1 + stray.body.count("\n")
    while found:
        following = pattern.search(text, found.end() if by_lines else found.end(2))
        end = following.start() if following else len(text)
        yield Statement(" ".join(found[1].lower().split()), text[found.end() : end], line)
        line += text.count("\n", found.start(), end)
        found = following


def quoted(word: str) -> str:
    """A word of the file, fit for a message."""
    return repr(word if len(word) <= 40 else word[:37] + "...")
