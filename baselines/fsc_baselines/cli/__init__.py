"""The `fsc` command. Its modules parse and print, and import the real work only when it runs."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence

from fsc_wrappers import __version__
from fsc_wrappers.extras import require

# Each module holds a dataclass `Command`, whose `run` returns a `Report`.
COMMANDS = {
    "train": "learn a controller from samples, by TRPO or natural policy gradient",
    "solve": "search for a controller of a finite game with exact natural policy gradient",
    "eval": "score a saved policy",
    "sweep": "train many runs over seeds and settings, and sum them up",
    "plot": "draw learning curves with intervals",
    "show": "draw an episode or a controller",
    "reproduce": "run the paper's experiments and write a report",
    "bound": "bound the value of every memory on a finite game",
    "theorem": "set Theorem 1's bound beside the measured Nash gap",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    parser = argparse.ArgumentParser(prog="fsc", description="Finite-state controller baselines.")
    parser.add_argument("--version", action="version", version=f"fsc-wrappers {__version__}")
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(arguments[:1]).name
    if "" not in sys.path:  # so that module:callable finds a file here, after all that is installed
        sys.path.append("")
    try:
        module = require(f"{__name__}.{name}", extra="baselines")
        command = require(f"{__name__}.flags", extra="baselines").parse(
            module.Command, f"fsc {name}", arguments[1:]
        )
        with contextlib.redirect_stdout(sys.stderr):  # environments print, and must not spoil JSON
            report = command.run()
    except KeyboardInterrupt as interrupt:
        print(f"fsc {name}: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"fsc {name}: error: {error}", file=sys.stderr)
        return 1
    print(json.dumps(report.data) if command.json else report.text)
    return report.status
