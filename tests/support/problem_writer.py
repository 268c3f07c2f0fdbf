"""Writes dense arrays as a .dpomdp or .pomdp text, choosing among the syntax's forms at random."""

import numpy as np


class Writer:
    """`rewards` is indexed [joint action, state, next state, joint observation]."""

    def __init__(self, rng, actions, observations, states, is_joint):
        self.rng, self.is_joint = rng, is_joint
        self.counts = {"a": actions, "o": observations, "s": (states,)}
        # Names that look like keywords are the hard ones.
        stock = {"a": ["R", "T", "go-left"], "o": ["O", "start", "b_2"], "s": ["r", "s1", "x", "y"]}
        self.names = {
            kind: [stock[kind][:count] if rng.random() < 0.6 else None for count in counts]
            for kind, counts in self.counts.items()
        }

    def declare(self, kind):
        sets = zip(self.names[kind], self.counts[kind])
        return "\n".join(" ".join(names) if names else str(count) for names, count in sets)

    def field(self, kind, index):
        if index is None:
            return " ".join("*" * self.rng.choice([1, len(self.counts[kind])]))
        if self.rng.random() < 0.2:
            return str(index)
        parts = zip(self.names[kind], np.unravel_index(index, self.counts[kind]))
        return " ".join(
            names[k] if names and self.rng.random() < 0.7 else str(k) for names, k in parts
        )

    def statement(self, keyword, kinds, indices, values):
        fields = " : ".join(self.field(kind, index) for kind, index in zip(kinds, indices))
        style = self.rng.choice(["{!r}", "{:+.17g}", "{:.17E}"])
        rows = (" ".join(map(style.format, row)) for row in np.atleast_2d(values).tolist())
        gap = "\n" if np.ndim(values) else " "
        return f"{keyword}: {fields}{' :' * self.is_joint}{gap}" + "\n".join(rows)

    def table(self, keyword, kinds, array):
        """Statements that end at `array`, after a wildcard whose values must all be overridden."""
        lines = [self.statement(keyword, kinds, [None] * array.ndim, 0.25)]
        if is_cleared := self.rng.random() < 0.5:
            lines.append(self.statement(keyword, kinds, [None] * array.ndim, 0.0))
        depth = array.ndim - self.rng.integers(3)
        for indices in self.rng.permutation(list(np.ndindex(array.shape[:depth]))).tolist():
            if not is_cleared or array[tuple(indices)].any():
                lines.append(self.statement(keyword, kinds, indices, array[tuple(indices)]))
        return lines

    def text(self, transitions, observations, rewards, start):
        is_cost = self.rng.random() < 0.3
        headers = [
            "discount: 0.75",
            f"values: {'cost' if is_cost else 'reward'}",
            f"states: {self.declare('s')}",
            "start:\n" + " ".join(map(repr, start.tolist())),
            f"actions:\n{self.declare('a')}",
            f"observations:\n{self.declare('o')}",
        ]
        if self.is_joint:
            headers.insert(0, f"agents: {len(self.counts['a'])}")
        else:
            self.rng.shuffle(headers)
        lines = headers + self.table("T", "ass", transitions) + self.table("O", "aso", observations)
        lines += self.table("R", "asso", -rewards if is_cost else rewards)
        text = "\n".join(lines) + "\n"
        if not self.is_joint and self.rng.random() < 0.5:  # line breaks are plain white space
            text = "".join(word + self.rng.choice([" ", "\n"]) for word in text.split())
        return text
