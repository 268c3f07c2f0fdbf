"""The `fsc` command. Its modules parse and print, and import the real work only when it runs."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence

from fsc_baselines.cli import console
from fsc_baselines.runs.messages import explain, is_refusal
from fsc_wrappers import __version__
from fsc_wrappers.extras import require

# Each module holds a dataclass `Command`, whose `run` takes the flags typed and gives a `Report`.
COMMANDS = {
    "train": "learn a controller from samples, by TRPO, PPO or natural policy gradient",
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
    try:
        try:
            return _run(_command_name(arguments[:1]), arguments[1:])
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit
        return 141


def _command_name(arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(prog="fsc", description="Finite-state controller baselines.")
    parser.add_argument("--version", action="version", version=f"fsc-wrappers {__version__}")
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    with console.escaped_stderr():
        return str(parser.parse_args(arguments).name)


def _run(name: str, arguments: list[str]) -> int:
    prog, command = f"fsc {name}", None
    if "" not in sys.path:  # so that module:callable finds a file here, after all that is installed
        sys.path.append("")
    try:
        module = require(f"{__name__}.{name}", extra="baselines")
        flags = require(f"{__name__}.flags", extra="baselines")
        with console.escaped_stderr():
            command, typed = flags.parse(module.Command, prog, arguments)
        with console.prints_to_stderr(), console.plain_warnings(prog):
            report = command.run(typed)
    except KeyboardInterrupt as interrupt:
        console.write([f"{prog}: {str(interrupt) or 'interrupted'}"], sys.stderr)
        return 130
    except (Exception, SystemExit) as error:
        if command is None and isinstance(error, SystemExit | BrokenPipeError):
            raise  # the parser has printed its help or its complaint
        text = f"{prog}: error: {explain(error)}" if is_refusal(error) else explain(error)
        console.write(text.split("\n"), sys.stderr)
        return 1
    console.write([json.dumps(report.data)] if command.json else report.lines, sys.stdout)
    return int(report.status)
