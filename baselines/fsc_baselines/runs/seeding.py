"""Seeds the global random streams, for environments that draw from them."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed `random`, `np.random` and any loaded torch, and give the caller its streams back."""
    own = int(np.random.default_rng([seed, 6]).integers(2**63))
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(set_bit_generator, get_bit_generator())
        random.seed(own)
        set_bit_generator(np.random.MT19937(own))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(own)
        yield
