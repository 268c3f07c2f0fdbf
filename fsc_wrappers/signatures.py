"""Shows a function's `**keywords` one by one in `help()`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

__all__ = ["takes_fields"]

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_fields(*kinds: Any, keeps_rest: bool = False) -> Callable[[Function], Function]:
    """A decorator that lists the fields of dataclasses in a function's signature.

    Args:
        kinds: The dataclasses whose fields the function takes as `**keywords`.
        keeps_rest: Whether it takes other keywords too.

    >>> from fsc_wrappers import Options
    >>> inspect.signature(takes_fields(Options)(lambda **options: None)).parameters["clock"]
    <Parameter "clock: 'int | None' = None">
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        named += [
            inspect.Parameter(x.name, rest.KEYWORD_ONLY, default=x.default, annotation=x.type)
            for kind in kinds
            for x in fields(kind)
            if x.name not in signature.parameters
        ]
        listed = signature.replace(parameters=[*named, rest] if keeps_rest else named)
        function.__signature__ = listed  # type: ignore[attr-defined]
        return function

    return decorate
