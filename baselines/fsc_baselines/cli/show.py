"""`fsc show`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import fsc_baselines
from fsc_baselines.cli.flags import Output, PlayFlags, Report, Typed, heading
from fsc_baselines.runs.reports import as_json
from fsc_baselines.runs.tables import as_lines


@dataclass(frozen=True, kw_only=True)
class Command(Output, PlayFlags):
    """Draw an episode of a saved policy, or its controller."""

    controller: bool = False
    """Show the controller, as far as play reaches it, and no episode."""
    out: Path | None = None
    """An episode's picture (by default DIR/episode.png) or .gif; a controller's, .dot or .csv."""

    def run(self, typed: Typed) -> Report:
        shown = fsc_baselines.show(self.folder, **typed)
        body = [f"saved in {shown.out}"] if shown.out else as_lines(shown.table or [])
        return Report(as_json(shown), [heading(shown), *body])
